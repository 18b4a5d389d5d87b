"""The r-th smallest samples of each filter, and their derivative without an argsort.

XLA sorts bare integers several times faster than floats, or than pairs of a value and its index. So the
samples become integer keys in the same order, and the derivative finds them again by comparing keys.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

# On the CPU, a sweep that compares with many more ranks than this is no longer vectorised.
_RANKS_PER_SWEEP = 8


@jax.custom_jvp
def order_statistics(
    x: Float[Array, "*batch K T"], valid: Bool[Array, "*batch T"], ranks: Int[Array, "*batch K R"]
) -> Float[Array, "*batch K R"]:
    """The valid samples at `ranks`, counted from 0. A filter with a NaN, or no valid sample, gives NaN.

    Tied samples share the derivative equally. `x` is float32 or float64.
    """
    ordered = lax.sort(_to_keys(x, valid), is_stable=False)
    return _from_keys(_select(ordered, ranks), x.dtype)


@order_statistics.defjvp
def _order_statistics_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    x, valid, ranks = primals
    keys = _to_keys(x, valid)
    ordered = lax.sort(keys, is_stable=False)
    selected = _select(ordered, ranks)
    ties = _count_equal(ordered, selected)
    # Calling the function again keeps higher derivatives right; XLA merges the two sorts.
    return order_statistics(x, valid, ranks), _sum_where_equal(tangents[0], keys, selected) / ties.astype(x.dtype)


def _to_keys(x: Float[Array, "*batch K T"], valid: Bool[Array, "*batch T"]) -> Int[Array, "*batch K T"]:
    """Integers ordered as `x` is, with NaN first and invalid samples last."""
    limits = jnp.iinfo(jnp.int64 if x.dtype == jnp.float64 else jnp.int32)
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), limits.dtype)
    magnitude = bits & limits.max
    keys = jnp.where(bits < 0, -magnitude, magnitude)  # -0.0 and 0.0 get one key, and so count as tied
    return jnp.where(valid[..., None, :], jnp.where(jnp.isnan(x), -limits.max, keys), limits.max)


def _from_keys(keys: Int[Array, "*shape"], dtype: jnp.dtype) -> Float[Array, "*shape"]:
    magnitude = lax.bitcast_convert_type(jnp.abs(keys), dtype)
    return jnp.where(keys < 0, -magnitude, magnitude)


def _select(ordered: Int[Array, "*batch K T"], ranks: Int[Array, "*batch K R"]) -> Int[Array, "*batch K R"]:
    has_nan = ordered[..., :1] == -jnp.iinfo(ordered.dtype).max
    return jnp.take_along_axis(ordered, jnp.where(has_nan, 0, ranks), axis=-1, mode="clip")


def _count_equal(ordered: Int[Array, "*batch K T"], selected: Int[Array, "*batch K R"]) -> Int[Array, "*batch K R"]:
    def count(row: Array, keys: Array) -> Array:
        return jnp.searchsorted(row, keys, side="right") - jnp.searchsorted(row, keys, side="left")

    return jnp.vectorize(count, signature="(t),(r)->(r)")(ordered, selected)


def _sum_where_equal(
    tangent: Float[Array, "*batch K T"], keys: Int[Array, "*batch K T"], selected: Int[Array, "*batch K R"]
) -> Float[Array, "*batch K R"]:
    """Transposed, this is the backward pass: a few elementwise sweeps over the keys."""

    @functools.partial(jax.checkpoint, prevent_cse=False)  # comparing again is cheaper than storing
    def total(_: None, key: Int[Array, "*batch K"]) -> tuple[None, Float[Array, "*batch K"]]:
        return None, jnp.where(keys == key[..., None], tangent, 0).sum(-1)

    _, totals = lax.scan(total, None, jnp.moveaxis(selected, -1, 0), unroll=_RANKS_PER_SWEEP)
    return jnp.moveaxis(totals, 0, -1)
