"""Counts the impostors whom `verify` accepts on simulated other trackers, before and after `calibrate`.

python -m benchmarks.other_trackers runs/verify gazebase [--only NAME ...] [--calibrate NAME ...]

The folder has GazeBase's files. The test people of benchmarks/splits/gazebase.csv enrol on 30 s of their first session
and probe with 30 s of the second, both changed in the same way. Its validation people calibrate: their scores took part
in no gradient step.
"""

import argparse
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from qlayers import InputError, biometrics
from qlayers.biometrics.verification.calibration import calibrated
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.files.messages import noting
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import resample

FAR, SECONDS, SLOWER = 0.01, 30, "at 250 Hz"
SPLITS = Path(__file__).parent / "splits" / "gazebase.csv"
_RNG = np.random.default_rng(0)


def _smoothed(gaze: np.ndarray, samples: int) -> np.ndarray:
    return convolve1d(gaze, np.ones(samples) / samples, axis=0, mode="nearest")


def _noisy(gaze: np.ndarray, degrees: float) -> np.ndarray:
    return gaze + _RNG.normal(0, degrees, gaze.shape)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "as recorded": lambda gaze: gaze,
    "8% of samples lost": lambda gaze: np.where(_RNG.random((len(gaze), 1)) < 0.08, np.nan, gaze),
    "times 0.6": lambda gaze: 0.6 * gaze,
    "times 0.8": lambda gaze: 0.8 * gaze,
    "times 1.3": lambda gaze: 1.3 * gaze,
    "smoothed over 7": functools.partial(_smoothed, samples=7),
    "noise of 0.02°": functools.partial(_noisy, degrees=0.02),
    "rounded to 0.01°": lambda gaze: gaze.round(2),
    "times 0.9, smoothed over 2, noise of 0.002°": lambda gaze: _noisy(_smoothed(0.9 * gaze, 2), 0.002),
    SLOWER: lambda gaze: gaze,
    "x and y swapped": lambda gaze: gaze[:, ::-1],
    "reversed in time": lambda gaze: gaze[::-1],
    "random walks": lambda gaze: _noisy(np.zeros_like(gaze), 0.01).cumsum(0),
}
CALIBRATED = ("times 0.6", "smoothed over 7", "noise of 0.02°", SLOWER)


def changed(recordings: Sequence[Recording], name: str) -> list[Recording]:
    made = (
        dataclasses.replace(each, samples=CHANGES[name](mean_gaze(each)).astype(np.float32), channels=MEAN_GAZE)
        for each in recordings
    )
    return [resample(each, 250) if name == SLOWER else each for each in made]


def outcome(model: Verifier, recordings: Sequence[Recording]) -> str:
    """The first half enrols and the second probes, as in a gallery."""
    try:
        sample = model.sample(recordings)
    except InputError:
        return f"{len(recordings)} | 0 | "
    encoded = Encoded(sample, model.encoder(sample.gaze))
    unlike, owned = model.unlike(encoded), sample.owned
    passed = [bool(own) and recording not in unlike for recording, own in owned.items()]
    templates = encoded.templates(model.scorer, [own or [0] for own in owned.values()])
    scores, people = model.scorer(templates, templates), len(recordings) // 2
    thresholds = np.array([[model.thresholds(a, b, FAR) for b in templates.seconds] for a in templates.seconds], float)
    accepted, decided = (each[:people, people:] for each in (scores > thresholds, np.outer(passed, passed)))
    same = np.eye(people, dtype=bool)
    strangers, rejected = (accepted & decided)[~same], ~accepted[same & decided]
    rejections = f"{rejected.sum()} of {len(rejected)}" if len(rejected) else ""
    return f"{passed.count(False)} | {strangers.sum()} ({strangers.mean():.1%}) | {rejections}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHANGES, default=list(CHANGES), metavar="NAME")
    parser.add_argument("--calibrate", nargs="*", choices=CHANGES, default=CALIBRATED, metavar="NAME")
    options = parser.parse_args()
    run, part = biometrics.load(options.model), dict(pd.read_csv(SPLITS, dtype=str).to_numpy())
    assert isinstance(run.model, Verifier)
    first_day = [each for each in read_dataset(options.data, cached=True).recordings if each.day == "2"]
    own = [each for each in first_day if part[each.subject] == "validation"]
    tested = sorted((each for each in first_day if part[each.subject] == "test"), key=lambda e: (e.session, e.subject))
    tested = [each.cut(each.start, each.start + SECONDS) for each in tested]

    print(f"{len(tested)} recordings, {len(tested) // 2 * (len(tested) // 2 - 1):,} impostor pairs, --far {FAR}\n")
    print("| Change | Refused | Impostors accepted | Rejected | After calibrate: refused | Accepted | Rejected |")
    print("|---" * 7 + "|")
    for name in options.only:
        probes, after = changed(tested, name), " | | "
        with noting(quiet=True):
            if name in options.calibrate:
                after = outcome(calibrated(run.model, changed(own, name), run.config)[0], probes)
            print(f"| {name} | {outcome(run.model, probes)} | {after} |", flush=True)


if __name__ == "__main__":
    main()
