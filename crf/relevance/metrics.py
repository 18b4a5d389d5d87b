"""Accuracy over viewed titles, with intervals from resampling questions or assignments."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NotRequired

import numpy as np
import pandas as pd
from jaxtyping import Float
from typing_extensions import TypedDict

from qlayers.runs import intervals
from qlayers.runs.intervals import Interval
from qlayers.runs.splitting import in_order
from qlayers.runs.task import Metrics

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class _Results(TypedDict):
    accuracy: float
    accuracy_interval: tuple[float, float]
    accuracy_by_fold: dict[str, float]
    balanced_error_rate: float
    paper_accuracy: NotRequired[float]


class _Baselines(TypedDict):
    majority: float
    last_title: float


class RelevanceMetrics(_Results, Metrics):
    model: str
    models: dict[str, _Results]
    baselines: _Baselines
    claims: list[dict[str, str | dict[str, float]]]
    intervals_resample: str
    titles: int
    assignments: int
    assignments_not_in_splits: int


class Scores:
    """Every system's right answers under the same resamples, so that differences are paired.

    Args:
        right: a column per system and a row per tested title.
        units: for each title, what is resampled: its question or its assignment.
        folds: for each title, the fold that tested it.
    """

    def __init__(self, right: pd.DataFrame, units: pd.Series, folds: pd.Series, seed: int) -> None:
        cells = right.groupby([folds.to_numpy(), units.to_numpy()])
        self._right, self._titles = cells.sum(), cells.size().to_numpy()
        self._fold = self._right.index.get_level_values(0)
        unit, names = pd.factorize(self._right.index.get_level_values(1))
        draws = intervals.resampled(len(names), seed, _RESAMPLES)
        self._weights = np.vstack([np.ones(len(names)), draws])[:, unit]  # row 0 is the data as it is

    @property
    def folds(self) -> list[str]:
        return in_order(self._fold)

    def accuracy(self, system: str, fold: str | None = None) -> Estimate:
        titles = self._titles if fold is None else self._titles[self._fold == fold]
        return _estimate(self._accuracies(system, fold), intervals.of_rate, titles.sum())

    def difference(self, system: str, other: str) -> Estimate:
        return _estimate(self._accuracies(system) - self._accuracies(other), intervals.of_unseen, self._titles.sum())

    def excess_spread(self, system: str, others: Sequence[str]) -> Estimate:
        """The standard deviation of accuracy over folds, less the mean of that of the others."""

        def spread(name: str) -> Float[np.ndarray, " resamples"]:
            return np.std([self._accuracies(name, fold) for fold in self.folds], axis=0, ddof=1)

        excess = spread(system) - np.mean([spread(other) for other in others], axis=0)
        return _estimate(excess, intervals.of_unseen, self._titles.sum())

    def _accuracies(self, system: str, fold: str | None = None) -> Float[np.ndarray, " resamples"]:
        weights = self._weights if fold is None else np.where(self._fold == fold, self._weights, 0)
        with np.errstate(invalid="ignore"):  # a resample can miss a fold
            return weights @ self._right[system].to_numpy() / (weights @ self._titles)


def _estimate(values: Float[np.ndarray, " resamples"], least: Callable[[float, int], Interval], tests: int) -> Estimate:
    return Estimate(float(values[0]), *intervals.of_draws(values[1:], least(values[0], tests)))


def balanced_error_rate(labels: pd.Series, predicted: pd.Series) -> float:
    return float((labels != predicted).groupby(labels).mean().mean())
