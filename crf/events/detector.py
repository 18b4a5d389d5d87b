"""A model as it meets new recordings: the ready one, or a user's own."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from crf.events.adaptive import AdaptiveFront
from crf.events.config import EventsConfig
from crf.events.front import GazeFront, typical_step
from crf.events.gaps import across_gaps, with_blinks, with_saccades_between, without_short
from crf.events.pursuit import with_own_prior
from crf.events.ready.weights import ready_model
from crf.events.rules import EventRules
from crf.events.scale import degrees_per_unit
from crf.events.screening import screened
from crf.events.table import event_table, sample_table
from crf.events.task import EventsTask
from crf.segmenting.labelling import Labelling
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import UNKNOWN, Signal
from crf.segmenting.windows import Decoded
from qlayers.files.errors import InputError, counted, only_if, some_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.geometry import require_degrees, way_to_degrees
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.screen import DEGREES, FRACTIONS, PIXELS
from qlayers.gaze.settings import DEFAULT_SETTINGS, GazeSettings
from qlayers.runs.run import Run

EventsRun: TypeAlias = PathLike | Run[EventsConfig, Segmenter]
_UNLIKE = 4  # times the noise of a model's training data


class Found(NamedTuple):
    """
    Attributes:
        recording: as it was read.
        degrees: what a unit of it was taken to be, if it has no geometry.
        doubts: why its events are not to be trusted.
        lead_in: as `event_table` takes it.
    """

    recording: Recording
    signal: Signal
    labelling: Labelling
    degrees: float
    doubts: list[str]
    lead_in: bool

    def events(self, names: Sequence[str]) -> pd.DataFrame:
        return event_table(self.recording, self.signal, self.labelling, names, lead_in=self.lead_in)

    def samples(self, names: Sequence[str]) -> pd.DataFrame:
        return sample_table(self.recording, self.signal, self.labelling, names)


@dataclasses.dataclass(frozen=True)
class Detector:
    """`folder` is the run that it comes from. The ready detector has none."""

    model: Segmenter
    reading: GazeSettings = DEFAULT_SETTINGS
    folder: Path | None = None
    simulated: bool = False

    @classmethod
    def of(cls, run: EventsRun | None) -> Self:
        if run is None:
            return cls(ready_model())
        run = EventsTask.opened(run)
        return cls(run.model, run.config, run.path, run.metrics["simulated"])

    @property
    def front(self) -> AdaptiveFront | GazeFront:
        assert isinstance(self.model.front, AdaptiveFront | GazeFront)
        return self.model.front

    @property
    def heading(self) -> str:
        return f"Model: {self.folder or 'the ready detector'}{only_if(self.simulated, ', trained on simulated data')}."

    def find(self, recordings: Sequence[Recording], rules: EventRules) -> list[Found]:
        guesses = _guessed_degrees(recordings) if self.folder is None else {}
        prepared = [self._prepared(each, guesses.get(each)) for each in recordings]
        decoded = self._decoded([signal for signal, *_ in prepared], [each.rate for each in recordings], rules)
        found = []
        for recording, (signal, unusable, degrees, doubts) in zip(recordings, prepared, strict=True):
            labelling = self._labelling(signal, decoded.pop(signal), rules)
            labelling = labelling._replace(labels=np.where(unusable, UNKNOWN, labelling.labels))
            labelling = without_short(labelling, signal, rules.shortest)
            found.append(Found(recording, signal, labelling, degrees, doubts, isinstance(self.front, AdaptiveFront)))
        return found

    def _labelling(self, signal: Signal, decoded: Decoded, rules: EventRules) -> Labelling:
        """A model with the plain front end labels just as it did when it was stored."""
        names, labelling = self.model.names, Labelling.of(signal, decoded)
        if isinstance(self.front, GazeFront):
            return across_gaps(labelling, signal, names)
        if "saccade" in names:
            labelling = with_saccades_between(labelling, signal, decoded, names.index("saccade"))
        labelling = across_gaps(labelling, signal, names)
        has_blinks = "blink" in names and names.index("blink") not in rules.left_out
        return with_blinks(labelling, signal, names.index("blink")) if has_blinks else labelling

    def _decoded(self, signals: Sequence[Signal], rates: Sequence[float], rules: EventRules) -> dict[Signal, Decoded]:
        by_rules, decoded = defaultdict(list), {}
        for signal, rate in zip(signals, rates, strict=True):
            by_rules[rules.in_frames(self.front.rate, rate)].append(signal)
        for in_frames, alike in by_rules.items():
            for signal, own in zip(alike, dataclasses.replace(self.model, rules=in_frames).segment(alike), strict=True):
                seen = np.isfinite(signal.values[:, 0])
                decoded[signal] = own if self.folder else with_own_prior(own, seen, self.front.rate, in_frames)
        return decoded

    def _prepared(self, recording: Recording, guess: float | None) -> tuple[Signal, np.ndarray, float, list[str]]:
        """What the model sees, the rows that are kept from it, the degrees in a unit, and what speaks against it."""
        front, converted = self.front, recording if guess else self._in_own_units(recording)
        if isinstance(front, GazeFront):
            signal = front.signal(converted)
            is_noisy = typical_step([signal]) > _UNLIKE * front.step
            unlike = {
                f"it has under half of the model's {front.rate:g} Hz": 2 * recording.rate < front.rate,
                f"it has over {_UNLIKE} times the noise of the training data": is_noisy,
            }
            return signal, np.zeros(len(signal.frames), bool), np.nan, [doubt for doubt in unlike if unlike[doubt]]
        position = mean_gaze(converted) * np.float32(guess or 1)
        has_scale = recording.units in (DEGREES, PIXELS, FRACTIONS)
        unusable, doubts = screened(position * front.degrees, recording.rate, has_scale=has_scale)
        position[unusable] = np.nan
        signal = front.signal(dataclasses.replace(converted, samples=position, channels=MEAN_GAZE))
        return signal, unusable, guess or front.degrees, doubts

    def _in_own_units(self, recording: Recording) -> Recording:
        if self.front.in_degrees:
            require_degrees(recording)
            return in_degrees(recording)
        if recording.units != self.front.units:
            raise InputError(
                f"this is in {recording.units}, but the model was trained on a tracker's own units, "
                f"{self.front.units}. Train one with the geometry.",
                recording.path,
            )
        return recording


def _guessed_degrees(recordings: Sequence[Recording]) -> dict[Recording, float]:
    """For those without geometry. The trials of a file share one guess."""
    files, guesses = defaultdict(list), dict[Recording, float]()
    for recording in filter(way_to_degrees, recordings):
        files[recording.path, recording.units].append(recording)
    for (_, units), trials in files.items():
        width = trials[0].geometry.get("width_px", 0)
        guesses |= dict.fromkeys(trials, degrees_per_unit(list(map(mean_gaze, trials)), trials[0].rate, units, width))
    for units in dict.fromkeys(units for _, units in files):
        paths = [path for path, own in files if own == units]
        warn(
            f"without the screen's geometry, sizes and speeds are in {units}, and pursuit is less reliable, for "
            f"{counted(len(paths), 'file')} ({some_of(paths, 2)}). {way_to_degrees(files[paths[0], units][0])}"
        )
    return guesses
