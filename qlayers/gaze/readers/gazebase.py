"""Recordings of the GazeBase data set (Griffith, Lohr, Abdulin and Komogortsev, 2021)."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from qlayers.files.headers import find_header, is_among
from qlayers.files.long_tables import LongTable
from qlayers.files.tables import named_as_known
from qlayers.files.text import read_head
from qlayers.gaze.labels import TRACKER, coded_events
from qlayers.gaze.names import BOTH_EYES
from qlayers.gaze.readers.data_sets import data_set_clock, refuse_huge
from qlayers.gaze.recording import Exported, Recording

# A round is a visit of two sessions, and so a day.
FILE_NAME = re.compile(
    r"S_(?P<day>\d)(?P<subject>\d{3})_S(?P<session>\d)_(?P<stimulus>\w+)\.csv(\.[gx]z)?", re.IGNORECASE
)
_COLUMNS = ("n", "x", "y", "val", "dP", "lab")
_SACCADE, _BLINK = 2, -1
_EVENTS = {0: None, 1: "fixation", _SACCADE: "saccade", _BLINK: "blink"}


def read_gazebase(file: Path, name: str) -> Recording:
    """Reads one file, which the user calls `name`. The labels come from its name, if it tells them."""
    header = find_header(file, read_head(file), is_among(_COLUMNS))
    header = named_as_known(file, header, "a GazeBase recording", required=_COLUMNS[:3], optional=_COLUMNS[3:])
    table = LongTable(file, header, [column for column in _COLUMNS if column in header.names]).read(name)
    samples, (invalid, label) = table.numbers(["x", "y", "dP"], blank=np.nan), table.numbers(["val", "lab"], blank=0).T
    refuse_huge(table, samples, "a position or a pupil")
    clock = data_set_clock(table, "n", 1e3, samples[:, :2])
    # Some samples of a blink are marked valid, and keep a position.
    missing = np.isnan(samples[:, :2]).any(1) | (invalid != 0) | (label == _BLINK)
    samples = np.where(missing[:, None] | ((samples <= 0) & (False, False, True)), np.nan, samples)
    recording = Exported(samples.astype(np.float32), BOTH_EYES[:3], path=name, subject="", in_degrees=True, **clock)
    if label.any():
        events = {TRACKER: coded_events(label, _EVENTS, name)}
        recording = dataclasses.replace(recording, in_saccade=label == _SACCADE, events=events)
    if named := FILE_NAME.fullmatch(file.name):
        labels: dict = named.groupdict() | {"stimulus": named["stimulus"].upper()}
        return dataclasses.replace(recording, **labels)
    return recording
