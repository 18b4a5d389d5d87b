"""Accuracy over viewed titles, with intervals from resampling questions or assignments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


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
        draws = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
        self._weights = np.vstack([np.ones(len(names)), draws])[:, unit]  # row 0 is the data as it is

    @property
    def folds(self) -> list[str]:
        return sorted(set(self._fold), key=lambda fold: (len(fold), fold))

    def accuracy(self, system: str, fold: str | None = None) -> Estimate:
        return _estimate(self._accuracies(system, fold))

    def difference(self, system: str, other: str) -> Estimate:
        return _estimate(self._accuracies(system) - self._accuracies(other))

    def excess_spread(self, system: str, others: Sequence[str]) -> Estimate:
        """The standard deviation of accuracy over folds, less the mean of that of the others."""

        def spread(name: str) -> Float[np.ndarray, " resamples"]:
            return np.std([self._accuracies(name, fold) for fold in self.folds], axis=0, ddof=1)

        return _estimate(spread(system) - np.mean([spread(other) for other in others], axis=0))

    def _accuracies(self, system: str, fold: str | None = None) -> Float[np.ndarray, " resamples"]:
        weights = self._weights if fold is None else self._weights * (self._fold == fold)
        with np.errstate(invalid="ignore"):  # a resample can miss a fold
            return weights @ self._right[system].to_numpy() / (weights @ self._titles)


def _estimate(resampled: Float[np.ndarray, " resamples"]) -> Estimate:
    low, high = np.nanpercentile(resampled[1:] if np.isfinite(resampled[1:]).any() else resampled, [2.5, 97.5])
    return Estimate(float(resampled[0]), float(low), float(high))


def balanced_error_rate(labels: pd.Series, predicted: pd.Series) -> float:
    return float((labels != predicted).groupby(labels).mean().mean())
