"""Picks samples by rank, and finds them again, in plain XLA. The kernels in `kernels/pooling.cc` do the same.

Bare integers sort several times faster than floats, or than pairs of a value and its index. So the samples
become integer keys in the same order, and the derivative finds them again by comparing keys.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

_RANKS_PER_SWEEP = 32


class Selected(NamedTuple):
    keys: Int[Array, "*batch R K"]
    ties: Int[Array, "*batch R K"]


def to_keys(x: Float[Array, "*batch T K"], valid: Bool[Array, "*batch T"]) -> Int[Array, "*batch T K"]:
    """Integers ordered as `x` is, with NaN first and invalid samples last."""
    limits = jnp.iinfo(jnp.int64 if x.dtype == jnp.float64 else jnp.int32)
    bits = lax.bitcast_convert_type(x, limits.dtype)
    magnitude = bits & limits.max
    keys = jnp.where(bits < 0, -magnitude, magnitude)  # -0.0 and 0.0 get one key, and so count as tied
    return jnp.where(valid[..., None], jnp.where(jnp.isnan(x), limits.min, keys), limits.max)


def from_keys(keys: Int[Array, "*shape"], dtype: jnp.dtype) -> Float[Array, "*shape"]:
    magnitude = lax.bitcast_convert_type(jnp.abs(jnp.maximum(keys, -jnp.iinfo(keys.dtype).max)), dtype)
    return jnp.where(keys < 0, -magnitude, magnitude)


def select(x: Float[Array, "*batch T K"], valid: Bool[Array, "*batch T"], ranks: Int[Array, "*batch R K"]) -> Selected:
    """The keys at `ranks` over time, and how often each occurs. A NaN is every result of its filter.

    The ranks come in pairs: each of the second half is its partner in the first, or the rank above that.
    """
    # A CPU's stable sort is its fastest. On an accelerator it would carry an index along.
    stable, unstable = (functools.partial(lax.sort, is_stable=each) for each in (True, False))
    ordered = lax.platform_dependent(to_keys(x, valid).mT, cpu=stable, default=unstable)
    return jax.tree.map(jnp.matrix_transpose, _search(ordered, ranks.mT))


def _search(ordered: Int[Array, "*batch K T"], ranks: Int[Array, "*batch K R"]) -> Selected:
    """Counts ties by a binary search: down from the lower rank of each pair, and up from the higher."""

    def at(ranks: Array) -> Array:
        return jnp.take_along_axis(ordered, ranks, -1, mode="promise_in_bounds", wrap_negative_indices=False)

    ranks = jnp.where(ordered[..., :1] == jnp.iinfo(ordered.dtype).min, 0, ranks)
    last, keys, pairs = ordered.shape[-1] - 1, at(ranks), ranks.shape[-1] // 2
    is_lower = lax.broadcasted_iota(jnp.int32, ranks.shape, ranks.ndim - 1) < pairs

    def widen(ends: Array, step: Array) -> tuple[Array, None]:
        further = ends + jnp.where(is_lower, -jnp.minimum(step, ends), jnp.minimum(step, last - ends))
        return jnp.where(at(further) == keys, further, ends), None

    bits = 31 if jax.export.is_symbolic_dim(last) else last.bit_length()
    ends, _ = lax.scan(widen, ranks, 2 ** jnp.arange(bits, dtype=jnp.int32), reverse=True)
    partner_keys, partner_ends = (jnp.roll(each, pairs, -1) for each in (keys, ends))
    return Selected(keys, 1 + abs(ends - jnp.where(keys == partner_keys, partner_ends, ranks)))


def sum_where_equal(
    tangent: Float[Array, "*batch T K"],
    x: Float[Array, "*batch T K"],
    valid: Bool[Array, "*batch T"],
    selected: Int[Array, "*batch R K"],
) -> Float[Array, "*batch R K"]:
    """Transposed, this is the backward pass: an elementwise sweep over the keys."""
    keys = to_keys(x, valid)

    @functools.partial(jax.checkpoint, prevent_cse=False)  # comparing again is cheaper than storing
    def total(_: None, key: Int[Array, "*batch K"]) -> tuple[None, Float[Array, "*batch K"]]:
        return None, jnp.where(keys == key[..., None, :], tangent, 0).sum(-2)

    _, totals = lax.scan(total, None, jnp.moveaxis(selected, -2, 0), unroll=_RANKS_PER_SWEEP)
    return jnp.moveaxis(totals, 0, -2)


def spread_where_equal(
    shares: Float[Array, "*batch R K"],
    x: Float[Array, "*batch T K"],
    valid: Bool[Array, "*batch T"],
    selected: Int[Array, "*batch R K"],
) -> Float[Array, "*batch T K"]:
    return jax.vjp(lambda tangent: sum_where_equal(tangent, x, valid, selected), x)[1](shares)[0]
