"""A guess at how many degrees a unit of position is, for gaze without the screen's geometry."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from qlayers.gaze.screen import FRACTIONS, PIXELS

_LAG = 0.04  # seconds, which hold most of a saccade
_USUAL_JUMP = 6.0  # degrees that the farthest 2% of such spans exceed, in free viewing
_SCREEN_WIDTHS = (25.0, 60.0)  # degrees
_PLAUSIBLE = {PIXELS: (1 / 60, 1 / 16), FRACTIONS: (22.0, 80.0)}


def degrees_per_unit(
    positions: Sequence[Float[np.ndarray, "_T 2"]], rate: float, units: str, width_px: float = 0
) -> float:
    """From the size of the saccades. That depends on the task, so it is drawn towards what screens usually have."""
    lag = max(1, round(_LAG * rate))
    jumps = np.concatenate([np.hypot(*(each[lag:] - each[:-lag]).T) for each in positions])
    jumps = jumps[np.isfinite(jumps)]
    guess = _USUAL_JUMP / ((float(np.quantile(jumps, 0.98)) if len(jumps) else 0) or _USUAL_JUMP)
    if units not in _PLAUSIBLE:
        return guess
    low, high = np.divide(_SCREEN_WIDTHS, width_px) if units == PIXELS and width_px else _PLAUSIBLE[units]
    return float(np.sqrt(np.clip(guess, low, high) * np.sqrt(low * high)))
