"""Eye tracking in BIDS: a table without a header for each eye, described by JSON files beside or above it."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.files.errors import InputError, some_of
from qlayers.files.headers import Header, find_rows
from qlayers.files.long_tables import LongTable
from qlayers.files.messages import warn
from qlayers.files.text import read_head, read_text
from qlayers.gaze.clock import RATES, nearest_rows
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.screen import UNKNOWN_UNITS
from qlayers.gaze.settings import PER_SECOND, usual_spelling

FILE_NAME = re.compile(r"sub-.+_physio\.tsv(\.gz)?", re.IGNORECASE)
_EYES = {"left": "left_", "right": "right_", "cyclopean": ""}
_CHANNELS = {"x_coordinate": "x", "y_coordinate": "y", "pupil_size": "pupil"}
_LABELS = {"sub": "subject", "ses": "session", "task": "stimulus"}
_ZEROS = {"center": 0.5}  # any other origin is on an edge


def eye_files(file: Path) -> list[Path]:
    """The tables of one run that hold eye tracking. The first stands for them all."""
    run = _entities(file) | {"recording": ""}
    tables = (each for each in sorted(file.parent.iterdir()) if FILE_NAME.fullmatch(each.name))
    same_run = (each for each in tables if _entities(each) | {"recording": ""} == run)
    return [each for each in same_run if _is_eye_tracking(_metadata(each, "physio"))]


def companions(file: Path) -> list[Path]:
    """All that `read_bids` may open: the tables of the run's eyes and events, and their JSON files."""
    eyes = eye_files(file)
    tables = [*eyes, *filter(Path.is_file, map(_events_file, eyes))]
    kinds = ("physio", "physioevents", "events")
    return tables + list(dict.fromkeys(each for table in tables for kind in kinds for each in _sidecars(table, kind)))


def read_bids(file: Path, name: str) -> Sitting:
    """Reads the file, and those of the run's other eyes."""
    files = eye_files(file)
    if file not in files:
        raise InputError('no _physio.json beside or above it says "PhysioType": "eyetrack". Add that.', file)
    eyes: dict[str, tuple[Rows, list[tuple[float, str]]]] = {}
    for each in files:
        about = _metadata(each, "physio")
        eye = _EYES.get(str(about.get("RecordedEye")).strip().casefold())
        if eye is None or eye in eyes:
            raise InputError("its RecordedEye must be left, right or cyclopean, and each once in a run.", each)
        eyes[eye] = _read_eye(each, about, eye, each.name)
    if len(eyes) > 1:
        eyes.pop("", None)  # the mean follows from the eyes
    (rows, messages), *others = eyes.values()
    for other, _ in others:
        rows = _joined(rows, other)
    sitting = dataclasses.replace(rows, geometry=_geometry(file)).sitting(name)
    labels: dict = {label: _entities(file).get(entity, "") for entity, label in _LABELS.items()}
    if _is_number(start := _metadata(files[0], "physio").get("StartTime")):
        labels["run_start"] = float(start)
    following = np.searchsorted(rows.cells["time"], [time for time, _ in messages]).tolist()
    marks = sorted(zip(following, (text for _, text in messages), strict=True), key=lambda mark: mark[0])
    return Sitting(dataclasses.replace(sitting.whole, **labels), sitting.blocks, marks)


def _entities(file: Path) -> dict[str, str]:
    return dict(re.findall(r"([a-zA-Z]+)-([^_.]+)", file.name))


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e15


def _is_eye_tracking(about: dict[str, Any]) -> bool:
    return str(about.get("PhysioType")).strip().casefold() == "eyetrack"


def _events_file(file: Path) -> Path:
    return file.with_name(re.sub("_physio(?=.tsv)", "_physioevents", file.name))


def _sidecars(file: Path, suffix: str) -> list[Path]:
    """A JSON file counts for all below it whose names have its entities, and the nearest comes last."""
    folders = []
    for folder in file.absolute().parents[:4]:  # the data type, the session, the subject and the data set
        folders.append(folder)
        if (folder / "dataset_description.json").is_file():
            break
    return [
        sidecar
        for folder in reversed(folders)
        for sidecar in sorted(folder.glob(f"*{suffix}.json"), key=lambda each: len(_entities(each)))
        if sidecar.stem.split("_")[-1] == suffix and _entities(sidecar).items() <= _entities(file).items()
    ]


