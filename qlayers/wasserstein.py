"""The Wasserstein distance between quantile functions, in closed form."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from qlayers.magnitudes import HEADROOM, ratio

_Pieces = Float[Array, "*batch pieces"]
_Widths = Float[Array, "*#batch pieces"]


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
    huge = jnp.maximum(_largest(a_left), _largest(b_left)) > jnp.finfo(precise).max / HEADROOM
    shrink = jnp.where(huge, 1 / HEADROOM, 1)
    left, right = a_left * shrink - b_left * shrink, a_right * shrink - b_right * shrink
    widths = jnp.expand_dims(widths, range(len(shape) - 2))
    if order == 2:
        return (_root_mean_square(left, right, widths) / shrink[..., 0]).astype(dtype)
    # The sum comes last: on the CPU, jaxlib 0.10.2 miscompiles a large weighted sum with a quotient right after it.
    return (widths / shrink * _mean_size(left, right)).sum(-1).astype(dtype)


def _ends(
    quantiles: Float[Array, "*batch K M"], rising: Array, rank: int
) -> tuple[Float[Array, "*padded_batch K M+1"], Float[Array, "*padded_batch K M+1"]]:
    """The value at the left and at the right end of each piece."""
    quantiles = jnp.expand_dims(quantiles, range(rank - quantiles.ndim))
    ordered = jnp.take_along_axis(quantiles, jnp.expand_dims(rising, range(rank - 2)), -1)
    return jnp.concatenate([ordered[..., :1], ordered], -1), jnp.concatenate([ordered, ordered[..., -1:]], -1)


def _largest(values: Float[Array, "*batch pieces"]) -> Float[Array, "*batch 1"]:
    return jnp.abs(lax.stop_gradient(values)).max(-1, keepdims=True)


@jax.custom_jvp
def _mean_size(left: Float[Array, "*shape"], right: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Of a line: a trapezium, or two triangles if it crosses 0."""
    crosses, share = _crossing(left, right)
    return (jnp.abs(left) + jnp.abs(right)) / 2 * jnp.where(crosses, share**2 + (1 - share) ** 2, 1)


@_mean_size.defjvp
def _mean_size_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The slopes depend only on where the line crosses. Derived by JAX, they would pass through its size squared."""
    (left, right), (d_left, d_right) = primals, tangents
    crosses, share = _crossing(left, right)
    by_left = jnp.where(crosses, 0.5 - (1 - share) ** 2, 0.5) * jnp.where(left < 0, -1, 1)
    by_right = jnp.where(crosses, 0.5 - share**2, 0.5) * jnp.where(right < 0, -1, 1)
    return _mean_size(left, right), by_left * d_left + by_right * d_right


def _crossing(
    left: Float[Array, "*shape"], right: Float[Array, "*shape"]
) -> tuple[Bool[Array, "*shape"], Float[Array, "*shape"]]:
    """Whether a line crosses 0, and after what share of its piece."""
    span = jnp.abs(left) + jnp.abs(right)
    return (left < 0) != (right < 0), ratio(jnp.abs(left), jnp.where(span > 0, span, 1))


@jax.custom_jvp
def _root_mean_square(left: _Pieces, right: _Pieces, widths: _Widths) -> Float[Array, "*batch"]:
    """Huge or tiny gaps are squared in another unit. It is a power of two, which rounds nothing."""
    largest = _largest(left)  # each right end is a left end too
    ordinary = 2.0 ** (jnp.finfo(left.dtype).maxexp // 3)
    unit = jnp.where(largest > ordinary, ordinary**2, jnp.where(largest < 1 / ordinary, ordinary**-2, 1))
    total = (widths * _mean_square(left / unit, right / unit)).sum(-1)
    return jnp.where(total == 0, 0, jnp.sqrt(total)) * unit[..., 0]  # `where` keeps that miscompiled fusion away


@_root_mean_square.defjvp
def _root_mean_square_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """In units of the distance, so that the slopes are of ordinary size. Where it is 0, so are they."""
    (left, right, widths), (d_left, d_right, d_widths) = primals, tangents
    distance = _root_mean_square(left, right, widths)
    unit = jnp.where(distance == 0, 1, distance)[..., None]
    left, right = (jnp.where(distance[..., None] == 0, 0, ratio(each, unit)) for each in (left, right))
    by_gaps = widths * ((2 * left + right) * d_left + (left + 2 * right) * d_right) / 6
    return distance, (by_gaps + unit / 2 * _mean_square(left, right) * d_widths).sum(-1)


def _mean_square(left: Float[Array, "*shape"], right: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return (left**2 + left * right + right**2) / 3
