"""A user's tables of features, as sequences."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from crf.segmenting.sequences import UNKNOWN, Signal, evenly_sampled
from crf.signals.columns import (
    LIKE_SEQUENCES,
    columns_of,
    feature_columns,
    known_columns,
    sequence_column,
    sequence_columns,
)
from crf.signals.config import SignalConfig, TableConfig
from crf.signals.folders import recordings_in
from crf.signals.naming import without_ending
from qlayers.files.errors import FRAME, InputError, counted, only_if, some_of
from qlayers.files.headers import is_among, name_key
from qlayers.files.messages import left_out, note, warn
from qlayers.files.numbers import since_1970
from qlayers.files.progress import passing_bar
from qlayers.files.tables import NoRowsError, Table, place_of, read_table
from qlayers.files.text import composed

_ROLES = ("sequence", "label", "time", "subject")
_CLOCK = re.compile(r"t|ts|secs?|seconds|ms|time(stamp|\W.*|_.*)", re.IGNORECASE)
_LARGEST = 1e30
_PAUSE = 10  # times the usual step


class Sequences(NamedTuple):
    """`names` are those of the labels. Unless `timed`, onsets are row numbers."""

    signals: list[Signal]
    columns: tuple[str, ...]
    names: tuple[str, ...]
    timed: bool


class _Contents(NamedTuple):
    """Of one table. A sequence that it does not name has an empty name, and `truth` is into the table's own `names`."""

    signals: list[Signal]
    columns: tuple[str, ...]
    names: tuple[str, ...]
    roles: set[str]  # those that have a column


def read_sequences(
    source: Path | Sequence[Path] | pd.DataFrame,
    config: SignalConfig,
    *,
    features: Sequence[str] | None = None,
    skip: Sequence[object] = (),
) -> Sequences:
    """From a table, a folder of them, or several of either. The files in `skip` are no recordings.

    Given a model's `features`, labels and other columns are left alone.
    """
    trained, wanted, place = features is not None, features or config.table.features, place_of(source)
    if isinstance(source, pd.DataFrame) or (isinstance(source, Path) and not source.is_dir()):
        whole = _contents(source, config, wanted, trained=trained, alone=True)
        tables = {"" if whole.signals[0].name else composed(place.name) if place else "data": whole}
    else:
        files, wanted = recordings_in([source] if isinstance(source, Path) else source, config, wanted, skip)
        tables = _of_files(files, config, wanted, trained=trained)
    if not trained:
        _refuse_absent_roles({role for each in tables.values() for role in each.roles}, config.table, place)
        _doubt_clocks(tables, config.table)
    read = _joined(tables, config.table)
    empty = np.all([np.isnan(each.values).all(0) for each in read.signals], 0)
    for column in np.flatnonzero(empty).tolist():
        cure = only_if(not trained, ", or name it in --table.ignore")
        raise InputError(f"the column {read.columns[column]} has no numbers. Fill it in{cure}.", place or FRAME)
    return read


def _of_files(
    files: Mapping[str, Path], config: SignalConfig, features: Sequence[str], *, trained: bool
) -> dict[str, _Contents]:
    tables, empty = {}, list[str]()
    with passing_bar("reading", files.items()) as progress:
        for path, file in progress:
            try:
                tables[path] = _contents(file, config, features, trained=trained, alone=False)
            except NoRowsError:
                if len(empty) + 1 == len(files):
                    raise
                empty.append(path)
    if empty:
        left_out(f"{counted(len(empty), 'file')} without rows: {some_of(empty)}")
    return tables


