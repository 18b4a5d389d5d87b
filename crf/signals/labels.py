"""Finds each sequence's labels in other files: intervals, and orders with or without boundaries."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crf.segmenting.sequences import Signal
from crf.signals.columns import FILE_COLUMNS, holds_intervals, naming_columns, read_label_table
from crf.signals.config import SignalConfig
from crf.signals.folders import headers_of, tables_below
from crf.signals.intervals import Intervals, IntervalTable
from crf.signals.naming import Finder, without_ending
from crf.signals.orders import Orders, orders_in
from crf.signals.painting import with_intervals
from crf.signals.reading import Sequences
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.headers import is_among
from qlayers.files.intervals import bounds_among
from qlayers.files.messages import note, warn
from qlayers.files.tables import NoRowsError, Table

_KIND = "a table of intervals"
_ADDED = re.compile(r"[ ._-]*(labels?|events|annotations?|intervals|segments|ann)$", re.IGNORECASE)
_LABEL_FOLDERS = re.compile(r"(?i)(^|(?<=/))(labels?|events|annotations?|intervals|segments)/")


def with_labels(
    read: Sequences,
    intervals: Path | pd.DataFrame | None,
    order: Path | pd.DataFrame | None,
    config: SignalConfig,
) -> tuple[Sequences, Orders]:
    """The sequences with their intervals as labels by row, and the orders that have no boundaries."""
    marked, orders = dict[Signal, Intervals](), dict[str, Sequence[str]]()
    found = [] if intervals is None else list(_intervals_in(intervals, read.signals, config))
    if order is not None:
        table = read_label_table(order, config, kind="a table of orders")
        if config.labels.boundaries and has_boundaries(table):
            bounded, table = _bounded_orders(table, read.signals, config)
            found += bounded
        elif has_boundaries(table):
            note(f"The boundaries in {table.name} are not used, only its orders.")
        else:
            warn_of_unread(table)
        orders |= orders_in(table, config) if len(table.cells) else {}
    for signal, own in found:
        if (other := marked.setdefault(signal, own)) is not own:
            fault = f"{other.table.name} has intervals of sequence {signal.name} too."
            raise InputError(f"{fault} Keep them in one table, and give that as --labels.intervals.", own.table.path)
    return with_intervals(read, marked, config) if marked else read, orders


def has_boundaries(table: Table) -> bool:
    """Of a table of orders. A row that lists a whole order has none."""
    has_lists = any(re.search(r"[\s,;]", cell) for cell in table.text("labels"))
    return not has_lists and any(any(table.text(bound.column)) for bound in bounds_among(table.cells))


def warn_of_unread(table: Table) -> None:
    """The other columns of a table of orders may be boundaries in a form that is not known."""
    filled = [bound.column for bound in bounds_among(table.cells) if any(table.text(bound.column))]
    if unread := some_of(filter(None, (*filled, *table.passed_over))):
        cure = "Boundaries need start and end, and a row per segment."
        warn(f"{table.name} has columns that are not used: {unread}. {cure}")


def intervals_beside(data: Path | None, config: SignalConfig) -> Path | None:
    """The folder of the data, if it holds tables of intervals."""
    if data is None or not data.is_dir() or not (files := _interval_files(data, config)):
        return None
    note(f"The labels are the intervals in {some_of(file.name for file in files)}.")
    return data


def _interval_files(folder: Path, config: SignalConfig, *, results: bool = False) -> list[Path]:
    """A model's own results are no labels unless the user says so."""
    headers = headers_of(tables_below(folder), config.table)
    return [
        file
        for file, names in headers.items()
        if holds_intervals(names) and (results or not all(map(is_among(names), ("confidence", "start", "onset"))))
    ]


