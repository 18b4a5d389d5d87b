"""One wide layer of random filters, summed up by bands of their quantile functions."""

from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.common.aggregation import aggregation
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.base import Network
from qlayers.random_filters import filter_layer, pooled_bands


class WideNetwork(Network):
    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        self.conv = filter_layer(channels, config.filters, width=3, rngs=rngs)
        self.pool, pooled = aggregation(channels + config.filters, config, rngs)
        self.band = config.band if config.aggregation == "quantile" else 1
        super().__init__(pooled // self.band, people, config, rngs=rngs)

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        return pooled_bands(x, real, counted, [self.conv], self.pool, self.band).reshape(len(x), -1)
