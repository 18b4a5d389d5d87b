"""The settings of a relevance run."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, model_validator

from crf.relevance.columns import FEATURES, LABELS
from qlayers.files.errors import suggestion
from qlayers.files.sections import Section, as_list
from qlayers.runs.config import Names, RunConfig, TrainingConfig


class FeaturesConfig(Section):
    sum: Names = ()
    """Features to add up over a visit, a run of rows on one title, in place of their usual summary."""
    mean: Names = ()
    """Features to average over a visit."""
    max: Names = ()
    """Features to take a visit's maximum of."""
    log: bool = True
    """Take sign(x) log(1 + |x|) of the 22 features before a visit's rows are joined."""
    reading: bool = False
    """In place of the 22 features by visit, describe each title by the order and depth of reading."""

    @model_validator(mode="after")
    def _names_are_features(self) -> Self:
        names = [*self.sum, *self.mean, *self.max]
        if self.reading and (names or not self.log):
            raise ValueError("sum, mean, max and log are for the 22 features, so leave them out or set reading = false")
        for name in names:
            if name not in FEATURES:
                raise ValueError(f"there is no feature {name}. {suggestion(name, FEATURES).rstrip('.')}")
            if names.count(name) > 1:
                raise ValueError(f"{name} has two reductions, so remove one")
        return self

    def reductions(self) -> dict[str, str]:
        return FEATURES | {name: kind for kind in ("sum", "mean", "max") for name in getattr(self, kind)}


class ModelConfig(Section):
    kind: Literal["crf", "hmm", "vote"] = "crf"
    """crf; hmm, with diagonal Gaussians fitted by counting; or a vote of members."""
    states_per_label: int = Field(default=1, ge=1, le=3)
    """States for each label: 1; 2 for first and later visits; or 3 for first, intermediate and last visits."""
    modes: int = Field(default=1, ge=1, le=8)
    """The number of hidden sub-states, or modes, of each state."""
    transitions: bool = False
    """Score the change of state from one visit to the next."""
    tied_training: bool = False
    """Require all visits to a title to share one label in training too, and not only in prediction."""
    label_counts: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_list)] = ()
    """The most irrelevant, relevant and correct titles of an assignment, such as 5,4,1."""
    decoding: Literal["best_path", "by_title"] = "best_path"
    """best_path is the likeliest joint labelling; by_title is each title's likeliest, and may exceed label_counts."""
    regularisation: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_list)] = Field(
        default=(1e-3, 1e-2, 1e-1), min_length=1
    )
    """Weights of the L2 penalty to try."""
    choose_by: Literal["likelihood", "accuracy"] = "likelihood"
    """What picks the penalty on validation data: likelihood, or accuracy over segments."""
    members: Names = ()
    """The recipes that vote."""

    @model_validator(mode="after")
    def _fields_fit_together(self) -> Self:
        if len(self.label_counts) not in (0, len(LABELS)):
            raise ValueError("label_counts needs three numbers, such as 5,4,1")
        if self.kind == "hmm" and (self.modes > 1 or self.tied_training or not self.transitions):
            raise ValueError("an hmm needs transitions = true, modes = 1 and tied_training = false")
        if len(set(self.members)) < 2 if self.kind == "vote" else self.members:
            raise ValueError("a vote needs kind = vote and two or more members")
        return self


class StudyConfig(Section):
    models: Names = ()
    """Recipes to run and compare, with this one's features, regularisation and training settings."""
    main: str = ""
    """Which of them gives the run's accuracy and is applied by default (default: the first)."""

    @model_validator(mode="after")
    def _main_is_a_model(self) -> Self:
        if self.main and self.main not in self.models:
            raise ValueError(f"main is {self.main}, so list it in models or change it")
        return self


class RelevanceTrainingConfig(TrainingConfig):
    steps: int = Field(default=100, ge=0, lt=2**31)
    """Stop after this many gradient steps, each on all training assignments; 0 sets no limit."""
    learning_rate: float = Field(default=0.1, gt=0)
    """Adam's learning rate at the first step."""
    evaluations: int = Field(default=10, ge=1)
    """How many times to score the validation data."""
    inner_folds: int = Field(default=4, ge=2)
    """Folds of the training data that choose the regularisation, if the split has no validation part."""


class SimulatorConfig(Section):
    assignments: int = Field(default=300, ge=1)
    """Simulated assignments."""


class RelevanceConfig(RunConfig):
    default_recipe = "9NL"
    data_help = "the eye movement challenge's table"
    result_rows = ("title", "assgNo", "assignment")
    task: Literal["relevance"] = "relevance"
    features: FeaturesConfig = FeaturesConfig()
    model: ModelConfig = ModelConfig()
    study: StudyConfig = StudyConfig()
    training: RelevanceTrainingConfig = RelevanceTrainingConfig()
    simulator: SimulatorConfig = SimulatorConfig()
