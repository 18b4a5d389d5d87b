"""Labelled intervals as a table gives them, before it is known what they count."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from crf.signals.columns import label_columns
from crf.signals.config import SignalConfig
from crf.signals.reading import label_names
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.intervals import Bound, bounds_among
from qlayers.files.messages import note, warn
from qlayers.files.numbers import NO_NUMBER, since_1970
from qlayers.files.tables import Table

EVENT = "event"  # the label of intervals that have none
_SIDES = ("start", "end", "duration")
_FORMS = "Write numbers, dates such as 2024-01-31 10:00:00.02, or times since the first row such as 0:01:30.5."


@dataclasses.dataclass(frozen=True, eq=False)
class Intervals:
    """One sequence's, from the `rows` of `table`.

    Attributes:
        spans: starts and ends. An infinite one is the sequence's own edge.
        labels: empty where unknown.
        hint: what the header or the cells say of the unit: rows, time, elapsed, dates, onset, or nothing.
        end: whether the header says that ends are included or excluded.
        also: the same spans by onset and duration, where a table has both, as a result does.
    """

    table: Table
    rows: Sequence[int]
    spans: Float[np.ndarray, "intervals 2"]
    labels: Sequence[str]
    hint: str = ""
    end: str = ""
    also: Float[np.ndarray, "intervals 2"] | None = None

    def error(self, place: int, message: str) -> InputError:
        return self.table.error(self.rows[place], message)

    def where(self, place: int) -> str:
        return f"{self.table.name}, {self.table.unit} {self.table.cells.index[self.rows[place]]}"


class IntervalTable:
    """The columns of bounds and of labels, read once for all sequences."""

    def __init__(self, table: Table, config: SignalConfig) -> None:
        self.table = table
        self._bounds, others = _chosen_bounds(table, config.labels.unit)
        read = {side: _values(table, bound.column) for side, bound in self._bounds.items()}
        self._values = {side: values for side, (values, _) in read.items()}
        self._labels = _labels(table, config)
        said = [*sorted({form for _, form in read.values()}), *(bound.unit for bound in self._bounds.values())]
        said += ["onset" for bound in self._bounds.values() if bound.word in ("onset", "offset")]
        self._hint = next(filter(None, said), "")
        last = self._bounds.get("end")
        self._end = "included" if last and last.word == "last" else "" if last and len(read) > 1 else "excluded"
        self._also = None
        if others:
            self._hint, self._end = "rows", "excluded"
            self._also = np.cumsum(table.numbers([bound.column for bound in others], blank=np.nan), 1)
        if len(read) == 1:
            note(f"With only {next(iter(self._bounds.values())).column}, each interval lasts until the next begins.")

    def unbounded(self, rows: Sequence[int]) -> list[int]:
        """Those of `rows` without any bound."""
        return [row for row in rows if all(np.isnan(values[row]) for values in self._values.values())]

    def is_blank(self, rows: Sequence[int]) -> bool:
        return self.unbounded(rows) == rows and all(self._labels[row] in ("", EVENT) for row in rows)

    def of(self, rows: Sequence[int]) -> Intervals:
        """An empty bound is that of the neighbouring interval, or the edge of the sequence."""
        missing = np.full(len(rows), np.nan)
        start, end, duration = (self._values[side][rows] if side in self._values else missing for side in _SIDES)
        if set(self._values) == {"duration"}:
            end = np.cumsum(duration)
        elif "duration" in self._values:
            start, end = (start, start + duration) if "start" in self._values else (end - duration, end)
        spans = np.column_stack(
            [
                np.where(np.isnan(start), np.append(-np.inf, end)[:-1], start),
                np.where(np.isnan(end), np.append(start, np.inf)[1:], end),
            ]
        )
        also = None if self._also is None else self._also[rows]
        hint = "elapsed" if set(self._values) == {"duration"} and self._hint == "time" else self._hint
        intervals = Intervals(self.table, rows, spans, [self._labels[row] for row in rows], hint, self._end, also)
        for place in np.flatnonzero(np.isnan(spans).any(1)).tolist():
            raise intervals.error(place, "a bound is empty, and no neighbour gives it. Fill it in, or remove the row.")
        for place in np.flatnonzero(spans[:, 1] < spans[:, 0]).tolist():
            raise intervals.error(place, "the interval ends before it begins. Correct it.")
        if len(self._values) > 1 and (open_ended := np.flatnonzero(np.isnan(start + end)).tolist()):
            some = f"{counted(len(open_ended), 'interval')} ({intervals.where(open_ended[0])})"
            warn(f"a bound is empty in {some}, so it is taken from the neighbour, or the edge of the sequence.")
        return intervals


def _chosen_bounds(table: Table, unit: str) -> tuple[dict[str, Bound], list[Bound]]:
    """By side. Of a table with start, end, onset and duration, also the last two, unless the unit chooses."""
    bounds = bounds_among(table.cells)
    by_name = {bound.column.casefold(): bound for bound in bounds}
    if by_name.keys() >= {"start", "end", "onset", "duration"}:
        in_rows, in_time = [by_name["start"], by_name["end"]], [by_name["onset"], by_name["duration"]]
        chosen = in_time if unit in ("time", "elapsed") else in_rows
        return {bound.side: bound for bound in chosen}, in_time if unit == "auto" else []
    if not bounds:
        others = some_of([*table.cells, *filter(None, table.passed_over)], 10)
        fault = f"intervals need the columns start and end, or onset and duration, but there are {others}."
        raise InputError(f"{fault} Rename them.", table.path)
    preferred = "time" if unit in ("time", "elapsed") else "rows"
    if any(bound.unit == preferred for bound in bounds) and len({bound.side for bound in bounds}) < len(bounds):
        bounds = [bound for bound in bounds if bound.unit == preferred]
    sides: dict[str, Bound] = {}
    for bound in bounds:
        if (other := sides.setdefault(bound.side, bound)) != bound:
            fault = f"{other.column} and {bound.column} could each be an interval's {bound.side}."
            raise InputError(f"{fault} Remove or rename one.", table.path)
    return {side: bound for side, bound in sides.items() if side != "duration" or len(sides) < 3}, []


def _values(table: Table, column: str) -> tuple[Float[np.ndarray, " rows"], str]:
    """NaN where empty, and their form: dates, as Unix seconds; time, as seconds; or nothing, for numbers."""
    cells = pd.Series(table.text(column))
    cells = cells.where(~cells.isin(NO_NUMBER))
    if not cells.str.contains(r":|^\d{4}-\d\d-", na=False).any():
        return table.numbers([column], blank=np.nan)[:, 0], ""
    text = cells.str.replace(",", ".")
    if are_dates := text.str.match(r"\d{4}-", na=False).any():
        spans = since_1970(text)
    else:  # 1:30 may be minutes or hours, so it is refused
        spans = pd.to_timedelta(text.where(text.str.count(":") == 2), errors="coerce")
    for row in np.flatnonzero(spans.isna() & cells.notna()):
        raise table.error(row, f"{column} is {cells[row]!r}. {_FORMS}")
    return spans.dt.total_seconds().to_numpy(), "dates" if are_dates else "time"


def _labels(table: Table, config: SignalConfig) -> list[str]:
    column = next((name for name in (*label_columns(config.table), "labels") if any(table.text(name))), None)
    if column is not None:
        return label_names(table.text(column), config)
    fault = f"the intervals have nothing under {config.table.label or 'label'}, so each is labelled {EVENT}."
    if others := some_of(filter(None, table.passed_over)):
        warn(f"{fault} If the labels are in one of {others}, rename it.")
    else:
        note(fault[0].upper() + fault[1:])
    return [EVENT] * len(table.cells)
