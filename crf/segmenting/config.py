"""The settings that gaze events and other signals share. The recipes hold the values that suit each."""

from typing import Literal, Self

from pydantic import Field, model_validator

from qlayers.files.sections import Section
from qlayers.runs.config import Precision, RunConfig, TrainingConfig

POOLED = 4  # frames of one level of the encoder, in a frame of the next


class EncoderConfig(Section):
    levels: int = Field(default=3, ge=0, le=5)
    """Resolutions, each a quarter of the one before; 0 leaves a linear model of the features."""
    width: int = Field(default=32, ge=1, le=1024)
    """Channels at full resolution; coarser levels have twice as many."""
    depth: int = Field(default=5, ge=0, le=8)
    """Convolutions at the coarsest level, each of which doubles the context."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The share of channels dropped in training."""

    @property
    def reach(self) -> int:
        """How many frames to either side an output can depend on. A finer level's convolutions add 6."""
        reach = 2**self.depth - 1 if self.levels else 0
        for _ in range(1, self.levels):
            reach = 6 + POOLED * (reach + 1)
        return reach


class ModelConfig(Section):
    kind: Literal["semi-markov", "chain", "softmax"] = "semi-markov"
    """What sits on the encoder: semi-markov; or, to compare with, a chain CRF or a softmax."""
    max_duration: int = Field(default=24, ge=1, le=1024)
    """Each duration up to this many frames has a score of its own. It is the paper's K."""
    long_segments: bool = True
    """Let segments last longer than that, at a learned score a frame."""
    modes: int = Field(default=2, ge=1, le=8)
    """How many kinds of each label the semi-Markov model may learn to tell apart, as hidden states."""
    decoding: Literal["best_path", "by_frame", "by_vote"] = "best_path"
    """best_path is Viterbi's; by_frame takes each frame's likeliest label; by_vote then relabels each run of those."""


class SegmentTrainingConfig(TrainingConfig):
    crop: int = Field(default=1024, ge=16, le=2**16)
    """Frames in a training example. Sequences with only an order of labels stay whole."""
    batch_frames: int = Field(default=8192, ge=16, le=2**22)
    """Frames in a batch."""
    order_only_frames: int = Field(default=0, ge=0)
    """Cut the training data into clips of this many frames, and learn only from the order of their labels."""
    balance: float = Field(default=0.0, ge=0, le=1)
    """How far crops favour rare labels: 0 draws them around any labelled frame alike, and 1 around each label alike."""
    frame_loss: float = Field(default=0.0, ge=0)
    """The weight of a softmax loss on the encoder's own scores, beside the likelihood."""
    frame_loss_prior: float = Field(default=1.0, ge=0, le=1)
    """With only an order of labels, how far that loss makes up for rare labels; more makes their segments longer."""


class SplitConfig(Section):
    folds: int = Field(default=0, ge=0)
    """Without --splits, cross-validate over this many folds; 0 tests on one part."""
    test_share: float = Field(default=0.3, gt=0, lt=1)
    """Without --splits or folds, the share of subjects, or else sequences, to test on."""
    validation_share: float = Field(default=0.1, ge=0, lt=1)
    """Without a validation part, the share of the training part to hold out for one."""

    @model_validator(mode="after")
    def _folds_are_several(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds is 1, but cross-validation needs 2 or more")
        return self


class SegmentingConfig(RunConfig):
    precision: Precision = "float32"
    encoder: EncoderConfig = EncoderConfig()
    model: ModelConfig = ModelConfig()
    training: SegmentTrainingConfig = SegmentTrainingConfig()
    split: SplitConfig = SplitConfig()
