"""The gazedata.gz of Tobii Pro Glasses 3: a JSON object a line."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.long_tables import refuse_rows, warn_of_cut_line
from qlayers.files.text import read_chunks
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.screen import FRACTIONS

_TITLES = {"time": "timestamp", "x": "gaze2d", "y": "gaze2d"} | dict.fromkeys(("left_pupil", "right_pupil"), "pupil")


def read_glasses(file: Path, name: str) -> Rows:
    parts, count = [], 0
    for first, text in read_chunks(file):
        rows, lines = {}, text.split("\n")
        for number, line in enumerate(lines, first):
            try:
                if line.strip() and ((entry := json.loads(line)).get("type") == "gaze" or "gaze2d" in line):
                    rows[number] = _sample(entry["timestamp"], entry["data"])
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
                if number < first + len(lines) - 1:
                    fault = "this is no JSON object with a timestamp and data. Correct the line, or remove it."
                    raise InputError(fault, file, number) from None
                warn_of_cut_line(name, number)
        parts.append(pd.DataFrame(np.reshape(list(rows.values()), (-1, 5)), list(rows), list(_TITLES)))
        refuse_rows(file, count := count + len(rows))
    cells = pd.concat(parts)
    pupils = cells.filter(like="pupil")
    return Rows(
        cells.drop(columns=pupils.columns) if pupils.isna().all(axis=None) else cells, file, _TITLES, "s", FRACTIONS
    )


def _sample(time: float, data: dict) -> list[float]:
    """`data` is empty where gaze was lost."""
    x, y = data.get("gaze2d", (math.nan, math.nan))
    pupils = (data.get(eye, {}).get("pupildiameter", math.nan) for eye in ("eyeleft", "eyeright"))
    return [float(each) for each in (time, x, y, *pupils)]
