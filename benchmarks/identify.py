"""Times `identify` against 100,000 simulated templates, from the probe's file to the answer.

    python benchmarks/identify.py RUN RECORDING

RUN is the folder of a `verify` run. Enrolment compiles the encoder, and the first search reads the gallery into
memory; both are shown apart. Exits with 1 if the enrolled recording is not found, or if the median takes a second
or more.
"""

import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from qlayers.biometrics import Gallery, load
from qlayers.biometrics.verification.gallery.database import transaction
from qlayers.biometrics.verification.verifier import Verifier

TEMPLATES, AT_ONCE = 100_000, 5000
ROUNDS = 9
TARGET = 1.0  # seconds


def fill(path: Path, model: Verifier) -> None:
    rng, size = np.random.default_rng(0), model.scorer.cohort.shape[1]
    with transaction(path, model.fingerprint, write=True) as store:
        for first in range(0, TEMPLATES, AT_ONCE):
            templates = model.scorer.described(rng.normal(size=(AT_ONCE, size)), np.full(AT_ONCE, 60.0))
            store.put([f"simulated {number}" for number in range(first, first + AT_ONCE)], templates)


def main(folder: str, recording: str) -> None:
    run = load(folder)
    assert isinstance(run.model, Verifier)
    with tempfile.TemporaryDirectory() as scratch:
        gallery, started = Gallery(Path(scratch, "people.db"), run), time.perf_counter()
        (seconds,) = gallery.enrol(recording, subject="wanted").values()
        print(f"The first call, which enrols {seconds:.0f} s of gaze: {time.perf_counter() - started:.2f} s")
        fill(gallery.path, run.model)
        warnings.filterwarnings("ignore", ".*this gaze was enrolled")  # only the time counts here
        times = []
        for _ in range(1 + ROUNDS):
            started = time.perf_counter()
            best, _ = gallery.identify(recording).ranking[0]
            times.append(time.perf_counter() - started)
        print(f"The first search, which reads {gallery.path.stat().st_size / 1e6:.0f} MB: {times.pop(0):.2f} s")
    median = statistics.median(times)
    print(f"Later searches of {TEMPLATES:,} templates: {median:.2f} s ({min(times):.2f} to {max(times):.2f})")
    sys.exit(best != "wanted" or median >= TARGET)


if __name__ == "__main__":
    main(*sys.argv[1:])
