"""Constraints. Each takes potentials and returns them with `-inf` wherever it is broken."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

from crf.batching import broadcast_batch, per_frame
from crf.potentials import AXES, Potentials, given_parts, sizes_of


def pin_labels(potentials: Potentials, labels: Int[ArrayLike, "*#batch T"]) -> Potentials:
    """Allows each frame only its given label, in any mode. Frames labelled -1 stay free."""
    labels = per_frame("labels", labels, potentials)[..., None]
    of_state = jnp.expand_dims(sizes_of(potentials).label_of_state, range(labels.ndim - 1))
    return _forbid(potentials, "frame", "labels", (labels >= 0) & (labels != of_state))


def pin_boundaries(
    potentials: Potentials,
    starts: Bool[ArrayLike, "*#batch T"],
    *,
    known: Bool[ArrayLike, "*#batch T"] | None = None,
) -> Potentials:
    """Makes a segment begin where `starts` is True, and none where it is False.

    Frames where `known` is False stay free. A segment always begins at frame 0, whatever `starts` says there.
    """
    starts = per_frame("starts", starts, potentials).astype(bool)
    known = jnp.ones_like(starts) if known is None else per_frame("known", known, potentials).astype(bool)
    broadcast_batch({"starts": starts, "known": known}, {"starts": 1, "known": 1})
    starts, known, t = jnp.broadcast_arrays(starts, known, jnp.arange(starts.shape[-1]))
    known &= t > 0
    potentials = _forbid(potentials, "boundary", "starts", (known & ~starts)[..., None])
    return _forbid(potentials, "continuation", "starts", (known & starts)[..., None])


def _forbid(potentials: Potentials, name: str, argument: str, where: Bool[Array, "..."]) -> Potentials:
    sizes = sizes_of(potentials)
    part = given_parts(potentials).get(name, jnp.zeros(sizes.shape_of(name), sizes.dtype))
    broadcast_batch({argument: where, name: part}, dict.fromkeys((argument, name), len(AXES[name])))
    where, part = jnp.broadcast_arrays(where, part)
    return potentials.replace(**{name: jnp.where(where, -jnp.inf, part)})
