"""From a table's rows to a sitting, once its columns have our names: time, the channels, the labels and so on."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import SupportsIndex

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from qlayers.files.errors import InputError
from qlayers.files.tables import as_typed
from qlayers.files.text import composed
from qlayers.gaze.labels import TRACKER, of_either_eye, worded_events
from qlayers.gaze.names import CHANNELS, LABELS
from qlayers.gaze.readers.clocks import measured_rate, on_one_clock, spread_repeats
from qlayers.gaze.readers.sitting import Block, Sitting, mask_lost, with_events
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import RATES
from qlayers.gaze.screen import DEGREES, SIZES
from qlayers.gaze.settings import PER_SECOND

EVENT_COLUMNS = ("event", "left_event", "right_event")
TEXT_COLUMNS = ("trial", *LABELS, "message", *EVENT_COLUMNS)
_LARGEST = 1e9
_FEWEST_FOR_A_RATE = 50


@dataclasses.dataclass(frozen=True)
class Rows:
    """
    Attributes:
        cells: indexed by line. A row without a time is no sample, but may hold a message.
        source: the file, for errors.
        titles: what the user calls each column.
        rate: for rows that have no time column.
        chosen: the columns of labels that the user asked for. An empty cell there is not passed over.
    """

    cells: pd.DataFrame
    source: Path | str
    titles: Mapping[str, str]
    time_unit: str
    units: str
    rate: float = 0.0
    geometry: Mapping[str, float] = dataclasses.field(default_factory=dict)
    chosen: tuple[str, ...] = ()
    coder: str = TRACKER

    def sitting(self, name: str) -> Sitting:
        channels = tuple(channel for channel in CHANNELS if channel in self.cells)
        is_sample = self._is_sample(channels)
        kept = self if is_sample.all() else dataclasses.replace(self, cells=self.cells[is_sample])
        whole, blocks = kept._recording(channels, name)
        if eyes := [worded_events(kept.cells[each], name) for each in EVENT_COLUMNS if each in self.cells]:
            whole = with_events(whole, self.coder, of_either_eye(eyes))
        return Sitting(whole, blocks, self._messages(is_sample))

    def _error(self, row: SupportsIndex, message: str) -> InputError:
        if isinstance(self.source, Path):
            return InputError(message, self.source, int(self.cells.index[row]))
        return InputError(message, f"{self.source}, row {self.cells.index[row]}")

    def _is_sample(self, channels: tuple[str, ...]) -> Bool[np.ndarray, " rows"]:
        timed = self.cells["time"].notna().to_numpy() if "time" in self.cells else np.ones(len(self.cells), bool)
        for row in np.flatnonzero(~timed & self.cells[list(channels)].notna().any(axis=1).to_numpy()):
            raise self._error(row, f"{self.titles['time']} is empty, but the row has gaze. Fill it in, or remove it.")
        if not timed.any():
            raise InputError("no row is a sample with a time. Export the gaze data too.", self.source)
        return timed

    def _recording(self, channels: tuple[str, ...], name: str) -> tuple[Recording, list[Block]]:
        samples = np.empty((len(self.cells), len(channels)), np.float32)
        for column, channel in enumerate(channels):
            for row in np.flatnonzero(self.cells[channel].abs() > _LARGEST):
                raise self._error(row, f"{self.titles[channel]} is too large for gaze. Correct it, or remove the row.")
            samples[:, column] = self.cells[channel]
        mask_lost(samples, channels)
        words = {role: _words(self.cells[role]) for role in ("trial", *LABELS) if role in self.cells}
        changes = np.zeros(len(samples), bool)
        for codes, _ in words.values():
            changes[1:] |= np.diff(codes) != 0
        firsts = np.concatenate([[0], np.flatnonzero(changes)])
        blocks = self._blocks(
            firsts, {role: [names[code] for code in codes[firsts]] for role, (codes, names) in words.items()}
        )
        times, rate = self._times(firsts)
        blocks = [
            block._replace(rate=_own_rate(own, rate))
            for block, own in zip(blocks, np.split(times, firsts[1:]), strict=True)
        ]
        in_degrees = self.units == DEGREES
        return Recording(
            samples, channels, rate, name, "", in_degrees=in_degrees, times=times, own_units=self.units
        ), blocks

    def _blocks(self, firsts: Int[np.ndarray, " blocks"], words: Mapping[str, list[str]]) -> list[Block]:
        empty = {role: np.array(words[role]) == "" for role in self.chosen if role in words}
        idle = np.any([np.zeros(len(firsts), bool), *(empty[r] for r in ("trial", "stimulus") if r in empty)], 0)
        for role, is_empty in empty.items():
            for row in firsts[is_empty & (~idle | is_empty.all())]:
                raise self._error(row, f"{self.titles[role]} is empty. Fill it in on every row.")
        single = np.diff(firsts, append=len(self.cells)) == 1
        if len(firsts) > 1 and (idle.all() or single[~idle].mean() > 0.5):
            columns = " and ".join(self.titles[role] for role in words)
            cure = "Fill in every row, and keep each trial's rows together."
            raise self._error(firsts[1], f"cutting by {columns} gives trials of single rows. {cure}")
        idle |= single & (len(firsts) > 1)  # a mistyped label, or a row of totals
        sizes = {name: self.cells[name].to_numpy()[firsts] for name in SIZES if name in self.cells}
        return [
            Block(
                int(first),
                0.0,
                {label: words[label][index] for label in LABELS if label in words},
                {**self.geometry, **{name: float(size[index]) for name, size in sizes.items() if size[index] > 0}},
                bool(idle[index]),
            )
            for index, first in enumerate(firsts)
        ]

    def _times(self, firsts: Int[np.ndarray, " blocks"]) -> tuple[Float[np.ndarray, " T"], float]:
        if "time" not in self.cells:
            return np.arange(len(self.cells)) / self.rate, self.rate
        stamps, title = self.cells["time"].to_numpy(float), self.titles["time"]
        for row in np.flatnonzero(np.abs(stamps) > 1e20):
            raise self._error(row, f"{title} is too large for a time. Correct it, or remove the row.")
        seconds = (stamps - stamps[0]) / PER_SECOND[self.time_unit]
        steps = np.diff(seconds)
        steps[firsts[1:] - 1] = np.inf
        for row in np.flatnonzero(steps < 0):
            raise self._error(
                row + 1,
                f"{title} {stamps[row + 1]:.15g} follows {stamps[row]:.15g}. Time must rise within a trial: correct "
                "the row, or name the column that tells trials apart as --columns.trial.",
            )
        rate = measured_rate(steps[np.isfinite(steps)]) or self.rate
        if not rate:
            raise InputError(
                f"{title}, read in {self.time_unit}, gives no rate from {RATES[0]} to {RATES[1]} Hz. Give two rows or "
                "more, with their times in full, and check the unit of time.",
                self.source,
            )
        return spread_repeats(on_one_clock(seconds, firsts), rate), rate

    def _messages(self, is_sample: Bool[np.ndarray, " rows"]) -> list[tuple[int, str]]:
        """A message that stays in its column for many rows counts once."""
        if "message" not in self.cells:
            return []
        codes, texts = _words(self.cells["message"])
        new = np.flatnonzero((np.diff(codes, prepend=-1) != 0) & np.array(list(map(bool, texts)))[codes])
        following = np.flatnonzero(is_sample).searchsorted(new).tolist()
        return [(sample, texts[codes[row]]) for sample, row in zip(following, new, strict=True)]


def _words(cells: pd.Series) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's index into the distinct texts, of which a long column has few."""
    codes, distinct = pd.factorize(cells.fillna(""))
    merged, texts = pd.factorize(np.array([composed(as_typed(str(cell).strip())) for cell in distinct], object))
    return merged[codes], list(texts)


def _own_rate(seconds: Float[np.ndarray, " T"], usual: float) -> float:
    """One export may hold people who were recorded at different rates."""
    own = measured_rate(np.diff(seconds)) if len(seconds) >= _FEWEST_FOR_A_RATE else 0
    return own if own and abs(own / usual - 1) > 0.1 else usual
