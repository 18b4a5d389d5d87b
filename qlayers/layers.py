"""Flax modules over the pooling functions."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Integer, Real

from qlayers.global_pooling import average_pool, max_pool
from qlayers.histogram import gaussian_histogram_pool, triangular_histogram_pool
from qlayers.quantile import quantile_pool
from qlayers.samples import Axis, pooled_axes


class _Pooling(nnx.Module):
    def __call__(
        self,
        x: Real[ArrayLike, "*shape"],
        *,
        lengths: Int[ArrayLike, "*#batch"] | None = None,
        mask: Bool[ArrayLike, "..."] | None = None,
        axis: Axis = -2,
        segment_ids: Integer[ArrayLike, "..."] | None = None,
        num_segments: int | None = None,
    ) -> Float[Array, "*rest M"]:
        """Pools `[*batch, T, K]` to `[*batch, K, M]`. See `quantile_pool` for the other arguments."""
        return self._pooled(
            x, lengths=lengths, mask=mask, axis=axis, segment_ids=segment_ids, num_segments=num_segments
        )

    def _pooled(self, x: Real[ArrayLike, "*shape"], **options: Any) -> Float[Array, "*rest M"]:
        raise NotImplementedError


class QuantileLayer(_Pooling):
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
        evenly_spaced = (jnp.arange(num_quantiles, dtype=float) + 0.5) / num_quantiles
        self.alpha = nnx.Param(jnp.tile(jax.scipy.special.logit(evenly_spaced), (features, 1)))

    @property
    def levels(self) -> Float[Array, "K M"]:
        return jax.nn.sigmoid(self.alpha[...])

    def _pooled(self, x: Real[ArrayLike, "*shape"], **options: Any) -> Float[Array, "*rest M"]:
        _check_features(x, options["axis"], self.alpha.shape[0])
        return quantile_pool(x, self.levels, **options)


class MaxLayer(_Pooling):
    """`max_pool` as a module, which can stand in for a `QuantileLayer` with M = 1."""

    def _pooled(self, x: Real[ArrayLike, "*shape"], **options: Any) -> Float[Array, "*rest 1"]:
        return max_pool(x, **options)


class AverageLayer(_Pooling):
    """`average_pool` as a module, which can stand in for a `QuantileLayer` with M = 1."""

    def _pooled(self, x: Real[ArrayLike, "*shape"], **options: Any) -> Float[Array, "*rest 1"]:
        return average_pool(x, **options)


class _HistogramLayer(_Pooling):
    _pool: ClassVar[Callable[..., Array]]

    def __init__(self, features: int, num_bins: int = 8, *, span: float = 2.0, rngs: nnx.Rngs) -> None:
        if features < 1 or num_bins < 1 or not span > 0:
            raise ValueError(f"features, num_bins and span must be positive, got {features}, {num_bins} and {span}")
        width = 2 * span / num_bins
        # Weakly typed parameters would make a training step compile again once they are updated.
        self.centres = nnx.Param(jnp.tile((jnp.arange(num_bins, dtype=float) + 0.5) * width - span, (features, 1)))
        self.log_widths = nnx.Param(jnp.log(width * jnp.ones((features, num_bins))))

    @property
    def widths(self) -> Float[Array, "K M"]:
        return jnp.exp(self.log_widths[...])

    def _pooled(self, x: Real[ArrayLike, "*shape"], **options: Any) -> Float[Array, "*rest M"]:
        _check_features(x, options["axis"], self.centres.shape[0])
        return type(self)._pool(x, self.centres[...], self.widths, **options)


class TriangularHistogramLayer(_HistogramLayer):
    """The histogram layer of Wang et al., with `centres` and `widths` learned per filter and bin.

    The `num_bins` bins start side by side, from `-span` to `span`.
    """

    _pool = triangular_histogram_pool


class GaussianHistogramLayer(_HistogramLayer):
    """The histogram layer of Sedighi and Fridrich, with `centres` and `widths` learned per filter and bin.

    The `num_bins` bins start side by side, from `-span` to `span`.
    """

    _pool = gaussian_histogram_pool


def _check_features(x: Real[ArrayLike, "*shape"], axis: Axis, features: int) -> None:
    axes = pooled_axes(jnp.shape(x), axis)
    *_, filters = 1, *(size for each, size in enumerate(jnp.shape(x)) if each not in axes)
    if filters != features:
        needs = f"(..., T, {features})" if axis == -2 else f"{features} filters on the last axis that is not pooled"
        raise ValueError(f"x has shape {jnp.shape(x)}, but the layer needs {needs}")
