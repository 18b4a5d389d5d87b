"""Global maximum and average pooling, with the masks and the output shape of `quantile_pool`."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Integer, Real

from qlayers.magnitudes import without_overflow
from qlayers.samples import Axis, prepared


def max_pool(
    x: Real[ArrayLike, "*shape"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "..."] | None = None,
    axis: Axis = -2,
    segment_ids: Integer[ArrayLike, "..."] | None = None,
    num_segments: int | None = None,
) -> Float[Array, "*rest 1"]:
    """Each filter's largest valid sample, or 0 if there is none. See `quantile_pool` for the other arguments.

    >>> max_pool(jnp.array([[1.0], [3.0], [9.0]]), lengths=2).tolist()
    [[3.0]]
    """
    samples = prepared(x, lengths, mask, axis, segment_ids, num_segments)
    # The gradient finds the largest sample by equality, so XLA must not compute the samples twice and round them apart.
    candidates = lax.optimization_barrier(jnp.where(samples.valid[..., None], samples.x, -jnp.inf))
    largest = candidates.max(-2, initial=-jnp.inf) if samples.segments is None else samples.segments.maximum(candidates)
    return samples.result(jnp.where(samples.sizes()[..., None] > 0, largest, 0)[..., None])


def average_pool(
    x: Real[ArrayLike, "*shape"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "..."] | None = None,
    axis: Axis = -2,
    segment_ids: Integer[ArrayLike, "..."] | None = None,
    num_segments: int | None = None,
) -> Float[Array, "*rest 1"]:
    """The mean of each filter's valid samples, or 0 if there is none. See `quantile_pool` for the other arguments.

    >>> average_pool(jnp.array([[1.0], [3.0], [9.0]]), lengths=2).tolist()
    [[2.0]]
    """
    samples = prepared(x, lengths, mask, axis, segment_ids, num_segments)
    return samples.result(without_overflow(samples.mean, samples.x)[..., None])
