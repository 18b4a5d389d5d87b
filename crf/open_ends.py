"""Which path leads while a stream goes on, although its last segment may still be open."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from crf.potentials import Potentials, given_parts, sizes_of
from crf.recursion import Carry
from crf.semirings import finite_or_zero


def leading_end(
    potentials: Potentials, carry: Carry, segment_so_far: Float[Array, "C K"]
) -> tuple[Float[Array, ""], Int[Array, ""], Int[Array, ""]]:
    """The leading path's score, last state, and place in the ring at the next frame, which is 0 if its segment closes.

    An open segment counts with the best duration that it can still reach, and with its segment score so far.
    Paths that can go on for ever come first, whatever their score, and then those whose segment score allows them.
    """
    sizes, parts = sizes_of(potentials), given_parts(potentials)
    (running,), (closed,) = carry
    duration = parts.get("duration", jnp.zeros(sizes.shape_of("duration"), sizes.dtype)).T
    best_duration, so_far = lax.cummax(duration, axis=1, reverse=True)[:, 1:], segment_so_far[:, :-1]
    owed, is_allowed = best_duration + jnp.where(so_far == -jnp.inf, 0, so_far), so_far != -jnp.inf
    never_closes = jnp.zeros(sizes.states, bool)
    if "overrun" in parts:  # it was scored when it reached K, and has paid for a frame that is yet to come
        owed = jnp.column_stack([owed, -finite_or_zero(parts["overrun"])])
        is_allowed = jnp.column_stack([is_allowed, jnp.ones(sizes.states, bool)])
        never_closes = (parts["overrun"] != -jnp.inf) & (duration[:, -1] != -jnp.inf)
    may_follow = parts.get("transition", jnp.zeros(sizes.shape_of("transition"))) != -jnp.inf
    has_sequel = _has_endless_sequel(may_follow, (duration != -jnp.inf).any(1), never_closes)

    scores = jnp.column_stack([closed, running + owed])
    open_rank = jnp.where((has_sequel | never_closes)[:, None], 2, 0) + jnp.where(is_allowed, 1, 0)
    rank = jnp.where(scores == -jnp.inf, -1, jnp.column_stack([jnp.where(has_sequel, 3, 1), open_rank]))
    best = lax.argmax(jnp.where(rank == rank.max(), scores, -jnp.inf).ravel(), 0, jnp.int32)
    state, slot = jnp.divmod(best, scores.shape[1])
    return scores[state, slot], state, slot


def _has_endless_sequel(
    may_follow: Bool[Array, "C C"], has_duration: Bool[Array, " C"], never_closes: Bool[Array, " C"]
) -> Bool[Array, " C"]:
    """The states after whose segments any number of frames can be covered. Dead ends are struck off in rounds."""

    def strike_off(rounds: tuple[Array, Array]) -> tuple[Array, Array]:
        _, has_sequel = rounds
        endless = never_closes | (has_duration & has_sequel)
        return has_sequel, (may_follow & endless[None]).any(1)

    every = jnp.ones_like(has_duration)
    return lax.while_loop(lambda rounds: (rounds[0] != rounds[1]).any(), strike_off, (~every, every))[1]
