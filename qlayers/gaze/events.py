"""Fixations and saccades: from the tracker's labels if a recording has them, else by a velocity threshold."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from qlayers.gaze.recording import Recording

THRESHOLD = 30.0  # degrees a second
SMALLEST_SACCADE = 0.5  # degrees
SHORTEST_FIXATION = 0.1  # seconds
_STENCIL = 0.012  # seconds over which a derivative is taken, or one step if that is longer


class Events(NamedTuple):
    """An event is a row (first, last) of sample indices. Step i leads from sample i to i + 1."""

    position: Float[np.ndarray, "T 2"]
    velocity: Float[np.ndarray, "T-1 2"]
    rate: float
    fixations: Int[np.ndarray, "fixations 2"]
    saccades: Int[np.ndarray, "saccades 2"]

    def durations(self, events: Int[np.ndarray, "events 2"]) -> Float[np.ndarray, " events"]:
        return (events[:, 1] - events[:, 0]) / self.rate

    def jumps(self, events: Int[np.ndarray, "events 2"]) -> Float[np.ndarray, "events 2"]:
        return self.position[events[:, 1]] - self.position[events[:, 0]]


def find_events(recording: Recording) -> Events:
    """`recording` holds x and y, in degrees unless it has labels. No event spans a missing sample."""
    position = recording.samples.astype(float)
    velocity = derivative(position, recording.rate)
    known = np.isfinite(np.diff(position, axis=0)).all(1)
    if recording.in_saccade is not None:
        moving = known & (recording.in_saccade[:-1] | recording.in_saccade[1:])
        fixations = true_spans(known & ~moving)
    else:
        moving = known & (np.hypot(*velocity.T) > THRESHOLD)
        for first, last in true_spans(moving):
            moving[first:last] = np.hypot(*(position[last] - position[first])) >= SMALLEST_SACCADE
        fixations = true_spans(known & ~moving)
        fixations = fixations[np.diff(fixations)[:, 0] >= SHORTEST_FIXATION * recording.rate - 1e-9]
    # A jump into or out of a gap is the eyelid's, or has lost a part.
    saccades, beside = true_spans(moving), np.pad(known, 1)
    whole = beside[saccades[:, 0]] & beside[saccades[:, 1] + 1]
    return Events(position, velocity, recording.rate, fixations, saccades[whole])


def stencil_reach(rate: float) -> int:
    """The steps to either side that `derivative` averages over."""
    return max(0, round((_STENCIL * rate - 1) / 2))


def derivative(values: Float[np.ndarray, "T 2"], rate: float) -> Float[np.ndarray, "max(T-1,0) 2"]:
    """Per second, at each step. Beside a gap or an end, the stencil shrinks to that step."""
    steps, reach = np.diff(values, axis=0) * rate, stencil_reach(rate)
    padded = np.pad(steps, ((reach, reach), (0, 0)), constant_values=np.nan)
    smooth = np.mean([padded[shift : shift + len(steps)] for shift in range(2 * reach + 1)], axis=0)
    return np.where(np.isnan(smooth), steps, smooth)


def true_spans(flags: Bool[np.ndarray, " N"]) -> Int[np.ndarray, "spans 2"]:
    """Where each run of True begins, and the place after its last."""
    return np.flatnonzero(np.diff(np.pad(flags, 1))).reshape(-1, 2)
