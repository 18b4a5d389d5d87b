"""How many ticks each step between two rows spans: a long step is a loss, jitter, or the clock's own way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

_LATE, LOST, _BROKEN = 1.25, 1.5, 10  # in steps: may follow a loss; looks like one; ends a stretch
_WILD = 4  # in steps: seldom mere jitter
HURRIED = 0.3  # in steps: catches up after a stall
_MOST_LOSSES = 0.12  # a greater share of long steps may be the maker's own way
_LONGEST_STEP = 0.25  # seconds
_NEIGHBOURS = 8  # rows that say together how late the clock runs
ASTRAY = 6  # steps by which a row may be off its tick
_SURE = 0.8  # a reading of a clock displaces a likelier one if it leaves this share of the error, or less


class Reading(NamedTuple):
    """Each step spans `counts` ticks. `period` was measured over `ticks` of them."""

    counts: Int[np.ndarray, " steps"]
    period: float
    ticks: float
    is_uneven: bool


def usual_step(steps: Float[np.ndarray, " steps"]) -> float:
    """The mean of the steps that lose nothing. The median will not do: 300 Hz in milliseconds is 3, 3 and 4."""
    if not len(steps := steps[(steps > 1e-9) & (steps < np.inf)]):
        return 0.0
    if steps.max() < _LATE * steps.min():
        return float(steps.mean())
    step = np.quantile(steps, 0.5, method="lower")
    for _ in range(3):
        step = steps[(steps > HURRIED * step) & (steps < 1.55 * step)].mean()
    return float(step)


def is_timer(step: float) -> bool:
    """Whether a computer may count time in such steps: milliseconds, the 1/64 s of Windows, or a float's last bit."""
    return bool(abs(step * 1e3 - 1) < 1e-3 or abs((np.log2(step) + 0.5) % 1 - 0.5) < 0.005)


def timer_skips(steps: Float[np.ndarray, " steps"]) -> int:
    """The few double steps that a timer makes, in a strict rhythm, for a tracker that is a little slower than it."""
    steps = steps[steps <= _LONGEST_STEP]
    if not (usual := usual_step(steps)) or not is_timer(usual):
        return 0
    long = np.flatnonzero(steps > LOST * usual)
    if not 4 <= len(long) <= _MOST_LOSSES * len(steps):
        return 0
    soon, late = np.quantile(np.diff(long), [0.1, 0.9])
    is_strict = late - soon <= 2 and late * (len(long) + 2) > 0.9 * len(steps)
    return len(long) if is_strict and np.median(steps[long]) < 2.5 * usual else 0


def late_steps(steps: Float[np.ndarray, " steps"], period: float) -> Float[np.ndarray, " late"]:
    """Most clocks have none, and need no closer look."""
    late = steps[steps > _LATE * period]
    return late[late < np.inf]


def best_reading(seconds: Float[np.ndarray, " T"], steps: Float[np.ndarray, " steps"], rate: float = 0.0) -> Reading:
    """Long steps are losses, or the clock's own way, or some of each. The times say which, unless `rate` does."""

    def fitted(count: Callable[[float], np.ndarray], period: float, longest: float) -> Reading:
        for _ in range(1 if rate else 3):
            counts = count(1 / rate if rate else period)
            unbroken = steps <= longest if longest else counts <= _BROKEN
            earlier, (period, ticks) = period, _fitted_period(seconds, counts, unbroken, period)
            if abs(period / earlier - 1) < 1e-3:
                break
        return Reading(counts, period, ticks, bool(longest))

    def all_kept(longest: float) -> Reading:
        return fitted(lambda period: ticks_of_steps(steps, period, longest), steps[steps <= longest].mean(), longest)

    def fits(reading: Reading) -> bool:
        return not rate or abs(reading.period * rate - 1) <= max(0.005, ASTRAY / reading.ticks)

    def error(reading: Reading) -> float:
        unbroken = steps <= max(_LONGEST_STEP, _WILD * usual)
        lateness = np.cumsum(np.append(0, np.where(unbroken, steps / reading.period - reading.counts, 0)))
        stretch = np.cumsum(np.append(False, ~unbroken))
        return float(np.std(lateness - (np.bincount(stretch, lateness) / np.bincount(stretch))[stretch]))

    usual, readings = usual_step(steps), []
    if longest := _longest_uneven_step(steps, usual):
        readings = [all_kept(longest)]
        if cycles := _ticks_of_cycles(steps, usual, must=error(readings[0]) > 1):
            readings.append(fitted(lambda _: cycles[0], cycles[1], _LONGEST_STEP))
    if not (readings := list(filter(fits, readings))):
        readings = [fitted(lambda period: ticks_of_steps(steps, period, 0.0), usual, 0.0)]
    if (readings[0].counts[steps <= _BROKEN * usual] > 1).any():  # or is it all jitter?
        readings += filter(fits, (all_kept(most * usual) for most in (_WILD, _BROKEN)))
    if len(readings) == 1:
        return readings[0]
    errors = [error(each) * (_SURE if each is readings[0] else 1) for each in readings]
    if min(errors) > 1 and not longest and _are_off_grid(steps[steps <= _LONGEST_STEP] / usual):
        return readings[1]  # no rate fits, and nothing speaks for losses
    return readings[np.argmin(errors)]