def _contents(
    source: Path | pd.DataFrame, config: SignalConfig, wanted: Sequence[str], *, trained: bool, alone: bool
) -> _Contents:
    own = config.table
    label, time, subject = ("" if is_among(own.ignore)(name) else name for name in (own.label, own.time, own.subject))
    table = _table(source, own, wanted)
    sequence = sequence_column(table, own)
    columns = tuple(wanted or feature_columns(list(table.cells), own))
    roles = {role for role in _ROLES if getattr(own, role) in table and (role != "time" or time)}
    if alone and not trained:
        _refuse_absent_roles(roles, own, table.path)
    if not sequence:
        _doubt_one_sequence(table, own, refuse=alone and not trained, alone=alone)
    if not columns:
        raise InputError("there is no column of features. Add one of numbers.", table.path)
    spellings = collections.Counter(map(name_key, columns))
    if alike := [name for name in columns if spellings[name_key(name)] > 1]:
        raise InputError(f"the columns {some_of(alike)} differ only in letter case or spaces. Rename one.", table.path)
    if clash := [name for name in columns if name.casefold() in (sequence.casefold(), label.casefold())]:
        raise InputError(
            f"{clash[0]} names sequences or labels, so it is no feature. Leave it out.", "--table.features"
        )

    values = _numbers(table, columns, trained=trained)
    times = _times(table, time) if time in table else None
    labels = label_names(table.text("" if trained else label), config)
    names = tuple(sorted(set(labels) - {""}))
    truth = pd.Index(names, dtype=object).get_indexer(labels)
    subjects = np.array(list(map(composed, table.text("" if trained else subject))), object)
    signals = []
    for name, rows in rows_by_sequence(table, sequence).items():
        for row in rows[subjects[rows] != subjects[rows[0]]]:
            raise table.error(
                row,
                f"sequence {name or table.name} has two subjects. Give each subject's sequences names of their own.",
            )
        signal = evenly_sampled({"sequence": name, "subject": subjects[rows[0]]}, values[rows], truth[rows])
        signals.append(signal if times is None else _timed(signal, times[rows], rows, table, time))
    return _Contents(signals, columns, names, roles)


def _table(source: Path | pd.DataFrame, config: TableConfig, wanted: Sequence[str]) -> Table:
    kind = "a table of features" + only_if(not wanted, " (--table.sequence and --table.label can name its columns)")
    optional = known_columns(config)
    if not wanted and not any(map(is_among(sequence_columns(config)), names := columns_of(source, config))):
        optional = [*filter(None, names), *optional]  # the header may have no name of ours to be found by
    if wanted:
        optional = [name for name in (*LIKE_SEQUENCES, *optional) if not is_among(wanted)(name)]
    return read_table(source, kind=kind, required=wanted, optional=optional, others=not wanted).without_totals()


def _doubt_one_sequence(table: Table, config: TableConfig, *, refuse: bool, alone: bool) -> None:
    """A column of trials must not become a feature unnoticed, nor its trials one sequence."""
    unchosen = [name for name in table.cells if not is_among((*config.ignore, *config.features))(name)]
    for name in filter(is_among(LIKE_SEQUENCES), unchosen):
        fault = f"there is no column {sequence_columns(config)[0]}, but {name} may say which sequence a row is in."
        cure = "Rename it, or in training name it in --table.sequence or --table.ignore."
        if refuse:
            raise InputError(f"{fault} {cure}", table.path)
        if table.cells[name].nunique() > 1:
            warn(f"{fault} {cure}")
    if alone:
        say = warn if config.sequence else note
        say(f"There is no column {sequence_columns(config)[0]}, so {table.name} is one sequence.")


def _doubt_clocks(tables: Mapping[str, _Contents], config: TableConfig) -> None:
    first = next(iter(tables.values()))
    for name in filter(_CLOCK.fullmatch, () if config.features or "time" in first.roles else first.columns):
        if (np.diff(first.signals[0].values[:, first.columns.index(name)]) > 0).all():
            warn(f"{name} is taken for a feature. If it is the time, name it in --table.time.")


