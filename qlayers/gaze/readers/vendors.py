"""The tables that Tobii Pro Lab, Gazepoint Analysis, Pupil Player and Pupil Cloud export."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.text import read_head
from qlayers.gaze.readers.layouts import Layout, read_export
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.screen import DEGREES, FRACTIONS, PIXELS
from qlayers.gaze.settings import ColumnsConfig

_LEAST_CONFIDENCE = 0.6  # Pupil Labs' own advice


def _is(cells: pd.Series, word: str) -> pd.Series:
    return cells.isin([each for each in cells.unique() if each.strip().casefold() == word])


def _events(**marked: pd.Series) -> pd.Series:
    """The last event that marks a row is its label."""
    names = np.array(["", *marked], object)
    places = np.max([np.where(mask, place, 0) for place, mask in enumerate(marked.values(), 1)], 0)
    return pd.Series(names[places], next(iter(marked.values())).index, object)


def _all_of(cells: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """A copy in which the columns that were not exported are NaN."""
    return cells.assign(**{column: np.nan for column in columns if column not in cells})


def _tidy_tobii(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.copy(deep=False)
    if "happening" in cells:  # the rows of events and of the mouse lie between the samples
        rows = cells[cells["happening"] != ""]
        cells["message"] = rows["happening"] + " " + rows.get("value", "")
        cells["time"] = cells["time"].mask(cells["happening"] != "")
    if "sensor" in cells:
        cells["time"] = cells["time"].where(_is(cells["sensor"], "eye tracker"))
    for eye in ("left_", "right_"):
        if f"{eye}valid" in cells and f"{eye}x" in cells:
            cells[f"{eye}x"] = cells[f"{eye}x"].mask(_is(cells[f"{eye}valid"], "invalid"))
    return cells


def _tobii(time: str, time_unit: str) -> Layout:
    pixels = r"(\s*[\[(](DACS ?)?px[\])])?"
    columns = {"time": time, "subject": "Participant name", "session": "Recording name", "event": "Eye movement type"}
    columns |= {"sensor": "Sensor", "happening": "Event", "value": "Event value"}
    columns |= {f"{side}_px": f"Recording resolution {side}{pixels}" for side in ("width", "height")}
    columns |= {axis: f"Gaze point {axis}{pixels}" for axis in "xy"}
    for eye in ("left", "right"):
        columns |= {f"{eye}_{axis}": f"Gaze point {eye} {axis}{pixels}" for axis in "xy"}
        columns |= {f"{eye}_pupil": rf"Pupil diameter {eye}(\s*\[mm\])?", f"{eye}_valid": f"Validity {eye}"}
    texts = ("sensor", "happening", "value", "left_valid", "right_valid")
    return Layout(columns, time_unit, PIXELS, _tidy_tobii, texts, sparse=True)


# The best clock first. A recording timestamp that names no unit may be in either.
_TOBII = (
    _tobii(r"Eyetracker timestamp(\s*\[.{1,2}s\])?", "us"),
    _tobii(r"Recording timestamp\s*\[[^m]{1,2}s\]", "us"),
    _tobii(r"Recording timestamp\s*\[ms\]", "ms"),
)


def read_tobii(file: Path, name: str, config: ColumnsConfig) -> Rows:
    names = _TOBII[0].header(file, read_head(file)).names
    layout = next((each for each in _TOBII if "time" in each.titles(names)), None)
    if layout is None:
        raise InputError(
            "there is no Eyetracker timestamp, nor a Recording timestamp with its unit. Export one of them, or map "
            "the columns in [columns].",
            file,
        )
    return read_export(layout, file, name, config)


def _tidy_gazepoint(cells: pd.DataFrame) -> pd.DataFrame:
    cells = _all_of(cells, "valid", "in_fixation", "blink", "left_valid", "right_valid")
    for channel, flag in (("x", "valid"), ("left_pupil", "left_valid"), ("right_pupil", "right_valid")):
        if channel in cells:  # a lost sample keeps the last value
            cells[channel] = cells[channel].mask(cells[flag] == 0)
    return cells.assign(event=_events(fixation=cells["in_fixation"] == 1, blink=cells["blink"] > 0))


# FPOGX and FPOGY are filtered into fixations, and BPOGX and BPOGY are the samples.
GAZEPOINT = Layout(
    {"time": r"TIME(\(.*\))?", "x": "BPOGX", "y": "BPOGY", "valid": "BPOGV", "in_fixation": "FPOGV", "blink": "BKID"}
    | {"left_pupil": "LPMM", "left_valid": "LPMMV", "right_pupil": "RPMM", "right_valid": "RPMMV"}
    | {"trial": "MEDIA[_ ]ID", "stimulus": "MEDIA[_ ]NAME", "message": "USER"},
    "s",
    FRACTIONS,
    _tidy_gazepoint,
)


def _tidy_pupil_core(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.assign(x=cells["x"].mask(_all_of(cells, "confidence")["confidence"] < _LEAST_CONFIDENCE))


PUPIL_CORE = Layout(
    {"time": "gaze_timestamp", "x": "norm_pos_x", "y": "norm_pos_y", "confidence": "confidence"},
    "s",
    FRACTIONS,
    _tidy_pupil_core,
)


def _tidy_pupil_cloud(cells: pd.DataFrame) -> pd.DataFrame:
    cells = _all_of(cells, "worn", "fixation", "blink")
    blink = cells["blink"].notna()  # gaze is estimated even through a closed lid
    events = _events(fixation=cells["fixation"].notna(), blink=blink)
    return cells.assign(x=cells["x"].mask(blink | (cells["worn"] == 0)), event=events)


_CLOUD = {"time": r"timestamp \[ns\]", "worn": "worn", "fixation": "fixation id", "blink": "blink id"}
_CLOUD_ANGLES = Layout(
    _CLOUD | {"trial": "section id", "x": r"azimuth \[deg\]", "y": r"elevation \[deg\]"},
    "ns",
    DEGREES,
    _tidy_pupil_cloud,
)
_CLOUD_PIXELS = dataclasses.replace(
    _CLOUD_ANGLES, columns={**_CLOUD_ANGLES.columns, "x": r"gaze x \[px\]", "y": r"gaze y \[px\]"}, units=PIXELS
)


def read_pupil_cloud(file: Path, name: str, config: ColumnsConfig) -> Rows:
    has_angles = "x" in _CLOUD_ANGLES.titles(_CLOUD_ANGLES.header(file, read_head(file)).names)
    return read_export(_CLOUD_ANGLES if has_angles else _CLOUD_PIXELS, file, name, config)
