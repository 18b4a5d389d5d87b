"""Quantile pooling: Equation 10 of Abdelwahab and Landwehr."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Integer, Real

from qlayers.masking import per_filter
from qlayers.order_statistics import order_statistics
from qlayers.samples import Axis, prepared
from qlayers.segments import Segments

# Up to this many samples, a position in float32 is right to 1/500 of the step between two of them.
_SHORT = 2**16


def quantile_pool(
    x: Real[ArrayLike, "*shape"],
    levels: float | Real[ArrayLike, ""] | Float[ArrayLike, " M"] | Float[ArrayLike, "K M"] | Sequence[float],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "..."] | None = None,
    axis: Axis = -2,
    segment_ids: Integer[ArrayLike, "..."] | None = None,
    num_segments: int | None = None,
) -> Float[Array, "*rest"]:
    """Summarises each filter over time by its quantiles (Equation 10).

    The n valid samples are sorted and interpolated linearly at position `level * (n - 1)`, as by
    `numpy.quantile`. Gradients are exact for `x` and `levels`; tied samples share theirs equally.

    Args:
        x: `[*batch, T, K]`, which is T samples of K filters.
        levels: M levels for all filters, M for each, or one number. A level outside [0, 1] gives NaN.
        lengths: the number of valid samples at the start of each row.
        mask: True where a sample is valid. It has the axes of `x` but for the filters', or is `[T]`.
            Given both `lengths` and `mask`, both apply.
        axis: where `x` has its samples, on one axis or several. The last of the other axes holds the filters.
        segment_ids: shaped as `mask`. Pools the samples of each id apart, as `jax.ops.segment_sum` adds them: ids
            come in any order, and those outside 0 to `num_segments - 1` are dropped.
        num_segments: S, by default the largest id plus one. Traced ids need it.

    Returns:
        The quantiles, `[*batch, K, M]`, in the float type of `x`. S segments stand where the samples did, as in
        `[*batch, S, K, M]`, and one number as the level leaves M out. A row or segment with no valid sample gives
        zeros, and a filter with a NaN among its valid samples gives NaN.

    >>> x = jnp.array([[4.0], [1.0], [3.0], [2.0]])
    >>> quantile_pool(x, jnp.array([0.0, 0.5, 1.0])).tolist()
    [[1.0, 2.5, 4.0]]
    >>> quantile_pool(x, 0.5, segment_ids=jnp.array([1, 0, 1, -1]), num_segments=3).tolist()
    [[1.0], [3.5], [0.0]]
    """
    samples, levels = prepared(x, lengths, mask, axis, segment_ids, num_segments), jnp.asarray(levels)
    of_filters = per_filter("levels", jnp.atleast_1d(levels.astype(jnp.result_type(levels, float))), samples.x)
    pooled = samples.result(_pool(samples.x, of_filters, samples.valid, samples.segments))
    return pooled if levels.ndim else pooled[..., 0]


@jax.jit
def _pool(
    x: Float[Array, "*batch T K"],
    levels: Float[Array, "K M"],
    valid: Bool[Array, "*batch T"],
    segments: Segments | None,
) -> Float[Array, "*groups K M"]:
    if segments is not None:
        return _quantiles(functools.partial(segments.order_statistics, x), levels, segments.sizes(), x.shape[-2])
    return _quantiles(functools.partial(order_statistics, x, valid), levels, valid.sum(-1, jnp.int32), x.shape[-2])


def _quantiles(
    at_ranks: Callable[[Array], Array], levels: Float[Array, "K M"], sizes: Int[Array, "*groups"], steps: Any
) -> Float[Array, "*groups K M"]:
    """Of groups with `sizes` samples, at most `steps`, whose order statistics `at_ranks` gives."""
    levels = jnp.broadcast_to(levels.T, (*sizes.shape, *levels.T.shape))
    in_range = (levels >= 0) & (levels <= 1)
    count = sizes[..., None, None]

    quantiles = jnp.zeros_like(levels)
    if 0 not in (steps, *levels.shape):
        last = jnp.maximum(count - 1, 0)
        whole, fraction = _position(jnp.where(in_range, levels, 0), last, steps)
        # Level 1 ends the last interval rather than starting an empty one, so it keeps a slope.
        lower = jnp.clip(whole, 0, jnp.maximum(last - 1, 0))
        neighbours = at_ranks(jnp.concatenate([lower, jnp.minimum(lower + 1, last)], axis=-2))
        low, high = jnp.split(jnp.where(count > 0, neighbours, 0), 2, axis=-2)
        quantiles = _interpolate(low, high, fraction + (whole - lower).astype(fraction.dtype))
    return jnp.where(in_range, quantiles, jnp.nan).mT


def _position(
    levels: Float[Array, "*batch M K"], last: Int[Array, "*batch 1 1"], steps: Any
) -> tuple[Int[Array, "*batch M K"], Float[Array, "*batch M K"]]:
    """`levels * last`, as a whole number and a fraction. `last` is below `steps`."""
    whole, fraction = _split(levels * last.astype(levels.dtype))
    if levels.dtype == jnp.float64 or (not jax.export.is_symbolic_dim(steps) and steps <= _SHORT):
        return whole, fraction
    # Pieces of 12 bits have products that float32 holds exactly.
    coarse = lax.stop_gradient(lax.reduce_precision(levels, exponent_bits=8, mantissa_bits=11))
    pieces = [(last & mask).astype(levels.dtype) for mask in (0xFFF, 0xFFF << 12, 0x7F << 24)]
    wholes, fractions = zip(
        *(_split(each * piece) for each in (coarse, levels - coarse) for piece in pieces), strict=True
    )
    carry, exact = _split(functools.reduce(jnp.add, fractions))
    return jnp.where(last < _SHORT, whole, sum(wholes) + carry), jnp.where(last < _SHORT, fraction, exact)


def _split(values: Float[Array, "*shape"]) -> tuple[Int[Array, "*shape"], Float[Array, "*shape"]]:
    whole = jnp.floor(values)
    return whole.astype(jnp.int32), values - whole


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
