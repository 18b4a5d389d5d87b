"""The front end for gaze from any tracker: it weighs movement against each recording's own noise."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
import scipy  # loads scipy.ndimage on first use
from jaxtyping import Float
from pydantic import Field, PositiveFloat

from crf.events import motion
from crf.events.degrading import degraded
from crf.events.front import as_signal
from crf.events.scale import degrees_per_unit
from crf.segmenting.sequences import Signal
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording

_SHARE_DEGRADED = 0.65


def adaptive_signal(recording: Recording, rate: float, truth: np.ndarray | None = None) -> Signal:
    """`as_signal`, with a fourth value that marks the frames on which a sample falls. Faster gaze is averaged."""
    if (samples_a_frame := recording.rate / rate) > 1.5:
        recording = dataclasses.replace(
            recording, samples=_averaged(mean_gaze(recording), samples_a_frame), channels=MEAN_GAZE
        )
    signal = as_signal(recording, rate, truth)
    sampled = np.zeros(len(signal.values), np.float32)
    sampled[signal.frames] = 1
    sampled[np.isnan(signal.values[:, 0])] = np.nan
    return dataclasses.replace(signal, values=np.column_stack([signal.values, sampled]))


def _averaged(position: Float[np.ndarray, "T 2"], width: float) -> Float[np.ndarray, "T 2"]:
    """Over a centred window of `width` samples. What was missing stays so."""
    reach, seen = int(width / 2 + 0.5), np.isfinite(position)
    weights = np.clip(width / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    total, count = (
        scipy.ndimage.convolve1d(each, weights, 0) for each in (np.nan_to_num(position), seen.astype(np.float32))
    )
    return total / np.where(seen, count, np.float32(np.nan))


@dataclasses.dataclass(frozen=True)
class AdaptiveFront:
    """`degrees` is how many a unit of position is taken to be. The other attributes are as in `GazeFront`."""

    kind: Literal["adaptive"]
    rate: Annotated[float, Field(gt=0, le=5000)]
    in_degrees: bool
    knows_edges: bool
    units: str
    degrees: PositiveFloat
    reductions = ()
    stride = 1
    num_features = 4 + motion.NUM_FEATURES

    @property
    def reach(self) -> int:
        return motion.reach_at(self.rate)

    @classmethod
    def fit(cls, training: Sequence[Signal], rate: float, in_degrees: bool, units: str) -> Self:
        knows_edges = any((each.values[:, 2] > 0).any() for each in training)
        degrees = 1.0 if in_degrees else degrees_per_unit([each.values[:, :2] for each in training], rate, units)
        return cls("adaptive", rate, in_degrees, knows_edges, units, degrees)

    def signal(self, recording: Recording) -> Signal:
        return adaptive_signal(recording, self.rate)

    def features(self, values: Float[np.ndarray, "B T 4"]) -> Float[np.ndarray, "B T F"]:
        missing, sampled = np.isnan(values[..., 0]), values[..., 3] > 0
        density = scipy.ndimage.uniform_filter1d((sampled | missing).astype(np.float32), 65, 1)
        channels = [missing, (values[..., 2] > 0) & self.knows_edges, sampled, np.log(density + 0.01)]
        channels += motion.motion_features((values[..., 0] + 1j * values[..., 1]) * self.degrees, self.rate)
        return np.stack(channels, -1, dtype=np.float32)

    def augment(self, values: Float[np.ndarray, "B T 4"], rng: np.random.Generator) -> Float[np.ndarray, "B T 4"]:
        """Turns and scales a little, and gives most rows the faults of another tracker."""
        rows = []
        for x, y, off_screen, sampled in np.moveaxis(values, -1, 1):
            gaze = (x + 1j * y) * self.degrees * np.exp(rng.normal(0, 0.12) + 1j * rng.normal(0, 0.3))
            if rng.random() < _SHARE_DEGRADED:
                gaze, sampled = degraded(gaze, sampled > 0, self.rate, rng)
            rows.append(np.column_stack([gaze.real / self.degrees, gaze.imag / self.degrees, off_screen, sampled]))
        return np.stack(rows, dtype=np.float32)
