"""A table that lists recordings, with their labels and the spans to cut from them."""

import functools
import math
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from qlayers.files.progress import passing_bar
from qlayers.files.tables import read_table
from qlayers.gaze.loading.opening import Opener
from qlayers.gaze.names import LABELS
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.recording import Recording


class _Row(NamedTuple):
    """`span` is the start, the end and the line that gives them, if the row has either."""

    labels: dict[str, str]
    span: tuple[float, float, int] | None


def read_manifest(manifest: Path | pd.DataFrame, opener: Opener, *, labelled: bool) -> list[Recording]:
    reading = opener.settings.reading
    named_elsewhere = opener.settings.columns.subject or "{subject}" in (reading.names + reading.trial_start).casefold()
    required = ("path", "subject") if labelled and not named_elsewhere else ("path",)
    table = read_table(manifest, kind="a manifest", required=required, optional=(*LABELS, "start", "end"))
    table.warn_of_misspelt((*LABELS, "start", "end"))
    labels = {label: table.text(label, required=label in required) for label in LABELS if label in table}
    spans, lines = table.numbers(["start", "end"], blank=math.nan), table.lines
    rows_of = defaultdict(list)
    for row, name in enumerate(table.text("path", required=True)):
        rows_of[name.replace("\\", "/")].append(row)

    def asked_in(row: int) -> _Row:
        start, end = np.where(np.isnan(spans[row]), (0, math.inf), spans[row])
        given = {label: cells[row] for label, cells in labels.items() if cells[row]}
        return _Row(given, None if np.isnan(spans[row]).all() else (start, end, int(lines[row])))

    rows_read = []
    with passing_bar("reading", rows_of.items()) as progress:
        for name, rows in progress:
            with opener.gathering_faults():
                if not os.path.isfile(file := table.folder / name):  # noqa: PTH113, since Path raises on a long name
                    fault = f"{file} is not a file. Name one recording a row, from the manifest's folder."
                    raise table.error(rows[0], fault)
                asked = list(map(asked_in, rows))
                opener.gather(file, name, cut=functools.partial(_cut, opener, table.path, file, asked), request=asked)
                rows_read += rows
    by_row = dict(zip(rows_read, (group for groups in opener.gathered() for group in groups), strict=True))
    return [recording for row in sorted(by_row) for recording in by_row[row]]


def _cut(opener: Opener, manifest: Path | str, file: Path, rows: list[_Row], sitting: Sitting) -> list[list[Recording]]:
    """The recordings of each row. A faulty one has none."""
    groups: list[list[Recording]] = [[] for _ in rows]
    for group, (labels, span) in zip(groups, rows, strict=True):
        with opener.gathering_faults():
            if span is None:
                group += opener.trials(sitting, file, labels)
            else:
                start, end, line = span
                group += opener.span(sitting, file, labels, start, end, manifest, line)
    return groups
