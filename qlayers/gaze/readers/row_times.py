"""From a file's own times to ones that only rise: rows out of order, repeated times and restarts."""

from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

import numpy as np
from jaxtyping import Bool, Float, Int

from qlayers.files.errors import InputError, counted
from qlayers.files.messages import left_out, warn
from qlayers.gaze.clock import ONE_BLOCK, RATES, measured_rate, same_rate
from qlayers.gaze.double_steps import MILLISECOND_RATE, skips_are_losses
from qlayers.gaze.steps import is_timer, timer_skips, usual_step

_PAUSE = 1.0  # seconds put between two trials whose clocks have nothing in common
_DISORDER = 0.1  # seconds by which rows may be out of order
_FEWEST_AFTER_A_RESTART, _FEWEST_FOR_A_RATE = 10, 50
_UNITS = {1.0: ("s", "seconds"), 1e3: ("ms", "milliseconds"), 1e6: ("us", "microseconds"), 1e9: ("ns", "nanoseconds")}


class Timed(NamedTuple):
    """`rows` are those that are kept, in the order of time. `firsts` count among them, and each has one of `rates`."""

    rows: Int[np.ndarray, " T"]
    seconds: Float[np.ndarray, " T"]
    firsts: Int[np.ndarray, " blocks"]
    rates: list[float]
    rate: float