def _are_off_grid(lengths: Float[np.ndarray, " steps"]) -> bool:
    """Whether the long ones have any length, and not that of whole steps."""
    long = lengths[lengths > LOST]
    return bool(len(long) and np.mean(np.abs((long + 0.5) % 1 - 0.5)) > 0.21)


def _ticks_of_cycles(
    steps: Float[np.ndarray, " steps"], usual: float, *, must: bool
) -> tuple[Int[np.ndarray, " steps"], float] | None:
    """Each step's ticks, and the period, on a clock with a rhythm.

    A cycle ends with a long step. Those of the usual shape are whole, and all begin at one point of the rhythm. So the
    time from one of them to the next says how many samples were lost between.

    Where a rhythm mostly slips by parts of a step, a whole one proves no loss. Then it counts only if it `must`.
    """
    steps = np.minimum(steps, 2.0**20)
    elapsed, edges = np.cumsum(np.append(0, steps)), np.flatnonzero(steps > LOST * usual) + 1
    spans, sizes, lasts = np.diff(elapsed[edges]), np.diff(edges), steps[edges[1:] - 1]
    span = np.quantile(spans.repeat(sizes), 0.5, method="lower")
    is_whole = (np.abs(spans / span - 1) < 0.15) & (lasts < _LATE * np.median(lasts))
    if is_whole.mean() < 0.25:
        return None
    period = spans[is_whole].sum() / sizes[is_whole].sum()
    starts = np.unique(np.concatenate([[0], edges[:-1][is_whole], edges[1:][is_whole], [len(steps)]]))
    lateness, counts = elapsed / period - np.arange(len(elapsed)), np.ones(len(steps), np.int64)
    is_broken = ~np.isin(starts[:-1], edges[:-1][is_whole])
    slips = np.diff(lateness[starts])[1:-1][is_broken[1:-1]]
    if not must and np.count_nonzero(np.abs(slips - slips.round()) > 0.1) > len(slips) / 2:
        return None
    for index in np.flatnonzero(is_broken):
        late = lateness[starts[index] : starts[index + 1] + 1] - lateness[starts[index]]
        if (lost := round(late[-1])) > 0:  # but for jitter, no row is later than the first of its cycle
            so_far = np.append(np.minimum(np.maximum.accumulate(np.ceil(late[:-1] - 0.2)), lost), lost)
            counts[starts[index] : starts[index + 1]] += np.diff(so_far).astype(np.int64)
    return counts, float(period)


def _longest_uneven_step(steps: Float[np.ndarray, " steps"], usual: float) -> float:
    """The longest step that is no loss, on a clock whose steps are uneven by nature. Otherwise 0.

    Losses are whole steps and come at random. A maker's long steps keep a rhythm throughout, as Pupil Invisible's 4, 4,
    4 and 8 ms do, or lie between bursts of rows, or have any length, as a webcam's.
    """
    steps = steps[steps <= _LONGEST_STEP]
    long = np.flatnonzero(steps > LOST * usual)
    if len(long) < 4:
        return 0.0
    share, (soon, mostly, late) = len(long) / len(steps), np.quantile(np.diff(long), [0.2, 0.5, 0.8])
    apart = np.bincount(np.diff(long))
    outlasts_losses = len(long) > 30 and apart.argmax() > 1 and apart.max() > 0.35 * len(long)
    throughout = max(mostly, apart.argmax()) * (len(long) + 2) > 0.75 * len(steps)
    in_rhythm = share > _MOST_LOSSES and throughout and (late - soon <= mostly / 2 or outlasts_losses)
    in_bursts = np.median(steps) < steps.mean() / 4 and mostly <= 64
    off_grid = share > 1.4 * _MOST_LOSSES and _are_off_grid(steps / usual)
    is_uneven = in_rhythm or in_bursts or off_grid or timer_skips(steps)
    return 2.5 * float(np.median(steps[long])) if is_uneven else 0.0


def ticks_of_steps(steps: Float[np.ndarray, " steps"], period: float, longest: float) -> Int[np.ndarray, " steps"]:
    """One, and one more for each sample that a step has lost."""
    if not len(late_steps(steps, period)):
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
    stalls, hurried = np.flatnonzero(lengths > LOST), np.flatnonzero(lengths < HURRIED)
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
