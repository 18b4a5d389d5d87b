"""What a front end hands over: sequences, and the way from their values to the model's features."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int, Real

UNKNOWN = -1  # as `crf.log_prob` takes it


@dataclasses.dataclass(frozen=True, eq=False)
class Signal:
    """One sequence. The model sees T frames. The user has N rows, which may come at another rate.

    Attributes:
        keys: the columns that name it in tables. The first is what messages call it.
        values: NaN where missing.
        frames: the frame of each row, which never falls.
        onsets: when each row begins.
        offsets: when each ends, which is the next one's onset but before a gap.
        present: the rows that are not missing.
        truth: each row's index into the names of labels, or `UNKNOWN`.
        order: the labels of its segments, if it is to be learned from or aligned to them.
    """

    keys: Mapping[str, Any]
    values: Float[np.ndarray, "T V"]
    frames: Int[np.ndarray, " N"]
    onsets: Real[np.ndarray, " N"]
    offsets: Real[np.ndarray, " N"]
    present: Bool[np.ndarray, " N"]
    truth: Int[np.ndarray, " N"]
    order: Int[np.ndarray, " L"] | None = None

    @property
    def name(self) -> str:
        return next(iter(self.keys.values()))

    @property
    def scored(self) -> Bool[np.ndarray, " N"]:
        return self.present & (self.truth != UNKNOWN)

    def frame_labels(self) -> Int[np.ndarray, " T"]:
        """The label of each frame's nearest row, and `UNKNOWN` where either is missing."""
        places, first = np.unique(self.frames, return_index=True)
        middle = (first + np.append(first[1:], len(self.frames)) - 1) // 2
        rows = middle[np.searchsorted((places[:-1] + places[1:]) / 2, np.arange(len(self.values)))]
        return np.where(self.scored[rows] & ~np.isnan(self.values).all(1), self.truth[rows], UNKNOWN)


def evenly_sampled(
    keys: Mapping[str, Any], values: Float[np.ndarray, "T V"], truth: Int[np.ndarray, " T"] | None = None
) -> Signal:
    """A sequence whose rows are its frames, and are its measure of time."""
    rows, truth = np.arange(len(values)), np.full(len(values), UNKNOWN) if truth is None else truth
    return Signal(keys, values, rows, rows, rows + 1, ~np.isnan(values).all(1), truth)


def folded_values(values: Float[np.ndarray, "T V"], stride: int) -> Float[np.ndarray, "rows stride_V"]:
    """That many frames side by side are one row."""
    if stride == 1:
        return values
    values = np.pad(values, ((0, -len(values) % stride), (0, 0)), constant_values=np.nan)
    return values.reshape(len(values) // stride, -1)


def folded(signal: Signal, stride: int) -> Signal:
    """Each row of its `folded_values` has the known label that is nearest to its middle."""
    if stride == 1:
        return signal
    values, extra = folded_values(signal.values, stride), -len(signal.values) % stride
    labels = np.pad(signal.frame_labels(), (0, extra), constant_values=UNKNOWN).reshape(-1, stride)
    nearest = np.where(labels == UNKNOWN, stride, np.abs(np.arange(stride) - (stride - 1) / 2)).argmin(1)
    coarse = evenly_sampled(signal.keys, values, labels[np.arange(len(labels)), nearest])
    return dataclasses.replace(coarse, order=signal.order)


class FrontEnd(Protocol):
    """A frozen dataclass of what was fitted to the training data, stored with the model."""

    @property
    def num_features(self) -> int: ...

    @property
    def reach(self) -> int:
        """How many frames to either side a feature may depend on."""

    @property
    def stride(self) -> int:
        """Its values come `folded` by this."""

    @property
    def reductions(self) -> Sequence[str]:
        """How each of the first few features is reduced over a segment."""

    def features(self, values: Float[np.ndarray, "B T V"]) -> Float[np.ndarray, "B T F"]:
        """Finite, also where `values` is not."""

    def augment(self, values: Float[np.ndarray, "B T V"], rng: np.random.Generator) -> Float[np.ndarray, "B T V"]:
        """Other values with the same labels."""


def run_starts(labels: Int[np.ndarray, " N"]) -> Int[np.ndarray, " runs"]:
    return np.flatnonzero(np.diff(labels, prepend=UNKNOWN - 1))


def runs_of(mask: Bool[np.ndarray, " N"]) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(first, end) for first, end in edges.reshape(-1, 2).tolist()]


def order_of(labels: Int[np.ndarray, " N"]) -> Int[np.ndarray, " L"]:
    known = labels[labels != UNKNOWN]
    return known[run_starts(known)]


def durations_by_label(sequences: Sequence[Int[np.ndarray, " _T"]]) -> dict[int, Int[np.ndarray, " _segments"]]:
    """Unknown labels between two equal ones count as those, and others as the label before them."""
    labels, durations = [np.zeros(0, int)], [np.zeros(0, int)]
    for own in sequences:
        if len(known := np.flatnonzero(own != UNKNOWN)):
            first = known[run_starts(own[known])]
            labels.append(own[first])
            durations.append(np.diff(first, append=known[-1] + 1))
    all_labels, all_durations = np.concatenate(labels), np.concatenate(durations)
    return {label: all_durations[all_labels == label] for label in np.unique(all_labels).tolist()}
