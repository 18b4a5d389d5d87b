"""The settings that say how to read recordings. The config of every task on gaze has these three sections."""

import codecs
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from qlayers.files.errors import InputError
from qlayers.files.messages import note
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.sections import Section, as_list, field_name, flag_of, flatten
from qlayers.files.settings_files import Fields, flag_fields, read_toml, validated
from qlayers.gaze.names import CHANNELS, EVENTS, EYES
from qlayers.gaze.patterns import message_pattern, name_pattern

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_TIME_UNITS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "μs": "us", "nanoseconds": "ns"}
_SPELLINGS = _TIME_UNITS | {
    "px": "pixels",
    "pixel": "pixels",
    "deg": "degrees",
    "degree": "degrees",
    "center": "centre",
}


def usual_spelling(word: Any) -> Any:
    return _SPELLINGS.get(plain := word.strip().casefold(), plain) if isinstance(word, str) else word


def _as_pairs(codes: Any) -> Any:
    return [f"{code}={name}" for code, name in codes.items()] if isinstance(codes, Mapping) else as_list(codes)


def _as_words(words: Any) -> Any:
    return [str(word) for word in as_list(words)]


class _Words(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class ReadingConfig(_Words):
    names: str = ""
    """A pattern for the file names, such as {subject}_{stimulus}.asc. It may have {session}, {day}, * and folders."""
    trial_start: str = ""
    """The first words of the tracker's message that starts a trial, such as TRIALID {stimulus}."""
    trial_end: str = ""
    """The first words of the message that ends a trial, such as TRIAL_RESULT. Otherwise it lasts until the next."""
    whole_files: bool = False
    """Keep a file's recording blocks together, with the pauses as missing samples."""
    skip_bad_files: bool = False
    """Leave out the files that cannot be read, and list them."""
    encoding: str = ""
    """The recordings' text encoding, such as utf-16 or cp1252, if it is not UTF-8."""

    @field_validator("encoding")
    @classmethod
    def _encoding_is_known(cls, encoding: str) -> str:
        try:
            " ".encode(encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError("There is no such text encoding. Give one such as utf-16 or cp1252") from None
        return "" if encoding and codecs.lookup(encoding).name == "utf-8" else encoding

    @model_validator(mode="after")
    def _patterns_are_sound(self) -> Self:
        name_pattern(self.names), message_pattern(self.trial_start), message_pattern(self.trial_end)
        if self.trial_end and not self.trial_start:
            raise ValueError("trial_end needs trial_start, so set that too")
        if self.whole_files and self.trial_start:
            raise ValueError("whole_files and trial_start contradict each other, so set one of them")
        return self


class ColumnsConfig(_Words):
    time: str = ""
    """The column of timestamps. Give any column by its name, or by its place: #1 is the first."""
    time_unit: Literal["", "s", "ms", "us", "ns"] = ""
    """The unit of that column: s, ms, us or ns. ISO times need none."""
    rate: float = Field(default=0.0, ge=0, le=5000)
    """The sampling rate in Hz, for a table without timestamps."""
    x: str = ""
    """The column of horizontal positions, if the table does not tell the eyes apart."""
    y: str = ""
    """The column of vertical positions."""
    pupil: str = ""
    """The column of pupil sizes."""
    left_x: str = ""
    """As x, for the left eye."""
    left_y: str = ""
    """As y, for the left eye."""
    left_pupil: str = ""
    """As pupil, for the left eye."""
    right_x: str = ""
    """As x, for the right eye."""
    right_y: str = ""
    """As y, for the right eye."""
    right_pupil: str = ""
    """As pupil, for the right eye."""
    units: Literal["", "pixels", "degrees", "fractions"] = ""
    """What the positions are: pixels, degrees, or fractions of the screen."""
    origin: Literal["corner", "centre"] = "corner"
    """Where on the screen the position (0, 0) lies: in a corner, or in the centre."""
    missing: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    """The values that mark lost gaze when both x and y have them, such as 0."""
    trial: str = ""
    """Cut trials where this column changes."""
    subject: str = ""
    """The column that names the person."""
    stimulus: str = ""
    """The column that names the stimulus."""
    session: str = ""
    """The column that names the session."""
    day: str = ""
    """The column that names the day."""
    message: str = ""
    """The column of messages, for reading.trial_start."""
    event: str = ""
    """A column of event labels: fixation, saccade, pursuit, pso, blink or noise."""
    event_codes: Annotated[tuple[str, ...], BeforeValidator(_as_pairs)] = ()
    """What that column's own codes mean, as in 1=fixation,2=saccade,0=unknown."""
    z: str = ""
    """For a headset that gives gaze as a 3D direction x, y, z: the column of z, which points ahead or back."""
    left_z: str = ""
    """As z, for the left eye."""
    right_z: str = ""
    """As z, for the right eye."""
    valid: str = ""
    """The column that says whether a row's gaze is valid."""
    left_valid: str = ""
    """As valid, for the left eye."""
    right_valid: str = ""
    """As valid, for the right eye."""
    valid_codes: Annotated[tuple[str, ...], BeforeValidator(_as_words)] = ()
    """That column's values for valid gaze, if not 1, true, yes or valid."""
    eye: str = ""
    """The column that names the eye, in a table with a row for each."""
    eye_codes: Annotated[tuple[str, ...], BeforeValidator(_as_words)] = ()
    """That column's values for the left eye and for the right, if not L and R or left and right."""

    _spelt = field_validator("time_unit", "units", "origin", mode="before")(usual_spelling)

    @model_validator(mode="after")
    def _positions_are_pairs(self) -> Self:
        for eye in EYES:
            if bool(getattr(self, f"{eye}x")) != bool(getattr(self, f"{eye}y")):
                raise ValueError(f"{eye}x and {eye}y go together, so set both")
        names = [name.casefold() for role in ("time", *CHANNELS) if (name := getattr(self, role))]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the column {twice[0]} is given twice, so correct one of them")
        for pair in self.event_codes:
            if "=" not in pair or pair.rpartition("=")[2].strip().casefold() not in (*EVENTS, "unknown"):
                raise ValueError(f"event_codes has {pair}, so write a code, = and one of {', '.join(EVENTS)}, unknown")
        if self.event_codes and not self.event:
            raise ValueError("event_codes needs the column event, so set that too")
        if len(self.eye_codes) not in (0, 2):
            raise ValueError("eye_codes are the left eye's and the right eye's, so give two")
        if self.eye and (self.left_x or self.right_x):
            raise ValueError("eye is for a table with one x and y in a row, so name those")
        if (self.z or self.left_z or self.right_z) and self.units not in ("", "degrees"):
            raise ValueError("a direction with z becomes degrees, so leave out units")
        if self.rate and (self.time or self.time_unit or self.rate < 5):
            raise ValueError("rate is for a table without times and must be 5 or more, so give either it or time")
        return self

    @property
    def describes_a_table(self) -> bool:
        """Otherwise it at most adds columns of labels to a tracker's own table."""
        return any(getattr(self, field) for field in ("time", "time_unit", "rate", *CHANNELS))


class ScreenConfig(Section):
    width_px: float = Field(default=0.0, ge=0)
    """The screen's width in pixels, for files that do not state it."""
    height_px: float = Field(default=0.0, ge=0)
    """The screen's height in pixels."""
    width_mm: float = Field(default=0.0, ge=0)
    """The width of the screen's display area, in millimetres."""
    height_mm: float = Field(default=0.0, ge=0)
    """The height of the screen's display area, in millimetres."""
    distance_mm: float = Field(default=0.0, ge=0)
    """The viewing distance, from the eyes to the screen, in millimetres."""


class GazeSettings(Section):
    about_the_data = frozenset({"reading", "columns", "screen"})
    reading: ReadingConfig = ReadingConfig()
    columns: ColumnsConfig = ColumnsConfig()
    screen: ScreenConfig = ScreenConfig()


DEFAULT_SETTINGS = GazeSettings()


def revised(trained: GazeSettings, config: PathLike | None, overrides: Mapping[str, Any] | None) -> GazeSettings:
    """The settings of a run, under those of a TOML file, under `overrides`. A note says what is left of the run's."""
    file = path_if_given(config, "--config")
    given = _from_file(file) | flag_fields(overrides or {})
    defaults = flatten(DEFAULT_SETTINGS.model_dump())
    stored = flatten(trained.model_dump(include=set(GazeSettings.model_fields)))
    dropped = ["reading.skip_bad_files"]
    # Half of another table's mapping, or of another way to cut, would be of no use.
    if any(f"columns.{channel}" in given for channel in CHANNELS if channel.endswith("x")):
        dropped.append("columns.")
    if given.keys() & {"reading.trial_start", "reading.whole_files"}:
        dropped += ["reading.trial_", "reading.whole_files"]
    kept = {
        field: value
        for field, value in stored.items()
        if value != defaults[field] and field not in given and not field.startswith(tuple(dropped))
    }
    if kept:
        note(f"Reading as in training: {', '.join(f'{flag_of(name)} {kept[name]}' for name in kept)}.")
    return validated(GazeSettings, flag_fields(kept) | given, file)


def _from_file(file: Path | None) -> Fields:
    """The file may be a whole training config, whose other sections do not count."""
    if file is None:
        return {}
    fields = {field_name(name): value for name, value in flatten(read_toml(file)).items()}
    ours = {name: (value, file) for name, value in fields.items() if name.split(".")[0] in GazeSettings.model_fields}
    if not ours:
        raise InputError("there is no [reading], [columns] or [screen] table here. Add one, or leave it out.", file)
    return dict(ours)
