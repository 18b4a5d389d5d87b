"""The paper's network without intermediate pooling: the left half of Table 1."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from qlayers.biometrics.config import NetworkConfig
from qlayers.layers import QuantileLayer
from qlayers.masking import valid_samples

FILTERS = (16,) * 4 + (32,) * 4 + (64,) * 4 + (128,) * 4
_GLOROT = nnx.initializers.glorot_uniform()


def parametric_relu(y: Float[Array, "*shape"], beta: Float[Array, ""]) -> Float[Array, "*shape"]:
    """Equation 11."""
    return jnp.where(y > 0, y, (1 - beta) * y)


class Convolution(nnx.Module):
    """A convolution of width 3 that keeps the length, and its activation."""

    def __init__(self, inputs: int, filters: int, *, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(inputs, filters, 3, kernel_init=_GLOROT, rngs=rngs)
        self.beta = nnx.Param(jnp.zeros(()))

    def __call__(self, x: Float[Array, "B T inputs"]) -> Float[Array, "B T filters"]:
        return parametric_relu(self.conv(x), self.beta[...])


class QuantileNetwork(nnx.Module):
    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        sizes = zip((channels, *FILTERS), FILTERS, strict=False)
        self.convolutions = nnx.List([Convolution(inputs, filters, rngs=rngs) for inputs, filters in sizes])
        self.pool = QuantileLayer(FILTERS[-1], config.quantiles, rngs=rngs)
        if config.initial_levels == "upper":  # as in the authors' later code, where level 1 is alpha = 10
            levels = jnp.arange(1, config.quantiles + 1) / config.quantiles
            alpha = jnp.minimum(jax.scipy.special.logit(levels), 10)
            self.pool.alpha[...] = jnp.tile(alpha, (FILTERS[-1], 1))
        self.dropout = nnx.Dropout(config.dropout)
        self.dense = nnx.Linear(FILTERS[-1] * config.quantiles, people, kernel_init=_GLOROT, rngs=rngs)
        self.beta_penalty = config.beta_penalty

    def __call__(
        self,
        x: Float[Array, "B T channels"],
        *,
        lengths: Int[Array, " B"] | None = None,
        mask: Bool[Array, "B T"] | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "B people"]:
        """Logits. Convolutions see zeros past `lengths`; `mask` only keeps samples out of the pooling."""
        real = valid_samples(x, lengths, None)[..., None]
        for convolution in self.convolutions:
            x = convolution(jnp.where(real, x, 0))
        pooled = self.pool(x, lengths=lengths, mask=mask).reshape(len(x), -1)
        return self.dense(self.dropout(pooled, deterministic=dropout_key is None, rngs=dropout_key))

    def penalty(self) -> Float[Array, ""]:
        """Pulls the betas towards 0, so that the activations keep what happens below zero."""
        return self.beta_penalty * jnp.square(jnp.stack([layer.beta[...] for layer in self.convolutions])).sum()
