"""A recording's screen, from its file and else from the settings, and what to say if degrees are out of reach."""

import dataclasses
import math

from qlayers.files.errors import InputError, only_if
from qlayers.files.messages import warn
from qlayers.files.sections import flag_of
from qlayers.gaze.recording import Recording
from qlayers.gaze.screen import FRACTIONS, PIXELS, SIZES, UNKNOWN_UNITS, Screen
from qlayers.gaze.settings import ScreenConfig

_SMALLEST_MM = 100


def with_screen(recording: Recording, config: ScreenConfig) -> Recording:
    if recording.in_degrees:
        return recording
    given = {name: size for name, size in config.model_dump().items() if size}
    stated = dataclasses.asdict(recording.screen) if recording.screen else recording.geometry
    stated = {name: size for name, size in stated.items() if name not in SIZES or 0 < size < math.inf}
    for name, size in given.items():
        flag = f"{flag_of(f'screen.{name}')} {size:g}"
        if abs(stated.get(name, size) - size) > 1:
            warn(f"where a file states a {name} of {stated[name]:g}, that counts and not {flag}.")
        if name.endswith("mm") and size < _SMALLEST_MM:
            warn(f"{flag} is very small. It is in millimetres.")
    known = given | stated | ({"width_px": 1.0, "height_px": 1.0} if recording.units == FRACTIONS else {})
    complete = recording.units in (PIXELS, FRACTIONS) and known.keys() >= set(SIZES)
    return dataclasses.replace(recording, geometry=known, screen=Screen(**known) if complete else None)


def way_to_degrees(recording: Recording) -> str:
    """The settings that degrees still need, as advice. Empty if there are none."""
    if recording.in_degrees or recording.screen is not None:
        return ""
    flags = ", ".join(flag_of(f"screen.{name}") for name in SIZES if name not in recording.geometry)
    if recording.units == UNKNOWN_UNITS:
        return "Give --columns.units" + only_if(flags, f", and unless they are degrees also {flags}") + "."
    return f"Give {flags}." if recording.units in (PIXELS, FRACTIONS) else "Export positions in pixels or degrees."


def require_degrees(recording: Recording, error: type[InputError] = InputError) -> None:
    if cure := way_to_degrees(recording):
        lack = only_if(recording.units in (PIXELS, FRACTIONS), ", with no screen geometry")
        raise error(f"the model needs degrees, but the recording is in {recording.units}{lack}. {cure}", recording.path)
