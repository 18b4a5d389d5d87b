"""Random filters, which the wide network and the recipe `verify` both pool."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_CHANNELS_PER_FILTER = 3  # with more, slow channels would leak into every filter and drown the movements


def sparse_normal(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Float[Array, "width C K"]:
    """Filters of length 1, each on a few random channels."""
    for_weights, for_channels = jax.random.split(key)
    chosen = jax.random.uniform(for_channels, shape[1:]).argsort(0) < _CHANNELS_PER_FILTER
    kernel = jnp.where(chosen[None], jax.random.normal(for_weights, shape, dtype), 0)
    return kernel / jnp.sqrt(jnp.square(kernel).sum((0, 1), keepdims=True))
