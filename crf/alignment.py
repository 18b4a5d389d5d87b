"""Weak supervision: a sequence of labels whose boundaries are unknown (Section 3).

It is the same recursion, over states that are a position in the sequence and a mode of the label there.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crf.batching import Lengths, by_row, over_batch
from crf.paths import Segmentation, by_label
from crf.potentials import Potentials, given_parts, sizes_of
from crf.queries import query
from crf.recursion import Edges, Total, log_ratio
from crf.solving import best_path, summed_paths


@query()
def sequence_log_prob(
    potentials: Potentials, sequence: Int[ArrayLike, "*#batch L"], *, lengths: Lengths = None
) -> Float[Array, "*batch"]:
    """The log-likelihood of the segments' labels in order, summed over boundaries and modes (Equation 4).

    Each entry of `sequence` is one segment, and entries of -1 are padding. A sequence that cannot cover the
    frames gives `-inf`, with a zero gradient. The gradient is otherwise that of Equation 7.
    L segments cover L·K frames at most, unless you call `allow_long_segments`.

    >>> potentials = Potentials(frame=jnp.zeros((3, 2)), duration=jnp.zeros((2, 2)))
    >>> round(1 / float(jnp.exp(sequence_log_prob(potentials, jnp.array([0, 1])))))  # 2 of 16 segmentations
    8
    """

    @by_row
    def along(potentials: Potentials, length: Array, sequence: Array) -> Total:
        pairs, edges, _ = _along(potentials, sequence)
        total = summed_paths(pairs, length, edges)
        return total._replace(value=jnp.where(_has_no_room(length, sequence), -jnp.inf, total.value))

    def rows(potentials: Potentials, lengths: Array, sequence: Array) -> Array:
        return log_ratio(along(potentials, lengths, sequence=sequence), summed_paths(potentials, lengths))

    return over_batch(rows, potentials, lengths, sequence=_checked(sequence))


@query("by_state")
def align(
    potentials: Potentials,
    sequence: Int[ArrayLike, "*#batch L"],
    *,
    lengths: Lengths = None,
    by_state: bool = False,
) -> Segmentation:
    """Forced alignment: the best segmentation whose segments have the labels of `sequence`, in order."""

    @by_row
    def one(potentials: Potentials, length: Array, sequence: Array) -> Segmentation:
        pairs, edges, states = _along(potentials, sequence)
        labels, starts, score = best_path(pairs, length, edges)[0]
        score = jnp.where(_has_no_room(length, sequence), -jnp.inf, score)
        return Segmentation(jnp.where(labels < 0, -1, states[labels]), starts, score)

    path = over_batch(one, potentials, lengths, sequence=_checked(sequence))
    return path if by_state else by_label(path, sizes_of(potentials))


def _checked(sequence: ArrayLike) -> Int[Array, "*batch L"]:
    sequence = jnp.asarray(sequence)
    if sequence.ndim == 0:
        raise ValueError("sequence has shape (), but needs (..., L)")
    if sequence.size and not jnp.issubdtype(sequence.dtype, jnp.integer):
        raise ValueError(f"sequence has dtype {sequence.dtype}, but labels are integers")
    return sequence.astype(jnp.int32) if sequence.shape[-1] else jnp.full((*sequence.shape[:-1], 1), -1)


def _has_no_room(length: Int[Array, ""], sequence: Int[Array, " L"]) -> Bool[Array, ""]:
    return (length == 0) & (sequence >= 0).any()


def _along(potentials: Potentials, sequence: Int[Array, " L"]) -> tuple[Potentials, Edges, Int[Array, " pairs"]]:
    """The potentials of (position, mode) pairs, the edges between them, and the original state of each."""
    sizes, parts = sizes_of(potentials), given_parts(potentials)
    sequence = sequence[jnp.argsort(sequence < 0, stable=True)]
    count, modes = (sequence >= 0).sum(), max(sizes.modes)
    position = jnp.arange(len(sequence) * modes) // modes
    states = jnp.asarray(sizes.states_of_label)[jnp.clip(sequence, 0, sizes.labels - 1)].ravel()
    exists = (states >= 0) & (position < count) & (sequence[position] < sizes.labels)
    # A pair follows only the modes of the position before it, so a step is linear in L.
    sources = jnp.maximum(position - 1, 0)[None] * modes + jnp.arange(modes)[:, None]

    moves = {
        name: parts.pop(name)[..., states[sources], states[None]]
        for name in ("transition", "transition_at")
        if name in parts
    }
    may_follow = (exists & (position > 0))[None]
    moves["transition"] = jnp.where(
        may_follow, moves.get("transition", jnp.zeros(sources.shape, sizes.dtype)), -jnp.inf
    )
    parts = {name: part[..., states] for name, part in parts.items()}
    zeros = jnp.zeros(len(states), sizes.dtype)
    parts.setdefault("frame", jnp.tile(zeros, (sizes.frames, 1)))
    parts["start"] = jnp.where(exists & (position == 0), parts.get("start", zeros), -jnp.inf)
    parts["end"] = jnp.where(position == count - 1, parts.get("end", zeros), -jnp.inf)
    return Potentials().replace(**parts), Edges(sources, **moves), states
