"""The rate of a tracker's clock, and the tick of that rate at which each row stands.

Rows stay in order, one to a tick, so none is dropped or repeated. A tick stays empty only where the rows after it are
late for good: one late row is jitter. Where no one rate fits a clock, `astray` says so, and its ticks must not be used.
"""

import numpy as np
from jaxtyping import Bool, Float, Int, Real

from qlayers.gaze.steps import ASTRAY, HURRIED, LOST, best_reading, late_steps, ticks_of_steps, usual_step

RATES = (5, 5000)
_ALIKE = 0.02  # one tracker's rates differ by less, from one recording to the next
ONE_BLOCK = np.zeros(1, int)  # the `firsts` of rows that were recorded in one go


def same_rate(one: float, other: float) -> bool:
    return abs(one - other) <= _ALIKE * max(one, other)


def measured_rate(seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]) -> float:
    """Samples over time within unbroken stretches, or 0 if no tracker has that rate. `firsts` begin the blocks."""
    steps = _steps(seconds, firsts)
    if not usual_step(steps):
        return 0.0
    _, period, ticks, is_uneven = best_reading(seconds, steps)
    # A round rate is taken if the times cannot tell it from the measured one, or if it is a quartz's error away.
    doubt = min(0.004, 0.03 / (ticks * period)) if is_uneven else min(0.0025, 0.5 / ticks)

    def will_do(rate: float) -> bool:
        if (off := abs(rate * period - 1)) > max(doubt, 2e-4):
            return False
        return off * ticks < 1 or not astray(seconds, ticks_of_rows(seconds, rate, firsts), rate, firsts).any()

    rates = (round(1 / period, -1), round(1 / period), *(float(f"{1 / period:.{digits}g}") for digits in range(5, 10)))
    rate = next(filter(will_do, map(float, rates)), 1 / period)
    return float(rate) if RATES[0] <= rate <= RATES[1] else 0.0


def ticks_of_rows(
    seconds: Float[np.ndarray, " T"], rate: float, firsts: Int[np.ndarray, " blocks"]
) -> Int[np.ndarray, " T"]:
    """Rising ticks, counted from time 0. A block that follows a pause begins at its own time."""
    steps = _steps(seconds, firsts)
    is_plain = not len(late_steps(steps, 1 / rate))
    counts = ticks_of_steps(steps, 1 / rate, 0.0) if is_plain else best_reading(seconds, steps, rate).counts
    counts[firsts[1:] - 1] = 1
    resumes = firsts[1:][(seconds[firsts[1:]] - seconds[firsts[1:] - 1]) * rate > LOST]
    counts[resumes - 1] = 2
    ticks, anchors = np.cumsum(np.append(0, counts)), np.append(0, resumes)
    shifts = np.maximum.accumulate(np.round(seconds[anchors] * rate).astype(np.int64) - ticks[anchors])
    return ticks + np.repeat(shifts, np.diff(anchors, append=len(ticks)))


def astray(
    seconds: Float[np.ndarray, " T"], ticks: Int[np.ndarray, " T"], rate: float, firsts: Int[np.ndarray, " blocks"]
) -> Bool[np.ndarray, " T"]:
    """The rows whose tick is more than a few steps from their own time.

    Rows that came at once have no time of their own, so a row may be further off by the length of its burst, and by
    that of the burst with which its block began.
    """
    errors = np.abs(seconds * rate - ticks) - ASTRAY
    if errors.max() <= 0:
        return errors > 0
    bursts = np.append(0, np.cumsum(np.diff(seconds) * rate >= HURRIED))
    waited = np.bincount(bursts)[bursts] - 1
    return errors > waited + np.repeat(waited[firsts], np.diff(firsts, append=len(seconds)))


def nearest_rows(seconds: Real[np.ndarray, " T"], wanted: Real[np.ndarray, " N"]) -> Int[np.ndarray, " N"]:
    """For each wanted time, the row that is closest to it, or the earlier of two. `seconds` rise."""
    return np.searchsorted((seconds[:-1] + seconds[1:]) / 2, wanted)


def median_rate(steps: Float[np.ndarray, " steps"]) -> float:
    """The whole rate of the commonest step, which is too high where steps are uneven. Stored models may hold it."""
    if not (steps > 0).any():
        return 0.0
    usual = steps[(steps >= 0) & (steps <= 1.55 * np.quantile(steps[steps > 0], 0.5, method="lower"))]
    is_rounded = np.allclose(usual, usual.round(4), rtol=0, atol=1e-6)
    return float(np.round(1 / max(usual.mean() if is_rounded else np.median(usual), 1e-9)))


def _steps(seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]) -> Float[np.ndarray, " T-1"]:
    """Infinite from one block to the next."""
    steps = np.diff(seconds)
    steps[firsts[1:] - 1] = np.inf
    return steps
