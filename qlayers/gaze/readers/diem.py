"""Recordings of the DIEM project (Mital, Smith, Hill and Henderson, 2011)."""

import re
from pathlib import Path

import numpy as np

from qlayers.files.headers import find_rows
from qlayers.files.long_tables import LongTable
from qlayers.files.text import read_head
from qlayers.gaze.labels import TRACKER, coded_events
from qlayers.gaze.names import BOTH_EYES
from qlayers.gaze.readers.data_sets import refuse_huge
from qlayers.gaze.recording import Recording
from qlayers.gaze.spacing import refuse_long_gaps

FILE_NAME = re.compile(r"(?P<subject>[^.].*?)\.asc_\d+_(?P<stimulus>.+)\.txt", re.IGNORECASE)
RATE = 30.0
_COLUMNS = ("frame", *BOTH_EYES[:3], "left_event", *BOTH_EYES[3:], "right_event")
_EVENTS = {-1: None, 0: "blink", 1: "fixation", 2: "saccade"}
_LONGEST_GAP = 1800  # frames; more is a typing error rather than lost gaze


def has_diem_rows(head: list[str]) -> bool:
    """Whether a file's first lines end in nine numbers a row, with frames that count up and events of DIEM."""
    try:
        header = find_rows(Path(), head, kind="", columns=_COLUMNS)
        lines = [line for line in head[header.line :] if line.strip(" \t" + header.separator)]
        cells = [re.findall(r"[^\s\"]+", line.replace(header.separator, " ").replace(",", ".")) for line in lines[:50]]
        rows = np.array(cells[:-1] if len(cells[-1]) < len(cells[0]) else cells, float)  # the last may be cut short
    except ValueError:
        return False
    if rows.shape[1] != len(_COLUMNS) or not np.isin(rows[:, [4, 8]], list(_EVENTS)).all():
        return False
    steps = np.diff(rows[:, 0])
    return bool((rows[:, 0] % 1 == 0).all() and (steps >= 1).all() and np.sum(steps == 1) >= len(steps) / 2)


def read_diem(file: Path, name: str) -> Recording:
    """Reads one file, which the user calls `name`. Subject and video come from its name, if it tells them."""
    header = find_rows(file, read_head(file), kind="a DIEM recording", columns=_COLUMNS)
    table = LongTable(file, header, _COLUMNS).read(name)
    eyes = table.numbers(_COLUMNS)[:, 1:].reshape(-1, 2, 4)
    frames = table.whole_numbers("frame")
    for row in np.flatnonzero((np.diff(frames) < 1) | (np.diff(frames) > _LONGEST_GAP)):
        raise table.error(
            row + 1,
            f"frame {frames[row + 1]} follows frame {frames[row]}. Frames must rise, by {_LONGEST_GAP} at most: "
            "correct the row, or split the file here.",
        )
    for row, eye in np.argwhere(~np.isin(eyes[..., 3], (-1, 0, 1, 2))):
        raise table.error(row, f"the event is {eyes[row, eye, 3]:g}, not -1, 0, 1 or 2. Check the order of columns.")
    refuse_huge(table, eyes, "a position or a pupil")

    refuse_long_gaps(frames[-1] - frames[0] + 1 - len(frames), file)

    # Blinks (0) and errors (-1) often keep a position, so the event decides what is missing.
    missing = (eyes[..., 3:] <= 0) | (eyes[..., :3] == 0).all(-1, keepdims=True)
    missing = missing | ((eyes[..., :3] <= 0) & (False, False, True))  # a pupil of 0 was not measured
    samples = np.full((frames[-1] - frames[0] + 1, len(BOTH_EYES)), np.nan, np.float32)
    samples[frames - frames[0]] = np.where(missing, np.nan, eyes[..., :3]).reshape(len(frames), -1)
    codes = np.full(len(samples), -1.0)
    codes[frames - frames[0]] = eyes[..., 3].max(1)  # either eye's saccade counts
    events = {TRACKER: coded_events(codes, _EVENTS, name)}
    named = FILE_NAME.fullmatch(file.name)
    subject, stimulus = (named["subject"], named["stimulus"]) if named else ("", "")
    return Recording(samples, BOTH_EYES, RATE, name, subject, stimulus, in_saccade=codes == 2, events=events)
