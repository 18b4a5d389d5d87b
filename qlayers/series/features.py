"""Runs random filters over series of any lengths, in batches of a few shapes and of a bounded size."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.layers import QuantileLayer
from qlayers.random_filters import filter_layer, pooled_bands
from qlayers.runs.fetching import fetched
from qlayers.runs.precision import with_precision
from qlayers.series.scaling import bridged

_VALUES_PER_BATCH = 2**21  # of the filters' outputs
_VALUES_PER_SERIES = 2**25  # a long one gets more, since a convolution with few filters is slow
_SHORTEST = 64


def series_features(
    series: Sequence[Float[np.ndarray, "_ channels"]],
    scale: Callable[[np.ndarray], np.ndarray],
    kernel: Float[np.ndarray, "width channels filters"],
    dilations: tuple[int, ...],
    quantiles: int,
    band: int,
) -> Float[np.ndarray, "series K bands"]:
    """The bands of each channel and then of each filter. The filters take the `dilations` in turn.

    A series's own length decides the shape of its batch, so no other series changes how it is computed.
    """
    _, channels, filters = kernel.shape
    features = np.empty((len(series), channels + filters, quantiles // band), np.float32)

    def calls() -> Iterator[tuple[np.ndarray, int, Array]]:
        for length, indices in _by_padded_length(series).items():
            values = max(length, 2 * quantiles)  # each quantile selects two samples
            rows = max(1, _VALUES_PER_BATCH // (values * (channels + filters)))
            groups = _in_groups(kernel, len(dilations), _VALUES_PER_SERIES // values)
            for start in range(0, len(indices), rows):
                chosen = np.array(indices[start : start + rows])
                batch = jax.device_put(_stacked([scale(series[index]) for index in chosen], rows, length))
                for first, group in groups.items():
                    yield chosen, first, _batch_features(*batch, group, dilations, quantiles, band)

    for chosen, first, bands in fetched(calls()):
        features[chosen, :channels] = bands[: len(chosen), :channels]
        of_filters = bands[: len(chosen), channels : channels + filters - first]
        features[chosen, channels + first : channels + first + of_filters.shape[1]] = of_filters
    return features


def _by_padded_length(series: Sequence[Float[np.ndarray, "_ channels"]]) -> dict[int, list[int]]:
    indices = defaultdict(list)
    for index, each in enumerate(series):
        indices[max(_SHORTEST, 1 << (len(each) - 1).bit_length())].append(index)
    return indices


def _in_groups(
    kernel: Float[np.ndarray, "width channels filters"], turn: int, room: int
) -> dict[int, Float[np.ndarray, "width channels group"]]:
    """Equal groups of whole turns, by their first filter. A long series has `room` for only a few filters at once."""
    turns = math.ceil(kernel.shape[-1] / turn)
    count = math.ceil(turns / max(1, room // turn))
    size = turn * math.ceil(turns / count)
    padded = np.pad(kernel, ((0, 0), (0, 0), (0, count * size - kernel.shape[-1])))
    return {first: padded[..., first : first + size] for first in range(0, kernel.shape[-1], size)}


def _stacked(
    series: Sequence[Float[np.ndarray, "_ channels"]], rows: int, length: int
) -> tuple[Float[np.ndarray, "B T channels"], Bool[np.ndarray, "B T"], Bool[np.ndarray, "B T"]]:
    """The values, which steps are real, and which of those have a value in some channel."""
    x = np.zeros((rows, length, series[0].shape[1]), np.float32)
    real, counted = np.zeros((2, rows, length), bool)
    for row, values in enumerate(series):
        steps = len(values)
        x[row, :steps], real[row, :steps], counted[row, :steps] = bridged(values), True, ~np.isnan(values).all(1)
    return x, real, counted


@functools.partial(jax.jit, static_argnames=("dilations", "quantiles", "band"))
def _batch_features(
    x: Float[Array, "B T channels"],
    real: Bool[Array, "B T"],
    counted: Bool[Array, "B T"],
    kernel: Float[Array, "width channels filters"],
    dilations: tuple[int, ...],
    quantiles: int,
    band: int,
) -> Float[Array, "B K bands"]:
    """The modules are built here, so that a fitted transformer holds only NumPy arrays, and all share what compiled."""
    (width, channels, filters), turn, rngs = kernel.shape, len(dilations), nnx.Rngs(0)
    layers = [filter_layer(channels, filters // turn, width, dilation, rngs=rngs) for dilation in dilations]
    for place, layer in enumerate(layers):
        with_precision(layer, "float32").kernel[...] = kernel[..., place::turn]
    bands = pooled_bands(x, real, counted, layers, QuantileLayer(channels + filters, quantiles, rngs=rngs), band)
    in_turn = bands[:, channels:].reshape(len(x), turn, filters // turn, -1).swapaxes(1, 2)
    return jnp.concatenate([bands[:, :channels], in_turn.reshape(len(x), filters, -1)], axis=1)