class Clock(NamedTuple):
    """
    Attributes:
        stamps: each row's time, of which `per_second` make a second.
        title, name: what the user calls the column and the file.
        error: blames a row, or without one the file.
    """

    stamps: Float[np.ndarray, " rows"]
    per_second: float
    title: str
    name: str
    error: Callable[[SupportsIndex | None, str], InputError]

    def timed(self, firsts: Int[np.ndarray, " given"], samples: Float[np.ndarray, "rows channels"]) -> Timed:
        """`firsts` are the rows that begin a block. A restart of the clock begins one too."""
        for row in np.flatnonzero(np.abs(self.stamps) > 1e20):
            raise self.error(row, f"{self.title} is too large for a time. Correct it, or remove the row.")
        seconds = (self.stamps - self.stamps[0]) / self.per_second
        rows, firsts = self._in_order(seconds, firsts)
        seconds = _on_one_clock(seconds[rows], firsts)
        if (extra := _between_samples(seconds, firsts, ~np.isnan(samples).all(1)[rows])).any():
            left_out(f"{counted(int(extra.sum()), 'row')} of {self.name} without gaze, between the times of samples.")
            firsts = np.unique(np.cumsum(np.append(False, ~extra))[np.append(firsts, len(rows))])[:-1]
            rows, seconds = rows[~extra], seconds[~extra] - seconds[~extra][0]
        if (repeats := _within(np.diff(seconds) == 0, firsts)).any():
            kept = self._without_copies(seconds, repeats, samples[rows])
            rows, seconds, firsts = rows[kept], seconds[kept], np.cumsum(kept)[firsts] - 1
            seconds = spread_repeats(seconds, firsts)
            seconds -= seconds[0]
        elif len(rows) > _FEWEST_FOR_A_RATE and _zigzags(samples[rows[:5000], 0]):
            cure = "If the rows are of two eyes in turn, name the column that says which as --columns.eye."
            warn(f"the gaze in {self.name} jumps back and forth from row to row. {cure}")
        if not (rate := measured_rate(seconds, firsts)):
            raise self.error(None, no_rate(self.title, self.per_second))
        # One export may hold people who were recorded at different rates.
        rates = [_own_rate(each, rate) for each in np.split(seconds, firsts[1:])] if len(firsts) > 1 else [rate]
        if (skips := timer_skips(np.diff(seconds))) and skips_are_losses(seconds, samples[rows]):
            rates, rate = [MILLISECOND_RATE if same_rate(each, rate) else each for each in rates], MILLISECOND_RATE
        elif skips:
            double = f"the clock of {self.name} makes {counted(skips, 'double step')} in a steady rhythm"
            warn(f"{double}. They were taken for the rounded times of {rate:g} Hz, and not for lost samples.")
        return Timed(rows, seconds, firsts, rates, rate)

    def _falls(self, row: int, cure: str) -> InputError:
        return self.error(row, f"{self.title} {self.stamps[row]:.15g} follows {self.stamps[row - 1]:.15g}. {cure}")

    def _in_order(
        self, seconds: Float[np.ndarray, " rows"], firsts: Int[np.ndarray, " given"]
    ) -> tuple[Int[np.ndarray, " T"], Int[np.ndarray, " blocks"]]:
        falls = np.flatnonzero(_within(np.diff(seconds) < 0, firsts)) + 1
        if not len(falls):
            return np.arange(len(seconds)), firsts
        edges, block = np.append(firsts, len(seconds)), firsts.searchsorted(falls, "right") - 1
        before = np.where(falls - 2 < edges[block], -np.inf, seconds[falls - 2])
        after = np.where(falls + 1 < edges[block + 1], seconds[np.minimum(falls + 1, len(seconds) - 1)], np.inf)
        is_early, is_late = after > seconds[falls - 1], before < seconds[falls]  # one row alone is out of place
        is_near = seconds[falls - 1] - seconds[falls] <= _DISORDER
        for_good = ~is_near | (seconds[falls] <= seconds[edges[block]]) | _stays_back(seconds, falls, firsts)
        restarts = falls[~is_early & ~is_late & for_good]
        strays = np.where(is_early, falls, falls - 1)[(is_early | is_late) & ~is_near]

        firsts = np.union1d(firsts, restarts)
        sizes, places = np.diff(firsts, append=len(seconds)), firsts.searchsorted(restarts)
        naming = "name the column that tells trials or people apart as --columns.trial or --columns.subject"
        for row in restarts[np.minimum(sizes[places - 1], sizes[places]) < _FEWEST_AFTER_A_RESTART]:
            raise self._falls(row, f"Time must rise within a trial: correct the row, or {naming}.")
        if len(restarts):
            again = f"the clock of {self.name} starts again {counted(len(restarts), 'time')}"
            warn(f"{again}, and each start begins a new recording. If they are not all of one person, {naming}.")
        if len(strays):
            left_out(f"{counted(len(strays), 'row')} of {self.name} with a time far from those of the rows around.")
        blocks = np.repeat(np.arange(len(firsts)), sizes)
        rows = np.lexsort((seconds, blocks))
        rows = rows[~np.isin(rows, strays)]
        overtaken, overtaking = rows < np.maximum.accumulate(rows), rows > np.minimum.accumulate(rows[::-1])[::-1]
        if moved := int(min(np.count_nonzero(overtaken), np.count_nonzero(overtaking))):
            warn(f"{self.name} has {counted(moved, 'row')} out of order, now sorted by time.")
        return rows, np.flatnonzero(np.diff(blocks[rows], prepend=-1))

    def _without_copies(
        self,
        seconds: Float[np.ndarray, " T"],
        repeats: Bool[np.ndarray, " steps"],
        samples: Float[np.ndarray, "T channels"],
    ) -> Bool[np.ndarray, " T"]:
        """Rows share a time because the clock is coarse, because they are copies, or because each is of one eye."""
        steps = np.diff(seconds)
        tick = np.median(steps[steps > 0]) if (steps > 0).any() else np.nan
        is_coarse = repeats.mean() > 0.05 and np.isclose(np.log10(tick), np.log10(tick).round(), atol=1e-3)
        same = (samples[1:] == samples[:-1]) | (np.isnan(samples[1:]) & np.isnan(samples[:-1]))
        copies = repeats & same.all(1)
        # On a coarse clock gaze changes as often within a step as from one to the next.
        stands_still = not repeats.all() and np.mean(~same[repeats].all(1)) < np.mean(~same[~repeats].all(1)) / 10
        if copies.sum() > repeats.sum() / 2 and (stands_still or not is_coarse):
            left_out(f"{counted(int(copies.sum()), 'row')} of {self.name} with the time and gaze of the row before.")
            return np.append(True, ~copies)
        in_pairs = len(repeats) > 5 and np.mean(repeats[1:] != repeats[:-1]) > 0.9
        is_own_step = tick > 1.1e-3 and (repeats[::2].all() or not is_timer(usual_step(steps)))
        if in_pairs and (is_own_step or _zigzags(samples[:, 0])):
            raise self.error(
                None,
                f"{self.title} has repeated times: each comes twice. If there is a row for each eye, name the column "
                "that says which as --columns.eye. Otherwise give --columns.rate in place of the times.",
            )
        if not is_coarse or tick > 1.1e-3:
            cause = f"has a coarse clock, with steps of {tick:g} s, so" if is_coarse else "has repeated times:"
            rows = f"{counted(int(repeats.sum()), 'row')} with the time of the row before"
            warn(f"{self.name} {cause} {rows} were spread evenly up to the next time.")
        return np.ones(len(seconds), bool)


