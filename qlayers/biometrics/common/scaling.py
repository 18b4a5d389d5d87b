"""From a recording to the numbers that a network sees."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float
from pydantic import PositiveFloat

from qlayers.biometrics.common.motion import motion
from qlayers.biometrics.config import ScalingMethod
from qlayers.gaze.recording import Recording

_KNEE = 0.5  # of the median size
_MOST_FOR_A_MEDIAN = 5 * 10**6  # samples; of more, every n-th counts


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Z-scores by the training data's statistics, or divides by each channel's maximum in the recording.

    `motion` z-scores the channels of that name. First it compresses the heavy-tailed ones by `asinh(value / knee)`,
    which is linear for the small movements of a fixation and logarithmic for saccades.
    """

    method: ScalingMethod
    mask_missing: bool
    mean: list[float]
    deviation: list[PositiveFloat]
    knees: dict[str, PositiveFloat] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, training: Sequence[Recording], method: ScalingMethod, mask_missing: bool) -> Self:
        unscaled = cls(method, mask_missing, [], [], _knees(training) if method == "motion" else {})
        # Each pass makes the values again, since those of a large data set do not fit in memory.
        count, total = np.zeros(()), np.zeros(())
        for each in map(unscaled._values, training):
            count, total = count + np.isfinite(each).sum(0), total + np.nansum(each, 0, float)
        count = np.maximum(count, 1)
        mean = total / count
        deviation = np.sqrt(sum(np.nansum((each - mean) ** 2, 0) for each in map(unscaled._values, training)) / count)
        return dataclasses.replace(
            unscaled, mean=mean.tolist(), deviation=np.where(deviation > 0, deviation, 1).tolist()
        )

    def __call__(self, recording: Recording) -> tuple[Float[np.ndarray, "T channels"], Bool[np.ndarray, " T"]]:
        """The inputs, with zeros where they are missing, and the samples that pooling should count."""
        values = self._values(recording)
        if self.method == "maximum":
            maximum = np.nan_to_num(values).max(0)
            scaled = values / np.where(maximum > 0, maximum, 1)
        else:
            scaled = (values - self.mean) / self.deviation
        counted = ~(np.isnan(recording.samples).all(1) & self.mask_missing)
        return np.where(np.isnan(values), 0, scaled).astype(np.float32), counted

    def _values(self, recording: Recording) -> Float[np.ndarray, "T channels"]:
        if self.method != "motion":
            return recording.samples
        heavy_tailed, plain = motion(recording)
        compressed = [np.arcsinh(heavy_tailed[name] / knee) for name, knee in self.knees.items()]
        return np.column_stack([*compressed, *plain.values()])


def _knees(training: Sequence[Recording]) -> dict[str, float]:
    """Zeros are left out, since a tracker that rounds its positions may report no change most of the time."""
    stride = math.ceil(sum(len(each.samples) for each in training) / _MOST_FOR_A_MEDIAN)
    names = list(motion(training[0]).heavy_tailed)
    kept = [np.abs([values[::stride] for values in motion(each).heavy_tailed.values()]) for each in training]
    sizes = ((name, np.concatenate([each[row] for each in kept])) for row, name in enumerate(names))
    return {name: _KNEE * float(np.median(size[size > 0])) if (size > 0).any() else 1.0 for name, size in sizes}
