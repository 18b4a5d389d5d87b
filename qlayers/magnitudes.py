"""Arithmetic that stays right near the largest and the smallest floats."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

# Huge floats shrink by this much before they meet. Then a sum of their differences is finite, and has a reciprocal,
# with which XLA may divide.
HEADROOM = 16
_MOST_TERMS = 2.0**32  # a power of two, so that scaling by it rounds nothing


def without_overflow(
    add_up: Callable[[Array], Float[Array, "*reduced"]], x: Float[Array, "*shape"]
) -> Float[Array, "*reduced"]:
    """`add_up(x)` for sums or means. A result that overflowed on the way is taken from a smaller copy of `x`."""
    plain, small = add_up(x), add_up(lax.stop_gradient(x) / _MOST_TERMS)
    floats = jnp.finfo(x.dtype)
    edge = floats.max / _MOST_TERMS
    # Rounding alone can carry the mean of the largest floats past them.
    small = jnp.where(jnp.abs(small) <= edge * (1 + 4 * floats.eps), jnp.clip(small, -edge, edge), small)
    return _finite_or(plain, small * _MOST_TERMS)


@jax.custom_jvp
def _finite_or(result: Float[Array, "*shape"], rescued: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.where(jnp.isfinite(result), result, rescued)


@_finite_or.defjvp
def _finite_or_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The slopes of a sum do not depend on its value."""
    return _finite_or(*primals), tangents[0]


@jax.custom_jvp
def ratio(x: Float[Array, "*#shape"], y: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """`x / y`. JAX's own derivative takes 1 / y², which float32 cannot hold above 1e19 or below 1e-19."""
    return x / y


@ratio.defjvp
def _ratio_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (x, y), (dx, dy) = primals, tangents
    quotient = ratio(x, y)
    return quotient, (dx - quotient * dy) / y
