"""The settings of a run on a table of features."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from crf.segmenting.config import SegmentingConfig
from qlayers.files.sections import Section, field_name
from qlayers.runs.config import LabelsPath, Names

MOST_LABELS, MOST_STRIDE = 200, 64
_CHOOSABLE = {
    "encoder": ("levels", "depth"),
    "model": ("max_duration", "decoding"),
    "features": ("scaling", "stride", "noise", "jitter"),
    "training": (
        "steps",
        "crop",
        "batch_frames",
        "balance",
        "learning_rate",
        "weight_decay",
        "max_gradient",
        "frame_loss",
    ),
}


class TableConfig(Section):
    sequence: str = ""
    """The column that names a row's sequence (default: sequence, sequence_id, seq_id, seq or id; else the file)."""
    label: str = "label"
    """The column of labels, if there is one."""
    time: str = "time"
    """The column of times, if there is one. It gives onsets and durations, and is no feature."""
    rate: float = Field(default=0.0, ge=0)
    """Rows a second, which give times to a table without a column of them; 0 gives none."""
    subject: str = "subject"
    """The column that says whose sequence it is, if there is one. Without --splits, nobody is in two parts."""
    features: Names = ()
    """The columns of features (default: all others)."""
    ignore: Names = ()
    """Columns to leave out."""


class LabelsConfig(Section):
    order: LabelsPath = ""
    """A second table, with each sequence's order of labels."""
    boundaries: bool = True
    """Learn from the boundaries in the table of orders, if it has any, as from intervals."""
    intervals: LabelsPath = ""
    """A second table, with a row for each labelled interval; or a folder with such a table for each recording."""
    unit: Literal["auto", "rows", "rows_from_1", "time", "elapsed"] = "auto"
    """What intervals count: rows from 0, rows_from_1, time as in its column, or time elapsed since the first row."""
    end: Literal["auto", "excluded", "included"] = "auto"
    """Whether the row at an interval's end is excluded or included; auto looks at how intervals meet."""
    background: str = ""
    """The label of the rows outside all intervals (default: other); unknown leaves them without one."""
    unknown: Names = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan")
    """What stands for an unknown label, as an empty cell does."""

    @field_validator("background", mode="before")
    @classmethod
    def _may_be_a_number(cls, label: object) -> object:
        return str(label) if isinstance(label, int) else label


class FeaturesConfig(Section):
    sum: Names = ()
    """Features to add up over a segment."""
    mean: Names = ()
    """Features to average over a segment, as are all that are not named."""
    max: Names = ()
    """Features to take a segment's maximum of."""
    noise: float = Field(default=0.3, ge=0)
    """Noise added in training, in standard deviations of each feature, so that few labels are not learned by heart."""
    scaling: Literal["zscore", "multiscale", "changes"] = "zscore"
    """What the model sees of a column: its zscore; multiscale, also its changes over up to 16 rows; or only changes."""
    stride: int = Field(default=1, ge=1, le=MOST_STRIDE)
    """Rows in a frame, the unit of the model's durations and context. It needs a scaling other than zscore."""
    jitter: float = Field(default=0.0, ge=0, le=1)
    """How much a column's gain and offset vary in training, in standard deviations. zscore has none."""

    @model_validator(mode="after")
    def _one_reduction_each(self) -> Self:
        names = [name.casefold() for name in (*self.sum, *self.mean, *self.max)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} has two reductions, so remove one")
        return self

    @property
    def reduces(self) -> bool:
        return bool(self.sum or self.mean or self.max)


class SimulatorConfig(Section):
    sequences: int = Field(default=60, ge=1)
    """Simulated sequences."""


class SignalConfig(SegmentingConfig):
    about_the_data = frozenset({"table"})
    default_recipe = "signal"
    data_help = "a table of features, or a folder with one for each recording"
    result_rows = ("segment", "sequence", "sequence")
    table_fields = ("labels.order", "labels.intervals")
    text_columns = ("sequence", "label")
    task: Literal["signal"] = "signal"
    choose: Names = ()
    """The fields that are chosen from the data, with labels by row. A field that you set leaves this list."""
    table: TableConfig = TableConfig()
    labels: LabelsConfig = LabelsConfig()
    features: FeaturesConfig = FeaturesConfig()
    simulator: SimulatorConfig = SimulatorConfig()

    @field_validator("choose")
    @classmethod
    def _can_be_chosen(cls, fields: Names) -> Names:
        known = [f"{section}.{name}" for section, names in _CHOOSABLE.items() for name in names]
        for field in (fields := tuple(map(field_name, fields))):
            if field not in known:
                raise ValueError(f"{field} cannot be chosen from the data. These can: {', '.join(known)}")
        return fields
