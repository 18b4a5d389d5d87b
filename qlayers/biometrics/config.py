"""The settings of a biometrics run."""

from typing import Literal

from pydantic import Field

from qlayers.gaze.scaling import Method
from qlayers.runs.config import RunConfig, Section, TrainingConfig


class InputsConfig(Section):
    scaling: Method = "zscore"
    """zscore, by the training data, or maximum, of each channel in each recording."""
    mask_missing: bool = True
    """Keep samples where both eyes are missing out of the pooling."""
    min_videos: int = Field(default=0, ge=0)
    """Leave out people who saw fewer videos."""
    validation_share: float = Field(default=0.1, gt=0, le=0.5)
    """How much of the training data to hold out, if the split has no validation part."""


class NetworkConfig(Section):
    quantiles: int = Field(default=16, ge=1, le=1024)
    """M, the number of levels per filter."""
    initial_levels: Literal["centred", "upper"] = "centred"
    """centred starts the levels at (m - 1/2) / M, and upper at m / M."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The dropout rate before the dense layer."""
    beta_penalty: float = Field(default=1.0, ge=0)
    """The weight of the L2 penalty on the activations' betas."""


class BiometricsTrainingConfig(TrainingConfig):
    batch_size: int = Field(default=32, ge=1)
    """Crops or recordings in a step."""
    crop: int = Field(default=200, ge=0)
    """The samples in a random crop; 0 trains on whole recordings."""


class SimulatorConfig(Section):
    people: int = Field(default=12, ge=2)
    """Simulated people."""
    videos: int = Field(default=20, ge=1)
    """Simulated videos, which everybody watches."""
    seconds: float = Field(default=20.0, ge=1)
    """The length of the longest simulated video."""


class BiometricsConfig(RunConfig):
    task: Literal["biometrics"] = "biometrics"
    inputs: InputsConfig = InputsConfig()
    network: NetworkConfig = NetworkConfig()
    training: BiometricsTrainingConfig = BiometricsTrainingConfig()
    simulator: SimulatorConfig = SimulatorConfig()
