"""A user's table of features, and the second one with orders of labels."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from crf.segmenting.sequences import Signal, evenly_sampled
from crf.signals.config import SignalConfig, TableConfig
from qlayers.files.errors import InputError, counted, only_if, some_of
from qlayers.files.headers import is_among, name_key
from qlayers.files.messages import warn
from qlayers.files.tables import Table, read_table
from qlayers.files.text import composed

SEQUENCE_COLUMNS = ("sequence", "sequence_id", "seq_id", "seq", "id")
_LARGEST = 1e30
_PAUSE = 10  # times the usual step
Orders = Mapping[str, Sequence[str]]


class Sequences(NamedTuple):
    """`names` are those of the labels. Unless `timed`, onsets are row numbers."""

    signals: list[Signal]
    columns: tuple[str, ...]
    names: tuple[str, ...]
    timed: bool


def read_sequences(
    source: Path | pd.DataFrame, config: SignalConfig, *, features: Sequence[str] | None = None
) -> Sequences:
    """Given a model's `features`, labels and other columns are left alone."""
    own, wanted = config.table, features or config.table.features
    ignored = {name.casefold() for name in own.ignore}
    label, time, subject = (
        name if name.casefold() not in ignored else "" for name in (own.label, own.time, own.subject)
    )
    # The last spelling of a name wins, and the roles must be found under theirs.
    optional = [*own.ignore, *_sequence_columns(own), *filter(None, (label, time, subject))]
    table = read_table(
        source,
        kind="a table of features" + only_if(not wanted, " (--table.sequence and --table.label can name its columns)"),
        required=wanted,
        optional=[name for name in optional if name.casefold() not in map(str.casefold, wanted)],
        others=not wanted,
    ).without_totals()
    sequence = _sequence_column(table, own)
    if features is None:
        _refuse_absent_roles(table, own)
    roles = {name.casefold() for name in (sequence, label, time, subject)} | ignored
    columns = tuple(wanted or (name for name in table.cells if name.casefold() not in roles))
    if not columns:
        raise InputError("there is no column of features. Add one of numbers.", table.path)
    spellings = collections.Counter(map(name_key, columns))
    if alike := [name for name in columns if spellings[name_key(name)] > 1]:
        raise InputError(f"the columns {some_of(alike)} differ only in letter case or spaces. Rename one.", table.path)
    if clash := [name for name in columns if name.casefold() in (sequence.casefold(), label.casefold())]:
        raise InputError(
            f"{clash[0]} names sequences or labels, so it is no feature. Leave it out.", "--table.features"
        )

    values = _numbers(table, columns, trained=features is not None)
    times = _times(table, time) if time in table else None
    labels = _labels(table.text(label if features is None else ""), config)
    names = tuple(sorted(set(labels) - {""}))
    truth = pd.Index(names, dtype=object).get_indexer(labels)
    subjects = np.array(list(map(composed, table.text(subject if features is None else ""))), object)
    signals, has_subjects = [], subjects.any()
    for name, rows in _rows_by_sequence(table, sequence).items():
        for row in rows[subjects[rows] != subjects[rows[0]]]:
            raise table.error(
                row, f"sequence {name} has two subjects. Give each subject's sequences names of their own."
            )
        keys = {"sequence": name} | ({"subject": subjects[rows[0]]} if has_subjects else {})
        signal = evenly_sampled(keys, values[rows], truth[rows])
        signals.append(signal if times is None else _timed(signal, times[rows], rows, table, time))
    return Sequences(signals, columns, names, times is not None)


def read_orders(source: Path | pd.DataFrame, config: SignalConfig) -> Orders:
    """A row per segment under `label`, or a row per sequence under `labels`, with spaces or commas between them."""
    one_each = list(dict.fromkeys((config.table.label, "label")))
    optional = [*_sequence_columns(config.table), "sequence", *one_each, "labels"]
    table = read_table(source, kind="a table of orders", optional=optional)
    sequence = "sequence" if "sequence" in table else _sequence_column(table, config.table)
    column = next((name for name in ("labels", *one_each) if name in table), None)
    if column is None:
        raise InputError("there is no label column, with a row per segment, or labels column. Add one.", table.path)
    cells, orders = table.text(column, required=True), {}
    one_label = r"[^\s,;]+" if column == "labels" else r"(?s).+"
    for name, rows in _rows_by_sequence(table, sequence).items():
        listed = [(row, word) for row in rows for word in re.findall(one_label, cells[row])]
        orders[name] = _labels([word for _, word in listed], config)
        if "" in orders[name]:
            row, word = listed[orders[name].index("")]
            raise table.error(row, f"{word} stands for an unknown label, but an order has no gaps. Name the label.")
        if not listed:
            raise table.error(rows[0], "there is no label between the separators. Add some, or remove the row.")
    if len(orders) == len(cells) and column != "labels" and any(re.search("[ ,;]", cell) for cell in cells):
        raise InputError(
            f"every sequence has one row, with cells such as {max(cells, key=len)!r}. If these are lists, name the "
            "column labels; if they are single labels, write them without spaces or commas.",
            table.path,
        )
    return orders


