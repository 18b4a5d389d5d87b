"""From a table's column of times to a rate, and to times that only rise."""

import numpy as np
from jaxtyping import Float, Int

from qlayers.gaze.resampling import RATES

_PAUSE = 1.0  # seconds put between two trials whose clocks have nothing in common


def measured_rate(steps: Float[np.ndarray, " steps"]) -> float:
    """In whole hertz, or 0 if no tracker has it."""
    if not (steps > 0).any():
        return 0.0
    step = np.quantile(steps[steps > 0], 0.5, method="lower")
    usual = steps[(steps >= 0) & (steps <= 1.55 * step)]
    # Rounded times make the median wrong: 300 Hz in milliseconds has steps of 3, 3 and 4.
    is_rounded = np.allclose(usual, usual.round(4), rtol=0, atol=1e-6)
    rate = np.round(1 / max(usual.mean() if is_rounded else np.median(usual), 1e-9))
    return float(rate) if RATES[0] <= rate <= RATES[1] else 0.0


def on_one_clock(seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]) -> Float[np.ndarray, " T"]:
    """From 0. A block whose clock starts again is put after the one before it."""
    falls = seconds[firsts[1:] - 1] - seconds[firsts[1:]]
    shifts = np.cumsum(np.concatenate([[-seconds[0]], np.where(falls > 0, falls + _PAUSE, 0)]))
    return seconds + np.repeat(shifts, np.diff(firsts, append=len(seconds)))


def spread_repeats(seconds: Float[np.ndarray, " T"], rate: float) -> Float[np.ndarray, " T"]:
    """A clock that is coarser than the rate gives several rows one time. They share the step to the next."""
    firsts = np.flatnonzero(np.diff(seconds, prepend=-np.inf))
    if len(firsts) == len(seconds):
        return seconds
    counts = np.diff(firsts, append=len(seconds))
    steps = np.minimum(np.diff(seconds[firsts], append=np.inf) / counts, 1 / rate)
    return seconds + (np.arange(len(seconds)) - np.repeat(firsts, counts)) * np.repeat(steps, counts)