def _own_rate(seconds: Float[np.ndarray, " T"], shared: float) -> float:
    """The file's rate, if that keeps a block's rows near their times."""
    own = measured_rate(seconds, ONE_BLOCK) if len(seconds) >= _FEWEST_FOR_A_RATE else 0
    return shared if not own or (same_rate(own, shared) and abs(own / shared - 1) * len(seconds) < 3) else own


def _stays_back(
    seconds: Float[np.ndarray, " rows"], falls: Int[np.ndarray, " falls"], firsts: Int[np.ndarray, " blocks"]
) -> Bool[np.ndarray, " falls"]:
    """Rows out of order leave a hole nearby, which makes up for the fall. A clock set back leaves none."""
    steps = np.diff(seconds)
    if not len(usual := steps[(steps >= 0) & (steps <= _DISORDER)]) or not usual.any():
        return np.zeros(len(falls), bool)
    depths = np.minimum(-steps[falls - 1] / usual.mean(), len(seconds))
    edges, block = np.append(firsts, len(seconds)), firsts.searchsorted(falls, "right") - 1
    reach = 2 * depths.astype(int) + _FEWEST_AFTER_A_RESTART
    since, until = np.maximum(falls - reach, edges[block]), np.minimum(falls + reach, edges[block + 1] - 1)
    is_alone = falls.searchsorted(until, "right") - falls.searchsorted(since) == 1
    lacking = until - since - (seconds[until] - seconds[since]) / usual.mean()
    return is_alone & (lacking > np.maximum(depths / 2, 2))


def _between_samples(
    seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"], has_gaze: Bool[np.ndarray, " T"]
) -> Bool[np.ndarray, " T"]:
    """Rows without gaze for which the steps of those with gaze leave no room, such as a mouse's."""
    extra, seen, blank = np.zeros(len(seconds), bool), np.flatnonzero(has_gaze), np.flatnonzero(~has_gaze)
    if not len(blank) or len(seen) < _FEWEST_AFTER_A_RESTART:
        return extra
    steps, own, adjoin = np.diff(seconds), np.diff(seconds[seen]), np.diff(seen) == 1
    own = own[adjoin] if np.count_nonzero(adjoin) >= _FEWEST_AFTER_A_RESTART else own
    if not (period := usual_step(own)) or steps.min() > 0.75 * np.median(steps):
        return extra
    # A run is the rows between two with gaze. One that is crowded keeps a row for each step that it has room for.
    runs, crowded = np.cumsum(has_gaze), _within(steps < 0.75 * np.quantile(own, 0.01), firsts)
    blank = blank[np.isin(runs[blank], runs[:-1][crowded])]
    late = np.diff(seconds[seen], prepend=seconds[seen[0]]) - period
    run, due = runs[blank], seconds[seen] - np.where((late > 0) & (late < 0.75 * period), late, 0)
    room = np.round((np.append(seconds[seen], np.inf) - np.append(-np.inf, due))[run] / period) - 1
    slots = np.round(np.abs(seconds[blank] - due[np.maximum(run - 1, 0)]) / period)
    is_taken = (np.diff(slots, prepend=-1) == 0) & (np.diff(run, prepend=-1) == 0)
    extra[blank] = (np.bincount(run)[run] > room) | np.isinf(room)
    extra[blank] &= is_taken | (slots < 1) | (slots > room)
    return extra


