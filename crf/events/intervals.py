"""A user's own labels as a table with a row for each event. A corrected result of `apply_scrf` is one."""

import dataclasses
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int8

from crf.events.table import WHOSE
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.intervals import painted
from qlayers.files.messages import note, warn
from qlayers.files.tables import Table, TableLike, given_table, read_table
from qlayers.files.text import composed
from qlayers.gaze.labels import EVENTS, UNKNOWN, worded_events
from qlayers.gaze.recording import Dataset, Recording, run_start

CODER = "intervals"
OTHER = "other"  # all that a coder did not mark, who marked only one kind of event
NAMES = (*EVENTS, OTHER)
_STARTS, _ENDS = ("onset", "start"), ("offset", "end")
_LABELS = ("trial_type", "trial type", "label", "event", "event_type", "event type", "type")
_SLACK = 0.1  # seconds by which an event may outlast its recording


def with_intervals(dataset: Dataset, source: TableLike) -> Dataset:
    """Each recording with the table's labels under `CODER`. A sample is in an event from its onset until its end."""
    columns = (*_STARTS, "duration", *_ENDS, *_LABELS, *WHOSE)
    table = read_table(given_table(source, "--labels.intervals"), kind="a table of labelled events", optional=columns)
    lacks = [what for what, names in ((_LABELS[0], _LABELS), ("path", WHOSE)) if not any(e in table for e in names)]
    if lacks and (others := some_of(filter(None, table.passed_over))):
        warn(f"{table.name} has no column {' or '.join(lacks)}. If that is one of {others}, rename it.")
    spans, labels = _spans(table), _labels(table)
    rows_of, placed = _rows_of(dataset, table), np.zeros(len(labels), bool)
    reached, recordings = np.zeros(len(labels), bool), []
    for recording, rows in zip(dataset.recordings, rows_of, strict=True):
        own = spans[rows] - run_start(recording)
        inside = (own[:, 1] > recording.start - _SLACK) & (own[:, 0] < recording.end + _SLACK)
        placed[rows[inside]] = True
        reached[rows[own[:, 1] < recording.end + _SLACK]] = True
        events = _painted(recording, rows[inside], own[inside], labels, table)
        recordings.append(dataclasses.replace(recording, events={CODER: events}))
    named = np.isin(np.arange(len(labels)), np.concatenate(rows_of))
    if not named.any():
        first = dataset.recordings[0]
        raise InputError(f"no row names a recording of the data, such as {first.path}. Check the names.", table.path)
    for row in np.flatnonzero(named & ~(placed & reached)):
        raise table.error(
            row,
            f"the event from {spans[row, 0]:g} to {spans[row, 1]:g} s lies outside its recording. "
            "Give seconds from the file's first sample, not milliseconds, the tracker's clock or the trial's.",
        )
    if not named.all():
        lines = some_of(str(table.lines[row]) for row in np.flatnonzero(~named))
        warn(f"no data matches {counted((~named).sum(), 'row')} of {table.name} ({table.unit} {lines}).")
    note(f"Labels: {counted(named.sum(), 'event')} of {table.name}.")
    return dataclasses.replace(dataset, recordings=recordings)


def _spans(table: Table) -> Float[np.ndarray, "rows 2"]:
    start, end = (next((name for name in names if name in table), None) for names in (_STARTS, (*_ENDS, "duration")))
    if start is None or end is None:
        raise InputError("labelled events need the columns onset, and duration or offset, in seconds.", table.path)
    spans = table.numbers([start, end])
    spans = np.cumsum(spans, 1) if end == "duration" else spans
    for row in np.flatnonzero(spans[:, 1] < spans[:, 0]):
        raise table.error(row, "the event ends before it begins. Correct it.")
    return spans


def _labels(table: Table) -> Int8[np.ndarray, " rows"]:
    if (column := next((name for name in _LABELS if name in table), None)) is None:
        note(f"{table.name} has no column trial_type, so each of its rows is a fixation.")
        return np.full(len(table.lines), EVENTS.index("fixation"), np.int8)
    words = pd.Series(table.text(column)).str.casefold()
    labels = worded_events(words.replace(OTHER, ""), table.name, cure=f"Write one of {', '.join(EVENTS)}.")
    if (labels == UNKNOWN).all():
        raise InputError(f"no row's {column} is an event. Write one of {', '.join(EVENTS)}.", table.path)
    return np.where(words == OTHER, np.int8(NAMES.index(OTHER)), labels)


def _rows_of(dataset: Dataset, table: Table) -> list[np.ndarray]:
    """For each recording, the rows that name it. An empty cell names all, and a path may lack its folders."""
    keys = [key for key in WHOSE if key in table]
    by_key = defaultdict(list)
    for row, cells in enumerate(zip(*map(table.text, keys), table.lines, strict=True)):
        by_key[tuple(composed(cell).replace("\\", "/").casefold() for cell in cells[:-1])].append(row)

    def names(cell: str, key: str, recording: Recording) -> bool:
        own = getattr(recording, key).casefold()
        if cell in ("", "n/a") or cell == own or (cell.isdecimal() and cell == own.lstrip("0")):
            return True
        whole = dataset.locate(recording.path).as_posix().casefold() if key == "path" else ""
        return whole.endswith("/" + cell.removeprefix("./").lstrip("/"))

    rows_of: list[list[int]] = [[] for _ in dataset.recordings]
    for cells, rows in by_key.items():
        named = [
            place
            for place, recording in enumerate(dataset.recordings)
            if all(names(cell, key, recording) for cell, key in zip(cells, keys, strict=True))
        ]
        if len(files := {Path(dataset.recordings[place].path).as_posix() for place in named}) > 1:
            raise table.error(rows[0], f"the row fits several files ({some_of(sorted(files))}). Give its path.")
        for place in named:
            rows_of[place] += rows
    return [np.array(rows, int) for rows in rows_of]


def _painted(
    recording: Recording, rows: np.ndarray, spans: np.ndarray, labels: np.ndarray, table: Table
) -> Int8[np.ndarray, " T"]:
    edges = np.searchsorted(recording.seconds, spans - 0.1 / recording.rate)
    cure = "Correct it. If times start again in each trial, add the trial's onset to them."
    return painted(
        np.full(len(recording.samples), UNKNOWN, np.int8),
        edges,
        labels[rows],
        lambda place, _: table.error(rows[place], f"the event overlaps one of another kind. {cure}"),
    )
