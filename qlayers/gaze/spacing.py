"""From rows at their own times to evenly spaced samples, with missing ones in the gaps."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import warn
from qlayers.gaze.clock import ONE_BLOCK, astray, nearest_rows, ticks_of_rows
from qlayers.gaze.labels import UNKNOWN
from qlayers.gaze.recording import Recording
from qlayers.gaze.steps import ASTRAY

MOST_FILLED = 10**7  # samples that the gaps of one file may add
NOMINAL_RATES = (250.0, 500.0, 1000.0)  # of GazeCom and GazeBase
FILLED, DROPPED, REPEATED = "filled", "dropped", "repeated"
_JITTER = 0.01  # seconds by which a row may be off its nearest tick
_FLICKERING, _FEWEST_FLICKERS = 0.02, 20  # a share of the steps, and a count


def refuse_long_gaps(added: float, path: Path | str) -> None:
    if added > MOST_FILLED:
        raise InputError(
            f"the gaps in time would add {added:,.0f} missing samples, and the limit for a file is {MOST_FILLED:,}. "
            "Correct the times, or cut the file into trials that leave the gaps out.",
            path,
        )


def warn_of_mending(files: Mapping[str, Mapping[str, int]]) -> None:
    """Once for a whole data set, since most trackers lose a few samples in every file."""

    def total(kind: str, noun: str) -> str:
        return counted(sum(each.get(kind, 0) for each in files.values()), noun)

    def where(*kinds: str) -> str:
        names = [name for name, each in files.items() if any(map(each.get, kinds))]
        return f"{counted(len(names), 'file')} ({some_of(names, 2)})" if names[1:] else "".join(names)

    if names := where(FILLED):
        warn(f"the times of {names} skip {total(FILLED, 'sample')}, now filled in as missing.")
    if names := where(DROPPED, REPEATED):
        changes = f"left out {total(DROPPED, 'row')} and repeated {total(REPEATED, 'row')}"
        warn(f"the clock of {names} is uneven. Taking the nearest row at each tick {changes}.")


def spaced_length(recording: Recording) -> int:
    """The samples of `evenly_spaced`, without making them."""
    if (ticks := _ticks_of(recording)) is None:
        ticks = np.round(recording.seconds[[0, -1]] * recording.rate)
    return int(ticks[-1] - ticks[0]) + 1


def _ticks_of(recording: Recording) -> Int[np.ndarray, " T"] | None:
    """None if they would take a row far from its own time."""
    ticks = ticks_of_rows(recording.seconds, recording.rate, ONE_BLOCK)
    return None if astray(recording.seconds, ticks, recording.rate, ONE_BLOCK).any() else ticks


def _spaced(recording: Recording, origin: str) -> tuple[Recording, collections.Counter[str]]:
    if (ticks := _ticks_of(recording)) is None:
        return _nearest_to_ticks(recording, origin, np.zeros(0, int))
    spaced = dataclasses.replace(_on_ticks(recording, ticks), origin=origin)
    return spaced, collections.Counter({FILLED: len(spaced.samples) - len(recording.samples)})


def evenly_spaced(recording: Recording, *, quietly: bool = False) -> Recording:
    if recording.times is None:
        return recording
    refuse_long_gaps((recording.end - recording.start) * recording.rate - len(recording.times), recording.path)
    spaced, mended = _spaced(recording, recording.origin)
    if not quietly:
        warn_of_mending({recording.path: mended})
    return spaced


def spaced_whole(recording: Recording, file: Path, *, even: bool) -> tuple[Recording, collections.Counter[str]]:
    """A public data set's file, with a new origin, and what was done to its rows."""
    refuse_long_gaps(recording.end * recording.rate - len(recording.samples), file)
    if not even or recording.times is None:
        return recording, collections.Counter()
    if recording.rate in NOMINAL_RATES and not _flickers(recording):
        return _nearest_to_ticks(recording, "", np.zeros(0, int))
    return _spaced(recording, "")


def _flickers(recording: Recording) -> bool:
    """Whether rows are often absent from an exact clock, as in none of the public data sets' own files."""
    steps = np.diff(recording.seconds) * recording.rate
    lone = int(np.count_nonzero(steps.round() == 2))
    return lone > max(_FLICKERING * len(steps), _FEWEST_FLICKERS) and np.allclose(steps, steps.round(), atol=1e-3)


def _on_ticks(recording: Recording, ticks: Int[np.ndarray, " T"]) -> Recording:
    """Each row at its tick."""
    spaced = dataclasses.replace(recording, first=int(ticks[0]), times=None)
    if ticks[-1] - ticks[0] < len(ticks):
        return spaced
    rows = np.full(ticks[-1] - ticks[0] + 1, -1, np.int32)
    rows[ticks - ticks[0]] = np.arange(len(ticks))
    return _with_gaps(spaced.take(rows), rows < 0)


