"""Cuts out the saccades of a window, in any unit and at any rate."""

import numpy as np
from jaxtyping import Float
from scipy.signal import find_peaks

from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.recording import Recording

STEPS = 128
MOST_SACCADES = 84  # more do not fit into a window
# In seconds from the peak of speed. The end takes in the wobble that follows a saccade.
_SPAN = (-0.04, 0.088)
_SMOOTHING = 0.004  # seconds to each side
_APART = 0.06  # seconds
_THRESHOLD = 5  # times the median speed, which is that of fixations


def saccades_of(
    window: Recording,
    stretch: float = 1.0,
    *,
    steps: int = STEPS,
    threshold: float = _THRESHOLD,
    between_samples: bool = False,
) -> Float[np.ndarray, "saccades steps 2"]:
    """The steps that the gaze takes around each peak of speed.

    `stretch` slows them down. `between_samples` times a peak by a parabola, which lines saccades up at a low rate.
    """
    position, reach = mean_gaze(window), max(1, round(_SMOOTHING * window.rate))
    speed = np.nan_to_num(np.hypot(*(position[2 * reach :] - position[: -2 * reach]).T))
    if not speed.any():
        return np.zeros((0, steps, 2), np.float32)
    least = threshold * np.median(speed[speed > 0])
    peaks, _ = find_peaks(speed, height=least, distance=max(1, _APART * window.rate))
    if between_samples:
        rise, fall = speed[peaks] - speed[peaks - 1], speed[peaks] - speed[peaks + 1]
        peaks = peaks + (rise - fall) / np.where(rise + fall > 0, 2 * (rise + fall), 1)
    times, known = np.linspace(*_SPAN, steps + 1), np.arange(len(position))
    places = reach + peaks[:, None] + times * window.rate / stretch
    paths = np.stack([np.interp(places, known, axis, np.nan, np.nan) for axis in position.T], -1)
    return np.diff(paths[np.isfinite(paths).all((1, 2))], axis=1).astype(np.float32)
