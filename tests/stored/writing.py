"""Stores tiny runs of every kind and their galleries, all from simulated data, with what they answer.

python -m tests.stored.writing

Run it once for each new format version. An archive that exists is never written again.
"""

import contextlib
import re
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
from flax import nnx

from crf import events, relevance, signals
from crf.relevance.simulator import simulate_challenge
from crf.signals.simulator import simulate_sequences
from qlayers import biometrics, gaze
from qlayers.biometrics.identification.networks import method
from qlayers.biometrics.verification import verifier
from qlayers.runs.folder import FORMAT_VERSION
from tests.stored.asking import answer, recording

STEPS = {"training.steps": 4, "training.evaluations": 1}
GAZE = STEPS | {"simulator.rate": 100, "simulator.seconds": 12, "simulator.videos": 4}
PEOPLE, STRANGERS = GAZE | {"simulator.people": 3}, GAZE | {"simulator.people": 40, "training.batch_size": 12}
STUDY = {"study.seeds": 1, "study.sizes": 4, "study.learning_rates": 0.001, "training.batch_size": 2}
SEGMENTS = {"training.steps": 100, "training.batch_frames": 512, "training.crop": 64, "model.max_duration": 4}
SEGMENTS |= {"training.evaluations": 1, "encoder.levels": 1, "encoder.width": 4, "encoder.depth": 1}
RUNS = {
    "default": (biometrics, PEOPLE | {"network.filters": 8}),
    "study": (biometrics, PEOPLE | STUDY),
    "verify": (biometrics, STRANGERS | {"network.filters": 8, "verification.members": 1}),
    "ekyt": (biometrics, STRANGERS | {"training.crop": 200}),
    "table1": (relevance, STEPS | {"simulator.assignments": 30, "study.models": "3NL,9NL,HMM"}),
    "events": (events, SEGMENTS | {"simulator.people": 6, "simulator.seconds": 3, "simulator.rate": 100}),
    "signal": (signals, SEGMENTS | {"simulator.sequences": 8, "features.scaling": "multiscale", "features.stride": 2}),
}


def write_inputs():
    """As files, so that the simulators are free to change."""
    for name, each in zip(("ada", "grace", "probe"), gaze.simulate(people=2, seconds=8, rate=100), strict=False):
        gaze.to_frame(each).to_csv(f"{name}.csv", index=False, float_format="%.2f")
    simulate_challenge(2, seed=9).to_csv("titles.csv", index=False)
    read = simulate_sequences(4, seed=9)
    tables = [pd.DataFrame(e.values, columns=read.columns).assign(sequence=e.name, label=e.truth) for e in read.signals]
    pd.concat(tables).to_csv("signal.csv", index=False, float_format="%.2f")


def coarsen(model):
    """Large arrays keep one bit a weight, so that the archive is small. Doing it again changes nothing."""

    def signs(array):
        size = np.median(np.abs(array))
        return np.sign(array) * np.exp2(np.round(np.log2(size))) if array.size > 2000 and size else array

    nnx.update(model, jax.tree.map(signs, nnx.state(model, nnx.Param)))


def write_runs():
    save, refer = method.save_model, verifier.Reference.of
    with (
        mock.patch.object(method, "save_model", lambda folder, model: coarsen(model) or save(folder, model)),
        mock.patch.object(verifier.Reference, "of", lambda *parts: coarsen(parts[0].network) or refer(*parts)),
    ):
        for recipe, (package, settings) in RUNS.items():
            package.train(recipe, settings=settings, out=f"runs/{recipe}")
    biometrics.calibrate("runs/verify", gaze.simulate(people=6, seconds=12, rate=50, seed=5), out="runs/calibrated")
    for folder in list(Path("runs").rglob("checkpoints")):
        shutil.rmtree(folder)
    for folder in list(Path("runs/study/methods").iterdir()):
        if re.search("maximum|average|pooled|mean-gaze", folder.name) or not (folder / "metrics.json").exists():
            shutil.rmtree(folder)  # stored as the others are
    for recipe in ("verify", "ekyt", "calibrated"):
        biometrics.Gallery(f"{recipe}.db", f"runs/{recipe}").enrol([recording("ada"), recording("grace")])
    for config in Path("runs").rglob("config.toml"):
        answer(config.parent).to_csv(config.with_name("answer.csv"), index=False)


def write_stopped_run():
    signals.train(data="signal.csv", settings=SEGMENTS, out="stopped")
    Path("stopped/predictions.csv").rename("stopped.csv")
    shutil.rmtree("stopped/model")
    for name in ("metrics.json", "model.json", "report.html"):
        Path("stopped", name).unlink()


if __name__ == "__main__":
    archive = Path(__file__).with_name(f"format_{FORMAT_VERSION}.tar.xz")
    if archive.exists():
        sys.exit(f"{archive.name} exists, and stands for what users have stored.")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_inputs()
        write_runs()
        write_stopped_run()
        for file in (each for each in Path().rglob("*") if each.suffix in (".toml", ".html", ".txt")):
            file.write_text(file.read_text("utf-8").replace(f"{Path.cwd()}/", ""), "utf-8")
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar")
