"""The settings of a biometrics run."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from qlayers.files.sections import Section, as_list
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.config import Precision, RunConfig, TrainingConfig

DEFAULT_FAR = 0.01
ScalingMethod = Literal["zscore", "maximum", "motion"]


class InputsConfig(Section):
    channels: Literal["all", "mean-gaze"] = "all"
    """Which channels to use: all that were recorded, or mean-gaze, only the position averaged over the eyes."""
    rate: float = Field(default=0.0, ge=0, le=5000)
    """Resample to this many samples a second; 0 takes the lowest rate in the data."""
    scaling: ScalingMethod = "zscore"
    """motion (changes over time, differences between the eyes), or the raw channels scaled by zscore or maximum."""
    mask_missing: bool = True
    """Keep samples where both eyes are missing out of the pooling."""
    min_stimuli: int = Field(default=0, ge=0)
    """Leave out people who saw fewer stimuli than this."""
    validation_share: float = Field(default=0.1, gt=0, le=0.5)
    """The share of training data held out for validation; of all data, in identification without --splits."""


class NetworkConfig(Section):
    architecture: Literal["wide", "table1", "table1-pooled", "gru"] = "table1"
    """wide (one layer of filters), table1 (the paper's 16 layers), table1-pooled (with max pooling between) or gru."""
    filters: int = Field(default=512, ge=1, le=2048)
    """The number of random filters in wide and in verify. network.saccades takes four random features for each."""
    aggregation: Literal["quantile", "maximum", "average", "wang", "sedighi"] = "quantile"
    """The pooling over time: quantile, maximum, average, or the learned histograms of wang or sedighi."""
    quantiles: int = Field(default=16, ge=1, le=1024)
    """The number of quantiles taken of each filter, M in the paper."""
    band: int = Field(default=1, ge=1)
    """How many neighbouring quantiles the wide network averages into one feature."""
    bins: int = Field(default=8, ge=1, le=1024)
    """The number of histogram bins for each filter, with wang or sedighi."""
    initial_levels: Literal["centred", "upper"] = "centred"
    """Where the M quantile levels start: centred, at (m - 1/2) / M; or upper, at m / M."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """The dropout rate before the dense layer."""
    beta_penalty: float = Field(default=1.0, ge=0)
    """The weight of the L2 penalty on beta, the learned parameter of the paper's activation function."""
    head: Literal["gradient", "discriminant", "discriminant-only"] = "gradient"
    """How the classifier is fitted: gradient; discriminant, a linear one after gradient steps; or discriminant-only."""
    window_seconds: float = Field(default=10.0, gt=0)
    """The length of the windows that the discriminant is fitted on."""
    discount_sittings: bool = False
    """Correct the discriminant for differences between recording sessions, if that helps on validation data."""
    saccades: bool = False
    """Add a second classifier, on the velocity profiles of single saccades. Validation data chooses its weight."""

    @model_validator(mode="after")
    def _bands_are_whole(self) -> Self:
        if self.quantiles % self.band:
            raise ValueError(f"band ({self.band}) must divide quantiles ({self.quantiles}), so change one of them")
        return self


class BiometricsTrainingConfig(TrainingConfig):
    batch_size: int = Field(default=32, ge=1)
    """The number of crops, recordings or groups of saccades in a gradient step."""
    crop: int = Field(default=200, ge=0)
    """The length in samples of a crop, a random piece of a recording; 0 trains on whole recordings."""
    level_rate: float = Field(default=1.0, ge=0)
    """The learning rate of a quantile layer's levels, as a multiple of learning_rate; 0 keeps them fixed."""


class SimulatorConfig(Section):
    people: int = Field(default=12, ge=2)
    """Simulated people."""
    videos: int = Field(default=20, ge=1)
    """Simulated videos, which everybody watches."""
    seconds: float = Field(default=20.0, ge=1)
    """The length of the longest simulated video."""
    rate: float = Field(default=30.0, ge=5, le=5000)
    """Simulated samples a second."""


class VerificationConfig(Section):
    comparison: Literal["cosine", "wasserstein"] = "cosine"
    """How gaze is compared: by the cosine of averaged embeddings, or the wasserstein distance of quantile functions."""
    normalise: bool = True
    """Normalise each score by the scores that its two recordings get with the training people."""
    dimensions: int = Field(default=96, ge=1, le=2048)
    """The size of each half of verify's embedding: that from its filters, and that from its saccades."""
    members: int = Field(default=3, ge=1, le=16)
    """The number of saccade networks in verify's ensemble."""
    group: int = Field(default=6, ge=2)
    """How many saccades (verify) or crops (ekyt) of one person are drawn together."""


class StudyConfig(Section):
    budget: NonNegativeFloat | Literal["paper"] = 0.0
    """Above 0, run every method of the paper with this multiple of the training steps; paper takes its schedule."""
    learning_rates: Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_list)] = Field(
        default=(3e-4, 1e-3, 3e-3), min_length=1
    )
    """The learning rates that each network of the study tries."""
    sizes: Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], BeforeValidator(as_list)] = Field(
        default=(4, 8, 16, 32), min_length=1
    )
    """The numbers of quantiles or histogram bins, M, that the study tries."""
    seeds: int = Field(default=3, ge=1)
    """With how many seeds the study compares quantile, maximum and average pooling."""


class BiometricsConfig(GazeSettings, RunConfig):
    default_recipe, demo_recipe = "default", "demo"
    data_help = "a folder of recordings, one file, or a manifest: a CSV with the columns path and subject"
    text_columns = ("predicted_subject", "enrolled_subject")
    task: Literal["biometrics"] = "biometrics"
    method: Literal["network", "kinnunen", "landwehr", "abdelwahab", "holland", "rigas", "verify", "ekyt"] = "network"
    """To identify: network, kinnunen, landwehr, abdelwahab, holland or rigas. To verify new people: verify or ekyt."""
    precision: Precision = "float32"
    inputs: InputsConfig = InputsConfig()
    network: NetworkConfig = NetworkConfig()
    training: BiometricsTrainingConfig = BiometricsTrainingConfig()
    verification: VerificationConfig = VerificationConfig()
    simulator: SimulatorConfig = SimulatorConfig()
    study: StudyConfig = StudyConfig()

    @model_validator(mode="after")
    def _fields_fit_together(self) -> Self:
        chosen = (self.method, self.network.architecture, self.network.aggregation, self.network.head)
        if self.study.budget and chosen != ("network", "table1", "quantile", "gradient"):
            raise ValueError("a study chooses the method and the network itself, so start from --config study")
        needs_quantiles = self.method == "verify" or (self.verifies and self.verification.comparison == "wasserstein")
        if needs_quantiles and self.network.aggregation != "quantile":
            raise ValueError("verify and wasserstein need quantiles, so set network.aggregation to quantile")
        if self.method == "ekyt" and self.training.batch_size < 2 * self.verification.group:
            raise ValueError("a batch of ekyt needs two people, so raise training.batch_size to two groups or more")
        return self

    @property
    def verifies(self) -> bool:
        """Whether the model is for people whom it has never seen."""
        return self.method in ("verify", "ekyt")

    @property
    def is_classical(self) -> bool:
        return self.method != "network" and not self.verifies

    @property
    def needs_events(self) -> bool:
        return self.is_classical and self.method != "kinnunen"

    @property
    def goes_on_by_itself(self) -> bool:
        return bool(self.study.budget)
