"""The front end for labels by row: each column's level, and its changes over 1, 2, 4 and more rows."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import numpy as np
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat, PositiveFloat

from crf.features import REDUCTIONS
from crf.segmenting.sequences import Signal
from crf.signals.config import MOST_STRIDE, FeaturesConfig

_MOST_OCTAVES, _MOST_FEATURES = 5, 256
_ENOUGH_VALUES = 2**22
_Rows = Float[np.ndarray, "*columns rows"]


@dataclasses.dataclass(frozen=True)
class ScalesFront:
    """Changes count in units of their usual size, on a nearly logarithmic scale, so that large ones drown no others.

    Attributes:
        changes: the usual size of a change, in deviations, by octave and column.
        keeps_level: otherwise the model sees changes alone, as suits a position or a drifting baseline.
        stride: the rows in a frame. Its features are means over them.
    """

    columns: Sequence[str]
    reductions: Sequence[str]
    mean: Sequence[float]
    deviation: Sequence[PositiveFloat]
    changes: Annotated[Sequence[Sequence[PositiveFloat]], Field(min_length=1, max_length=_MOST_OCTAVES)]
    keeps_level: bool
    stride: Annotated[int, Field(ge=1, le=MOST_STRIDE)]
    noise: NonNegativeFloat
    jitter: NonNegativeFloat
    reach = 2 ** (_MOST_OCTAVES - 1)

    def __post_init__(self) -> None:
        if set(map(len, (self.mean, self.deviation, *self.changes))) != {len(set(self.columns))}:
            raise ValueError("each column needs one mean, deviation and size of each change")
        if len(self.reductions) not in (0, len(self.columns)) or not set(self.reductions) <= set(REDUCTIONS):
            raise ValueError(f"each column or none has a reduction, one of {', '.join(REDUCTIONS)}")

    @classmethod
    def fit(
        cls, training: Sequence[Signal], columns: Sequence[str], reductions: Sequence[str], config: FeaturesConfig
    ) -> Self:
        some = _some_of(training)
        mean, deviation = np.transpose([_centre_and_spread(np.concatenate(own)) for own in zip(*some, strict=True)])
        octaves = int(np.clip((_MOST_FEATURES / len(columns) - 1) // 2, 1, _MOST_OCTAVES))
        by_sequence = [list(_changes((each - mean[:, None]) / deviation[:, None], octaves)) for each in some]
        changes = [list(map(_usual_size, np.concatenate(own, 1))) for own in zip(*by_sequence, strict=True)]
        options = config.scaling != "changes", config.stride, config.noise, config.jitter
        return cls(columns, reductions, mean.tolist(), deviation.tolist(), changes, *options)

    @property
    def num_features(self) -> int:
        return len(self.columns) * (1 + 2 * len(self.changes)) + 1

    def features(self, values: Float[np.ndarray, "B T stride_V"]) -> Float[np.ndarray, "B T F"]:
        """The levels, each change with and without its sign, and the share of values that are missing."""
        scaled = np.moveaxis((self._rows(values) - self.mean) / self.deviation, -1, 0)
        scaled = np.ascontiguousarray(np.clip(scaled, -1e9, 1e9), np.float32)
        level = self._by_frame(np.nan_to_num(scaled))
        parts = [level if self.reductions else 3 * _compressed(level / 3)]
        parts[0] = np.clip(parts[0], -30, 30) * self.keeps_level
        for change, usual in zip(_changes(scaled, len(self.changes)), self.changes, strict=True):
            change = np.where(np.isnan(change), 0, change) / np.array(usual, np.float32)[:, None, None]
            parts += [_compressed(self._by_frame(change)), _compressed(self._by_frame(np.abs(change))) - 0.7]
        parts.append(np.isnan(values).mean(-1, np.float32)[None])
        return np.ascontiguousarray(np.moveaxis(np.concatenate(parts), 0, -1))

    def augment(
        self, values: Float[np.ndarray, "B T stride_V"], rng: np.random.Generator
    ) -> Float[np.ndarray, "B T stride_V"]:
        """Each crop gets other gains and offsets, and half of them get noise. So the true noise is seen too."""
        rows, crops, columns = self._rows(values), len(values), len(self.columns)
        gains = np.exp(self.jitter * (rng.normal(size=(crops, 1, 1)) + rng.normal(size=(crops, 1, columns)) / 2))
        offsets = self.jitter * rng.normal(0, self.deviation, (crops, 1, columns))
        rows = (rows - self.mean) * gains + (self.mean + offsets)
        if self.noise:
            noisy = rng.random(crops) < 0.5
            loudness = self.noise * rng.uniform(0, 2, (noisy.sum(), 1, 1)) * self.deviation
            rows[noisy] += loudness * rng.standard_normal((noisy.sum(), *rows.shape[1:]), np.float32)
        return rows.reshape(values.shape)

    def _rows(self, values: Float[np.ndarray, "B T stride_V"]) -> Float[np.ndarray, "B rows V"]:
        return values.reshape(len(values), -1, len(self.columns))

    def _by_frame(self, rows: Float[np.ndarray, "V B rows"]) -> Float[np.ndarray, "V B T"]:
        if self.stride == 1:
            return rows
        return np.einsum("vbts->vbt", rows.reshape(*rows.shape[:2], -1, self.stride)) / self.stride


def _changes(means: _Rows, octaves: int) -> Iterator[_Rows]:
    """The mean of the rows from each one on, less that of as many before it. Means pass over missing values."""
    rows, widest = means.shape[-1], 2 ** (octaves - 1)
    means = np.pad(means, [(0, 0)] * (means.ndim - 1) + [(widest, widest)], constant_values=np.nan)
    for width in (2**octave for octave in range(octaves)):
        yield means[..., widest:][..., :rows] - means[..., widest - width :][..., :rows]
        first, second = means[..., :-width], means[..., width:]
        means = (np.fmin(first, second) + np.fmax(first, second)) / 2


def _compressed(x: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.copysign(np.log(1 + np.abs(x)), x)


def _some_of(training: Sequence[Signal]) -> list[Float[np.ndarray, "V _rows"]]:
    """The same share of each sequence, from its middle."""
    share = min(1, _ENOUGH_VALUES / sum(each.values.size for each in training))
    ends = [int(len(each.values) * (1 - share) / 2) for each in training]
    return [each.values[end : len(each.values) - end].T for each, end in zip(training, ends, strict=True)]


def _centre_and_spread(column: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """Without the farthest thousandth, so that a few wild values do not flatten the rest."""
    if not len(column := column[~np.isnan(column)].astype(float)):
        return 0.0, 1.0
    for kept in (np.clip(column, *np.quantile(column, [0.001, 0.999])), column):
        if kept.max() > kept.min():
            return kept.mean(), kept.std()
    return column[0], 1.0


def _usual_size(changes: Float[np.ndarray, " rows"]) -> float:
    sizes = np.abs(changes)
    return float(np.median(sizes[sizes > 1e-6])) if (sizes > 1e-6).any() else 1.0