def _intervals_in(
    source: Path | pd.DataFrame, signals: Sequence[Signal], config: SignalConfig
) -> Iterator[tuple[Signal, Intervals]]:
    finder = Finder(signals)
    if not (isinstance(source, Path) and source.is_dir()):
        table = read_label_table(source, config, kind=_KIND)
        own = _beside(finder, [table.name])[table.name] if isinstance(source, Path) else []
        yield from _by_sequence(table, _rows_by_place(table, finder, signals, config, own), signals, config)
        return
    files = _interval_files(source, config) or _interval_files(source, config, results=True)
    paths = {file: file.relative_to(source).as_posix() for file in files}
    recordings, idle = _beside(finder, list(paths.values())), []
    for file, path in paths.items():
        try:
            table = read_label_table(file, config, kind=_KIND)
        except NoRowsError:
            nothing = Intervals(Table(file, pd.DataFrame()), [], np.zeros((0, 2)), [])  # a recording without events
            yield from ((signals[place], nothing) for place in recordings[path])
            continue
        if recordings[path] or any(name in table for name in naming_columns(config.table)):
            rows = _rows_by_place(table, finder, signals, config, recordings[path])
            yield from _by_sequence(table, rows, signals, config)
        else:
            idle.append(path)
    if len(idle) == len(files):
        raise InputError(
            "found no table with the columns start and end that has a column sequence, or is named after a recording, "
            f"as {signals[0].name}_labels.csv would be. Add one, or rename it.",
            source,
        )
    if idle:
        warn(f"no recording has the name of {counted(len(idle), 'table')} of intervals: {some_of(idle)}")


def _beside(finder: Finder, paths: Sequence[str]) -> dict[str, list[int]]:
    """For each table, the sequences of the recording that it is named after."""
    bare = {path: without_ending(path) for path in paths}
    guesses = [bare, {path: _ADDED.sub("", name).rstrip("/") for path, name in bare.items()}]
    guesses.append({path: _LABEL_FOLDERS.sub("", name) for path, name in guesses[1].items()})
    found = [finder.places_of(list(filter(None, names.values()))) for names in guesses]
    return {
        path: next(filter(None, (places.get(names[path]) for names, places in zip(guesses, found, strict=True))), [])
        for path in paths
    }


def _rows_by_place(
    table: Table, finder: Finder, signals: Sequence[Signal], config: SignalConfig, own: Sequence[int] = ()
) -> dict[int, list[int]]:
    """`own` are the sequences of the file that the table is named after."""
    columns = [name for name in naming_columns(config.table) if name in table]
    only = own or ([0] if len(signals) == 1 else [])
    column, places = finder.places_of_rows(table, columns) if columns else ("", [])
    # Beside one recording, a column such as id or name is about something else.
    is_sure = column and column in ("sequence", config.table.sequence, *FILE_COLUMNS)
    if len(only) == 1 and not is_sure and (own or not any(places)):
        return {only[0]: list(range(len(table.cells)))}
    if not column:
        raise InputError("there is no column sequence or file, to say whose each interval is. Add it.", table.path)
    rows: dict[int, list[int]] = defaultdict(list)
    cells = table.text(column, required=True)
    for row, fitting in enumerate(places):
        if (fitting := [place for place in fitting if place in own] or fitting)[1:]:
            names = some_of(signals[place].name for place in fitting)
            raise table.error(row, f"{cells[row]} fits several sequences ({names}). Give the whole name.")
        rows[fitting[0] if fitting else -1].append(row)
    idle = [cells[row] for row in rows.pop(-1, [])]
    if not rows:
        fault = f"no row's {column} names a sequence of the data, such as {signals[0].name}."
        raise InputError(f"{fault} It has {some_of(idle)}. Check the names.", table.path)
    if idle:
        warn(f"no data matches {counted(len(idle), 'row')} of {table.name}: {some_of(idle)}")
    return rows


def _by_sequence(
    table: Table, rows: Mapping[int, list[int]], signals: Sequence[Signal], config: SignalConfig
) -> Iterator[tuple[Signal, Intervals]]:
    """A row with only a name says that the sequence has no events."""
    intervals = IntervalTable(table, config)
    for place, own in rows.items():
        yield signals[place], intervals.of([] if intervals.is_blank(own) else own)


def _bounded_orders(
    table: Table, signals: Sequence[Signal], config: SignalConfig
) -> tuple[list[tuple[Signal, Intervals]], Table]:
    """The sequences that have boundaries, and the rows of the others."""
    intervals, rows = IntervalTable(table, config), _rows_by_place(table, Finder(signals), signals, config)
    bare = {place: own for place, own in rows.items() if intervals.unbounded(own) == own}
    bounded = [(signals[place], intervals.of(own)) for place, own in rows.items() if place not in bare]
    note(f"{table.name} has boundaries for {counted(len(bounded), 'sequence')}, so it gives their labels by row.")
    others = sorted(row for own in bare.values() for row in own)
    return bounded, dataclasses.replace(table, cells=table.cells.iloc[others])
