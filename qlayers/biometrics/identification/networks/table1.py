"""The paper's convolutional networks, with and without intermediate pooling: Table 1."""

import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.common.aggregation import aggregation
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.base import GLOROT, Network
from qlayers.layers import GaussianHistogramLayer, TriangularHistogramLayer

FILTERS = (16,) * 4 + (32,) * 4 + (64,) * 4 + (128,) * 4


def parametric_relu(y: Float[Array, "*shape"], beta: Float[Array, ""]) -> Float[Array, "*shape"]:
    """Equation 11."""
    return jnp.where(y > 0, y, (1 - beta) * y)


def pair_maxima(x: Float[Array, "B T K"], real: Bool[Array, "B T"]) -> Float[Array, "B half K"]:
    """Intermediate pooling. A last sample without a partner stands alone, whatever the padding."""
    x = jnp.pad(jnp.where(real[..., None], x, -jnp.inf), ((0, 0), (0, x.shape[1] % 2), (0, 0)), mode="edge")
    x = lax.optimization_barrier(x)  # as in `max_pool`, the gradient finds the larger one by equality
    return jnp.maximum(x[:, ::2], x[:, 1::2])


def _either_of_pairs(flags: Bool[Array, "B T"]) -> Bool[Array, "B half"]:
    return jnp.pad(flags, ((0, 0), (0, flags.shape[1] % 2))).reshape(len(flags), -1, 2).any(-1)


class Convolution(nnx.Module):
    """A convolution of width 3 that keeps the length, and its activation."""

    def __init__(self, inputs: int, filters: int, *, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(inputs, filters, 3, kernel_init=GLOROT, rngs=rngs)
        self.beta = nnx.Param(jnp.zeros(()))

    def __call__(self, x: Float[Array, "B T inputs"]) -> Float[Array, "B T filters"]:
        return parametric_relu(self.conv(x), self.beta[...])


class Table1Network(Network):
    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        sizes = zip((channels, *FILTERS), FILTERS, strict=False)
        self.convolutions = nnx.List([Convolution(inputs, filters, rngs=rngs) for inputs, filters in sizes])
        self.pool, features = aggregation(FILTERS[-1], config, rngs)
        self.halves_before = (4, 8, 12) if config.architecture == "table1-pooled" else ()
        self.beta_penalty = config.beta_penalty
        super().__init__(features, people, config, rngs=rngs)

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        for depth, convolution in enumerate(self.convolutions):
            if depth in self.halves_before:
                x, real, counted = pair_maxima(x, real), _either_of_pairs(real), _either_of_pairs(counted)
            x = convolution(jnp.where(real[..., None], x, 0))
        pooled = self.pool(x, mask=counted)
        if isinstance(self.pool, TriangularHistogramLayer | GaussianHistogramLayer):
            # The first activations are tiny, so these bins are nearly constant. Dropout would turn that constant into
            # noise, which the network would escape by leaving every bin.
            pooled -= self.pool(jnp.zeros_like(x[:1, :1]))
        return pooled.reshape(len(x), -1)

    def penalty(self) -> Float[Array, ""]:
        """Pulls the betas towards 0, so that the activations keep what happens below zero."""
        return self.beta_penalty * jnp.square(jnp.stack([layer.beta[...] for layer in self.convolutions])).sum()
