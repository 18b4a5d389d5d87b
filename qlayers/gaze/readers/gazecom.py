"""Recordings of the GazeCom data set (Dorr, Martinetz, Gegenfurtner and Barth, 2010), as ARFF files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.files.errors import InputError
from qlayers.files.headers import arff_header, arff_rows
from qlayers.files.long_tables import LongTable
from qlayers.files.text import read_head
from qlayers.gaze.labels import coded_events
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.readers.data_sets import data_set_clock, refuse_huge
from qlayers.gaze.recording import Exported, Recording
from qlayers.gaze.screen import SIZES

FILE_NAME = re.compile(r"(?P<subject>[^._][^_]*)_(?P<stimulus>.+)\.arff(\.[gx]z)?", re.IGNORECASE)
_NUMBERS = ("time", *MEAN_GAZE, "confidence")
_OWN_SCREEN = dict(zip(SIZES, (1280, 720, 400, 225, 450), strict=True))
_EVENTS = {0: None, 1: "fixation", 2: "saccade", 3: "pursuit", 4: "noise"}


def read_gazecom(file: Path, name: str) -> Recording:
    """Reads one file, which the user calls `name`. Subject and video come from its name, if it tells them."""
    lines = read_head(file)
    header = arff_header(file, lines, kind="a GazeCom recording")
    if header is None:
        raise InputError("there is no @DATA line below @ATTRIBUTE lines, so this is not an ARFF file.", file)
    columns = [column.casefold() for column in header.names]
    _check_attributes(columns, file)
    numbers = [column for column in _NUMBERS if column in columns]
    coders = [column for column in columns if column.startswith("handlabeller")]
    rows = LongTable(file, header._replace(names=columns), numbers, coders, lambda _, text: arff_rows(text))
    table = rows.read(name)

    geometry = _geometry(lines[: header.line], file)
    position = table.numbers(MEAN_GAZE, blank=np.nan)
    refuse_huge(table, position, "a position")
    # Some of GazeCom's own files have long runs of rows a millisecond apart, which are no faster tracking.
    clock = data_set_clock(table, "time", 1e6, position, is_original=geometry == _OWN_SCREEN)
    # Some lost samples keep a positive confidence, and lie at (0, 0).
    missing = np.isnan(position).any(1) | (position == 0).all(1) | (table.numbers(["confidence"], blank=1)[:, 0] <= 0)

    samples = np.where(missing[:, None], np.nan, position).astype(np.float32)
    events = {coder: coded_events(_codes(table.cells[coder]), _EVENTS, name) for coder in coders}
    named = FILE_NAME.fullmatch(file.name)
    subject, stimulus = (named["subject"], named["stimulus"]) if named else ("", "")
    return Exported(
        samples, MEAN_GAZE, path=name, subject=subject, stimulus=stimulus, geometry=geometry, events=events, **clock
    )


def _codes(cells: pd.Series) -> Float[np.ndarray, " T"]:
    places, distinct = pd.factorize(cells)
    return pd.to_numeric(pd.Series(distinct).str.strip().str.replace(",", "."), errors="coerce").to_numpy(float)[places]


def _check_attributes(columns: list[str], file: Path) -> None:
    for name in _NUMBERS:
        if columns.count(name) > 1 or (name not in columns and name != "confidence"):
            raise InputError(
                f"a GazeCom recording needs one @ATTRIBUTE line for {name}, but has {columns.count(name)}. "
                "Correct the header.",
                file,
            )


def _geometry(header: list[str], file: Path) -> dict[str, float]:
    sizes = {}
    for number, line in enumerate(header, 1):
        if (match := re.match(r"%\s*@metadata\s+(\S+)\s*(.*)", line.strip().casefold())) and match[1] in SIZES:
            if not re.fullmatch(r"\d+(\.\d*)?", match[2]) or not float(match[2]):
                raise InputError(f"{match[1]} is {match[2]!r}, not a positive number. Correct it.", file, number)
            sizes[match[1]] = float(match[2])
    return sizes
