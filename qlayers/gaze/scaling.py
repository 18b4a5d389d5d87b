"""From a recording to the numbers that a network sees."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from jaxtyping import Bool, Float

from qlayers.gaze.recording import Recording

Method = Literal["zscore", "maximum"]


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Z-scores by the training data's statistics, or divides by each channel's maximum in the recording."""

    method: Method
    mask_missing: bool
    mean: list[float]
    deviation: list[float]

    @classmethod
    def fit(cls, training: Sequence[Recording], method: Method, mask_missing: bool) -> Self:
        count = np.maximum(sum(np.isfinite(each.samples).sum(0) for each in training), 1)
        mean = sum(np.nansum(each.samples, 0, float) for each in training) / count
        deviation = np.sqrt(sum(np.nansum((each.samples - mean) ** 2, 0) for each in training) / count)
        return cls(method, mask_missing, mean.tolist(), np.where(deviation > 0, deviation, 1).tolist())

    def __call__(self, recording: Recording) -> tuple[Float[np.ndarray, "T channels"], Bool[np.ndarray, " T"]]:
        """The inputs, with zeros where they are missing, and the samples that pooling should count."""
        missing = np.isnan(recording.samples)
        if self.method == "zscore":
            scaled = (recording.samples - self.mean) / self.deviation
        else:
            maximum = np.nan_to_num(recording.samples).max(0)
            scaled = recording.samples / np.where(maximum > 0, maximum, 1)
        return np.where(missing, 0, scaled).astype(np.float32), ~(missing.all(1) & self.mask_missing)
