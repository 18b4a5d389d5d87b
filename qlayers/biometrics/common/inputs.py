"""What a model takes in, and how any recording is brought into that form."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from qlayers.biometrics.config import BiometricsConfig
from qlayers.files.errors import InputError, NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import note, warn
from qlayers.gaze.channels import column, in_degrees, measured
from qlayers.gaze.clock import same_rate
from qlayers.gaze.events import find_events
from qlayers.gaze.geometry import require_degrees
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Exported, Recording
from qlayers.gaze.resampling import resample
from qlayers.gaze.screen import DEGREES, PIXELS, UNKNOWN_UNITS
from qlayers.runs.splitting import Fold

_FEWEST_SACCADES = 20


@dataclasses.dataclass(frozen=True)
class Inputs:
    """
    Attributes:
        needed: the channels that every recording of the run had. The model has learned to do without the others.
        in_degrees: positions are converted to degrees of visual angle. Otherwise they are in `units`.
        events: where fixations and saccades come from: `tracker`, `threshold`, or nowhere if none are needed.
        has_true_rate: otherwise `rate` may be that of a tracker's commonest step, as 250 Hz for Pupil Invisible's 200.
    """

    rate: Annotated[float, Field(gt=0, le=1e5)]
    channels: Annotated[list[str], Field(min_length=1)]
    needed: list[str]
    in_degrees: bool = False
    events: str = ""
    units: str = PIXELS
    has_true_rate: bool = False

    @classmethod
    def choose(cls, fold: Fold[Recording], config: BiometricsConfig) -> Self:
        """Raises `NotTrainableError` if the recordings do not suit the method.

        The test part only has a say in the rate, and in which channels are needed.
        """
        training, recordings = fold.train, fold.items
        if config.is_classical or config.inputs.channels == "mean-gaze":
            channels = list(MEAN_GAZE)
        else:
            _refuse_mixed_channels(recordings)
            in_training = set().union(*map(measured, training))
            channels = [name for name in training[0].channels if name in in_training]
        everywhere = set(channels).intersection(*map(measured, recordings))
        # The lowest rate, because samples made up by interpolation would give a slower recording away.
        rate = config.inputs.rate or min(recording.rate for recording in recordings)
        events = ""
        if config.needs_events:
            events = "tracker" if all(recording.in_saccade is not None for recording in recordings) else "threshold"
        units = {recording.units for recording in recordings}
        degrees = events == "threshold" or config.method == "ekyt" or DEGREES in units or len(units) > 1
        inputs = cls(
            rate,
            channels,
            [name for name in channels if name in everywhere],
            degrees,
            events,
            DEGREES if degrees else units.pop(),
            has_true_rate=True,
        )
        inputs.check(recordings, NotTrainableError)
        if events:
            _refuse_few_saccades(map(inputs, training), config.method)
        return inputs

    def __call__(self, recording: Recording) -> Recording:
        recording = resample(recording, self.rate, repeating=self._was_mistaken_about(recording))
        if self.in_degrees:
            recording = in_degrees(recording)
        if recording.channels == tuple(self.channels):
            samples = np.ascontiguousarray(recording.samples)  # no copy, so what is mapped stays so
        else:
            samples = np.column_stack([column(recording, name) for name in self.channels])
        in_saccade = recording.in_saccade if self.events == "tracker" else None
        return dataclasses.replace(recording, samples=samples, channels=tuple(self.channels), in_saccade=in_saccade)

    def is_too_slow(self, recording: Recording) -> bool:
        is_slower = recording.rate < self.rate and not same_rate(recording.rate, self.rate)
        return is_slower and not self._was_mistaken_about(recording)

    def _was_mistaken_about(self, recording: Recording) -> bool:
        """Such a model has learned from this tracker's gaze with rows repeated, and must get it so again."""
        mistaken = recording.median_rate if isinstance(recording, Exported) and not self.has_true_rate else 0
        return mistaken > self.rate or same_rate(mistaken, self.rate)

    def of_all(self, recordings: Iterable[Recording]) -> list[Recording]:
        """For more recordings than may fit in memory."""
        overflow = Overflow()
        return [overflow.fields_of(self(recording)) for recording in recordings]

    def check(self, recordings: Sequence[Recording], error: type[InputError] = InputError) -> None:
        for recording in recordings:
            has = measured(recording)
            if lacking := [name for name in self.needed if name not in has]:
                raise error(
                    f"the model needs the channel{only_if(lacking[1:], 's')} {', '.join(lacking)}, which this "
                    "recording lacks. Give one like those of training, or train with --inputs.channels mean-gaze.",
                    recording.path,
                )
            if self.in_degrees:
                require_degrees(recording, error)
            elif recording.units != self.units:
                raise error(
                    f"the model was trained on {self.units}, but the recording is in {recording.units}. Give a "
                    "recording like those of training, or train on recordings like this one."
                    + only_if(UNKNOWN_UNITS in (self.units, recording.units), " A table's units are --columns.units."),
                    recording.path,
                )
            if self.events == "tracker" and recording.in_saccade is None:
                raise error(
                    "this model takes saccades from the tracker's labels, which the recording lacks. Give a recording "
                    "like those of training, or train on recordings like this one.",
                    recording.path,
                )

    def note_resampling(self, recordings: Sequence[Recording]) -> None:
        if faster := [each for each in recordings if each.rate > self.rate and not same_rate(each.rate, self.rate)]:
            note(f"Resampled {counted(len(faster), 'recording')} down to {self.rate:g} Hz.")
        if slower := [each.path for each in recordings if self.is_too_slow(each)]:
            warn(
                f"interpolated {counted(len(slower), 'recording')} up to the model's {self.rate:g} Hz. They "
                f"lack its finest detail, and that can decide who is named: {some_of(slower)}"
            )


def _refuse_mixed_channels(recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        if recording.channels != recordings[0].channels:
            raise NotTrainableError(
                f"its channels are {', '.join(recording.channels)}, but those of {recordings[0].path} are "
                f"{', '.join(recordings[0].channels)}. Use one kind of file, or add --inputs.channels mean-gaze.",
                recording.path,
            )


def _refuse_few_saccades(training: Iterable[Recording], method: str) -> None:
    found = 0
    for events in map(find_events, training):
        moved = events.jumps(events.saccades).any(1)
        found += np.isin(events.saccades[moved, 1], events.fixations[:, 0]).sum()
        if found >= _FEWEST_SACCADES:
            return
    raise NotTrainableError(
        f"{method} needs {_FEWEST_SACCADES} saccades that lead to a fixation, but the training data has {found}. "
        "Check its event labels or screen geometry, add data, or choose another method."
    )
