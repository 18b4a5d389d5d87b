"""The rate of a tracker's clock, and the tick of that rate at which each row stands.

Rows stay in order, one to a tick, so none is dropped or repeated. A tick stays empty only where the rows after it are
late for good: one late row is jitter.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

RATES = (5, 5000)
_ALIKE = 0.02  # one tracker's rates differ by less, from one recording to the next
_LATE, _LOST, _BROKEN = 1.25, 1.5, 10  # in steps: may follow a loss; looks like one; ends a stretch
_HURRIED = 0.3  # in steps: catches up after a stall
_MOST_LOSSES = 0.12  # a greater share of long steps may be the maker's own way
_LONGEST_STEP = 0.25  # seconds
_NEIGHBOURS = 8  # rows that say together how late the clock runs


def same_rate(one: float, other: float) -> bool:
    return abs(one - other) <= _ALIKE * max(one, other)


def measured_rate(seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]) -> float:
    """Samples over time within unbroken stretches, or 0 if no tracker has that rate. `firsts` begin the blocks."""
    steps = _steps(seconds, firsts)
    if not (period := _usual_step(steps)):
        return 0.0
    longest = _longest_uneven_step(steps, period)
    if longest:
        period = steps[steps <= longest].mean()
    for _ in range(3):
        counts = _ticks_of_steps(steps, period, longest)
        unbroken = counts == 1 if longest else counts <= _BROKEN
        earlier, (period, ticks) = period, _fitted_period(seconds, counts, unbroken, period)
        if abs(period / earlier - 1) < 1e-3:
            break
    # A round rate is taken if the times cannot tell it from the measured one, or if it is a quartz's error away.
    doubt = min(0.004, 0.03 / (ticks * period)) if longest else min(0.0025, 0.5 / ticks)
    rates = (round(1 / period, digits) for digits in (-1, 0))
    rate = next((each for each in rates if abs(each * period - 1) <= max(doubt, 2e-4)), float(f"{1 / period:.5g}"))
    return float(rate) if RATES[0] <= rate <= RATES[1] else 0.0


def ticks_of_rows(
    seconds: Float[np.ndarray, " T"], rate: float, firsts: Int[np.ndarray, " blocks"]
) -> Int[np.ndarray, " T"]:
    """Rising ticks, counted from time 0. A block that follows a pause begins at its own time."""
    steps = _steps(seconds, firsts)
    longest = _longest_uneven_step(steps, _usual_step(steps)) if len(_late(steps, 1 / rate)) else 0
    if longest and not same_rate(1 / steps[steps <= longest].mean(), rate):  # a rate that the file states counts
        longest = 0
    counts = _ticks_of_steps(steps, 1 / rate, longest)
    counts[firsts[1:] - 1] = 1
    resumes = firsts[1:][(seconds[firsts[1:]] - seconds[firsts[1:] - 1]) * rate > _LOST]
    counts[resumes - 1] = 2
    ticks, anchors = np.cumsum(np.append(0, counts)), np.append(0, resumes)
    shifts = np.maximum.accumulate(np.round(seconds[anchors] * rate).astype(np.int64) - ticks[anchors])
    return ticks + np.repeat(shifts, np.diff(anchors, append=len(ticks)))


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


def _late(steps: Float[np.ndarray, " steps"], period: float) -> Float[np.ndarray, " late"]:
    """Most clocks have none, and need no closer look."""
    late = steps[steps > _LATE * period]
    return late[late < np.inf]


def _usual_step(steps: Float[np.ndarray, " steps"]) -> float:
    """The mean of the steps that lose nothing. The median will not do: 300 Hz in milliseconds is 3, 3 and 4."""
    if not len(steps := steps[(steps > 1e-9) & (steps < np.inf)]):
        return 0.0
    if steps.max() < _LATE * steps.min():
        return float(steps.mean())
    step = np.quantile(steps, 0.5, method="lower")
    for _ in range(3):
        step = steps[(steps > _HURRIED * step) & (steps < 1.55 * step)].mean()
    return float(step)


def _longest_uneven_step(steps: Float[np.ndarray, " steps"], usual: float) -> float:
    """The longest step that is no loss, on a clock whose steps are uneven by nature. Otherwise 0.

    Losses are whole steps and come at random. A maker's long steps come in a rhythm, as Pupil Invisible's 4, 4, 4 and
    8 ms do, or lie between bursts of rows, or have any length, as a webcam's.
    """
    steps = steps[steps <= _LONGEST_STEP]
    long = np.flatnonzero(steps > _LOST * usual)
    if len(long) < 4:
        return 0.0
    share, (soon, mostly, late) = len(long) / len(steps), np.quantile(np.diff(long), [0.2, 0.5, 0.8])
    in_rhythm = share > _MOST_LOSSES and late - soon <= mostly / 2
    in_bursts = np.median(steps) < steps.mean() / 4 and mostly <= 64
    off_grid = share > 1.4 * _MOST_LOSSES and np.mean(np.abs((steps[long] / usual + 0.5) % 1 - 0.5)) > 0.21
    return 2.5 * float(np.median(steps[long])) if in_rhythm or in_bursts or off_grid else 0.0


def _ticks_of_steps(steps: Float[np.ndarray, " steps"], period: float, longest: float) -> Int[np.ndarray, " steps"]:
    """One, and one more for each sample that a step has lost."""
    if not len(_late(steps, period)):
        return np.where(steps < np.inf, 1, 2**40)
    lengths = np.minimum(steps / period, 2.0**40)
    if not longest:
        _undo_stalls(lengths)
    counts = np.where(lengths > (longest / period or _BROKEN), lengths.round(), 1).astype(np.int64)
    if longest or not ((lengths > _LATE) & (counts == 1)).any():
        return counts
    # Rows are cut into runs at each doubtful step. How much later a run is than those before says what was lost.
    lateness = np.cumsum(np.append(0, lengths - counts))
    starts = np.append(0, np.flatnonzero(lengths > _LATE) + 1)
    sizes = np.minimum(np.diff(starts, append=len(lateness)), _NEIGHBOURS)
    stops = np.append(starts[1:], len(lateness))
    heads, tails = (_medians(lateness, firsts, sizes).tolist() for firsts in (starts, stops - sizes))
    level, weight, losses = tails[0], int(sizes[0]), []
    for head, tail, size, count in zip(heads[1:], tails[1:], sizes[1:].tolist(), counts[starts[1:] - 1], strict=True):
        losses.append(0 if count > 1 else max(0, round(head - level)))
        weight = size if count > 1 else min(weight + size, _NEIGHBOURS)
        level += losses[-1] + (tail - level - losses[-1]) * size / weight
    counts[starts[1:] - 1] += np.minimum(losses, np.ceil(lengths[starts[1:] - 1]) - 1).astype(np.int64)
    return counts


def _undo_stalls(lengths: Float[np.ndarray, " steps"]) -> None:
    """In place. A computer that stamps rows as they arrive may stall, and then get those that waited all at once."""
    stalls, hurried = np.flatnonzero(lengths > _LOST), np.flatnonzero(lengths < _HURRIED)
    causes = stalls.searchsorted(hurried) - 1
    hurried, causes = hurried[causes >= 0], causes[causes >= 0]
    others_between = hurried - stalls[causes] - (np.arange(len(causes)) - causes.searchsorted(causes))
    hurried, causes = (each[others_between <= _NEIGHBOURS] for each in (hurried, causes))
    owed = np.bincount(causes, 1 - lengths[hurried], len(stalls))
    lengths[stalls], lengths[hurried] = np.maximum(lengths[stalls] - owed, 1), 1


def _medians(
    values: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " runs"], sizes: Int[np.ndarray, " runs"]
) -> Float[np.ndarray, " runs"]:
    medians = np.empty(len(firsts))
    for size in np.unique(sizes):
        medians[sizes == size] = np.median(values[firsts[sizes == size, None] + np.arange(size)], 1)
    return medians


def _fitted_period(
    seconds: Float[np.ndarray, " T"],
    counts: Int[np.ndarray, " steps"],
    unbroken: Bool[np.ndarray, " steps"],
    otherwise: float,
) -> tuple[float, float]:
    """From the first quarter of each stretch to its last, which averages the jitter away. Also the ticks in all."""
    starts = np.append(0, np.flatnonzero(~unbroken) + 1)
    stops = np.append(starts[1:], len(seconds))
    quarters = np.maximum((stops - starts) // 4, 1)
    edges = np.column_stack([starts, starts + quarters, stops - quarters, stops]).ravel()

    def spanned(values: np.ndarray) -> float:
        sums = np.add.reduceat(np.append(values, 0.0), edges)
        return float(np.sum((sums[2::4] - sums[::4]) / quarters))

    time, ticks = spanned(seconds), spanned(np.append(0, np.cumsum(np.where(unbroken, counts, 0))))
    return (time / ticks, float(counts[unbroken].sum())) if time > 0 else (otherwise, 1.0)
