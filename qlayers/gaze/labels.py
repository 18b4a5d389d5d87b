"""The events that a coder or a tracker may mark in a recording."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int8

from qlayers.files.errors import counted, some_of
from qlayers.files.messages import warn
from qlayers.gaze.names import EVENTS
from qlayers.gaze.recording import Recording

UNKNOWN = -1
TRACKER = "tracker"  # the coder of a tracker's own events
_BY_CODES = "--columns.event-codes can say what they mean, as in 1=fixation,2=saccade."
_SPELLINGS = {"smooth pursuit": "pursuit", "visual intake": "fixation"} | dict.fromkeys(
    ("unknown", "unclassified", "eyesnotfound", "separator", "user event", "-", "n/a", "na", "nan"), ""
)


def coded_events(
    codes: Float[np.ndarray, " T"], meanings: Mapping[int, str | None], name: str
) -> Int8[np.ndarray, " T"]:
    """From a format's own codes to indices into `EVENTS`. NaN, and a code that means None, is unknown."""
    events = np.full(len(codes), UNKNOWN, np.int8)
    for code, meaning in meanings.items():
        events[codes == code] = UNKNOWN if meaning is None else EVENTS.index(meaning)
    if len(strange := codes[~np.isin(codes, list(meanings)) & ~np.isnan(codes)]):
        found = some_of(f"{code:g}" for code in np.unique(strange))
        warn(f"{name} has {counted(len(strange), 'label')} of no known event ({found}), read as unknown.")
    return events


def worded_events(words: pd.Series, name: str, cure: str = _BY_CODES) -> Int8[np.ndarray, " T"]:
    """From the names in `EVENTS`, in any letter case."""
    places, distinct = pd.factorize(words.fillna(""))
    spelt = [_SPELLINGS.get(word, word) for word in (str(word).strip().casefold() for word in distinct)]
    if strange := [word for word in spelt if word and word not in EVENTS]:
        warn(f"{name} has labels of no known event ({some_of(strange)}), read as unknown. {cure}")
    return np.array([EVENTS.index(word) if word in EVENTS else UNKNOWN for word in spelt], np.int8)[places]


def of_either_eye(eyes: Sequence[Int8[np.ndarray, " T"]]) -> Int8[np.ndarray, " T"]:
    """A saccade of either eye counts, and a blink only where no eye sees."""
    events = np.maximum.reduce(eyes)
    for event in map(EVENTS.index, ("blink", "fixation", "saccade")):
        events[np.any([eye == event for eye in eyes], 0)] = event
    return events


def with_events(recording: Recording, coder: str, events: Int8[np.ndarray, " T"]) -> Recording:
    """A tracker that marks only fixations or blinks says nothing of where the saccades are."""
    if (events == UNKNOWN).all():
        return recording
    saccades = events == EVENTS.index("saccade")
    in_saccade = saccades if saccades.any() else recording.in_saccade
    return dataclasses.replace(recording, events={**recording.events, coder: events}, in_saccade=in_saccade)
