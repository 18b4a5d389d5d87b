"""The paper's claims, each tested by paired differences in the error from one test recording."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import stats

from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.biometrics.study.grid import AGGREGATIONS, NAMES
from qlayers.biometrics.study.results import Result, Results, mean_errors
from qlayers.runs import intervals
from qlayers.runs.intervals import Interval

_FEWEST_VARYING = 5
Verdict = Literal["held", "held in part", "not shown", "contradicted", "not testable"]


class Difference(NamedTuple):
    """A mean with its 95% t interval, signed so that the claim expects it above 0."""

    comparison: str
    mean: float
    low: float
    high: float

    @classmethod
    def over(cls, comparison: str, values: Float[np.ndarray, " pairs"], tests: int = 0) -> Self:
        """Where nearly all pairs differ alike, their spread says little, and they get the doubt that `tests` leave."""
        mean, spread = float(np.mean(values)), float(stats.sem(values))
        varying = (np.abs(values - np.median(values)) > 1e-12).sum()
        least = (
            Interval(mean, mean) if varying >= _FEWEST_VARYING else intervals.of_unseen(mean, max(tests, len(values)))
        )
        return cls(comparison, mean, *intervals.of_mean(mean, spread, len(values), least))


class Claim(NamedTuple):
    statement: str
    verdict: Verdict
    differences: list[Difference]


def judge_claims(results: Results, initial_levels: Float[np.ndarray, "K M"]) -> list[Claim]:
    def named(method: str) -> str:
        return NAMES[method].replace("Global", "global").replace("Quantile", "quantile")

    def first(method: str, **form: bool) -> list[Result]:
        return results.first([method], **form)

    plain = ("maximum", "average")
    without, pooled = results.first(AGGREGATIONS), results.first(AGGREGATIONS, pooled=True)
    beats_plain = [_gap(f"{named(each)} - quantile", results.runs(each), results.runs("quantile")) for each in plain]
    histograms = [
        _gap(f"{named(each)} - {named(layer)}", first(each), first(layer))
        for layer in ("wang", "sedighi")
        for each in plain
    ]
    hurts = [
        _gap("with - without, mean of the five aggregations", pooled, without),
        _gap("with - without, quantile", first("quantile", pooled=True), first("quantile")),
    ]
    between = [
        _gap("GRU - without pooling, mean of five", first("gru"), without),
        _gap("with pooling, mean of five - GRU", pooled, first("gru")),
    ]
    gaze_alone = results.first(AGGREGATIONS, mean_gaze=True)
    worse = [] if results.only_mean_gaze else [_gap("mean gaze - all channels, mean of five", gaze_alone, without)]
    classical = [_gap(f"{named(each)} - quantile", first(each), gaze_alone[:1]) for each in CLASSICAL]
    drifts = [(each.levels - initial_levels).mean(1) for each in results.runs("quantile") if each.levels is not None]
    drift = [Difference.over("last - first level, over filters", np.concatenate(drifts))]

    always_better = all(each.low > 0 for each in histograms)
    return [
        _claim("Quantile pooling beats maximum and average pooling", beats_plain),
        Claim("Histogram layers do not reliably beat them", "contradicted" if always_better else "held", histograms),
        _claim("Intermediate pooling hurts", hurts),
        _claim("The GRU falls between the two convolutional networks", between),
        _claim("Mean gaze position is worse than both eyes with pupils", worse),
        _claim("The quantile network beats the classical methods on mean gaze position", classical),
        _claim("Learned levels drift towards the maximum", drift),
    ]


def _gap(comparison: str, worse: Sequence[Result], better: Sequence[Result]) -> Difference:
    return Difference.over(comparison, (mean_errors(worse)[1] - mean_errors(better)[1]).to_numpy(), worse[0].recordings)


def _claim(statement: str, differences: list[Difference]) -> Claim:
    shown = [each.low > 0 for each in differences]
    if not differences:
        return Claim(statement, "not testable", [])
    if any(each.high < 0 for each in differences):
        return Claim(statement, "contradicted", differences)
    return Claim(statement, "held" if all(shown) else "held in part" if any(shown) else "not shown", differences)
