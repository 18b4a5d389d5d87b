"""Finds the recordings, or the spans of them, that a user's split file names."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qlayers.files.errors import counted
from qlayers.files.messages import left_out, note, warn
from qlayers.files.splits import PARTS, SplitFile
from qlayers.gaze.recording import Dataset, Parts, Recording, cut_as_asked

_LABELS = ("subject", "stimulus", "session")


def named_parts(dataset: Dataset, file: SplitFile) -> tuple[Parts, int]:
    """Also returns how many recordings the file does not name."""
    table, recordings = file.table, dataset.recordings
    labels = [label for label in _LABELS if any(getattr(recording, label) for recording in recordings)]
    keys = file.keys_among(["path", *labels])
    if keys == ["path"]:  # where a manifest cuts a file into trials, their labels are finer still
        keys += [label for label in labels if label in table and _varies_within_a_file(recordings, label)]
    of_items: list[Sequence] = [[getattr(recording, key) for recording in recordings] for key in keys]
    of_rows: list[Sequence] = [file.names_in(key, names) for key, names in zip(keys, of_items, strict=True)]
    spans = np.tile([0, math.inf], (len(table.lines), 1))
    if keys[0] == "path":
        of_items[0] = [dataset.locate(recording.path) for recording in recordings]
        of_rows[0] = _files_named(file, dataset, set(of_items[0]))
        given = table.numbers(["start", "end"], blank=math.nan)
        spans = np.where(np.isnan(given), spans, given)
    elif "start" in table or "end" in table:
        warn(f"start and end in {table.name} count only beside a path column, and were ignored.")
    naming = file.rows_naming(list(zip(*of_items, strict=True)), list(zip(*of_rows, strict=True)))

    parts: Parts = {part: [] for part in (PARTS if file.column == "split" else file.values)}
    cuts = [_rows_by_span(recording, rows, spans) for recording, rows in zip(recordings, naming, strict=True)]
    used = {row for by_span in cuts for rows in by_span.values() for row in rows}
    for recording, rows, by_span in zip(recordings, naming, cuts, strict=True):
        for row in sorted(set(rows) - used):
            cut_as_asked(recording, spans[row, 0], spans[row, 1], table.path, table.lines[row])  # says why it is empty
        for (start, end), same in by_span.items():
            span = cut_as_asked(recording, start, end, table.path, table.lines[same[0]])
            parts[file.agreed_value(same, keys)].append(span)
    note(f"Split by {' and '.join(keys)}, as {table.name} says.")
    if not_named := sum(not by_span for by_span in cuts):
        left_out(f"{counted(not_named, 'recording')} that {table.name} does not name.")
    return parts, not_named


def _varies_within_a_file(recordings: Sequence[Recording], label: str) -> bool:
    return len({(each.path, getattr(each, label)) for each in recordings}) > len({each.path for each in recordings})


def _rows_by_span(recording: Recording, rows: list[int], spans: np.ndarray) -> dict[tuple[float, float], list[int]]:
    """A row with exactly the recording's span is about it alone. Otherwise every row that overlaps it counts."""
    is_exact = (np.abs(spans[rows] - (recording.start, recording.end)) <= 0.5 / recording.rate).all(1)
    exact = [rows[index] for index in np.flatnonzero(is_exact)]
    by_span = defaultdict(list)
    for row in exact or rows:
        if len(recording.cut(*spans[row]).samples):
            by_span[spans[row, 0], spans[row, 1]].append(row)
    return by_span


def _files_named(file: SplitFile, dataset: Dataset, known: set[Path]) -> list[Path]:
    """A path may start from the data, from the split file or from the working folder."""
    found = []
    for name in (name.replace("\\", "/") for name in file.table.text("path")):
        readings = [dataset.locate(name), (file.table.folder / name).resolve(), Path(name).resolve()]
        found.append(next((reading for reading in readings if reading in known), readings[0]))
    return found
