"""The settings that every task has. A recipe's TOML tables are these sections, and each field is a flag."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from qlayers.files.paths import given_path
from qlayers.files.sections import Section, as_list

IN_MEMORY = "(in memory)"  # stands in a config for a DataFrame
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    Field(description="What the convolutions compute in: float32, or bfloat16 for a GPU or TPU. All else is float32."),
]


def _from_any_folder(path: str, info: ValidationInfo) -> str:
    return path if path in ("", IN_MEMORY) else str(given_path(path, f"--labels.{info.field_name}").absolute())


# A field of `[labels]` that names a table. It is stored absolute, so that a run resumes from any folder.
LabelsPath = Annotated[str, AfterValidator(_from_any_folder)]


class TrainingConfig(Section):
    steps: int = Field(default=1000, ge=0, lt=2**31)
    """Stop after this many gradient steps; 0 sets no limit."""
    epochs: int = Field(default=0, ge=0)
    """Stop after this many passes over the training data; 0 sets no limit."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's highest learning rate."""
    schedule: Literal["cosine", "constant", "one-cycle"] = "cosine"
    """The learning rate's schedule: cosine, down to 0; constant; or one-cycle, up for 30% of the steps and down."""
    weight_decay: float = Field(default=0.0, ge=0)
    """AdamW's decay of the weights."""
    max_gradient: float = Field(default=0.0, ge=0)
    """Clip the gradient to this norm; 0 sets no limit."""
    evaluations: int = Field(default=20, ge=1)
    """How many times to score the validation data."""
    checkpoint_seconds: float = Field(default=15.0, ge=0)
    """The seconds between checkpoints, from which --resume continues."""

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not self.steps and not self.epochs:
            raise ValueError("steps and epochs are both 0, so set one of them")
        return self

    def total_steps(self, steps_per_epoch: int) -> int:
        return min(limit for limit in (self.steps, self.epochs * steps_per_epoch) if limit)


class RunConfig(Section):
    default_recipe: ClassVar[str]
    demo_recipe: ClassVar[str] = ""  # what simulated data gets, if that is another
    data_help: ClassVar[str] = "a table"
    # What a row of `apply`'s result is, the column that groups the rows, and what such a group is.
    result_rows: ClassVar[tuple[str, str, str]] = ("row", "", "")
    # The fields that name a table, for which a program may give a DataFrame.
    table_fields: ClassVar[tuple[str, ...]] = ()
    # The task's own columns of predictions.csv that hold names, however much these look like numbers.
    text_columns: ClassVar[tuple[str, ...]] = ()
    task: str
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed for the split, the simulated data, the first weights and the batches."""

    @property
    def goes_on_by_itself(self) -> bool:
        """Whether the same command again resumes the run, without being asked to."""
        return False
