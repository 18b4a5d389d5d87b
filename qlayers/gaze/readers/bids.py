"""Eye tracking in BIDS: a table without a header for each eye, described by JSON files beside or above it."""

import dataclasses
import re
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.headers import find_rows
from qlayers.files.long_tables import LongTable
from qlayers.files.messages import warn
from qlayers.files.text import read_head
from qlayers.gaze.clock import RATES, nearest_rows
from qlayers.gaze.readers.bids_events import add_events, onset_source
from qlayers.gaze.readers.bids_files import columns_of, entities_of, eye_files, field_of, metadata_of
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.screen import UNKNOWN_UNITS
from qlayers.gaze.settings import PER_SECOND, usual_spelling

_EYES = {"left": "left_", "right": "right_", "cyclopean": ""}
_CHANNELS = {"x_coordinate": "x", "y_coordinate": "y", "pupil_size": "pupil"}
_LABELS = {"sub": "subject", "ses": "session", "task": "stimulus"}
_ZEROS = {"center": 0.5}  # any other origin is on an edge


def read_bids(file: Path, name: str) -> Sitting:
    """Reads the file, and those of the run's other eyes."""
    files = eye_files(file)
    if file not in files:
        raise InputError('no _physio.json beside or above it says "PhysioType": "eyetrack". Add that.', file)
    eyes: dict[str, tuple[Rows, list[tuple[float, str]]]] = {}
    for each in files:
        about = metadata_of(each, "physio")
        eye = _EYES.get(str(about.get("RecordedEye")).strip().casefold())
        if eye is None or eye in eyes:
            raise InputError("its RecordedEye must be left, right or cyclopean, and each once in a run.", each)
        eyes[eye] = _read_eye(each, about, eye)
    if len(eyes) > 1:
        eyes.pop("", None)  # the mean follows from the eyes
    (rows, messages), *others = eyes.values()
    for other, _ in others:
        rows = _joined(rows, other)
    sitting = dataclasses.replace(rows, geometry=_geometry(file)).sitting(name)
    labels: dict = {label: entities_of(file).get(entity, "") for entity, label in _LABELS.items()}
    if _is_number(start := metadata_of(files[0], "physio").get("StartTime")):
        labels["run_start"] = float(start)
    following = np.searchsorted(rows.cells["time"], [time for time, _ in messages]).tolist()
    marks = sorted(zip(following, (text for _, text in messages), strict=True), key=lambda mark: mark[0])
    return Sitting(dataclasses.replace(sitting.whole, **labels), sitting.blocks, marks)


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e15


def _read_eye(file: Path, about: dict[str, Any], eye: str) -> tuple[Rows, list[tuple[float, str]]]:
    columns = columns_of(file, about, ("x_coordinate", "y_coordinate"))
    titles = {eye + role: title for title, role in _CHANNELS.items() if title in columns}
    head = [re.sub("n/a", "0", line, flags=re.IGNORECASE) for line in read_head(file)]
    header = find_rows(file, head, kind="a BIDS recording", columns=columns)
    source = onset_source(file, columns)
    numbers = [title for title in columns if title in (*_CHANNELS, "timestamp", source)]
    table = LongTable(file, header, numbers).read(file.name)
    cells = pd.DataFrame({role: table.cells[title] for role, title in titles.items()})
    stamps = table.numbers(["timestamp"])[:, 0] if "timestamp" in table else None

    per_second = PER_SECOND.get(str(usual_spelling(field_of(about, "timestamp", "Units"))))
    rate = about.get("SamplingFrequency")
    if stamps is not None and per_second:
        cells["time"] = stamps / per_second
    elif isinstance(rate, int | float) and RATES[0] <= rate <= RATES[1]:
        cells["time"] = np.arange(len(cells)) / rate
    else:
        raise InputError(f"its JSON file must give a SamplingFrequency from {RATES[0]} to {RATES[1]}.", file)
    units = str(usual_spelling(field_of(about, "x_coordinate", "Units") or UNKNOWN_UNITS))
    messages = add_events(file, cells, eye, table.numbers([source])[:, 0] if source else None)
    return Rows(cells, file, titles | {"time": "timestamp"}, "s", units), messages


def _joined(rows: Rows, other: Rows) -> Rows:
    if rows.units != other.units:
        raise InputError(f"this eye is in {other.units}, but the other in {rows.units}. Correct one.", other.source)
    times, own = rows.cells["time"].to_numpy(), other.cells["time"].to_numpy()
    cells = other.cells.drop(columns="time").reset_index(drop=True)
    if not np.array_equal(times, own):
        other.sitting("")  # refuses times that fall
        nearest = nearest_rows(own, times)
        cells = cells.reindex(np.where(np.abs(own[nearest] - times) <= np.median(np.diff(own)), nearest, -1))
        warn(f"{Path(other.source).name} has other times than the first eye, and was moved to those.")
    joined = pd.concat([rows.cells, cells.set_axis(rows.cells.index)], axis=1)
    return dataclasses.replace(rows, cells=joined, titles={**other.titles, **rows.titles})


def _geometry(file: Path) -> dict[str, float]:
    screen = (metadata_of(file, "physio") | metadata_of(file, "events")).get("StimulusPresentation")
    distance = field_of(screen, "ScreenDistance")
    if isinstance(distance, list) and len(distance) == 3 and all(map(_is_number, distance)):
        distance = float(np.linalg.norm(distance))  # from the eye to the screen, as x, y and z
    stated = (
        (field_of(screen, "ScreenResolution"), ("width_px", "height_px"), 1),
        (field_of(screen, "ScreenSize"), ("width_mm", "height_mm"), 1e3),
        ([distance], ("distance_mm",), 1e3),
    )
    geometry: dict[str, float] = {}
    for sizes, names, factor in stated:
        fits = isinstance(sizes, list) and len(sizes) == len(names)
        if fits and all(isinstance(size, int | float) and size > 0 for size in sizes):
            geometry |= {name: float(size * factor) for name, size in zip(names, sizes, strict=True)}
    if isinstance(origin := field_of(screen, "ScreenOrigin"), list) and len(origin) == 2:
        geometry |= {"zero_y": _ZEROS.get(str(origin[0]), 0.0), "zero_x": _ZEROS.get(str(origin[1]), 0.0)}
    return geometry
