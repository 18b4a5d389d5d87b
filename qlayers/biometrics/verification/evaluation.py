"""A model's test on people whom it has never seen."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, Self

import numpy as np
import pandas as pd
from pydantic import PositiveInt
from typing_extensions import TypedDict

from qlayers.biometrics.common.task import PeopleMetrics
from qlayers.biometrics.config import DEFAULT_FAR
from qlayers.biometrics.verification.protocol.pairing import CONDITIONS, SECONDS, Sample
from qlayers.biometrics.verification.protocol.rates import FALSE_ACCEPTANCES, measure, shown
from qlayers.biometrics.verification.protocol.thresholds import Thresholds
from qlayers.biometrics.verification.protocol.trials import Encoded, trials_of
from qlayers.biometrics.verification.verifier import Comparison, Verifier
from qlayers.files.errors import counted, only_if, some_of
from qlayers.files.messages import warn


class _Measure(TypedDict):
    value: float
    interval: tuple[float, float]
    resolved: NotRequired[bool]


class _Measures(TypedDict):
    genuine_pairs: PositiveInt
    impostor_pairs: int
    people: int
    eer: _Measure
    rank_1: _Measure
    d_prime: _Measure
    frr_at_far: dict[str, _Measure | None]
    at_threshold: dict[str, dict[str, float] | None]


class CalibratedRate(TypedDict):
    """What a threshold does to the people of a calibration, each measured as if they were new."""

    seconds: int
    far: float
    threshold: float
    false_acceptance: float
    interval: tuple[float, float]
    false_rejection: float | None


class VerificationMetrics(PeopleMetrics):
    eer: dict[str, dict[str, float]]
    measures: dict[str, dict[str, _Measures]]
    validation: list[Comparison]
    calibration: NotRequired[list[CalibratedRate]]


class Scored(NamedTuple):
    """One model's pairs, by condition and seconds, and its thresholds."""

    pairs: dict[tuple[str, int], pd.DataFrame]
    thresholds: Thresholds
    fold: str

    @classmethod
    def of(cls, model: Verifier, sample: Sample, fold: str = "") -> Self:
        encoded = Encoded(sample, model.encoder(sample.gaze))
        if unlike := [recording.path for recording in model.unlike(encoded)]:
            warn(
                f"{len(unlike):,} of {counted(len(sample.owned), 'test recording')} would be refused as unlike the "
                f"gaze that the model knows. They are scored here all the same: {some_of(unlike)}"
            )
        return cls(
            {key: encoded.pairs(model.scorer, own) for key, own in sample.rounds.items()}, model.thresholds, fold
        )


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`pairs` has every score. `measures` is by condition, and then by seconds as text."""

    pairs: pd.DataFrame
    measures: dict[str, dict[str, dict[str, Any]]]

    @classmethod
    def of(cls, folds: Sequence[Scored], seed: int) -> Self:
        """People meet only those of their own fold, and the folds' scores are pooled."""
        measures: dict[str, dict[str, dict[str, Any]]] = {}
        tables = []
        for key in itertools.product(CONDITIONS, SECONDS):
            if not (own := [each for each in folds if key in each.pairs]):
                continue
            pairs = pd.concat([each.pairs[key].assign(fold=each.fold) for each in own], ignore_index=True)
            trials = trials_of(pairs.assign(probe=pairs.groupby(["fold", "probe"]).ngroup()))
            decided = {f"{far:g}": _decisions(own, key, far) for far in FALSE_ACCEPTANCES}
            measures.setdefault(key[0], {})[str(key[1])] = measure(trials, seed) | {"at_threshold": decided}
            tables.append(pairs.assign(condition=key[0], seconds=key[1]))
        columns = ["condition", "seconds", "path", "span", "subject", "enrolled_subject", "score"]
        return cls(pd.concat(tables)[[*columns, "fold"] if len(folds) > 1 else columns], measures)

    def metrics(self) -> dict[str, Any]:
        eer = {name: {at: each["eer"]["value"] for at, each in own.items()} for name, own in self.measures.items()}
        return {"eer": eer, "measures": self.measures, "people": int(self.pairs["subject"].nunique())}


def headlines(metrics: Mapping[str, Any]) -> list[str]:
    on = only_if(metrics["simulated"], " on simulated data")
    if "calibration" in metrics:
        return [f"Calibrated{on} with {metrics['people']} people", *map(_how_sure, _at_the_default(metrics))]
    return [
        f"EER{on}, {CONDITIONS[condition]}: "
        + ", ".join(f"{shown(each['eer']['value'], each['genuine_pairs'])} at {at} s" for at, each in own.items())
        for condition, own in metrics["measures"].items()
    ]


def _at_the_default(metrics: Mapping[str, Any]) -> list[CalibratedRate]:
    """Or at the lowest rate above that, if the people are too few for it."""
    far = min((each["far"] for each in metrics["calibration"] if each["far"] >= DEFAULT_FAR), default=None)
    return [each for each in metrics["calibration"] if each["far"] == far]


def _how_sure(rate: CalibratedRate) -> str:
    rejection = "" if rate["false_rejection"] is None else f", and {rate['false_rejection']:.0%} false rejections"
    return (
        f"Asking for {rate['far']:.0%} at {rate['seconds']} s gives them {rate['false_acceptance']:.1%} false "
        f"acceptances (95%: up to {rate['interval'][1]:.1%}){rejection}"
    )


def _decisions(folds: Sequence[Scored], key: tuple[str, int], far: float) -> dict[str, Any] | None:
    """What each fold's threshold, from its validation people, does to its test people. `threshold` is their mean."""
    thresholds, accepted, rejected = [], 0, 0
    for each in folds:
        if (threshold := each.thresholds(key[1], key[1], far)) is None:
            return None
        trials = trials_of(each.pairs[key])
        accepted += int((trials.scores[~trials.genuine] > threshold).sum())
        rejected += int((trials.scores[trials.genuine] <= threshold).sum())
        thresholds.append(threshold)
    return {"threshold": float(np.mean(thresholds)), "false_acceptances": accepted, "false_rejections": rejected}
