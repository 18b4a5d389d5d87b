"""How well predicted labels agree with true ones, by sample and by event, pooled over sequences."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Real

from crf.segmenting.sequences import Signal, run_starts
from qlayers.runs import intervals
from qlayers.runs.intervals import Interval

_LEAST_OVERLAP = 0.5
_RESAMPLES = 1000


@dataclasses.dataclass(frozen=True)
class Agreement:
    """Only rows that are present and have a known label count. An event is a run of one label among those.

    Attributes:
        confusion: by sequence.
        true: a row per event, with `label`, `onset` and `offset`, and the errors of its match, if it has one.
        predicted: a row per event.
    """

    confusion: Int[np.ndarray, "sequences true predicted"]
    true: pd.DataFrame
    predicted: pd.DataFrame

    @classmethod
    def of(cls, signals: Sequence[Signal], predictions: Sequence[Int[np.ndarray, " N"]], num_labels: int) -> Self:
        confusion, true, predicted = [], [], []
        for signal, prediction in zip(signals, predictions, strict=True):
            rows = np.flatnonzero(signal.scored)
            truth, prediction = signal.truth[rows].astype(int), prediction[rows].astype(int)
            confusion.append(np.bincount(truth * num_labels + prediction, minlength=num_labels**2))
            own, other = (_events(labels, rows, signal) for labels in (truth, prediction))
            matched, match = matching_events(truth, prediction)
            for edge in ("onset", "offset"):
                own[f"{edge}_error"] = np.full(len(own["label"]), np.nan)
                own[f"{edge}_error"][matched] = other[edge][match] - own[edge][matched]
            true.append(own)
            predicted.append(other)
        return cls(np.reshape(confusion, (-1, num_labels, num_labels)), _joined(true), _joined(predicted))

    def scores(self, names: Sequence[str]) -> dict[str, Any]:
        """For the labels that truly occur. Errors are predicted minus true times, over matched events."""
        counts = self.confusion.sum(0)
        by_label: dict[str, dict[str, Any]] = {}
        for label in np.flatnonzero(counts.sum(1)).tolist():
            true, predicted = (events[events["label"] == label] for events in (self.true, self.predicted))
            matches, own = int(true["onset_error"].count()), np.arange(len(names)) == label
            against_rest = np.array([[counts[np.ix_(a, b)].sum() for b in (own, ~own)] for a in (own, ~own)])
            by_label[names[label]] = {
                "f1": float(f1(counts)[label]),
                "kappa": kappa(against_rest),
                "event_f1": 2 * matches / (len(true) + len(predicted)),
                "onset_error": _errors(true["onset_error"]),
                "offset_error": _errors(true["offset_error"]),
                "samples": int(counts[label].sum()),
                "events": {"true": len(true), "predicted": len(predicted), "matched": matches},
                "duration_quartiles": {"true": _quartiles(true), "predicted": _quartiles(predicted)},
            }
        scores = next(iter(by_label.values()))
        by_score = {score: {name: each[score] for name, each in by_label.items()} for score in scores}
        return by_score | {"accuracy": float(counts.trace() / counts.sum()), "overall_kappa": kappa(counts)}

    def f1_intervals(self, units: Sequence[str], seed: int) -> list[Interval]:
        """From resampling the units that the sequences belong to. A label's true events count as its tests."""
        codes, names = pd.factorize(np.array(units))
        draws = intervals.resampled(len(names), seed, _RESAMPLES)[:, codes]
        resampled, scores = f1(np.tensordot(draws.astype(float), self.confusion, 1)), f1(self.confusion.sum(0))
        events = np.bincount(self.true["label"], minlength=len(scores))
        least = map(intervals.of_rate, scores, events)
        return list(map(intervals.of_draws, resampled.T, least))


def f1(counts: Real[np.ndarray, "*batch true predicted"]) -> Float[np.ndarray, "*batch labels"]:
    """NaN for a label that is neither true nor predicted."""
    both = counts.sum(-1) + counts.sum(-2)
    return 2 * counts.diagonal(0, -2, -1) / np.where(both, both, np.nan)


def mean_f1(counts: Real[np.ndarray, "true predicted"]) -> float:
    """Over the labels that truly occur."""
    return float(f1(counts)[counts.any(1)].mean())


def kappa(counts: Int[np.ndarray, "true predicted"]) -> float | None:
    """Cohen's kappa, which is undefined if both sides only ever give one and the same label."""
    shares = counts / counts.sum()
    chance = shares.sum(0) @ shares.sum(1)
    return float((shares.trace() - chance) / (1 - chance)) if chance < 1 else None


def matching_events(
    truth: Int[np.ndarray, " N"], prediction: Int[np.ndarray, " N"]
) -> tuple[Int[np.ndarray, " matches"], Int[np.ndarray, " matches"]]:
    """The true and predicted runs of one label whose intersection is at least half of their union.

    Runs of one label never touch, so no run can have two such partners, and the matching is one to one.
    """
    starts = [run_starts(truth), run_starts(prediction)]
    shared = np.union1d(*starts)
    own, other = (np.searchsorted(each, shared, "right") - 1 for each in starts)
    intersection, own_size, other_size = (np.diff(each, append=len(truth)) for each in (shared, *starts))
    union = own_size[own] + other_size[other] - intersection
    matched = (truth[shared] == prediction[shared]) & (intersection >= _LEAST_OVERLAP * union)
    return own[matched], other[matched]


def edit_distance(one: Int[np.ndarray, " A"], other: Int[np.ndarray, " B"]) -> int:
    """The fewest insertions, deletions and substitutions that turn one order of labels into the other."""
    costs = places = np.arange(len(other) + 1)
    for done, label in enumerate(one, 1):
        without_insertions = np.append(done, np.minimum(costs[1:] + 1, costs[:-1] + np.where(other == label, 0, 1)))
        costs = np.minimum.accumulate(without_insertions - places) + places
    return int(costs[-1])


def _events(labels: Int[np.ndarray, " n"], rows: Int[np.ndarray, " n"], signal: Signal) -> dict[str, np.ndarray]:
    first = run_starts(labels)
    last = np.append(first, len(labels))[1:] - 1
    return {"label": labels[first], "onset": signal.onsets[rows[first]], "offset": signal.offsets[rows[last]]}


def _joined(tables: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([table[name] for table in tables]) for name in tables[0]})


def _errors(errors: pd.Series) -> dict[str, float] | None:
    return {"mean": float(errors.mean()), "mean_absolute": float(errors.abs().mean())} if errors.count() else None


def _quartiles(events: pd.DataFrame) -> list[float] | None:
    return (events["offset"] - events["onset"]).quantile([0.25, 0.5, 0.75]).tolist() if len(events) else None
