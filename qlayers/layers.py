"""Flax modules over the pooling functions."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from qlayers.quantile import quantile_pool


class QuantileLayer(nnx.Module):
    """Quantile pooling at levels `sigmoid(alpha)` that are learned per filter (Equation 10).

    Args:
        features: the number of filters, K.
        num_quantiles: the number of levels per filter, M. They start at (m - 1/2) / M.
        rngs: taken as by every Flax layer. The start is not random, so none is drawn.

    >>> layer = QuantileLayer(3, num_quantiles=4, rngs=nnx.Rngs(0))
    >>> layer(jnp.ones((2, 50, 3)), lengths=jnp.array([50, 20])).shape
    (2, 3, 4)
    """

    def __init__(self, features: int, num_quantiles: int = 16, *, rngs: nnx.Rngs) -> None:
        if features < 1 or num_quantiles < 1:
            raise ValueError(f"features and num_quantiles must be positive, got {features} and {num_quantiles}")
        evenly_spaced = (jnp.arange(num_quantiles) + 0.5) / num_quantiles
        self.alpha = nnx.Param(jnp.tile(jax.scipy.special.logit(evenly_spaced), (features, 1)))

    @property
    def levels(self) -> Float[Array, "K M"]:
        return jax.nn.sigmoid(self.alpha[...])

    def __call__(
        self,
        x: Float[ArrayLike, "*batch T K"],
        *,
        lengths: Int[ArrayLike, "*#batch"] | None = None,
        mask: Bool[ArrayLike, "*#batch T"] | None = None,
    ) -> Float[Array, "*batch K M"]:
        if jnp.shape(x)[-1:] != self.alpha.shape[:1]:
            raise ValueError(f"x has shape {jnp.shape(x)}, but the layer needs (..., T, {self.alpha.shape[0]})")
        return quantile_pool(x, self.levels, lengths=lengths, mask=mask)
