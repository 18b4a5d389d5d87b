"""The front end that sees only each column, z-scored."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from pydantic import PositiveFloat

from crf.features import REDUCTIONS
from crf.segmenting.sequences import Signal

_FARTHEST = 30  # deviations; one wild value must not swamp a gradient


@dataclasses.dataclass(frozen=True)
class TableFront:
    columns: Sequence[str]
    reductions: Sequence[str]
    mean: Sequence[float]
    deviation: Sequence[PositiveFloat]
    noise: float
    stride = 1
    reach = 32  # more than it needs, but stored models were decoded in windows with this margin

    def __post_init__(self) -> None:
        if {len(self.reductions), len(self.mean), len(self.deviation)} != {len(set(self.columns))}:
            raise ValueError("each column needs one reduction, mean and deviation")
        if not set(self.reductions) <= set(REDUCTIONS):
            raise ValueError(f"the reductions are {', '.join(REDUCTIONS)}")

    @classmethod
    def fit(cls, training: Sequence[Signal], columns: Sequence[str], reductions: Sequence[str], noise: float) -> Self:
        values = pd.DataFrame(np.concatenate([each.values for each in training]))
        deviation = values.std(ddof=0).where(values.max() > values.min(), 1)
        return cls(columns, reductions, values.mean().fillna(0).tolist(), deviation.tolist(), noise)

    @property
    def num_features(self) -> int:
        return len(self.columns) + 1

    def features(self, values: Float[np.ndarray, "B T V"]) -> Float[np.ndarray, "B T V+1"]:
        """A missing value counts as the mean. The last feature is the share of a row that is missing."""
        scaled = np.clip(np.nan_to_num((values - self.mean) / self.deviation), -_FARTHEST, _FARTHEST)
        return np.concatenate([scaled, np.isnan(values).mean(-1, keepdims=True)], -1, dtype=np.float32)

    def augment(self, values: Float[np.ndarray, "B T V"], rng: np.random.Generator) -> Float[np.ndarray, "B T V"]:
        return values + self.noise * rng.normal(0, self.deviation, values.shape)
