"""The one type that every reader returns."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Int8

from qlayers.files.errors import FRAME, InputError
from qlayers.files.text import composed
from qlayers.gaze.names import LABELS
from qlayers.gaze.screen import DEGREES, PIXELS, Screen


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """Samples of one person's gaze, with NaN where one is missing. They are evenly spaced, unless `times` is given.

    Attributes:
        rate: samples a second.
        path: the file, as named from the data folder or in the manifest.
        first: how many samples of the file come before these.
        origin: a hash of the whole file's samples, which a copy or a cut of it keeps.
        in_saccade: where the tracker itself marked a saccade, if the file says.
        screen: the geometry, if the file and the settings give all that degrees need.
        in_degrees: positions are degrees of visual angle, not pixels.
        events: by coder, each sample's index into `labels.EVENTS`, or -1 where it is unknown.
        times: the time of each of a file's rows, in seconds from the first.
        own_units: what positions are unless `in_degrees`: pixels, fractions of the screen, or something else.
        geometry: the fields of `screen` that are known, even if others are not.
        format: what kind of file this was read from.
        trial: what the file's column of trials calls it, or else its number in the file, from 1.
    """

    samples: Float[np.ndarray, "T channels"]
    channels: tuple[str, ...]
    rate: float
    path: str
    subject: str
    stimulus: str = ""
    session: str = ""
    day: str = ""
    _: dataclasses.KW_ONLY
    first: int = 0
    origin: str = ""
    in_saccade: Bool[np.ndarray, " T"] | None = None
    screen: Screen | None = None
    in_degrees: bool = False
    events: Mapping[str, Int8[np.ndarray, " T"]] = dataclasses.field(default_factory=dict)
    times: Float[np.ndarray, " T"] | None = None
    own_units: str = PIXELS
    geometry: Mapping[str, float] = dataclasses.field(default_factory=dict)
    format: str = ""
    trial: str = ""

    def __post_init__(self) -> None:
        for label in LABELS:
            object.__setattr__(self, label, composed(getattr(self, label)))
        object.__setattr__(self, "origin", self.origin or self.digest)

    @property
    def units(self) -> str:
        return DEGREES if self.in_degrees else self.own_units

    @property
    def start(self) -> float:
        return self.first / self.rate if self.times is None or not len(self.times) else float(self.times[0])

    @property
    def end(self) -> float:
        if self.times is None or not len(self.times):
            return (self.first + len(self.samples)) / self.rate
        return float(self.times[-1]) + 1 / self.rate

    @property
    def seconds(self) -> Float[np.ndarray, " T"]:
        """The time of each sample, from the beginning of the file."""
        return (self.first + np.arange(len(self.samples))) / self.rate if self.times is None else self.times

    @property
    def has_gaze(self) -> bool:
        return not np.isnan(self.samples).all()

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(np.ascontiguousarray(self.samples).data).hexdigest()

    def cut(self, start: float, end: float) -> Self:
        """What lies between two times, in seconds from the beginning of the file."""
        if self.times is None:
            span = [round(min(max(time, self.start), self.end) * self.rate) - self.first for time in (start, end)]
        else:
            span = np.searchsorted(self.times, np.array([start, end]) - 0.5 / self.rate).tolist()
        return dataclasses.replace(self.take(slice(*span)), first=self.first + span[0])

    def take(self, rows: slice | Int[np.ndarray, " kept"]) -> Self:
        """Some samples, with all that is known of each."""
        return dataclasses.replace(
            self,
            samples=self.samples[rows],
            in_saccade=None if self.in_saccade is None else self.in_saccade[rows],
            events={coder: events[rows] for coder, events in self.events.items()},
            times=None if self.times is None else self.times[rows],
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Exported(Recording):
    """A recording from a tracker's export or a table, with what else that says of the whole file.

    Attributes:
        run_start: the time of the file's first sample on the clock of the experiment's run, in seconds.
        median_rate: the rate of its commonest step, which a stored model may have taken for its rate.
        messages: how many there are, and `message_words` some that they begin with.
    """

    run_start: float = 0.0
    median_rate: float = 0.0
    messages: int = 0
    message_words: str = ""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Recordings, and the folder or file that named them, if one did."""

    recordings: list[Recording]
    source: Path | None

    @property
    def simulated(self) -> bool:
        return all(map(is_simulated, self.recordings))

    def locate(self, path: str) -> Path:
        """The file that a recording's `path` stands for."""
        if self.source is None:
            return Path(path).resolve()
        return ((self.source if self.source.is_dir() else self.source.parent) / path).resolve()


# Recordings by the name of their part or fold.
Parts = dict[str, list[Recording]]


def is_simulated(recording: Recording) -> bool:
    return recording.format in ("", FRAME) and recording.path.startswith("simulated/")


def run_start(recording: Recording) -> float:
    """BIDS counts from the start of the run, which need not be the first sample."""
    return recording.run_start if isinstance(recording, Exported) else 0.0


def keys_of(recording: Recording) -> dict[str, Any]:
    """The columns that name it in a table."""
    return {name: getattr(recording, name) for name in ("path", "subject", "stimulus", "session", "start", "end")}


def cut_as_asked(recording: Recording, start: float, end: float, path: Path | str, line: int) -> Recording:
    """Cuts out the span that a row of a user's table asks for."""
    span = recording.cut(start, end)
    if start < 0 or not span.has_gaze:
        raise InputError(
            f"{recording.path} has no gaze from {start:g} to {end:g} s; it lasts until {recording.end:.1f} s. "
            "Give start and end in seconds from the beginning of the file.",
            path,
            line,
        )
    return span
