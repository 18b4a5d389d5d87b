"""The layouts of the tables that makers' programs export. `formats.py` says how each is recognised."""

import dataclasses

import numpy as np
import pandas as pd

from qlayers.gaze.readers.layouts import Layout
from qlayers.gaze.readers.roles import among
from qlayers.gaze.screen import DEGREES, FRACTIONS, PIXELS


def _with(layout: Layout, units: str, columns: dict[str, str]) -> Layout:
    """The same table with other positions."""
    others = {role: name for role, name in layout.columns.items() if "{axis}" not in role and role not in ("x", "y")}
    return dataclasses.replace(layout, units=units, columns=others | columns)


def _on_media(layout: Layout, name: str, screen: str) -> Layout:
    """Tobii's positions on the stimulus, for want of those on the screen."""
    return dataclasses.replace(_with(layout, PIXELS, {"{axis}": name + _MEDIA_PX}), screen=screen)


def _pair(first: str, second: str) -> str:
    return rf'\W+(?P<{first}>\d+(?:\.\d+)?)[\sx,;|"]+(?P<{second}>\d+(?:\.\d+)?)'


def _events(**marked: pd.Series) -> pd.Series:
    """The last event that marks a row is its label."""
    names = np.array(["", *marked], object)
    places = np.max([np.where(mask, place, 0) for place, mask in enumerate(marked.values(), 1)], 0)
    return pd.Series(names[places], next(iter(marked.values())).index, object)