def _joined(tables: Mapping[str, _Contents], config: TableConfig) -> Sequences:
    """`tables` are by their paths, but for a single one that names its sequences."""
    names = tuple(sorted({name for table in tables.values() for name in table.names}))
    found = [(path, signal) for path, table in tables.items() for signal in table.signals]
    are_distinct = len({signal.name or without_ending(path) for path, signal in found}) == len(found)
    has_subjects = any(signal.keys["subject"] for _, signal in found)
    untimed = [path for path, table in tables.items() if "time" not in table.roles]
    if not config.rate and 0 < len(untimed) < len(tables):
        warn(f"no file's times are used, since {config.time} is missing from {some_of(untimed)}")
    signals = []
    for path, table in tables.items():
        label_of = np.array([*map(names.index, table.names), UNKNOWN])
        for signal in table.signals:
            in_full = "/".join(filter(None, (without_ending(path), signal.name)))
            keys = {"sequence": signal.name if signal.name and are_distinct else in_full}
            keys |= ({"subject": signal.keys["subject"]} if has_subjects else {}) | ({"path": path} if path else {})
            onsets, offsets = signal.onsets, signal.offsets
            if config.rate and "time" not in table.roles:
                onsets, offsets = onsets / config.rate, offsets / config.rate
            elif untimed and not config.rate:
                onsets, offsets = signal.frames, signal.frames + 1
            truth = label_of[signal.truth]
            signals.append(dataclasses.replace(signal, keys=keys, truth=truth, onsets=onsets, offsets=offsets))
    return Sequences(signals, next(iter(tables.values())).columns, names, bool(config.rate) or not untimed)


def _refuse_absent_roles(present: set[str], config: TableConfig, place: Path | str | None) -> None:
    """A column that the user named must be there, or a misspelt label column would be a feature."""
    for role in _ROLES:
        name = getattr(config, role)
        if role not in present and name not in ("", getattr(TableConfig(), role)):
            raise InputError(f"there is no column {name}. Correct the setting under [table], or the header.", place)


def rows_by_sequence(table: Table, column: str) -> dict[str, np.ndarray]:
    """In the order of the file. Without a column, all rows are under an empty name."""
    if not column:
        return {"": np.arange(len(table.cells))}
    codes, names = pd.factorize(pd.Series(table.text(column, required=True)).map(composed))
    return dict(zip(names, np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]), strict=True))


def _numbers(table: Table, columns: Sequence[str], *, trained: bool) -> Float[np.ndarray, "rows columns"]:
    try:
        values = table.numbers(columns, blank=np.nan)
    except InputError as error:
        cure = "" if trained else " If the column is no feature, name it in --table.ignore."
        raise InputError(f"{error}{cure}") from None
    for row, column in np.argwhere(np.abs(values) > _LARGEST):
        raise table.error(row, f"{columns[column]} is too large to compute with. Correct it, or scale the column.")
    return values


def label_names(cells: Sequence[str], config: SignalConfig) -> list[str]:
    """Empty where unknown. pandas writes 1 as 1.0 in a column with gaps."""
    unknown = set(config.labels.unknown)
    plain = {cell: re.sub(r"^(-?\d+)[.,]0$", r"\1", composed(cell)) for cell in set(cells)}
    return ["" if plain[cell] in unknown else plain[cell] for cell in cells]


def _times(table: Table, column: str) -> np.ndarray:
    """Dates with a time of day become Unix seconds."""
    try:
        return table.numbers([column])[:, 0]
    except InputError as error:
        dates = since_1970(pd.Series(table.text(column)))
        if dates.hasnans:
            cure = "Times are numbers or like 2024-01-31 10:00:00.02; remove the column to do without them."
            raise InputError(f"{error} {cure}") from None
        return dates.dt.total_seconds().to_numpy()


def _timed(signal: Signal, times: np.ndarray, rows: np.ndarray, table: Table, column: str) -> Signal:
    steps, name = np.diff(times), signal.name or table.name
    for index in np.flatnonzero(steps < 0):
        raise table.error(
            rows[index + 1],
            f"{column} falls from {times[index]:g} to {times[index + 1]:g} in sequence {name}. Sort the "
            "rows, or give each sequence a name of its own.",
        )
    usual = np.median(steps) if len(steps) else 0
    offsets = np.where(np.append(steps, np.inf) > _PAUSE * usual, times + usual, np.roll(times, -1))
    return dataclasses.replace(signal, onsets=times, offsets=offsets)
