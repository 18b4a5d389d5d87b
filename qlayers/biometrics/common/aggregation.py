"""The layer that sums up time, as the config chooses it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from qlayers.biometrics.config import NetworkConfig
from qlayers.layers import AverageLayer, GaussianHistogramLayer, MaxLayer, QuantileLayer, TriangularHistogramLayer

Aggregation = QuantileLayer | MaxLayer | AverageLayer | TriangularHistogramLayer | GaussianHistogramLayer
_PLAIN: dict[str, Callable[[], Aggregation]] = {"maximum": MaxLayer, "average": AverageLayer}
_HISTOGRAMS: dict[str, Callable[..., Aggregation]] = {
    "wang": TriangularHistogramLayer,
    "sedighi": GaussianHistogramLayer,
}


def aggregation(filters: int, config: NetworkConfig, rngs: nnx.Rngs) -> tuple[Aggregation, int]:
    """The layer, and the number of features that it returns."""
    if config.aggregation in _PLAIN:
        return _PLAIN[config.aggregation](), filters
    if config.aggregation in _HISTOGRAMS:
        return _HISTOGRAMS[config.aggregation](filters, config.bins, rngs=rngs), filters * config.bins
    layer = QuantileLayer(filters, config.quantiles, rngs=rngs)
    if config.initial_levels == "upper":  # as in the authors' later code, where level 1 is alpha = 10
        levels = jnp.arange(1, config.quantiles + 1) / config.quantiles
        layer.alpha[...] = jnp.tile(jnp.minimum(jax.scipy.special.logit(levels), 10), (filters, 1))
    return layer, filters * config.quantiles


def levels_of(pool: Aggregation | None) -> Float[np.ndarray, "K M"] | None:
    return np.asarray(pool.levels) if isinstance(pool, QuantileLayer) else None


def initial_levels(config: NetworkConfig) -> Float[np.ndarray, "1 M"]:
    untrained, _ = aggregation(1, config, nnx.Rngs(0))
    return np.asarray(untrained.levels)  # type: ignore[union-attr]
