"""Random filters and bands of their quantiles, for the biometrics networks and for `RandomFilterQuantiles`."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

_CHANNELS_PER_FILTER = 3  # with more, slow channels would leak into every filter and drown the movements


def sparse_normal(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Float[Array, "width C K"]:
    """Filters of length 1, each on a few random channels."""
    for_weights, for_channels = jax.random.split(key)
    chosen = jax.random.uniform(for_channels, shape[1:]).argsort(0) < _CHANNELS_PER_FILTER
    return _of_length_one(jnp.where(chosen[None], jax.random.normal(for_weights, shape, dtype), 0))


def summing_to_zero(kernel: Float[Array, "width C K"]) -> Float[Array, "width C K"]:
    """Such filters see a channel's changes, which its level would drown."""
    return _of_length_one(kernel - kernel.mean(0, keepdims=True))


def _of_length_one(kernel: Float[Array, "width C K"]) -> Float[Array, "width C K"]:
    return kernel / jnp.sqrt(jnp.square(kernel).sum((0, 1), keepdims=True))


def filter_layer(channels: int, filters: int, width: int, dilation: int = 1, *, rngs: nnx.Rngs) -> nnx.Conv:
    """It has no bias, which would only shift the quantiles."""
    return nnx.Conv(
        channels, filters, width, kernel_dilation=dilation, use_bias=False, kernel_init=sparse_normal, rngs=rngs
    )


def pooled_bands(
    x: Float[Array, "B T channels"],
    real: Bool[Array, "B T"],
    counted: Bool[Array, "B T"],
    layers: Sequence[nnx.Conv],
    pool: Callable[..., Array],
    band: int,
) -> Float[Array, "B K bands"]:
    """Pools the inputs and then each layer's filters over the `counted` samples. What is not `real` reads as zero.

    There is no activation: that of a quantile is the quantile of the activations, if it only rises.
    The mean of a `band` of neighbouring quantiles is far less noisy than a single one.
    """
    x = jnp.where(real[..., None], x, 0)
    pooled = pool(jnp.concatenate([x, *(layer(x) for layer in layers)], axis=-1), mask=counted)
    return pooled.reshape(*pooled.shape[:2], -1, band).mean(-1)