def with_orders(signals: Sequence[Signal], orders: Orders, names: Sequence[str]) -> list[Signal]:
    if idle := sorted(orders.keys() - {each.name for each in signals}):
        warn(f"the table has no rows for {counted(len(idle), 'order')} of labels: {some_of(idle)}")
    index = {name: label for label, name in enumerate(names)}
    coded = {name: np.array([index[label] for label in order], np.int32) for name, order in orders.items()}
    return [dataclasses.replace(each, order=coded.get(each.name)) for each in signals]


def _sequence_columns(config: TableConfig) -> Sequence[str]:
    return [config.sequence] if config.sequence else SEQUENCE_COLUMNS


def _sequence_column(table: Table, config: TableConfig) -> str:
    found = [name for name in _sequence_columns(config) if name in table and not is_among(config.ignore)(name)]
    if len(found) > 1 and found[0] != "sequence":
        raise InputError(
            f"{' and '.join(found)} could each name a row's sequence. Rename the right one to sequence, or train with "
            "it as --table.sequence.",
            table.path,
        )
    if found:
        return found[0]
    raise InputError(
        f"there is no column {_sequence_columns(config)[0]}, to say which sequence a row is in. Add it, with one name "
        "throughout if there is only one sequence. In training, --table.sequence can name another column.",
        table.path,
    )


def _refuse_absent_roles(table: Table, config: TableConfig) -> None:
    """A column that the user named must be there, or a misspelt label column would be a feature."""
    named = [own for role in ("label", "time", "subject") if (own := getattr(config, role)) not in ("", role)]
    for name in named:
        if name not in table:
            raise InputError(
                f"there is no column {name}. Correct the setting under [table], or the header.", table.path
            )


def _rows_by_sequence(table: Table, column: str) -> dict[str, np.ndarray]:
    """In the order of the file."""
    codes, names = pd.factorize(pd.Series(table.text(column, required=True)).map(composed))
    return dict(zip(names, np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]), strict=True))


def _numbers(table: Table, columns: Sequence[str], *, trained: bool) -> np.ndarray:
    try:
        values = table.numbers(columns, blank=np.nan)
    except InputError as error:
        cure = "" if trained else " If the column is no feature, name it in --table.ignore."
        raise InputError(f"{error}{cure}") from None
    for row, column in np.argwhere(np.abs(values) > _LARGEST):
        raise table.error(row, f"{columns[column]} is too large to compute with. Correct it, or scale the column.")
    for column in np.flatnonzero(np.isnan(values).all(0)).tolist():
        cure = "" if trained else ", or name it in --table.ignore"
        raise InputError(
            f"the column {columns[column]} has no numbers. Fill it in{cure}.",
            table.path,
        )
    return values


def _labels(cells: Sequence[str], config: SignalConfig) -> list[str]:
    """Empty where unknown. pandas writes 1 as 1.0 in a column with gaps."""
    unknown = set(config.labels.unknown)
    plain = {cell: re.sub(r"^(-?\d+)[.,]0$", r"\1", composed(cell)) for cell in set(cells)}
    return ["" if plain[cell] in unknown else plain[cell] for cell in cells]


def _times(table: Table, column: str) -> np.ndarray:
    """Dates with a time of day become Unix seconds."""
    try:
        return table.numbers([column])[:, 0]
    except InputError as error:
        dates = pd.to_datetime(table.text(column), format="ISO8601", utc=True, errors="coerce")
        if dates.hasnans:
            cure = "Times are numbers or like 2024-01-31 10:00:00.02; remove the column to do without them."
            raise InputError(f"{error} {cure}") from None
        return (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()


def _timed(signal: Signal, times: np.ndarray, rows: np.ndarray, table: Table, column: str) -> Signal:
    steps = np.diff(times)
    for index in np.flatnonzero(steps < 0):
        raise table.error(
            rows[index + 1],
            f"{column} falls from {times[index]:g} to {times[index + 1]:g} in sequence {signal.name}. Sort the "
            "rows, or give each sequence a name of its own.",
        )
    usual = np.median(steps) if len(steps) else 0
    offsets = np.where(np.append(steps, np.inf) > _PAUSE * usual, times + usual, np.roll(times, -1))
    return dataclasses.replace(signal, onsets=times, offsets=offsets)