def _metadata(file: Path, suffix: str) -> dict[str, Any]:
    """A nearer JSON file overrides a farther one."""
    about: dict[str, Any] = {}
    for sidecar in _sidecars(file, suffix):
        try:
            content = json.loads(read_text(sidecar))
        except json.JSONDecodeError as error:
            raise InputError(f"this is not valid JSON: {error.msg}.", sidecar, error.lineno) from None
        about |= content if isinstance(content, dict) else {}
    return about


def _field(about: Any, *keys: str) -> Any:
    for key in keys:
        about = about.get(key) if isinstance(about, dict) else None
    return about


def _columns(file: Path, about: dict[str, Any], required: tuple[str, ...]) -> list[str]:
    columns = about.get("Columns")
    names = [str(name).strip().casefold() for name in columns] if isinstance(columns, list) else []
    if not set(required) <= set(names):
        raise InputError(f"its JSON file must list Columns, with {' and '.join(required)}. Correct that.", file)
    return names


def _read_eye(file: Path, about: dict[str, Any], eye: str, name: str) -> tuple[Rows, list[tuple[float, str]]]:
    columns = _columns(file, about, ("x_coordinate", "y_coordinate"))
    titles = {eye + role: title for title, role in _CHANNELS.items() if title in columns}
    head = [re.sub("n/a", "0", line, flags=re.IGNORECASE) for line in read_head(file)]
    header = find_rows(file, head, kind="a BIDS recording", columns=columns)
    source = _onset_source(file, columns)
    table = LongTable(file, header, [title for title in columns if title in (*_CHANNELS, "timestamp", source)]).read(
        name
    )
    cells = pd.DataFrame({role: table.cells[title] for role, title in titles.items()})
    stamps = table.numbers(["timestamp"])[:, 0] if "timestamp" in table else None

    per_second = PER_SECOND.get(str(usual_spelling(_field(about, "timestamp", "Units"))))
    rate = about.get("SamplingFrequency")
    if stamps is not None and per_second:
        cells["time"] = stamps / per_second
    elif isinstance(rate, int | float) and RATES[0] <= rate <= RATES[1]:
        cells["time"] = np.arange(len(cells)) / rate
    else:
        raise InputError(f"its JSON file must give a SamplingFrequency from {RATES[0]} to {RATES[1]}.", file)
    units = str(usual_spelling(_field(about, "x_coordinate", "Units") or UNKNOWN_UNITS))
    messages = _add_events(file, cells, eye, table.numbers([source])[:, 0] if source else None)
    return Rows(cells, file, titles | {"time": "timestamp"}, "s", units), messages


def _onset_source(file: Path, columns: list[str]) -> str:
    """The column whose values the onsets of events are. Without one, they are the numbers of rows."""
    about = _metadata(_events_file(file), "physioevents") if _events_file(file).is_file() else {}
    source = str(about.get("OnsetSource", about.get("ForeignIndexColumn", ""))).strip().casefold()
    if source not in (*columns, "", "n/a"):
        cure = f"Correct it to one of {some_of(columns, 8)}."
        raise InputError(f"its OnsetSource is {source}, which is no column of {file.name}. {cure}", _events_file(file))
    return source if source in columns else ""


