"""The gaze front end: from a recording to frames, and from positions to velocities at many scales."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from jaxtyping import Float
from pydantic import Field, PositiveFloat

from crf.segmenting.sequences import Signal
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.clock import same_rate
from qlayers.gaze.labels import UNKNOWN
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording, keys_of
from qlayers.gaze.resampling import resample
from qlayers.gaze.screen import PIXELS

# A row that is later than this, in seconds, follows lost samples. Less is the jitter of a clock.
_LATENESS = 0.016


def as_signal(
    recording: Recording, rate: float, truth: np.ndarray | None = None, lateness: float = _LATENESS
) -> Signal:
    """The mean gaze position at `rate`, and whether it is off the screen.

    Rows count as evenly spaced but for real gaps, which keeps velocities true.
    """
    position, seconds = mean_gaze(recording), recording.seconds
    position[np.isnan(position).any(1)] = np.nan
    steps = np.diff(seconds, prepend=seconds[0]) * recording.rate
    places = np.cumsum(np.where(steps > 1 + max(0.5, lateness * recording.rate), steps.round(), 1), dtype=np.int32) - 1
    spread = np.full((places[-1] + 1, 2), np.nan, np.float32)
    spread[places] = position
    gaze = resample(Recording(spread, MEAN_GAZE, recording.rate, "", "", origin=recording.origin), rate).samples
    values = np.column_stack([gaze, _off_screen(gaze, recording)])
    stretch = 1 if same_rate(rate, recording.rate) else rate / recording.rate
    frames = np.minimum(np.round(places * stretch), len(values) - 1).astype(np.int32)
    truth = np.full(len(position), UNKNOWN, np.int8) if truth is None else truth
    offsets = np.where(np.diff(places, append=0) == 1, np.roll(seconds, -1), seconds + 1 / recording.rate)
    return Signal(keys_of(recording), values, frames, seconds, offsets, ~np.isnan(position[:, 0]), truth)


def _off_screen(gaze: Float[np.ndarray, "T 2"], recording: Recording) -> Float[np.ndarray, " T"]:
    """Coders call such gaze noise, however it moves. Without the geometry, none is."""
    off = np.zeros(len(gaze), bool)
    if (screen := recording.screen) is not None and recording.in_degrees:
        sizes = np.array([screen.width_mm, screen.height_mm])
        off = (np.abs(gaze) > np.degrees(np.arctan(sizes / 2 / screen.distance_mm))).any(1)
    return np.where(np.isnan(gaze[:, 0]), np.float32(np.nan), off)


def typical_step(signals: Sequence[Signal]) -> float:
    """The median distance from one frame to the next, which is mostly the tracker's noise."""
    steps = np.concatenate([np.hypot(*np.diff(each.values[:, :2], axis=0).T) for each in signals])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


@dataclasses.dataclass(frozen=True)
class GazeFront:
    """
    Attributes:
        rate: the model's frames a second.
        in_degrees: otherwise it was trained, for want of geometry, on the tracker's own `units`.
        step: the `typical_step` of the training data.
        knows_edges: some of that was off the screen, so the model has learned what it means.
        scales: velocities span 1, 2, 4 and so on frames to either side, this many of them.
    """

    rate: Annotated[float, Field(gt=0, le=5000)]
    in_degrees: bool
    step: PositiveFloat
    knows_edges: bool
    scales: Annotated[int, Field(ge=0, le=6)]
    units: str = PIXELS
    reductions = ()
    stride = 1
    reach = 32

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The frames before and after that each velocity spans."""
        return [(1, 0), (0, 1), *((2**scale, 2**scale) for scale in range(self.scales))]

    @property
    def num_features(self) -> int:
        return 2 + 3 * len(self.spans)

    @classmethod
    def fit(cls, training: Sequence[Signal], rate: float, in_degrees: bool, scales: int, units: str) -> Self:
        knows_edges = any((each.values[:, 2] > 0).any() for each in training)
        return cls(rate, in_degrees, typical_step(training) or 1.0, knows_edges, scales, units)

    def signal(self, recording: Recording) -> Signal:
        return as_signal(recording, self.rate)

    def features(self, values: Float[np.ndarray, "B T 3"]) -> Float[np.ndarray, "B T F"]:
        """Speeds are compressed by asinh, so that a saccade does not drown a pursuit. Directions are kept."""
        frames, widest = values.shape[1], self.spans[-1][0]
        padded = np.pad(np.moveaxis(values[..., :2], -1, 0), ((0, 0), (0, 0), (widest, widest)), constant_values=np.nan)
        channels = [np.isnan(values[..., 0]), (values[..., 2] > 0) & self.knows_edges]
        for before, after in self.spans:
            jump = padded[..., widest + after :][..., :frames] - padded[..., widest - before :][..., :frames]
            jump = np.where(np.isnan(jump), 0, jump) / (self.step * (before + after) ** 0.5)
            size = np.sqrt(jump[0] ** 2 + jump[1] ** 2 + 1e-12)
            speed = np.arcsinh(size)
            channels += [speed - 1, *(jump * (speed / size))]
        return np.stack(channels, -1, dtype=np.float32)

    def augment(self, values: Float[np.ndarray, "B T 3"], rng: np.random.Generator) -> Float[np.ndarray, "B T 3"]:
        """Mirrors left and right, turns and scales a little, and adds the noise of a poorer tracker to some."""
        rows = (len(values), 1)
        gaze = values[..., 0] * rng.choice([-1, 1], rows) + 1j * values[..., 1]
        gaze *= np.exp(rng.normal(0, 0.1, rows) + 1j * rng.normal(0, 0.4, rows))
        loudness = self.step * rng.exponential(0.4, rows)
        noise = np.where(rng.random(rows) < 0.3, loudness, 0)
        gaze += noise * (rng.normal(size=gaze.shape) + 1j * rng.normal(size=gaze.shape))
        return np.stack([gaze.real, gaze.imag, values[..., 2]], -1, dtype=np.float32)