def _all_of(cells: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """A copy in which the columns that were not exported are NaN."""
    return cells.assign(**{column: np.nan for column in columns if column not in cells})


_PX, _MEDIA_PX = r"(\s*[\[(](DACS ?)?px[\])])?", r"\s*[\[(]MCS ?px[\])]"
_PRO_LAB = Layout(
    {r"Eyetracker timestamp(\s*\[.{1,2}s\])?": "us", r"Recording timestamp\s*\[[^m]{1,2}s\]": "us"}
    | {r"Recording timestamp\s*\[ms\]": "ms", "Recording timestamp": ""},
    PIXELS,
    {"{axis}": "Gaze point {axis}" + _PX, "{eye}_{axis}": "Gaze point {eye} {axis}" + _PX}
    | {"{eye}_pupil": r"Pupil diameter {eye}(\s*\[mm\])?", "{eye}_valid": "Validity {eye}"}
    | {"subject": "Participant name", "session": "Recording name", "event": "Eye movement type"}
    | {"sensor": "Sensor", "message": "Event", "detail": "Event value"}
    | {"gyroscope": "Gyro X.*", "accelerometer": "Accelerometer X.*"}
    | {f"{side}_px": f"Recording resolution {side}{_PX}" for side in ("width", "height")},
    sensors=("eye tracker",),
    own_rows=True,
    sparse=True,
)
# Glasses see the scene camera's image, which is the media.
PRO_LAB = (_PRO_LAB, _on_media(_PRO_LAB, "Gaze point {axis}", "ADCS|DACS"))

_UNSURE_OR_LOST = ("2", "3", "4")  # of Tobii's older codes of validity
_STUDIO = Layout(
    {"EyeTrackerTimestamp": "us", "RecordingTimestamp": "ms", "Timestamp": "ms"},
    PIXELS,
    {"{axis}": r"GazePoint{axis}( \(ADCSpx\))?", "{eye}_{axis}": r"GazePoint({axis}{eye}|{eye}{axis} \(ADCSpx\))"}
    | {"{eye}_pupil": "Pupil{eye}", "{eye}_valid": "Validity{eye}", "event": "GazeEventType"}
    | {"subject": "ParticipantName", "session": "RecordingName"}
    | {"message": "(Studio)?Event", "detail": "StudioEventData|Descriptor"},
    invalid=_UNSURE_OR_LOST,
    missing=(-1,),
    own_rows=True,
    above=(
        "Participant:(?P<subject>.*)",
        "(?:Recording|display) resolution" + _pair("width_px", "height_px"),
        "display size in cm" + _pair("width_cm", "height_cm"),
    ),
    sparse=True,
)
STUDIO = (_STUDIO, _on_media(_STUDIO, "GazePoint{axis}", "."))
# Older versions of PyGaze write Studio's columns and codes.
PYGAZE = (dataclasses.replace(_STUDIO, columns={**_STUDIO.columns, "{eye}_pupil": "PupilSize{eye}"}, invalid=("0",)),)
_AREA = "{eye}_gaze_point_on_display_area"
PRO_SDK = (
    Layout(
        {"device_time_stamp": "us", "system_time_stamp": "us"},
        FRACTIONS,
        {"{eye}_xy": _AREA, "{eye}_{axis}": _AREA + "_{axis}"}
        | {"{eye}_pupil": "{eye}_pupil_diameter", "{eye}_valid": "{eye}_gaze_point_valid(ity)?"},
    ),
)
ANALYTICS_SDK = (
    Layout(
        {"Time(stamp)?": "us", "RelTimestamp": "ms"},
        FRACTIONS,
        {"{eye}_{axis}": "{e}GazePos2d{axis}", "{eye}_pupil": "{e}PupilDm", "{eye}_valid": "{e}Validity"},
        invalid=_UNSURE_OR_LOST,
        missing=(-1,),
        sparse=True,
    ),
)

SMI = Layout(
    {"Time": "us"},
    PIXELS,
    {"{axis}": r"B POR {axis} \[px\]", "{eye}_{axis}": r"{e} POR {axis} \[px\]"}
    | {"{eye}_pupil": r"{e} (Dia( X)? \[px\]|(Mapped|Pupil) Diameter \[mm\])"}
    | {"trial": "Trial", "stimulus": "Stimulus", "event": "B Event Info", "{eye}_event": "{e} Event Info"},
    missing=(0,),
    above=(
        "Subject:(?P<subject>.*)",
        "Calibration Area" + _pair("width_px", "height_px"),
        r"Stimulus Dimension \[mm" + _pair("width_mm", "height_mm"),
        r"Head Distance \[mm\W+(?P<distance_mm>\d+(?:\.\d+)?)",
    ),
)
# The pupil's place in the eye camera's image, which is all that a recording without a calibration has.
SMI_RAW = _with(SMI, "camera pixels", {"{eye}_{axis}": r"{e} Raw {axis} \[px\]"})
BEGAZE = (
    Layout(
        {r"RecordingTime \[ms\]": "ms"},
        PIXELS,
        {"{axis}": r"Point of Regard Binocular {axis} \[px\]", "{eye}_{axis}": r"Point of Regard {eye} {axis} \[px\]"}
        | {
            "{eye}_pupil": r"Pupil Diameter {eye} \[mm\]",
            "event": "Category Binocular",
            "{eye}_event": "Category {eye}",
        }
        | {"trial": "Trial", "stimulus": "Stimulus", "subject": "Participant"}
        | {"sensor": "Category Group", "message": "Content"},
        missing=(0,),
        blanks=("-",),
        sensors=("eye",),
        sparse=True,
    ),
)


def _tidy_data_viewer(cells: pd.DataFrame) -> pd.DataFrame:
    """It has columns for an eye that was not recorded, and no flag for fixations."""
    for eye in (eye for eye in ("left_", "right_") if f"{eye}x" in cells):
        if cells[f"{eye}x"].isna().all() and {"left_x", "right_x"} <= set(cells):
            cells = cells.drop(columns=cells.filter(like=eye).columns)
        elif f"{eye}saccade" in cells:
            saccade, blink = cells[f"{eye}saccade"], _all_of(cells, f"{eye}blink")[f"{eye}blink"]
            still = (saccade == 0) & cells[f"{eye}x"].notna()
            cells[f"{eye}event"] = _events(fixation=still, saccade=saccade == 1, blink=blink == 1)
    return cells


DATA_VIEWER = (
    Layout(
        {"TIMESTAMP": "ms"},
        PIXELS,
        {"{axis}": "AVERAGE_GAZE_{axis}", "{eye}_{axis}": "{eye}_GAZE_{axis}", "{eye}_pupil": "{eye}_PUPIL_SIZE"}
        | {"{eye}_saccade": "{eye}_IN_SACCADE", "{eye}_blink": "{eye}_IN_BLINK"}
        | {"subject": "RECORDING_SESSION_LABEL", "trial": "TRIAL_INDEX", "message": "SAMPLE_MESSAGE"},
        tidy=_tidy_data_viewer,
        sparse=True,
    ),
)


def _tidy_gazepoint(cells: pd.DataFrame) -> pd.DataFrame:
    cells = _all_of(cells, "in_fixation", "blink")
    return cells.assign(event=_events(fixation=cells["in_fixation"] == 1, blink=cells["blink"] > 0))


# FPOGX and FPOGY are filtered into fixations, and BPOGX and BPOGY are the samples.
GAZEPOINT = (
    Layout(
        {r"TIME(\(.*\))?": "s"},
        FRACTIONS,
        {"{axis}": "BPOG{axis}", "valid": "BPOGV", "{eye}_pupil": "{e}PMM", "{eye}_valid": "{e}PMMV"}
        | {"in_fixation": "FPOGV", "blink": "BKID"}
        | {"trial": "MEDIA[_ ]ID", "stimulus": "MEDIA[_ ]NAME", "message": "USER"},
        tidy=_tidy_gazepoint,
    ),
)


def _tidy_pupil_core(cells: pd.DataFrame) -> pd.DataFrame:
    """Without a calibration of both eyes together, the rows are of eye 0, the right, and of eye 1 in turn."""
    if "detail" in cells:
        eyes = cells["detail"].str.extract(r"^\s*\S+-([01])\s*$")[0].fillna("")
        right, left = among(eyes, ["0"]), among(eyes, ["1"])
        if ((right & left.shift(fill_value=False)) | (left & right.shift(fill_value=False))).mean() > 0.5:
            both = cells["detail"].str.contains(r"-0\s+\S+-1\b|-1\s+\S+-0\b", na=False)
            return cells.assign(eye=_events(left=left, right=right, both=both))
    return cells


_CORE = Layout(
    {"gaze_timestamp": "s", "timestamp": "s"},
    FRACTIONS,
    {"{axis}": "norm_pos_{axis}", "confidence": "confidence", "detail": "base_data"},
    tidy=_tidy_pupil_core,
)
PUPIL_CORE = (_CORE, _with(_CORE, FRACTIONS, {"{axis}": "{axis}_norm"}))


def _tidy_pupil_cloud(cells: pd.DataFrame) -> pd.DataFrame:
    cells = _all_of(cells, "fixation", "blink")
    blink = cells["blink"].notna()  # gaze is estimated even through a closed lid
    return cells.assign(x=cells["x"].mask(blink), event=_events(fixation=cells["fixation"].notna(), blink=blink))


_CLOUD = Layout(
    {r"timestamp \[ns\]": "ns"},
    DEGREES,
    {"x": r"azimuth \[deg\]", "y": r"elevation \[deg\]", "valid": "worn"}
    | {"trial": "section id", "fixation": "fixation id", "blink": "blink id"},
    tidy=_tidy_pupil_cloud,
)
PUPIL_CLOUD = (
    _with(_CLOUD, FRACTIONS, {"{axis}": r"gaze position on surface {axis} \[normalized\]"}),
    _CLOUD,
    _with(_CLOUD, PIXELS, {"{axis}": r"gaze {axis} \[px\]"}),
)
