"""The Wasserstein distance between quantile functions, in closed form."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def wasserstein_distance(
    a: Float[ArrayLike, "*#batch K M"],
    b: Float[ArrayLike, "*#batch K M"],
    levels: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    *,
    order: int = 1,
) -> Float[Array, "*batch K"]:
    """Compares two results of `quantile_pool`, filter by filter: `(∫ |a(r) - b(r)|^order dr)^(1 / order)`.

    The quantile functions are linear between the levels and constant outside them, and the integral from 0 to 1 is
    exact. They may come from recordings of any two lengths.

    Args:
        a: quantiles of K filters at M levels.
        b: the same for another recording. Batch axes broadcast.
        levels: the levels of both, in any order. A level outside [0, 1] gives NaN.
        order: 1 or 2.

    Returns:
        The distance for each filter. Its gradient is finite, also where it is 0.

    >>> wasserstein_distance(jnp.array([[0.0, 4.0]]), jnp.array([[2.0, 2.0]]), jnp.array([0.0, 1.0])).tolist()
    [1.0]
    """
    a, b, levels = jnp.asarray(a), jnp.asarray(b), jnp.asarray(levels)
    if order not in (1, 2):
        raise ValueError(f"order is {order}, but needs 1 or 2")
    if a.ndim < 2 or not a.shape[-1]:
        raise ValueError(f"a has shape {a.shape}, but needs (..., K, M) with M of 1 or more")
    batches = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if b.shape[-2:] != a.shape[-2:] or any(one != other and 1 not in (one, other) for one, other in batches):
        raise ValueError(f"b has shape {b.shape}, which does not fit a of shape {a.shape}")
    if levels.shape not in (a.shape[-1:], a.shape[-2:]):
        raise ValueError(f"levels has shape {levels.shape}, but a of shape {a.shape} needs (M,) or (K, M)")

    dtype, shape = jnp.result_type(a, b, float), jnp.broadcast_shapes(a.shape, b.shape)
    precise = jnp.promote_types(dtype, jnp.float32)
    levels = jnp.broadcast_to(levels.astype(precise), a.shape[-2:])
    rising = jnp.argsort(levels)
    widths = jnp.diff(jnp.take_along_axis(levels, rising, -1), prepend=0.0, append=1.0)
    widths = jnp.where((widths >= 0).all(-1, keepdims=True), widths, jnp.nan)
    # Each side is put in order before it is broadcast, so that a table of all pairs sorts no more than its edges.
    (a_left, a_right), (b_left, b_right) = (_ends(each.astype(precise), rising, len(shape)) for each in (a, b))
    mean = _mean_size if order == 1 else _mean_square
    total = (jnp.expand_dims(widths, range(len(shape) - 2)) * mean(a_left - b_left, a_right - b_right)).sum(-1)
    if order == 2:
        total = jnp.where(total == 0, 0, jnp.sqrt(jnp.where(total == 0, 1, total)))
    return total.astype(dtype)


def _ends(
    quantiles: Float[Array, "*batch K M"], rising: Array, rank: int
) -> tuple[Float[Array, "*padded_batch K M+1"], Float[Array, "*padded_batch K M+1"]]:
    """The value at the left and at the right end of each piece."""
    quantiles = jnp.expand_dims(quantiles, range(rank - quantiles.ndim))
    ordered = jnp.take_along_axis(quantiles, jnp.expand_dims(rising, range(rank - 2)), -1)
    return jnp.concatenate([ordered[..., :1], ordered], -1), jnp.concatenate([ordered, ordered[..., -1:]], -1)


def _mean_size(left: Float[Array, "*shape"], right: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Of a line: a trapezium, or two triangles if it crosses 0."""
    crosses, span = (left < 0) != (right < 0), jnp.abs(left) + jnp.abs(right)
    share = jnp.abs(left) / jnp.where(span > 0, span, 1)
    return span / 2 * jnp.where(crosses, share**2 + (1 - share) ** 2, 1)


def _mean_square(left: Float[Array, "*shape"], right: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return (left**2 + left * right + right**2) / 3
