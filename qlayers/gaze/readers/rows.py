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
from qlayers.gaze.channels import LARGEST, mask_lost
from qlayers.gaze.clock import median_rate
from qlayers.gaze.labels import TRACKER, of_either_eye, with_events, worded_events
from qlayers.gaze.names import CHANNELS, LABELS
from qlayers.gaze.readers.eyes import side_by_side
from qlayers.gaze.readers.row_times import Clock, Timed
from qlayers.gaze.readers.sitting import Block, Sitting
from qlayers.gaze.recording import Exported, Recording
from qlayers.gaze.screen import DEGREES, SIZES
from qlayers.gaze.settings import PER_SECOND

EVENT_COLUMNS = ("event", "left_event", "right_event")
TEXT_COLUMNS = ("trial", *LABELS, "message", *EVENT_COLUMNS)
_SIDES: tuple = ("left", "right")
_Words = Mapping[str, tuple[np.ndarray, list[str]]]


@dataclasses.dataclass(frozen=True)
class Rows:
    """
    Attributes:
        cells: indexed by line. A row without a time is no sample, but may hold a message, and its time in
            `message_time`. With a column `eye`, each row is of the left or the right eye.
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
        median = self._median_rate()
        rows = self if "eye" not in self.cells else self._with_both_eyes(name)
        channels = tuple(channel for channel in CHANNELS if channel in rows.cells)
        is_sample = rows._is_sample(channels)
        kept = rows if is_sample.all() else dataclasses.replace(rows, cells=rows.cells[is_sample])
        samples = kept._samples(channels)
        words = {role: _words(kept.cells[role]) for role in ("trial", *LABELS) if role in kept.cells}
        timed = kept._timed(words, samples, name)
        about: dict = {"in_degrees": self.units == DEGREES, "own_units": self.units, "median_rate": median}
        # Stored models know a file by the hash of its rows, in its own order.
        whole: Recording = Exported(samples, channels, timed.rate, name, "", **about)
        if eyes := [worded_events(kept.cells[each], name) for each in EVENT_COLUMNS if each in kept.cells]:
            whole = with_events(whole, self.coder, of_either_eye(eyes))
        if len(timed.rows) < len(samples) or (np.diff(timed.rows) < 0).any():
            whole = whole.take(timed.rows)
        whole = dataclasses.replace(whole, times=timed.seconds)
        return Sitting(whole, kept._blocks(timed, words), rows._messages(np.flatnonzero(is_sample), timed))

    def error(self, row: SupportsIndex | None, message: str) -> InputError:
        if row is None:
            return InputError(message, self.source)
        if isinstance(self.source, Path):
            return InputError(message, self.source, int(self.cells.index[row]))
        return InputError(message, f"{self.source}, row {self.cells.index[row]}")

    def _median_rate(self) -> float:
        if "time" not in self.cells:
            return self.rate
        return median_rate(np.diff(self.cells["time"].dropna().to_numpy(float)) / PER_SECOND[self.time_unit])

    def _with_both_eyes(self, name: str) -> "Rows":
        cells = side_by_side(self.cells, PER_SECOND.get(self.time_unit, 1.0), name)
        titles = {f"{eye}_{role}": title for role, title in self.titles.items() for eye in ("left", "right")}
        return dataclasses.replace(self, cells=cells, titles=titles | dict(self.titles))

    def _is_sample(self, channels: tuple[str, ...]) -> Bool[np.ndarray, " rows"]:
        timed = self.cells["time"].notna().to_numpy() if "time" in self.cells else np.ones(len(self.cells), bool)
        for row in np.flatnonzero(~timed & self.cells[list(channels)].notna().any(axis=1).to_numpy()):
            raise self.error(row, f"{self.titles['time']} is empty, but the row has gaze. Fill it in, or remove it.")
        if not timed.any():
            raise InputError("no row is a sample with a time. Export the gaze data too.", self.source)
        return timed

    def _samples(self, channels: tuple[str, ...]) -> Float[np.ndarray, "T channels"]:
        samples = np.empty((len(self.cells), len(channels)), np.float32)
        for column, channel in enumerate(channels):
            for row in np.flatnonzero(self.cells[channel].abs() > LARGEST):
                raise self.error(row, f"{self.titles[channel]} is too large for gaze. Correct it, or remove the row.")
            samples[:, column] = self.cells[channel]
        mask_lost(samples, channels)
        return samples

    def _timed(self, words: _Words, samples: Float[np.ndarray, "T channels"], name: str) -> Timed:
        changes = np.zeros(len(samples), bool)
        for codes, _ in words.values():
            changes[1:] |= np.diff(codes) != 0
        firsts, rows = np.append(0, np.flatnonzero(changes)), np.arange(len(samples))
        timed = Timed(rows, rows / (self.rate or 1), firsts, [self.rate] * len(firsts), self.rate)
        if "time" not in self.cells:
            return timed
        self._blocks(timed, words)  # wrong labels would be blamed on the clock
        stamps = self.cells["time"].to_numpy(float)
        return Clock(stamps, PER_SECOND[self.time_unit], self.titles["time"], name, self.error).timed(firsts, samples)

    def _blocks(self, timed: Timed, coded: _Words) -> list[Block]:
        firsts = timed.rows[timed.firsts]
        words = {role: [names[code] for code in codes[firsts]] for role, (codes, names) in coded.items()}
        empty = {role: np.array(words[role]) == "" for role in self.chosen if role in words}
        idle = np.any([np.zeros(len(firsts), bool), *(empty[r] for r in ("trial", "stimulus") if r in empty)], 0)
        for role, is_empty in empty.items():
            for row in firsts[is_empty & (~idle | is_empty.all())]:
                raise self.error(row, f"{self.titles[role]} is empty. Fill it in on every row.")
        single = np.diff(timed.firsts, append=len(timed.rows)) == 1
        if len(firsts) > 1 and (idle.all() or single[~idle].mean() > 0.5):
            columns = " and ".join(self.titles[role] for role in words)
            cure = "Fill in every row, and keep each trial's rows together."
            raise self.error(firsts[1], f"cutting by {columns} gives trials of single rows. {cure}")
        idle |= single & (len(firsts) > 1)  # a mistyped label, or a row of totals
        sizes = {name: self.cells[name].to_numpy()[firsts] for name in SIZES if name in self.cells}
        return [
            Block(
                int(first),
                timed.rates[index],
                {label: words[label][index] for label in LABELS if label in words},
                {**self.geometry, **{name: float(size[index]) for name, size in sizes.items() if size[index] > 0}},
                bool(idle[index]),
                words["trial"][index] if "trial" in words else "",
            )
            for index, first in enumerate(timed.firsts)
        ]

    def _messages(self, sample_rows: Int[np.ndarray, " rows"], timed: Timed) -> list[tuple[int, str]]:
        """A message that stays in its column for many rows counts once."""
        if "message" not in self.cells:
            return []
        codes, texts = _words(self.cells["message"])
        new = np.flatnonzero((np.diff(codes, prepend=-1) != 0) & np.array(list(map(bool, texts)))[codes])
        kept = sample_rows[timed.rows]
        following = np.sort(kept).searchsorted(new)
        if "message_time" in self.cells:
            stamps, own = self.cells["time"].to_numpy(float)[kept], self.cells["message_time"].to_numpy(float)[new]
            following = np.array([_placed(*each, stamps, timed.firsts) for each in zip(following, own, strict=True)])
        order = np.argsort(following, kind="stable")
        return [(int(following[index]), texts[codes[new[index]]]) for index in order]


def _placed(
    following: SupportsIndex, time: float, stamps: Float[np.ndarray, " T"], firsts: Int[np.ndarray, " blocks"]
) -> int:
    """A message may be written before or after its time. Then it goes by that time, among the rows of its block."""
    edges, following = np.append(firsts, len(stamps)), int(following)
    block = max(0, int(firsts.searchsorted(following)) - 1)
    first, stop = edges[block], edges[block + 1]
    if np.isnan(time) or (following == stop < len(stamps) and time <= stamps[stop]):
        return following
    earliest, latest = (first + stamps[first:stop].searchsorted(time, side) for side in _SIDES)
    return int(np.clip(following, earliest, latest))


def _words(cells: pd.Series) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's index into the distinct texts, of which a long column has few."""
    codes, distinct = pd.factorize(cells.fillna(""))
    merged, texts = pd.factorize(np.array([composed(as_typed(str(cell).strip())) for cell in distinct], object))
    return merged[codes], list(texts)
