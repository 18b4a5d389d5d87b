"""The settings of a run on gaze events."""

from typing import Literal

from pydantic import Field

from crf.segmenting.config import SegmentingConfig
from qlayers.files.sections import Section
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.config import LabelsPath

_ALL_SCALES = 6


class LabelsConfig(Section):
    coder: str = ""
    """Whose labels count: final, 1 or 2 in GazeCom; RA or MN in Lund; or tracker (default: final, RA or tracker)."""
    intervals: LabelsPath = ""
    """A table of your own labels, with a row for each event: onset, duration, trial_type and the recording's path."""


class InputsConfig(Section):
    rate: float = Field(default=0, ge=0, le=5000)
    """The sampling rate that the model works at, in Hz; 0 takes the commonest rate of the data, and at most 500."""
    any_tracker: bool = False
    """Make the model robust to other trackers: measure speed against the noise, and train on degraded gaze too."""
    scales: int = Field(default=_ALL_SCALES, ge=0, le=_ALL_SCALES)
    """The number of time scales for velocity: 1, 2, 4 frames and so on. Fewer than 6 switches any_tracker off."""

    @property
    def adapts(self) -> bool:
        return self.any_tracker and self.scales == _ALL_SCALES


class TuningConfig(Section):
    from_ready: bool = False
    """Start from the weights of the built-in detector, as the recipe events-tuned does."""


class SimulatorConfig(Section):
    people: int = Field(default=40, ge=1)
    """Simulated people."""
    seconds: float = Field(default=10, ge=1, le=1e5)
    """Seconds of gaze from each."""
    rate: float = Field(default=250, ge=10, le=5000)
    """Their samples a second."""


class EventsConfig(GazeSettings, SegmentingConfig):
    default_recipe = "events"
    data_help = "a folder of recordings, one recording, or a manifest: a CSV that lists recordings"
    result_rows = ("event", "path", "file")
    table_fields = ("labels.intervals",)
    task: Literal["events"] = "events"
    labels: LabelsConfig = LabelsConfig()
    inputs: InputsConfig = InputsConfig()
    tuning: TuningConfig = TuningConfig()
    simulator: SimulatorConfig = SimulatorConfig()
