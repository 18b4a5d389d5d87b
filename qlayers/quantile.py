"""Quantile pooling: Equation 10 of Abdelwahab and Landwehr."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from qlayers.masking import per_filter, prepared
from qlayers.order_statistics import order_statistics


def quantile_pool(
    x: Real[ArrayLike, "*batch T K"],
    levels: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"] | Sequence[float],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "*#batch T"] | None = None,
) -> Float[Array, "*batch K M"]:
    """Summarises each filter over time by its quantiles (Equation 10).

    The n valid samples are sorted and interpolated linearly at position `level * (n - 1)`, as by
    `numpy.quantile`. Gradients are exact for `x` and `levels`; tied samples share theirs equally.

    Args:
        x: T samples of K filters.
        levels: M levels for all filters, or M for each. A level outside [0, 1] gives NaN.
        lengths: the number of valid samples at the start of each row.
        mask: True where a sample is valid. Given both `lengths` and `mask`, both apply.

    Returns:
        The quantiles, in the float type of `x`. A row with no valid sample gives zeros, and a filter with
        a NaN among its valid samples gives NaN.

    >>> x = jnp.array([[4.0], [1.0], [3.0], [2.0]])
    >>> quantile_pool(x, jnp.array([0.0, 0.5, 1.0])).tolist()
    [[1.0, 2.5, 4.0]]
    """
    x, valid, dtype = prepared(x, lengths, mask)
    return _pool(x, per_filter("levels", levels, x), valid).astype(dtype)


@jax.jit
def _pool(
    x: Float[Array, "*batch T K"], levels: Float[Array, "K M"], valid: Bool[Array, "*batch T"]
) -> Float[Array, "*batch K M"]:
    levels = jnp.broadcast_to(levels, (*x.shape[:-2], *levels.shape))
    in_range = (levels >= 0) & (levels <= 1)
    count = valid.sum(-1, dtype=jnp.int32)[..., None, None]

    quantiles = jnp.zeros_like(levels)
    if x.size and levels.size:
        last = jnp.maximum(count - 1, 0)
        position = jnp.where(in_range, levels, 0) * last.astype(levels.dtype)
        # Level 1 ends the last interval rather than starting an empty one, so it keeps a slope.
        lower = jnp.clip(position.astype(jnp.int32), 0, jnp.maximum(last - 1, 0))
        ranks = jnp.concatenate([lower, jnp.minimum(lower + 1, last)], axis=-1)
        neighbours = order_statistics(x, valid, ranks.mT).mT
        low, high = jnp.split(jnp.where(count > 0, neighbours, 0), 2, axis=-1)
        quantiles = _interpolate(low, high, position - lower.astype(position.dtype))
    return jnp.where(in_range, quantiles, jnp.nan)


def _interpolate(
    low: Float[Array, "*shape"], high: Float[Array, "*shape"], weight: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """`low + weight * (high - low)`, exact at both ends and for ties, and right for infinities."""
    finite = jnp.isfinite(high - low)
    gap = jnp.where(finite, high - low, 0)
    from_nearer_end = jnp.where(weight < 0.5, low + weight * gap, high - (1 - weight) * gap)
    # Across an infinite gap the level has no usable slope, and 0 * inf must not make a NaN.
    fixed = lax.stop_gradient(weight)
    blend = (1 - fixed) * jnp.where(fixed < 1, low, 0) + fixed * jnp.where(fixed > 0, high, 0)
    return jnp.where(finite, from_nearer_end, blend)
