"""What it means to add up paths. Each query runs the one recursion in another of these semirings.

A value has a leading axis of the semiring's width, and its row 0 is always a score in log space.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

Value = Float[Array, "W *shape"]
# A value with an axis more, along which lie the alternatives that `plus` merges.
Alternatives = Float[Array, "W *shape_with_alternatives"]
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

    def plus(self, value: Alternatives, axis: int, key: PRNGKeyArray | None = None) -> tuple[Value, Choice]:
        """Merges the alternatives along an axis."""
        return log_sum_exp(value, axis), None


class Best(Sum):
    """The score of the best path."""

    def plus(self, value: Alternatives, axis: int, key: PRNGKeyArray | None = None) -> tuple[Value, Choice]:
        return value.max(axis), lax.argmax(value, axis % value.ndim, jnp.int32)


@dataclasses.dataclass(frozen=True)
class KBest(Sum):
    """The scores of the k best paths, in order."""

    k: int

    def lift(self, scores: Float[Array, "*shape"]) -> Value:
        return jnp.full((self.k, *scores.shape), -jnp.inf, scores.dtype).at[0].set(scores)

    def plus(self, value: Alternatives, axis: int, key: PRNGKeyArray | None = None) -> tuple[Value, Choice]:
        candidates = jnp.moveaxis(value, (axis, 0), (-2, -1))
        scores, choice = lax.top_k(lax.collapse(candidates, candidates.ndim - 2), self.k)
        return jnp.moveaxis(scores, -1, 0), jnp.moveaxis(choice, -1, 0)


@dataclasses.dataclass(frozen=True)
class Draws(Sum):
    """Row 0 is as in `Sum`. Each further row is the score of a path drawn in proportion to its weight."""

    count: int

    def lift(self, scores: Float[Array, "*shape"]) -> Value:
        return jnp.broadcast_to(scores, (1 + self.count, *scores.shape))

    def plus(self, value: Alternatives, axis: int, key: PRNGKeyArray | None = None) -> tuple[Value, Choice]:
        assert key is not None
        value = jnp.moveaxis(value, axis, 1)
        weights = value[:1] - finite_or_zero(value[:1].max(1, keepdims=True))  # a huge score would round the noise
        # The draws of `random.categorical`. Flat noise compiles in half the time, as the CPU unrolls short axes.
        noise = jax.random.gumbel(key, (value[1:].size,), value.dtype).reshape(value[1:].shape)
        drawn = lax.argmax(weights + noise, 1, jnp.int32)
        scores = jnp.take_along_axis(value[1:], drawn[:, None], axis=1)[:, 0]
        rank = lax.broadcasted_iota(jnp.int32, drawn.shape, 0)
        return jnp.concatenate([log_sum_exp(value[:1], 1), scores]), drawn * self.count + rank


class Entropy(Sum):
    """Row 0 is as in `Sum`, and row 1 is the entropy of the paths. `log Z - E[score]` would cancel badly."""

    def lift(self, scores: Float[Array, "*shape"]) -> Value:
        return jnp.stack([scores, jnp.zeros_like(scores)])

    def times(self, value: Value, scores: Float[Array, "*#shape"]) -> Value:
        return value + self.lift(jnp.broadcast_to(scores, value.shape[1:]))

    def plus(self, value: Alternatives, axis: int, key: PRNGKeyArray | None = None) -> tuple[Value, Choice]:
        value = jnp.moveaxis(value, axis, 1)
        scores, entropies = value
        scores -= finite_or_zero(scores.max(0, keepdims=True))
        possible = scores != -jnp.inf
        log_share = jnp.where(possible, scores - log_sum_exp(scores, 0)[None], 0)
        share = jnp.where(possible, jnp.exp(log_share), 0)
        # Averaging only the excess keeps the rounding of the shares from scaling a large entropy.
        base = lax.stop_gradient((share * entropies).sum(0, keepdims=True))
        entropy = base[0] + (share * (entropies - base - log_share)).sum(0)
        return jnp.stack([log_sum_exp(value[0], 0), entropy]), None
