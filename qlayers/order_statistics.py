"""The r-th smallest samples of each filter, and their derivative without an argsort, on either path."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from qlayers.kernels.choice import takes_native
from qlayers.kernels.compiling import POOLING
from qlayers.kernels.primitive import Kernel
from qlayers.selection import Selected, from_keys, select, spread_where_equal, sum_where_equal


def order_statistics(
    x: Float[Array, "*batch T K"], valid: Bool[Array, "*batch T"], ranks: Int[Array, "*batch R K"]
) -> Float[Array, "*batch R K"]:
    """The valid samples at `ranks`, counted from 0. A filter with a NaN, or no valid sample, gives NaN.

    The ranks are pairs of neighbours, as `select` takes them. Tied samples share the derivative equally.
    `x` is float32 or float64.
    """
    # Else XLA may compute the samples a second time for the derivative, round them otherwise, and find none equal.
    fixed = lax.optimization_barrier(lax.stop_gradient(x))
    native = takes_native(x.dtype, x.shape + ranks.shape)
    if native:
        results = [jax.ShapeDtypeStruct(ranks.shape[-2:], jnp.int32)] * 2
        kernel = Kernel(POOLING, "select_ranks", select, results)
        selected = Selected(*kernel(fixed, valid, ranks, batch_axes=x.ndim - 2))
    else:
        selected = select(fixed, valid, ranks)
    return _as_samples(native, x, fixed, valid, selected)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _as_samples(
    native: bool,
    x: Float[Array, "*batch T K"],
    fixed: Float[Array, "*batch T K"],
    valid: Bool[Array, "*batch T"],
    selected: Selected,
) -> Float[Array, "*batch R K"]:
    return from_keys(selected.keys, x.dtype)


@_as_samples.defjvp
def _as_samples_jvp(native: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    x, fixed, valid, (keys, ties) = primals
    if native:
        (sums,) = _summing(x.shape[-2:], keys.shape[-2:])(tangents[0], fixed, valid, keys, batch_axes=x.ndim - 2)
    else:
        sums = sum_where_equal(tangents[0], fixed, valid, keys)
    # Calling the function again keeps higher derivatives right.
    return _as_samples(native, *primals), sums / ties.astype(x.dtype)


def _summing(by_sample: tuple[int, ...], by_rank: tuple[int, ...], backward: bool = False) -> Kernel:
    reference = spread_where_equal if backward else sum_where_equal
    return Kernel(
        POOLING,
        reference.__name__,
        lambda *operands: [reference(*operands)],
        [jax.ShapeDtypeStruct(by_sample if backward else by_rank, jnp.float32)],
        transposed=functools.partial(_summing, by_sample, by_rank, not backward),
    )