def no_rate(title: str, per_second: float) -> str:
    unit, word = _UNITS[per_second]
    return (
        f"{title}, read in {unit}, gives no rate from {RATES[0]} to {RATES[1]} Hz. Give two rows or more, with their "
        f"times in full, and check that it is a time in {word}."
    )


def spread_repeats(
    times: Float[np.ndarray, " T"], blocks: Int[np.ndarray, " blocks"], period: float = 0.0
) -> Float[np.ndarray, " T"]:
    """Rows of one time share the step to the next. A block may begin late in its first step, and end early."""
    begins = np.append(True, times[1:] != times[:-1])
    begins[blocks] = True
    if begins.all() or not (period or begins[1:].any()):
        return times
    firsts = np.flatnonzero(begins)
    counts, spans = np.diff(firsts, append=len(times)), np.diff(times[firsts], append=np.inf)
    goes_on = spans < 1.5 * np.quantile(spans, 0.5, method="lower")
    opens = np.isin(firsts, blocks) & goes_on
    inner = goes_on & ~opens if (goes_on & ~opens).any() else goes_on
    runs = [] if period else np.split(np.arange(len(firsts)), np.flatnonzero(~inner))
    full = inner & (counts >= 0.9 * np.median(counts[inner]) - 2)
    period = period or spans[full].sum() / counts[full].sum()
    steps = np.where(goes_on & ~opens, spans / counts, np.minimum(spans / counts, period))
    starts = times[firsts] + np.where(opens, spans - steps * counts, 0)
    for run in (each[1:] for each in runs if len(each) > _FEWEST_FOR_A_RATE):
        # If the steps hold one row fewer at times, only because the rate is no multiple of theirs, one line fits them.
        step = np.polyfit(firsts[run], starts[run], 1)[0]
        varies = np.ptp(counts[run]) == 1 and np.count_nonzero(np.diff(counts[run])) >= 20
        if varies and np.ptp(starts[run] - step * firsts[run]) < 1.3 * step:
            steps[run] = spans[run].sum() / counts[run].sum()
            starts[run] = starts[run[0]] + (firsts[run] - firsts[run[0]]) * steps[run]
    return np.repeat(starts, counts) + (np.arange(len(times)) - np.repeat(firsts, counts)) * np.repeat(steps, counts)


def _within(steps: Bool[np.ndarray, " steps"], firsts: Int[np.ndarray, " blocks"]) -> Bool[np.ndarray, " steps"]:
    """In place: false from one block to the next."""
    steps[firsts[1:] - 1] = False
    return steps


def _zigzags(x: Float[np.ndarray, " T"]) -> bool:
    """One eye's next sample is nearer than its next but one."""
    near, far = np.abs(x[1:-1] - x[:-2]), np.abs(x[2:] - x[:-2])
    return bool(np.sum(near > far) > 3 * np.sum(near < far) + 3)


def _on_one_clock(seconds: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]) -> Float[np.ndarray, " T"]:
    """From 0. A block whose clock starts again is put after the one before it."""
    falls = seconds[firsts[1:] - 1] - seconds[firsts[1:]]
    shifts = np.cumsum(np.concatenate([[-seconds[0]], np.where(falls > 0, falls + _PAUSE, 0)]))
    return seconds + np.repeat(shifts, np.diff(firsts, append=len(seconds)))
