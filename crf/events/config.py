"""The settings of a run on gaze events."""

from typing import Literal

from pydantic import Field

from crf.segmenting.config import SegmentingConfig
from qlayers.files.sections import Section
from qlayers.gaze.settings import GazeSettings


class LabelsConfig(Section):
    coder: str = ""
    """Whose labels count: final, 1 or 2 in GazeCom; RA or MN in Lund; or tracker (default: final, RA or tracker)."""


class InputsConfig(Section):
    rate: float = Field(default=0, ge=0, le=5000)
    """The model's frames a second; 0 takes the commonest rate of the data, and at most 500."""
    scales: int = Field(default=6, ge=0, le=6)
    """Velocities span 1, 2, 4 and so on frames to either side: this many of them."""


class SimulatorConfig(Section):
    people: int = Field(default=40, ge=1)
    """Simulated people."""
    seconds: float = Field(default=10, ge=1, le=1e5)
    """Seconds of gaze from each."""
    rate: float = Field(default=250, ge=10, le=5000)
    """Their samples a second."""


class EventsConfig(GazeSettings, SegmentingConfig):
    default_recipe = "events"
    data_help = "a folder of recordings, one recording or a manifest"
    result_rows = ("event", "path", "file")
    task: Literal["events"] = "events"
    labels: LabelsConfig = LabelsConfig()
    inputs: InputsConfig = InputsConfig()
    simulator: SimulatorConfig = SimulatorConfig()
