"""Scores the ready detector on recordings that it never trained on, beside two detectors at their defaults.

python -m benchmarks.ready_detector --data data/ [--validation] [--only NAME ...] [--model RUN ...]

The folder holds lund2013/ and gazecom/, whose test videos benchmarks/splits/gazecom.csv names. REMoDNaV comes with the
`bench` extra.
"""

import argparse
import dataclasses
import functools
import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, f1_score

from benchmarks.events_baselines import remodnav, velocity_threshold
from crf import events
from crf.events.front import as_signal
from qlayers import InputWarning, gaze
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.names import EVENTS

# From recordings to the name of each of their samples' events.
Detector = Callable[[Sequence[gaze.Recording]], np.ndarray]
SPLITS = Path(__file__).parent / "splits" / "gazecom.csv"
RULES = {
    "threshold": functools.partial(velocity_threshold, saccade=30, pursuit=np.inf),
    "remodnav": functools.partial(remodnav, noise_factor=5, pursuit=2, pso="pso"),
}


def by_model(run: Path | None) -> Detector:
    return lambda recordings: events.apply(run, recordings, per_sample=True)["trial_type"].to_numpy(str)


def by_rule(rule: Callable) -> Detector:
    def detect(recordings: Sequence[gaze.Recording]) -> np.ndarray:
        signals = [as_signal(each, each.rate) for each in recordings]
        return np.concatenate([rule(own, each.rate)[own.frames] for own, each in zip(signals, recordings, strict=True)])

    return detect


def lund(folder: Path, kinds: Sequence[str]) -> dict[str, list[gaze.Recording]]:
    files = sorted(file for kind in kinds for file in (folder / kind).glob("*_RA.mat"))
    trials, rng = (
        [in_degrees(each) for each in gaze.read(files, even=False) if each.rate == 500],
        np.random.default_rng(0),
    )
    noisy = (each.samples + rng.normal(0, 0.3, each.samples.shape).astype(np.float32) for each in trials)
    return {
        "Lund": trials,
        "Lund, every eighth sample": [dataclasses.replace(each.take(slice(0, None, 8)), rate=62.5) for each in trials],
        "Lund, 0.3° of noise": [dataclasses.replace(e, samples=own) for e, own in zip(trials, noisy, strict=True)],
    }


def gazecom(folder: Path, parts: Sequence[str]) -> list[gaze.Recording]:
    videos = pd.read_csv(SPLITS).query("split in @parts")["stimulus"]
    return [in_degrees(each) for each in gaze.read([folder / video for video in videos], even=False)]


def truth_of(recordings: Sequence[gaze.Recording], coder: str) -> np.ndarray:
    """Empty where a sample is missing or has no label."""
    labels = [np.where(np.isfinite(mean_gaze(each)).all(1), each.events[coder], -1) for each in recordings]
    return np.array([*EVENTS, ""])[np.concatenate(labels)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--validation", action="store_true", help="Lund's dots and videos, and GazeCom's other videos")
    parser.add_argument("--only", nargs="*", choices=["ready", *RULES], default=["ready", *RULES])
    parser.add_argument("--model", nargs="+", type=Path, default=[], help="run folders to score too")
    options = parser.parse_args()
    logging.getLogger("remodnav").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", InputWarning)
    warnings.simplefilter("ignore", RuntimeWarning)  # REMoDNaV takes means of nothing
    detectors = {name: by_rule(RULES[name]) if name in RULES else by_model(None) for name in options.only}
    detectors |= {run.name: by_model(run) for run in options.model}

    def show(row: str, cells: Sequence[Sequence[float]]) -> None:
        print(f"| {row} |", *(", ".join(f"{each:.3f}" for each in cell) + " |" for cell in cells), flush=True)

    print(f"| | {' | '.join(detectors)} |\n|---|{'---|' * len(detectors)}")
    for row, trials in lund(options.data / "lund2013", ("dots", "video") if options.validation else ("img",)).items():
        truth = truth_of(trials, "RA")
        scored = ~np.isin(truth, ("", "blink"))
        found = (detect(trials)[scored] for detect in detectors.values())
        names = ("fixation", "saccade", "pso")
        show(
            f"{row}: kappa of {', '.join(names)}",
            [[cohen_kappa_score(truth[scored] == name, own == name) for name in names] for own in found],
        )

    videos = gazecom(options.data / "gazecom", ["train", "validation"] if options.validation else ["test"])
    truth, labelled = truth_of(videos, "handlabeller_final"), [detect(videos) for detect in detectors.values()]
    for row, unscored in (("GazeCom", [""]), ("GazeCom without its noise", ["", "noise"])):
        kept = [(own, ~np.isin(truth, unscored) & (own != "pso")) for own in labelled]
        cells = [[f1_score(truth[rows] == name, own[rows] == name) for name in EVENTS[:3]] for own, rows in kept]
        show(f"{row}: F1 of {', '.join(EVENTS[:3])}", cells)


if __name__ == "__main__":
    main()