def _add_events(
    file: Path, cells: pd.DataFrame, eye: str, stamps: Float[np.ndarray, " T"] | None
) -> list[tuple[float, str]]:
    """Adds the tracker's events to `cells`, and returns its messages with their times."""
    events_file = _events_file(file)
    if events_file == file or not events_file.is_file() or not "".join(read_head(events_file)).strip():
        return []
    about = _metadata(events_file, "physioevents")
    columns = _columns(events_file, about, ("onset",))
    numbers = [column for column in columns if column in ("onset", "duration", "blink")]
    texts = [column for column in columns if column in ("trial_type", "message")]
    table = LongTable(events_file, Header(0, "\t", columns), numbers, texts).read(events_file.name)
    seconds = cells["time"].to_numpy()
    clock = np.arange(len(seconds)) if stamps is None else stamps
    step = (seconds[-1] - seconds[0]) / (clock[-1] - clock[0]) if clock[-1] > clock[0] else 1.0
    given = table.numbers(["onset"])[:, 0]
    onsets = np.interp(given, clock, seconds) + np.minimum(given - clock[0], 0) * step
    onsets += np.maximum(given - clock[-1], 0) * step
    durations, blinks = table.numbers(["duration", "blink"], blank=0).T
    kinds = np.where(blinks == 1, "blink", [kind.strip().casefold() for kind in table.text("trial_type")])
    if per_second := PER_SECOND.get(str(usual_spelling(_field(about, "duration", "Units")))):
        durations = durations / per_second
    elif _are_too_long(durations, onsets, kinds, seconds[-1]):
        # The specification's own example counts durations as it does onsets.
        if step > 0.5 or _are_too_long(durations := durations * step, onsets, kinds, seconds[-1]):
            cure = "Give the Units of duration in its JSON file."
            raise InputError(f"the durations cannot be seconds, since the events would overlap. {cure}", events_file)
        warn(
            f"the durations in {events_file.name} cannot be seconds, since the events would overlap. They were read "
            "in the unit of the onsets. Give the Units of duration in its JSON file."
        )
    if strange := sorted(set(kinds) - {"fixation", "saccade", "blink", "n/a", ""}):
        warn(f"{events_file.name} has events of no known type ({some_of(strange)}), read as unknown.")
    events = np.full(len(seconds), "", object)
    for kind in ("fixation", "saccade", "blink"):
        spans = np.column_stack([onsets, onsets + durations])[kinds == kind]
        for first, stop in np.searchsorted(seconds, spans - 1e-6):
            events[first:stop] = kind
    cells[f"{eye}event"] = pd.Series(events, cells.index, object)
    said = [text.strip() for text in table.text("message")]
    return [(time - 1e-6, text) for time, text in zip(onsets, said, strict=True) if text not in ("", "n/a")]


def _are_too_long(
    durations: Float[np.ndarray, " N"], onsets: Float[np.ndarray, " N"], kinds: np.ndarray, end: float
) -> bool:
    """A fixation or a saccade ends before the next of either begins, and no saccade lasts seconds."""
    moves = np.flatnonzero(np.isin(kinds, ("fixation", "saccade")) & (durations > 0))
    moves = moves[np.argsort(onsets[moves], kind="stable")]
    room = np.diff(onsets[moves], append=max(end, onsets.max()) + 1)
    too_long = (durations[moves] > 2 * room + 0.01) | ((kinds[moves] == "saccade") & (durations[moves] > 2))
    return bool(too_long.sum() > len(moves) / 2)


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
    screen = (_metadata(file, "physio") | _metadata(file, "events")).get("StimulusPresentation")
    distance = _field(screen, "ScreenDistance")
    if isinstance(distance, list) and len(distance) == 3 and all(map(_is_number, distance)):
        distance = float(np.linalg.norm(distance))  # from the eye to the screen, as x, y and z
    stated = (
        (_field(screen, "ScreenResolution"), ("width_px", "height_px"), 1),
        (_field(screen, "ScreenSize"), ("width_mm", "height_mm"), 1e3),
        ([distance], ("distance_mm",), 1e3),
    )
    geometry: dict[str, float] = {}
    for sizes, names, factor in stated:
        fits = isinstance(sizes, list) and len(sizes) == len(names)
        if fits and all(isinstance(size, int | float) and size > 0 for size in sizes):
            geometry |= {name: float(size * factor) for name, size in zip(names, sizes, strict=True)}
    if isinstance(origin := _field(screen, "ScreenOrigin"), list) and len(origin) == 2:
        geometry |= {"zero_y": _ZEROS.get(str(origin[0]), 0.0), "zero_x": _ZEROS.get(str(origin[1]), 0.0)}
    return geometry
