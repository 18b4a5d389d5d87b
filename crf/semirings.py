"""What it means to add up paths. Each query runs the one recursion in another of these semirings.

A value has a leading axis of the semiring's width, and its row 0 is always a score in log space.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

Value = Float[Array, "W *shape"]
# For each of W' traced paths, `alternative * W' + rank`: where the path came from, and its rank there.
Choice = Int[Array, "W_traced *shape"] | None


def finite_or_zero(scores: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A shift that is safe to subtract. Results do not depend on it, so it needs no gradient."""
    return lax.stop_gradient(jnp.where(jnp.isfinite(scores), scores, 0))


def log_sum_exp(scores: Float[Array, "..."], axis: int) -> Float[Array, "..."]:
    """Unlike JAX's own, has a zero gradient where every score is `-inf`."""
    shift = finite_or_zero(lax.stop_gradient(scores).max(axis, keepdims=True))
    total = jnp.exp(scores - shift).sum(axis)
    return jnp.where(total == 0, -jnp.inf, jnp.log(jnp.where(total == 0, 1, total)) + shift.squeeze(axis))


class Sum:
    """The log of the summed weight of all paths."""

    def lift(self, scores: Float[Array, "*shape"]) -> Value:
        """One path with each score."""
        return scores[None]

    def times(self, value: Value, scores: Float[Array, "*#shape"]) -> Value:
        """Adds scores to every path."""
        return value + jnp.broadcast_to(scores, value.shape)

    def plus(self, value: Float[Array, "W A *shape"], key: PRNGKeyArray | None) -> tuple[Value, Choice]:
        """Merges A alternatives."""
        return log_sum_exp(value, 1), None


class Best(Sum):
    """The score of the best path."""

    def plus(self, value: Float[Array, "W A *shape"], key: PRNGKeyArray | None) -> tuple[Value, Choice]:
        return value.max(1), value.argmax(1).astype(jnp.int32)
