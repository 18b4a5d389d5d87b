"""The scikit-learn transformer over the random filters."""

import functools
import numbers
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from qlayers.files.errors import InputError, some_of
from qlayers.files.messages import warn
from qlayers.random_filters import sparse_normal, summing_to_zero
from qlayers.series.features import series_features
from qlayers.series.reading import Collection, check_names, read_collection
from qlayers.series.scaling import standardised, statistics_of

_FAR = 100  # deviations; so far lies at most one in 10,000 of the training values


class RandomFilterQuantiles(TransformerMixin, BaseEstimator):
    """Turns each time series into the quantiles of its channels and of random filters over them.

    `X` is a list of series of any lengths, each (time,) or (time, channels), or an array (series, time) or
    (series, time, channels). NaN is a missing value. The biometrics default has the same features, with `width=3,
    max_dilation=1, zero_sum=0, band=8`.

    Args:
        filters: how many. Each reads at most three channels.
        width: the taps of a filter.
        max_dilation: a limit on the steps between taps. The filters take turns at 1, 2, 4 and so on, for as long as
            they fit into the median training series.
        zero_sum: the share of the filters whose taps sum to zero, which see changes and no level.
        quantiles: how many evenly spaced levels each channel and filter is pooled at.
        band: how many neighbouring quantiles are averaged into one feature.
        scaling: "training" standardises each channel by the training data, and "series" by each series itself,
            which discards its level and size.
        channels_first: True for series that are (channels, time), as in aeon, and False for (time, channels).
            None is as False, but refuses to fit series that have more channels than steps.
        random_state: a seed for the filters, a `RandomState`, or None for new ones at each fit.

    Attributes:
        kernel_: the filters' weights, as (width, channels, filters).
        dilations_: filter k has the dilation `dilations_[k % len(dilations_)]`.
        statistics_: each channel's `mean` and `deviation` in the training data.
        channel_names_: the columns of the training series, or None if those were no DataFrames.

    >>> series = [np.sin(np.arange(length) / 3) for length in (40, 25, 60)]
    >>> RandomFilterQuantiles(filters=7, band=8).fit_transform(series).shape  # 1 + 7 signals, 4 bands of each
    (3, 32)
    """

    def __init__(
        self,
        filters: int = 512,
        *,
        width: int = 9,
        max_dilation: int | None = None,
        zero_sum: float = 0.5,
        quantiles: int = 32,
        band: int = 2,
        scaling: Literal["training", "series"] = "training",
        channels_first: bool | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.filters = filters
        self.width = width
        self.max_dilation = max_dilation
        self.zero_sum = zero_sum
        self.quantiles = quantiles
        self.band = band
        self.scaling = scaling
        self.channels_first = channels_first
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draws the filters, and takes the channels' statistics and the dilations from `X`. It ignores `y`."""
        self._check_settings()
        collection = read_collection(X, self.channels_first)
        if not (lengths := [len(each) for each in collection.series if len(each)]):
            raise InputError("every value of X is NaN, so there is nothing to fit.")
        if max(lengths) == 1:
            warn("every series has only one step. Each row of a 2-D X is a series, so one series is [x].")
        fitting = int(np.median(lengths) - 1) // (self.width - 1)
        widest = max(1, min(fitting, self.max_dilation or fitting))
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        shape = int(self.width), collection.channels, int(self.filters)
        self.kernel_ = np.array(_kernel(seed, shape, round(self.zero_sum * self.filters)))
        self.dilations_ = tuple(2**power for power in range(int(widest).bit_length()))[: self.filters]
        self.statistics_ = statistics_of(collection.series)
        self.channel_names_ = collection.names
        return self

    def transform(self, X: Any) -> Any:
        """A row of float32 for each series: the bands of each channel, and then those of each filter."""
        check_is_fitted(self)
        self._check_settings()
        collection = read_collection(X, self.channels_first, fitted_channels=self.kernel_.shape[1])
        check_names(collection.names, self.channel_names_, "the series have", "those of fit had")
        self._warn_of_strangers(collection)
        quantiles, band = int(self.quantiles), int(self.band)
        features = series_features(collection.series, self._scaled, self.kernel_, self.dilations_, quantiles, band)
        return features.reshape(len(features), -1)

    def get_feature_names_out(self, input_features: Any = None) -> Shaped[np.ndarray, " features"]:
        """Such as `filter3_d8_q0.25`: filter 3, its dilation, and the middle of the band. Steps have no names."""
        check_is_fitted(self)
        _, channels, filters = self.kernel_.shape
        signals = self.channel_names_ or [f"channel{index}" for index in range(channels)]
        signals = signals + [f"filter{k}_d{dilation}" for k, dilation in enumerate(np.resize(self.dilations_, filters))]
        bands = self.quantiles // self.band
        return np.array([f"{name}_q{(index + 0.5) / bands:g}" for name in signals for index in range(bands)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _scaled(self, values: Float[np.ndarray, "T channels"]) -> Float[np.ndarray, "T channels"]:
        return standardised(values, self.statistics_ if self.scaling == "training" else statistics_of([values]))

    def _warn_of_strangers(self, collection: Collection) -> None:
        numbered = {str(index): each for index, each in enumerate(collection.series)}
        if empty := [index for index, each in numbered.items() if not len(each)]:
            warn(f"series {some_of(empty)}: every value is NaN, so every feature is 0.")
        if self.scaling == "training" and (far := [index for index, each in numbered.items() if self._is_far(each)]):
            cure = 'Check the units, or pass scaling="series".'
            warn(f"series {some_of(far)}: a channel lies mostly over {_FAR} deviations from the training mean. {cure}")

    def _is_far(self, values: Float[np.ndarray, "T channels"]) -> bool:
        return bool((2 * (np.abs(self._scaled(values)) > _FAR).sum(0) > len(values)).any())

    def _check_settings(self) -> None:
        least = {"filters": 1, "width": 2, "quantiles": 1, "band": 1}
        for name, lowest in (least if self.max_dilation is None else least | {"max_dilation": 1}).items():
            if not isinstance(value := getattr(self, name), numbers.Integral) or int(value) < lowest:
                raise InputError(f"{name} is {value!r}, but needs to be a whole number from {lowest} up.")
        if self.quantiles % self.band:
            raise InputError(f"band ({self.band}) must divide quantiles ({self.quantiles}), so change one of them.")
        if not (isinstance(self.zero_sum, numbers.Real) and 0 <= self.zero_sum <= 1):
            raise InputError(f"zero_sum is {self.zero_sum!r}, but needs to be a share from 0 to 1.")
        for name, choices in {"scaling": ("training", "series"), "channels_first": (True, False, None)}.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} is {value!r}, but needs to be one of {', '.join(map(repr, choices))}.")


@functools.partial(jax.jit, static_argnames="shape")
def _kernel(seed: int, shape: tuple[int, int, int], zero_sums: int) -> Float[Array, "width channels filters"]:
    kernel = sparse_normal(jax.random.key(seed), shape)
    return jnp.where(jnp.arange(shape[-1])[None, None] < zero_sums, summing_to_zero(kernel), kernel)
