"""Losses of metric learning."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

_SCALE, _MARGIN = 16.0, 0.15
_ALPHA, _BETA, _LAMBDA, _MINING_MARGIN = 2.0, 50.0, 0.5, 0.1


def margin_loss(
    embeddings: Float[Array, "B D"], centres: Float[Array, "people D"], people: Int[Array, " B"]
) -> Float[Array, " B"]:
    """Softmax over the cosines to each person's centre, where the right one must win by a margin."""
    logits = _SCALE * (_cosines(embeddings, centres) - _MARGIN * jax.nn.one_hot(people, len(centres)))
    return optax.softmax_cross_entropy_with_integer_labels(logits, people)


def multi_similarity_loss(embeddings: Float[Array, "B D"], people: Int[Array, " B"]) -> Float[Array, " B"]:
    """With EKYT's settings. A pair counts only if it comes within a margin of the hardest pair of the other kind."""
    cosines, other = _cosines(embeddings, embeddings), people[:, None] != people[None]
    same = ~other & ~jnp.eye(len(people), dtype=bool)
    hard_same = same & (cosines - _MINING_MARGIN < cosines.max(1, keepdims=True, where=other, initial=-jnp.inf))
    hard_other = other & (cosines + _MINING_MARGIN > cosines.min(1, keepdims=True, where=same, initial=jnp.inf))
    pull = jnp.log1p(jnp.exp(-_ALPHA * (cosines - _LAMBDA)).sum(1, where=hard_same)) / _ALPHA
    return pull + jnp.log1p(jnp.exp(_BETA * (cosines - _LAMBDA)).sum(1, where=hard_other)) / _BETA


def _cosines(a: Float[Array, "a D"], b: Float[Array, "b D"]) -> Float[Array, "a b"]:
    a, b = (each * jax.lax.rsqrt(jnp.square(each).sum(-1, keepdims=True) + 1e-9) for each in (a, b))
    return jnp.matmul(a, b.T, precision="highest")  # the losses multiply a cosine, and its rounding, by up to 50