def _nearest_to_ticks(
    recording: Recording, origin: str, resumes: Int[np.ndarray, " pauses"], earliest: int = 0
) -> tuple[Recording, collections.Counter[str]]:
    """The nearest row at each tick, and what that did to the rows. None is carried into the pause before `resumes`.

    This is for clocks that no one rate fits, and for the data sets that published figures and stored models know so.
    Ticks before the `earliest` are another trial's.
    """
    seconds, rate = recording.seconds, recording.rate
    first = max(round(seconds[0] * rate), earliest)
    ticks = np.arange(first, max(first, round(seconds[-1] * rate)) + 1) / rate
    spaced = dataclasses.replace(recording, first=first, times=None)
    if len(ticks) == len(seconds) and np.abs(ticks - seconds).max() < 1e-6:
        return dataclasses.replace(spaced, origin=origin), collections.Counter()
    nearest = nearest_rows(seconds, ticks)
    in_gap = np.abs(seconds[nearest] - ticks) > max(_JITTER, 0.75 / rate)
    for since, until in ticks.searchsorted(seconds[resumes[:, None] + (-1, 0)] + np.array([0.6, -0.6]) / rate):
        in_gap[since:until] = True
    taken, filled = np.count_nonzero(np.bincount(nearest[~in_gap])), np.count_nonzero(in_gap)
    mended = {FILLED: int(filled), DROPPED: int(len(seconds) - taken), REPEATED: int(len(ticks) - filled - taken)}
    return dataclasses.replace(_with_gaps(spaced.take(nearest), in_gap), origin=origin), collections.Counter(mended)


@dataclasses.dataclass
class TrialSpacer:
    """Spaces the trials of one file on the ticks of all its rows, so that no two share a tick.

    Attributes:
        firsts, rates: the first row and the rate of each block.
        mended: counts what was done to the rows.
    """

    seconds: Float[np.ndarray, " T"]
    firsts: Int[np.ndarray, " blocks"]
    rates: Sequence[float]
    mended: collections.Counter[str]
    _added: float = dataclasses.field(default=0.0, init=False)

    def spaced(self, trials: Sequence[Recording], file: Path | str, *, even: bool) -> list[Recording]:
        self._added += sum(max(0, (each.end - each.start) * each.rate - len(each.samples)) for each in trials)
        refuse_long_gaps(self._added, file)
        return [self._evenly(trial) for trial in trials] if even else list(trials)

    def _evenly(self, trial: Recording) -> Recording:
        rows = slice(trial.first, trial.first + len(trial.samples))
        first, stop = self.firsts.searchsorted([rows.start, rows.stop - 1], "right")
        resumes = self.firsts[first:stop] - rows.start
        ticks, is_astray = (each[rows] for each in self._ticks)
        if is_astray.any() or len(set(self.rates[first - 1 : stop])) > 1:
            before = rows.start - 1
            follows = before >= 0 and self.rates[int(self.firsts.searchsorted(before, "right")) - 1] == trial.rate
            earliest = int(self._ticks[0][before]) + 1 if follows else 0
            spaced, mended = _nearest_to_ticks(trial, trial.origin, resumes, earliest)
            ticks = np.round(trial.seconds * trial.rate)
            pauses = int(np.maximum(ticks[resumes] - ticks[resumes - 1] - 1, 0).sum())
            self.mended.update(mended - collections.Counter({FILLED: pauses}))
            return spaced
        pauses = np.sum(ticks[resumes] - ticks[resumes - 1] - 1)
        self.mended[FILLED] += int(ticks[-1] - ticks[0] + 1 - len(ticks) - pauses)
        return _on_ticks(trial, ticks)

    @functools.cached_property
    def _ticks(self) -> tuple[Int[np.ndarray, " T"], Bool[np.ndarray, " T"]]:
        """Each row's tick at its block's rate, and whether it goes by the nearest ticks.

        Blocks with no real pause between them do so together, lest two trials share a tick.
        """
        edges, ticks, is_astray = np.append(self.firsts, len(self.seconds)), [], []
        for rate, alike in itertools.groupby(range(len(self.rates)), self.rates.__getitem__):
            blocks = list(alike)
            seconds = self.seconds[edges[blocks[0]] : edges[blocks[-1] + 1]]
            firsts = edges[blocks] - edges[blocks[0]]
            counted_off = ticks_of_rows(seconds, rate, firsts)
            starts = np.append(0, firsts[1:][(seconds[firsts[1:]] - seconds[firsts[1:] - 1]) * rate > 2 * ASTRAY])
            strays = np.logical_or.reduceat(astray(seconds, counted_off, rate, firsts), starts)
            is_astray.append(strays.repeat(np.diff(starts, append=len(seconds))))
            counted_off[is_astray[-1]] = np.round(seconds[is_astray[-1]] * rate)
            ticks.append(counted_off)
        return np.concatenate(ticks), np.concatenate(is_astray)


def _with_gaps(recording: Recording, in_gap: Bool[np.ndarray, " T"]) -> Recording:
    """Overwrites its samples."""
    recording.samples[in_gap] = np.nan
    return dataclasses.replace(
        recording,
        samples=recording.samples.astype(np.float32, copy=False),
        in_saccade=None if recording.in_saccade is None else recording.in_saccade & ~in_gap,
        events={coder: np.where(in_gap, UNKNOWN, events) for coder, events in recording.events.items()},
    )
