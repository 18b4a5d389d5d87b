"""Training batches, of a few fixed shapes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from crf.segmenting.config import SegmentTrainingConfig
from crf.segmenting.sequences import UNKNOWN, FrontEnd, Signal

_ENOUGH_FRAMES = 30  # for a label's full share of the crops; one with fewer may be a slip of the pen


class Batch(NamedTuple):
    """It has either `labels` or `orders`."""

    features: Float[Array | np.ndarray, "B T F"]
    lengths: Int[Array | np.ndarray, " B"]
    labels: Int[Array | np.ndarray, "B T"] | None = None
    orders: Int[Array | np.ndarray, "B L"] | None = None


def padded_length(length: int, period: int) -> int:
    """A power of two, as `period` is."""
    return max(16, period, 1 << (length - 1).bit_length())


def stack(arrays: Sequence[np.ndarray], rows: int, length: int, filler: float) -> np.ndarray:
    stacked = np.full((rows, length, *arrays[0].shape[1:]), filler, arrays[0].dtype)
    for row, array in enumerate(arrays):
        stacked[row, : len(array)] = array
    return stacked


class Batches:
    """Draws crops around labelled frames, or whole sequences of a like length that have only an order of labels."""

    def __init__(self, signals: Sequence[Signal], front: FrontEnd, config: SegmentTrainingConfig, period: int) -> None:
        self._front, self._batch_frames, self._period = front, config.batch_frames, period
        self._labelled = [(each.values, each.frame_labels()) for each in signals if each.order is None]
        self._known = [np.flatnonzero(labels != UNKNOWN) for _, labels in self._labelled]
        self._balance = config.balance
        self._by_label = _places_by_label([labels for _, labels in self._labelled]) if config.balance else []
        longest = max((len(values) for values, _ in self._labelled), default=1)
        self._crop = min(config.crop, padded_length(longest, period))
        self._ordered: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        for each in signals:
            if each.order is not None:
                self._ordered[padded_length(len(each.values), period)].append((each.values, each.order))
        groups = [self._labelled, *self._ordered.values()]
        self._frames = np.array([sum(len(values) for values, _ in group) for group in groups])
        self.steps_per_epoch = -(-int(self._frames.sum()) // config.batch_frames)

    def draw(self, rng: np.random.Generator, *, augment: bool = True) -> Batch:
        group = rng.choice(len(self._frames), p=self._frames / self._frames.sum())
        length = [-(-self._crop // self._period) * self._period, *self._ordered][group]
        rows = max(1, self._batch_frames // length)
        if group:
            pool = self._ordered[length]
            values, orders = zip(*(pool[index] for index in rng.integers(len(pool), size=rows)), strict=True)
            targets = {"orders": stack(orders, rows, max(len(order) for _, order in pool), UNKNOWN)}
        else:
            values, labels = zip(*self._crops(rows, rng), strict=True)
            targets = {"labels": stack(labels, rows, length, UNKNOWN)}
        stacked = stack(values, rows, length, np.nan)
        features = self._front.features(self._front.augment(stacked, rng) if augment else stacked)
        return Batch(features, np.array([len(each) for each in values], np.int32), **targets)

    def _crops(self, count: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        crops = []
        for index, anchor in self._anchors(count, rng):
            values, labels = self._labelled[index]
            first = max(0, min(anchor - int(rng.integers(self._crop)), len(values) - self._crop))
            crops.append((values[first : first + self._crop], labels[first : first + self._crop]))
        return crops

    def _anchors(self, count: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """A sequence and a labelled frame of it, for each crop."""
        if self._balance:
            sizes = np.array([len(places) for places in self._by_label])
            shares = sizes ** (1 - self._balance) * np.minimum(1, sizes / _ENOUGH_FRAMES)
            for label in rng.choice(len(shares), count, p=shares / shares.sum()):
                yield self._by_label[label][rng.integers(len(self._by_label[label]))]
        else:
            sizes = np.array([len(known) for known in self._known])
            for index in rng.choice(len(sizes), count, p=sizes / sizes.sum()):
                yield index, rng.choice(self._known[index])


def _places_by_label(sequences: Sequence[Int[np.ndarray, " _T"]]) -> list[Int[np.ndarray, "_frames 2"]]:
    if not sequences:
        return []
    labels, lengths = np.concatenate(sequences), [len(each) for each in sequences]
    places = np.column_stack([np.repeat(range(len(lengths)), lengths), np.concatenate([*map(np.arange, lengths)])])
    return [places[labels == label] for label in np.unique(labels[labels != UNKNOWN])]
