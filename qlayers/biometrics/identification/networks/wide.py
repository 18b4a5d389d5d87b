"""One wide layer of random filters, summed up by bands of their quantile functions."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.common.aggregation import aggregation
from qlayers.biometrics.common.random_filters import sparse_normal
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.base import Network


class WideNetwork(Network):
    """There is no activation: that of a quantile is the quantile of the activations, if it only rises."""

    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(channels, config.filters, 3, use_bias=False, kernel_init=sparse_normal, rngs=rngs)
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
