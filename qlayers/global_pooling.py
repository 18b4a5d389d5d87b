"""Global maximum and average pooling, with the masks and the output shape of `quantile_pool`."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from qlayers.magnitudes import without_overflow
from qlayers.masking import prepared


def max_pool(
    x: Real[ArrayLike, "*batch T K"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "*#batch T"] | None = None,
) -> Float[Array, "*batch K 1"]:
    """Each filter's largest valid sample, or 0 if there is none. See `quantile_pool` for `lengths` and `mask`.

    >>> max_pool(jnp.array([[1.0], [3.0], [9.0]]), lengths=2).tolist()
    [[3.0]]
    """
    x, valid, dtype = prepared(x, lengths, mask)
    # The gradient finds the largest sample by equality, so XLA must not compute the samples twice and round them apart.
    candidates = lax.optimization_barrier(jnp.where(valid[..., None], x, -jnp.inf))
    largest = candidates.max(-2, initial=-jnp.inf)
    return jnp.where(valid.any(-1, keepdims=True), largest, 0)[..., None].astype(dtype)


def average_pool(
    x: Real[ArrayLike, "*batch T K"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "*#batch T"] | None = None,
) -> Float[Array, "*batch K 1"]:
    """The mean of each filter's valid samples, or 0 if there is none. See `quantile_pool` for `lengths` and `mask`.

    >>> average_pool(jnp.array([[1.0], [3.0], [9.0]]), lengths=2).tolist()
    [[2.0]]
    """
    x, valid, dtype = prepared(x, lengths, mask)
    return without_overflow(lambda x: masked_mean(x, valid), x)[..., None].astype(dtype)


def masked_mean(x: Float[Array, "*batch T K"], valid: Bool[Array, "*batch T"]) -> Float[Array, "*batch K"]:
    count = jnp.maximum(valid.sum(-1, keepdims=True), 1)
    return jnp.where(valid[..., None], x, 0).sum(-2) / count.astype(x.dtype)
