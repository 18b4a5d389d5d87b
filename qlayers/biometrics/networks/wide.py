"""One wide layer of random filters, summed up by bands of their quantile functions."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.networks.aggregation import aggregation
from qlayers.biometrics.networks.network import Network

_CHANNELS_PER_FILTER = 3  # with more, slow channels would leak into every filter and drown the movements


class WideNetwork(Network):
    """There is no activation: that of a quantile is the quantile of the activations, if it only rises."""

    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(
            channels, config.filters, 3, use_bias=False, kernel_init=sparse_normal, precision="highest", rngs=rngs
        )
        self.pool, pooled = aggregation(channels + config.filters, config, rngs)
        self.band = config.band if config.aggregation == "quantile" else 1
        super().__init__(pooled // self.band, people, config, rngs=rngs)

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        """The inputs are pooled beside the filters. A band's mean is far less noisy than a single quantile."""
        x = jnp.where(real[..., None], x, 0)
        pooled = self.pool(jnp.concatenate([x, self.conv(x)], axis=-1), mask=counted)
        return pooled.reshape(len(x), -1, self.band).mean(-1)


def sparse_normal(key: Array, shape: tuple[int, ...], dtype: jnp.dtype = jnp.float32) -> Float[Array, "3 C K"]:
    """Filters of length 1, each on a few random channels."""
    for_weights, for_channels = jax.random.split(key)
    chosen = jax.random.uniform(for_channels, shape[1:]).argsort(0) < _CHANNELS_PER_FILTER
    kernel = jax.random.normal(for_weights, shape, dtype) * chosen[None]
    return kernel / jnp.sqrt(jnp.square(kernel).sum((0, 1), keepdims=True))
