"""Segmentations, and how they are read back from the recursion's choices."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from crf.exporting import register_for_export
from crf.potentials import Sizes
from crf.recursion import Choices, Edges, Sweep
from crf.scanning import unroll


class Segmentation(NamedTuple):
    """A labelled segmentation. One that does not exist has score `-inf`, labels -1 and no starts.

    Attributes:
        labels: the label of each frame, -1 in padding.
        starts: True where a segment begins.
        score: the sum of the potentials that it uses.
    """

    labels: Int[Array | np.ndarray, "*batch T"]
    starts: Bool[Array | np.ndarray, "*batch T"]
    score: Float[Array | np.ndarray, "*batch"]


register_for_export(Segmentation)


def trace_back(
    swept: Sweep, length: Int[Array, ""], edges: Edges | None = None, *, last_slot: Int[Array, ""] | int = 0
) -> tuple[Segmentation, Int[Array, "W T"]]:
    """Each path that the semiring chose, by state, and at each later start the edge by which it was entered.

    With a `last_slot` above 0 the last segment is still open, and would have that place in the ring at the next frame.
    """
    assert swept.last_state is not None
    width, frames = len(swept.last_state), swept.total.offsets.shape[0]
    overrunning = swept.max_duration

    def step(after: tuple[Array, ...], now: tuple[Array, Choices]) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        # `slot` is the place in the ring at the next frame; 0 there means that a segment closes here.
        (state, slot, rank), (t, choices) = after, now

        def look_up(choice: Array | None, rank: Array) -> tuple[Array, Array]:
            assert choice is not None
            return jnp.divmod(choice[rank, jnp.minimum(state, choice.shape[1] - 1)], width)

        here = jnp.where(slot == 0, jnp.stack(look_up(choices.closed_from, rank)), jnp.stack([slot - 1, rank]))
        if choices.overran_from is not None:
            again, overran_rank = look_up(choices.overran_from, rank)
            here = jnp.where(slot == overrunning, jnp.stack([overrunning - 1 + again, overran_rank]), here)
        slot, rank = here

        edge, source_rank = look_up(choices.entered_from, rank)
        source = edge if edges is None else edges.sources[edge, state].astype(edge.dtype)
        before = jnp.where(slot == 0, source, state), slot, jnp.where(slot == 0, source_rank, rank)
        before_or_padding = tuple(jnp.where(t < length, new, old) for new, old in zip(before, after, strict=True))
        return before_or_padding, (state, slot == 0, edge)

    def follow(last: Array) -> tuple[Array, ...]:
        state, rank = jnp.divmod(last, width)
        end: tuple[Array, ...] = state, jnp.full_like(state, last_slot), rank
        return lax.scan(step, end, (t, swept.choices), reverse=True, unroll=unroll())[1]

    t = jnp.arange(frames)
    states, starts, taken = jax.vmap(follow)(swept.last_state)
    score = swept.total.score[-width:]
    real = (t < length)[None] & (score > -jnp.inf)[:, None]
    entered = real & starts & (t > 0)[None]
    return Segmentation(jnp.where(real, states, -1), real & starts, score), jnp.where(entered, taken, -1)


def by_label(path: Segmentation, sizes: Sizes) -> Segmentation:
    """Replaces hidden states by their labels."""
    if sizes.labels == sizes.states:
        return path
    return path._replace(labels=jnp.where(path.labels < 0, -1, jnp.asarray(sizes.label_of_state)[path.labels]))


def to_segments(path: Segmentation) -> list:
    """A path as a list of `(start, end, label)`, where `end` is the frame after the segment's last.

    Frames labelled -1 belong to no segment. Batch axes become nested lists. The length of a list depends on the
    values, so this cannot run under `jit`.

    >>> to_segments(Segmentation(jnp.array([2, 2, 0, -1]), jnp.array([True, False, True, False]), jnp.array(0.0)))
    [(0, 2, 2), (2, 3, 0)]
    """
    path = jax.device_get(path)
    if np.ndim(path.labels) > 1:
        return [to_segments(Segmentation(*row)) for row in zip(*path, strict=True)]
    edges = [*np.flatnonzero(np.logical_or(path.starts, path.labels < 0)).tolist(), len(path.labels)]
    spans = ((start, end, int(path.labels[start])) for start, end in itertools.pairwise(edges))
    return [(start, end, label) for start, end, label in spans if label >= 0]
