"""The field's measures of verification, with intervals from resampling people."""

import dataclasses
import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from qlayers.runs import intervals
from qlayers.runs.intervals import Interval

FALSE_ACCEPTANCES = (0.1, 0.01, 0.001, 0.0001)
FEWEST_ERRORS = 3  # a false acceptance rate is resolved if it allows this many of the impostor pairs
DRAWS = 1000


class Trials(NamedTuple):
    """Scored pairs. `enrolled` and `probing` number people, and the pairs of one probe share `probe`."""

    scores: Float[np.ndarray, " pairs"]
    enrolled: Int[np.ndarray, " pairs"]
    probing: Int[np.ndarray, " pairs"]
    probe: Int[np.ndarray, " pairs"]

    @property
    def genuine(self) -> Bool[np.ndarray, " pairs"]:
        return self.enrolled == self.probing


@dataclasses.dataclass(frozen=True)
class Curve:
    """Both error rates at every threshold, from the strictest down. Tied scores are accepted together."""

    far: Float[np.ndarray, " thresholds"]
    frr: Float[np.ndarray, " thresholds"]

    @classmethod
    def of(cls, trials: Trials, weights: Real[np.ndarray, " pairs"] | None = None) -> Self:
        order = np.argsort(-trials.scores, kind="stable")
        genuine, weights = trials.genuine[order], np.ones(len(order)) if weights is None else weights[order]
        last_of_tie = np.append(np.diff(trials.scores[order]) != 0, True)
        right, wrong = (
            np.append(0, np.cumsum(np.where(kind, weights, 0))[last_of_tie]) for kind in (genuine, ~genuine)
        )
        return cls(wrong / wrong[-1], 1 - right / right[-1])

    @property
    def eer(self) -> float:
        """Where the line between two neighbouring thresholds has equal rates."""
        return float(np.interp(0, self.far - self.frr, self.far))

    def frr_at(self, far: float) -> float:
        """At the most lenient threshold that does not exceed `far`."""
        return float(self.frr[np.searchsorted(self.far, far * (1 + 1e-9), "right") - 1])


def d_prime(trials: Trials, weights: Real[np.ndarray, " pairs"] | None = None) -> float:
    """The distance between the mean genuine and impostor scores, in their pooled deviation."""
    weights = np.ones(len(trials.scores)) if weights is None else weights
    kinds = [(trials.scores[kind], weights[kind]) for kind in (trials.genuine, ~trials.genuine)]
    means = [np.average(scores, weights=own) for scores, own in kinds]
    variances = [
        np.average((scores - mean) ** 2, weights=own) for (scores, own), mean in zip(kinds, means, strict=True)
    ]
    return float((means[0] - means[1]) / max(np.sqrt(np.mean(variances)), np.finfo(np.float32).tiny))


def resolves(far: float, impostor_pairs: int) -> bool:
    return far * impostor_pairs * (1 + 1e-9) >= FEWEST_ERRORS


def measure(trials: Trials, seed: int) -> dict[str, Any]:
    """Every measure as `value` and 95% `interval`. A false rejection rate that cannot be resolved is None."""
    trials = Trials(*(each[np.argsort(-trials.scores, kind="stable")] for each in trials))  # sorted once, not per draw
    genuine, first = trials.genuine, _ranked_first(trials)
    fars = [far for far in FALSE_ACCEPTANCES if resolves(far, int((~genuine).sum()))]

    def measures(weights: Real[np.ndarray, " pairs"]) -> list[float]:
        curve, rank_1 = Curve.of(trials, weights), float(np.average(first, weights=weights[genuine]))
        return [curve.eer, rank_1, d_prime(trials, weights), *map(curve.frr_at, fars)]

    drawn = [measures(each) for each in _resampled(trials, seed) if each[genuine].any() and each[~genuine].any()]
    values, pairs = measures(np.ones(len(genuine))), int(genuine.sum())
    least = [intervals.of_rate(value, pairs) for value in values]
    least[2] = _of_d_prime(values[2], pairs, len(genuine) - pairs)
    eer, rank_1, separation, *frrs = (
        dict[str, Any](value=value, interval=list(intervals.of_draws(draws, at_least)))
        for value, draws, at_least in zip(values, np.transpose(drawn), least, strict=True)
    )
    for rate in (eer, *frrs):
        rate["resolved"] = bool(rate["value"] * genuine.sum() >= 1 - 1e-9)
    counts = {"genuine_pairs": int(genuine.sum()), "impostor_pairs": int((~genuine).sum())}
    return counts | {
        "people": len(set(trials.probing[genuine])),
        "eer": eer,
        "rank_1": rank_1,
        "d_prime": separation,
        "frr_at_far": {f"{far:g}": dict(zip(fars, frrs, strict=True)).get(far) for far in FALSE_ACCEPTANCES},
    }


def shown(rate: float, pairs: int) -> str:
    """Less than one error in `pairs` is more than they can show."""
    if rate * pairs < 1 - 1e-9:
        return f"< {rounded_up(100 / pairs):f}%"
    return f"{100 * rate:.1f}%" if rate >= 0.01 else f"{Decimal(f'{100 * rate:.2g}'):f}%"


def rounded_up(bound: float) -> Decimal:
    """To two digits, and still a bound."""
    return Context(2, ROUND_CEILING).create_decimal(f"{bound:.12g}")


def _of_d_prime(value: float, genuine: int, impostors: int) -> Interval:
    """Hedges and Olkin's interval of a standardised difference, for independent pairs."""
    margin = 1.96 * math.sqrt(1 / genuine + 1 / impostors + value**2 / (2 * (genuine + impostors)))
    return Interval(value - margin, value + margin)


def _ranked_first(trials: Trials) -> Bool[np.ndarray, " genuine"]:
    """A tie with an impostor is a miss, and so is a probe that met none."""
    best_other = np.full(trials.probe.max() + 1, -np.inf)
    np.maximum.at(best_other, trials.probe[~trials.genuine], trials.scores[~trials.genuine])
    return ((trials.scores > best_other[trials.probe]) & np.isfinite(best_other[trials.probe]))[trials.genuine]


def _resampled(trials: Trials, seed: int) -> Iterator[Float[np.ndarray, " pairs"]]:
    """How often each pair counts when people are drawn with replacement. A copy is no impostor of its original."""
    people, (enrolled, probing) = np.unique(np.stack([trials.enrolled, trials.probing]), return_inverse=True)
    for copies in intervals.resampled(len(people), seed, DRAWS):
        yield copies[probing] * np.where(enrolled == probing, 1.0, copies[enrolled])
