"""The samples that SMI's IDF Converter and BeGaze export, below a header of `##` lines."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from qlayers.files.messages import warn
from qlayers.files.text import read_head
from qlayers.gaze.readers.layouts import Layout, read_export
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.screen import PIXELS
from qlayers.gaze.settings import ColumnsConfig

_GAP = r'[\t ,;|"]+'
_MESSAGE = re.compile(rf'^[ "]*\d[\d.]*{_GAP}MSG{_GAP}\d+(?:{_GAP}(?:# Message:)?(.*))?$', re.IGNORECASE | re.MULTILINE)
_STATED = {
    "Calibration Area": ("width_px", "height_px"),
    "Stimulus Dimension [mm]": ("width_mm", "height_mm"),
    "Head Distance [mm]": ("distance_mm",),
}


def _tidy(cells: pd.DataFrame) -> pd.DataFrame:
    eyes = [eye for eye in ("", "left_", "right_") if f"{eye}x" in cells]
    return cells.assign(
        **{f"{eye}x": cells[f"{eye}x"].mask((cells[f"{eye}x"] == 0) & (cells[f"{eye}y"] == 0)) for eye in eyes}
    )


_LAYOUT = Layout(
    {"time": "Time", "trial": "Trial", "stimulus": "Stimulus", "event": "B Event Info"}
    | {axis: rf"B POR {axis} \[px\]" for axis in "xy"}
    | {f"{eye}_{axis}": rf"{eye[0]} POR {axis} \[px\]" for eye in ("left", "right") for axis in "xy"}
    | {f"{eye}_pupil": rf"{eye[0]} (Dia( X)? \[px\]|(Mapped|Pupil) Diameter \[mm\])" for eye in ("left", "right")}
    | {f"{eye}_event": f"{eye[0]} Event Info" for eye in ("left", "right")},
    "us",
    PIXELS,
    _tidy,
)


# The pupil's place in the eye camera's image, which is all that a recording without a calibration has.
_RAW = dataclasses.replace(
    _LAYOUT, columns={role: name.replace("POR", "Raw") for role, name in _LAYOUT.columns.items()}, units="camera pixels"
)


def read_smi(file: Path, name: str, config: ColumnsConfig) -> Rows:
    """The header's count of samples is not used, since a file may have been cut."""
    messages: dict[int, str] = {}

    def set_messages_aside(line: int, text: str) -> str:
        """Their rows are short, and have text where a number belongs."""
        done = 0
        for found in _MESSAGE.finditer(text):
            line, done = line + text.count("\n", done, found.start()), found.start()
            messages[line] = (found[1] or "").strip('\t ,;|"')
        return _MESSAGE.sub("", text)

    rows = read_export(_LAYOUT, file, name, config, set_messages_aside)
    head = read_head(file)
    raw = _RAW.titles(_RAW.header(file, head).names)
    if rows.cells.filter(regex="(^|_)x$").isna().all(axis=None) and raw.keys() & {"left_x", "right_x"}:
        warn(f"{name} has no point of regard, so the pupil's position in the camera was read instead.")
        rows = read_export(_RAW, file, name, config, set_messages_aside)
    stated = _header_fields(head)
    cells = rows.cells
    if "subject" not in cells:
        cells = cells.assign(subject=pd.Series(stated.get("subject", ""), cells.index, object))
    if messages and "message" not in cells:
        cells = pd.concat([cells, pd.DataFrame({"message": pd.Series(messages, dtype=object)})]).sort_index()
    geometry: dict[str, float] = {}
    for field, names in _STATED.items():
        sizes = re.findall(r"\d+(?:\.\d+)?", stated.get(field.casefold(), ""))
        if len(sizes) == len(names) and all(map(float, sizes)):
            geometry |= dict(zip(names, map(float, sizes), strict=True))
    return dataclasses.replace(rows, cells=cells, titles={"subject": "Subject", **rows.titles}, geometry=geometry)


def _header_fields(head: list[str]) -> dict[str, str]:
    fields = (re.match(r'[ "]*##\s*([^:]+):(.*)', line) for line in head)
    return {field[1].strip().casefold(): field[2].strip('\t ,;|"') for field in fields if field}
