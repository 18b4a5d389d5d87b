"""Recordings from and to what other Python libraries hold: data frames and arrays."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qlayers.files.errors import FRAME, InputError
from qlayers.files.settings_files import flag_fields, validated
from qlayers.files.tables import as_text, flat_frame
from qlayers.gaze.geometry import with_screen
from qlayers.gaze.labels import EVENTS, with_events, worded_events
from qlayers.gaze.names import CHANNELS, LABELS
from qlayers.gaze.readers.mapped import TEXT_ROLES, mapped_rows, mapped_titles
from qlayers.gaze.readers.sitting import Sitting
from qlayers.gaze.recording import Exported, Recording
from qlayers.gaze.screen import Screen
from qlayers.gaze.settings import ColumnsConfig, GazeSettings, ScreenConfig
from qlayers.gaze.spacing import evenly_spaced

ARRAYS = "arrays"
_EVENT_PREFIX = "event_"


def from_frame(
    frame: pd.DataFrame,
    columns: Mapping[str, Any] | None = None,
    *,
    screen: Screen | None = None,
    name: str = FRAME,
    even: bool = True,
    subject: str = "",
    stimulus: str = "",
    session: str = "",
    day: str = "",
) -> Recording:
    """One recording from a row a sample. What `to_frame` returned needs no other argument.

    Args:
        frame: the samples, with NaN where one is missing.
        columns: the fields of the `[columns]` section, such as `{"time_unit": "ms", "x": "pixel_x", "y": "pixel_y"}`.
        screen: the geometry, which only a step that needs degrees asks for.
        name: what messages and results call the recording.
        even: space the samples evenly. Otherwise they stay at their own times.
        subject: whose gaze it is. This and the next three replace what the columns say.
        stimulus: what they looked at.
        session: the sitting.
        day: the day of that sitting.
    """
    about = frame.attrs.get("recording", {}) if columns is None else {}
    fields = {"time_unit": "s"} if about else dict(columns or {})
    config = validated(GazeSettings, flag_fields({"columns": fields}), None).columns
    frame = flat_frame(frame)
    sitting = frame_sitting(frame, config, name)
    if len(sitting.blocks) > 1:
        raise InputError("this holds several trials or people. Give one at a time, as from groupby.", name)
    (recording,) = sitting.labelled_as_at(sitting.whole)
    coded = {title.removeprefix(_EVENT_PREFIX): title for title in frame if about and title.startswith(_EVENT_PREFIX)}
    for coder, title in coded.items():
        recording = with_events(recording, coder, worded_events(frame[title].astype(object), name))
    labels = zip(LABELS, map(str, (subject, stimulus, session, day)), strict=True)
    given: dict = {**about, **{label: value for label, value in labels if value}}
    if screen is not None:
        given["geometry"] = {**dataclasses.asdict(screen), **recording.geometry}
    recording = with_screen(dataclasses.replace(recording, **given), ScreenConfig())
    if about and recording.times is not None:  # a trial keeps its place in its file
        recording = dataclasses.replace(recording, times=recording.times + frame["time"].min())
    (recording,) = sitting.spaced([recording], name, even=False)
    return evenly_spaced(recording) if even else recording


def frame_sitting(frame: pd.DataFrame, config: ColumnsConfig, name: str) -> Sitting:
    """What a file of the same table would give."""
    frame = flat_frame(frame)
    titles = mapped_titles(config, list(frame.columns), name, None)
    if twice := [title for title in titles.values() if list(frame.columns).count(title) > 1]:
        raise InputError(f"two columns are named {twice[0]}. Remove or rename one.", name)
    cells = pd.DataFrame({role: _cells(frame[title], role, name) for role, title in titles.items()})
    sitting = mapped_rows(cells, titles, config, name, name).sitting(name)
    if not sitting.whole.has_gaze:
        raise InputError("every sample is missing.", name)
    return dataclasses.replace(sitting, whole=dataclasses.replace(sitting.whole, format=FRAME))


def is_from_to_frame(frame: pd.DataFrame) -> bool:
    """pandas keeps `attrs` on a frame whose columns have been renamed."""
    return "recording" in frame.attrs and "time" in frame and any(channel in frame for channel in CHANNELS)


def from_arrays(
    x: ArrayLike,
    y: ArrayLike,
    *,
    rate: float | None = None,
    seconds: ArrayLike | None = None,
    pupil: ArrayLike | None = None,
    units: str = "",
    screen: Screen | None = None,
    name: str = ARRAYS,
    even: bool = True,
    subject: str = "",
    stimulus: str = "",
    session: str = "",
    day: str = "",
) -> Recording:
    """One recording from `x`, `y` and `pupil` of shape [T], or [T, 2] for the left and the right eye.

    Give either `rate` or each sample's time in `seconds`. `units` is pixels, degrees or fractions. The other
    arguments are those of `from_frame`.
    """
    if (rate is None) == (seconds is None):
        raise InputError("give either rate or seconds.", name)
    arrays = {role: np.asarray(each) for role, each in (("x", x), ("y", y), ("pupil", pupil)) if each is not None}
    shape = arrays["x"].shape
    if not shape or shape[1:] not in ((), (2,)) or any(each.shape != shape for each in arrays.values()):
        shapes = ", ".join(f"{role} {each.shape}" for role, each in arrays.items())
        raise InputError(f"the shapes must all be [T] or all [T, 2], but are {shapes}.", name)
    if shape[1:]:
        arrays = {
            f"{eye}_{r}": each[:, side] for side, eye in enumerate(("left", "right")) for r, each in arrays.items()
        }
    if seconds is not None:
        arrays["time"] = np.asarray(seconds)
        if arrays["time"].shape != shape[:1]:
            raise InputError(f"seconds has the shape {arrays['time'].shape}, but x has {shape}.", name)
    columns = {"units": units} | ({"time_unit": "s"} if rate is None else {"rate": rate})
    labels = {"subject": subject, "stimulus": stimulus, "session": session, "day": day}
    return from_frame(pd.DataFrame(arrays), columns, screen=screen, name=name, even=even, **labels)


def to_frame(recording: Recording) -> pd.DataFrame:
    """A row a sample: `time` in seconds, the channels, and `event_<coder>`. The rest is in its `attrs`."""
    frame = pd.DataFrame({"time": recording.seconds} | dict(zip(recording.channels, recording.samples.T, strict=True)))
    for coder, events in recording.events.items():
        frame[_EVENT_PREFIX + coder] = pd.Categorical.from_codes(events, EVENTS)
    about = {
        field: getattr(recording, field) for field in ("path", "origin", *LABELS, "rate", "in_degrees", "own_units")
    }
    if isinstance(recording, Exported):
        about |= {"run_start": recording.run_start, "median_rate": recording.median_rate}
    geometry = dataclasses.asdict(recording.screen) if recording.screen else dict(recording.geometry)
    frame.attrs["recording"] = about | {"geometry": geometry}
    return frame


def _cells(column: pd.Series, role: str, name: str) -> pd.Series:
    if role in TEXT_ROLES:
        return as_text(column)
    if role == "time" and (column.dtype.kind in "mM" or any(":" in str(cell) for cell in column.dropna()[:1])):
        return column
    try:
        if column.dtype.kind in "mM":
            raise TypeError
        return pd.Series(column.to_numpy(float, na_value=np.nan, copy=True))
    except (ValueError, TypeError):
        raise InputError(f"the column {column.name} must hold plain numbers, but has {column.dtype}.", name) from None
