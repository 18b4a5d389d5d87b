"""Compares the semi-Markov CRF with other detectors of gaze events, on one split and at one budget.

python benchmarks/events_baselines.py --data gazecom --splits benchmarks/splits/gazecom.csv [--steps N] [--only NAME]

REMoDNaV comes with the `bench` extra. Finished runs in --out are not trained again.
"""

import argparse
import functools
import itertools
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from crf import events
from crf.events.config import EventsConfig
from crf.events.corpus import gaze_corpus
from crf.segmenting.metrics import Agreement
from crf.segmenting.sequences import Signal, run_starts
from qlayers.gaze.events import derivative
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.runs.printing import messages_to

SHOWN = ("fixation", "saccade", "pursuit")
TUNING_RECORDINGS = 30
NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "softmax": ("events", {"model.kind": "softmax"}),
    "chain": ("events", {"model.kind": "chain"}),
    "semi-markov": ("events", {}),
    "order-only": ("events-order", {}),
}
# From a sequence to the name of each frame's event.
Detector = Callable[..., np.ndarray]


def velocity_threshold(signal: Signal, rate: float, saccade: float, pursuit: float) -> np.ndarray:
    """What lies between saccades is a pursuit if it moves faster than a second threshold, from end to end."""
    position = signal.values[:, :2].astype(float)
    fast = np.append(np.hypot(*derivative(position, rate).T), 0) > saccade
    first = run_starts(fast.astype(int))
    lengths = np.diff(first, append=len(fast))
    speeds = np.hypot(*(position[first + lengths - 1] - position[first]).T) * rate / lengths
    return np.where(fast, "saccade", np.where(np.repeat(speeds > pursuit, lengths), "pursuit", "fixation"))


def remodnav(signal: Signal, rate: float, noise_factor: float, pursuit: float, pso: str) -> np.ndarray:
    """`pso` is what its oscillations count as. What it leaves unlabelled, around lost samples, is noise."""
    from remodnav import EyegazeClassifier

    classifier = EyegazeClassifier(1, rate, pursuit_velthresh=pursuit, noise_factor=noise_factor)
    window = max(5, int(0.019 * rate) | 1)  # its default, which must be an odd number of samples
    position = signal.values[:, :2].astype(float)
    seen = position[np.isfinite(position[:, 0])]
    # Its filter fails on a sample that is missing near either end.
    padded = np.concatenate([seen[[0] * 2 * window], position, seen[[-1] * 2 * window]])
    gaze = np.rec.fromarrays(list(padded.T), dtype=[("x", float), ("y", float)])
    names = {"FIXA": "fixation", "PURS": "pursuit", "SACC": "saccade", "ISAC": "saccade"}
    found = np.full(len(gaze), "noise", "U8")
    for event in classifier(classifier.preproc(gaze, savgol_length=(window + 0.1) / rate)):
        found[round(event["start_time"] * rate) : round(event["end_time"] * rate)] = names.get(event["label"], pso)
    return found[2 * window : -2 * window]


RULES: dict[str, tuple[Detector, dict[str, tuple]]] = {
    "threshold": (velocity_threshold, {"saccade": (15, 20, 30, 45, 60), "pursuit": (2, 3, 4, 6)}),
    "remodnav": (remodnav, {"noise_factor": (3, 5), "pursuit": (2, 4, 6), "pso": ("saccade", "fixation")}),
}


def score(detect: Detector, signals: Sequence[Signal], names: Sequence[str]) -> dict[str, Any]:
    def labels(signal: Signal) -> Int[np.ndarray, " N"]:
        found, index = np.unique(detect(signal), return_inverse=True)
        return np.array([names.index(name) if name in names else len(names) for name in found])[index][signal.frames]

    return Agreement.of(signals, list(map(labels, signals)), len(names) + 1).scores([*names, "other"])


def tuned_score(
    rule: str, rate: float, training: Sequence[Signal], test: Sequence[Signal], names: Sequence[str]
) -> dict[str, Any]:
    """Its settings are those with the best mean F1 on a sample of the training part."""
    detect, grid = RULES[rule]
    sample = training[:: max(1, len(training) // TUNING_RECORDINGS)]
    candidates = [
        functools.partial(detect, rate=rate, **dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]
    best = max(
        candidates, key=lambda each: sum(f1 for name, f1 in score(each, sample, names)["f1"].items() if name in SHOWN)
    )
    print(rule, best.keywords, file=sys.stderr)
    return score(best, test, names)


def trained(out: Path, recipe: str, **inputs: Any) -> Any:
    with messages_to(sys.stderr):
        return events.train(recipe, **inputs, out=out, resume=out.exists())


def main() -> None:
    methods = [*RULES, *NETWORKS, "simulator"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=Path, required=True, help="with a split column")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    parser.add_argument("--out", type=Path, default=Path("runs/events-baselines"))
    options = parser.parse_args()
    logging.getLogger("remodnav").setLevel(logging.ERROR)

    corpus = functools.cache(
        lambda: gaze_corpus(read_dataset(options.data, even=False), options.splits, EventsConfig())
    )
    print("| F1 of fixation, saccade, pursuit | per sample | over events |\n|---|---|---|")
    for method in options.only:
        settings = {"training.steps": options.steps, "inputs.any_tracker": False}  # the rules' own frames
        if method in NETWORKS:
            recipe, own = NETWORKS[method]
            scores = trained(
                options.out / method, recipe, data=options.data, splits=options.splits, settings=settings | own
            ).metrics
        else:
            training, test, names = corpus().parts["train"], corpus().parts["test"], corpus().names
            rate = corpus().fit_front(training).rate  # type: ignore[attr-defined]
            if method in RULES:
                scores = tuned_score(method, rate, training, test, names)
            else:
                model = trained(options.out / method, "events", settings=settings | {"simulator.rate": rate}).model
                # GazeCom counts an oscillation with its saccade, and a blink as noise.
                kin = np.array(
                    [name if name in names else {"pso": "saccade", "blink": "noise"}.get(name) for name in model.names]
                )
                found = {signal: kin[each.labels] for signal, each in zip(test, model.segment(test), strict=True)}
                scores = score(found.__getitem__, test, names)
        cells = (
            ", ".join(f"{scores[kind][name]:.3f}" for name in SHOWN if name in scores[kind])
            for kind in ("f1", "event_f1")
        )
        print(f"| {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
