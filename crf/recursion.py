"""The one recursion behind every query, in plain XLA. It is the reference for the kernels.

The scan steps through time. Its carry is indexed by how long each open segment has lasted, so a step covers
all K lengths at once. It reduces over lengths and over previous states separately: O(KC + C²) a frame.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from crf.batching import by_row
from crf.potentials import Potentials, given_parts, sizes_of
from crf.scanning import scan_frames
from crf.semirings import Choice, Sum, Value, finite_or_zero

# Past this many ring entries over all frames, a gradient recomputes them and does not store them.
MOST_STORED = 2**25
# The open segments, by how long they have lasted, and those that have just closed.
Carry = tuple[Float[Array, "W C lasted"], Float[Array, "W C"]]


class Edges(NamedTuple):
    """Sparse transitions, in place of those of the potentials: each state has P possible predecessors."""

    sources: Int[Array, "P C"]
    transition: Float[Array, "P C"] | None = None
    transition_at: Float[Array, "T P C"] | None = None


class Choices(NamedTuple):
    """What the semiring chose at each frame, for each state. Without transitions, all states are entered alike."""

    entered_from: Int[Array, "*#shape"] | None
    closed_from: Int[Array, "*shape"] | None
    overran_from: Int[Array, "*shape"] | None


class Total(NamedTuple):
    """Paths added up: `value` times the sum of `offsets`. They are kept apart to keep float32 precise."""

    value: Float[Array, "*rows W"]
    offsets: Float[Array, "*rows T"]

    @property
    def score(self) -> Float[Array, "*rows W"]:
        return jnp.where(self.value == -jnp.inf, -jnp.inf, self.value + self.offsets.sum(-1, keepdims=True))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sweep:
    total: Total
    choices: Choices
    last_state: Choice
    max_duration: int = dataclasses.field(metadata={"static": True})


def sweep(
    potentials: Potentials,
    lengths: Int[Array, "*rows"],
    semiring: Sum,
    *,
    edges: Edges | None = None,
    key: PRNGKeyArray | None = None,
    rows_outside: int = 1,
) -> Sweep:
    """Adds up every segmentation of each row's first `lengths` frames. `edges` and `key` are for a lone sequence.

    `rows_outside` counts the rows of a `vmap` around this call, which share the memory.
    """
    sizes = sizes_of(potentials)
    max_duration = sizes.max_duration
    if not any(map(jax.export.is_symbolic_dim, (sizes.frames, max_duration))):
        max_duration = max(1, min(max_duration, sizes.frames))
    stored = sizes.frames * max_duration * sizes.states * lengths.size * rows_outside
    in_chunks = not jax.export.is_symbolic_dim(stored) and stored > MOST_STORED

    @by_row
    def one(potentials: Potentials, length: Array) -> Sweep:
        return _sweep(potentials, length, semiring, edges, key, max_duration, in_chunks)

    return one(potentials, lengths)


def _sweep(
    potentials: Potentials,
    length: Int[Array, ""],
    semiring: Sum,
    edges: Edges | None,
    key: PRNGKeyArray | None,
    max_duration: int,
    in_chunks: bool,
) -> Sweep:
    sizes, parts = sizes_of(potentials), _parts_with(potentials, edges)
    zeros = jnp.zeros(sizes.states, sizes.dtype)
    advance = one_frame(potentials, semiring, max_duration, edges)
    by_frame = _by_frame(parts, length, sizes.frames, max_duration)
    last_key = None
    if key is not None:
        last_key, frames_key = jax.random.split(key)
        by_frame["keys"] = jax.random.split(frames_key, (sizes.frames, 3))

    def step(carry: Carry, now: dict[str, Any]) -> tuple[Carry, tuple[Array, Choices]]:
        (running, closed), offset, choices = advance(carry, now, now["t"] == 0)
        inside = now["t"] < length
        return (running, jnp.where(inside, closed, carry[1])), (jnp.where(inside, offset, 0), choices)

    carry = before_any_frame(potentials, semiring, max_duration)
    (_, closed), (offsets, choices) = scan_frames(step, carry, by_frame, in_chunks=in_chunks)
    value, last_state = semiring.plus(semiring.times(closed, parts.get("end", zeros)), 1, last_key)
    value = jnp.where(length == 0, semiring.lift(zeros[0]), value)
    return Sweep(Total(value, offsets), choices, last_state, max_duration)


def before_any_frame(potentials: Potentials, semiring: Sum, max_duration: int) -> Carry:
    sizes = sizes_of(potentials)
    nothing = semiring.lift(jnp.full(sizes.states, -jnp.inf, sizes.dtype))
    places = max_duration - 1 if potentials.overrun is None else max_duration
    return jnp.repeat(nothing[..., None], places, axis=-1), nothing


def one_frame(
    potentials: Potentials, semiring: Sum, max_duration: int, edges: Edges | None = None
) -> Callable[[Carry, dict[str, Any], Array], tuple[Carry, Array, Choices]]:
    """The recursion's step. From a carry, one frame's scores and whether it is the first: a carry, its offset, choices.

    Of `potentials` it reads only the parts without a time axis. A frame's `segment` is [C, K], by last frame.
    """
    sizes, parts = sizes_of(potentials), _parts_with(potentials, edges)
    zeros = jnp.zeros(sizes.states, sizes.dtype)
    duration = parts.get("duration", jnp.zeros(sizes.shape_of("duration"), sizes.dtype))[:max_duration].T
    overrun = parts.get("overrun")

    # Recomputing this in the backward pass keeps a [C, C] matrix for each frame out of memory.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def enter(closed: Float[Array, "W C"], moves: list[Array], key: PRNGKeyArray | None) -> tuple[Value, Choice]:
        previous = closed[:, :, None] if edges is None else closed[:, edges.sources]
        if moves:
            previous = jnp.broadcast_to(previous, (len(closed), *moves[0].shape))
        return semiring.plus(functools.reduce(semiring.times, moves, previous), 1, key)

    def advance(carry: Carry, now: dict[str, Any], is_first: Array) -> tuple[Carry, Array, Choices]:
        running, closed = carry
        keys = now.get("keys", (None, None, None))

        moves = [scores for scores in (parts.get("transition"), now.get("transition_at")) if scores is not None]
        entering, entered_from = enter(closed, moves, keys[0])
        entering = jnp.where(is_first, semiring.lift(parts.get("start", zeros)), entering)

        entering = semiring.times(entering, now.get("boundary", zeros))
        running = semiring.times(running, now.get("continuation", zeros)[..., None])
        ring = jnp.concatenate([entering[..., None], running], axis=-1)

        closing = duration + now["segment"] if "segment" in now else duration
        if overrun is not None:  # an overrunning segment was scored when it reached K
            closing = jnp.concatenate([closing, jnp.zeros_like(closing[..., :1])], axis=-1)
        frame = now.get("frame", zeros)
        leading = lax.stop_gradient(ring[0] + jnp.maximum(closing, 0)).max(-1)
        offset = finite_or_zero(lax.stop_gradient(leading + frame).max(0))
        ring = semiring.times(ring, (frame - offset)[..., None])
        ending = semiring.times(ring, closing)
        just_closed, closed_from = semiring.plus(ending, -1, keys[1])

        running, overran_from = ring[..., : max_duration - 1], None
        if overrun is not None:
            overrunning, overran_from = semiring.plus(ending[..., max_duration - 1 :], -1, keys[2])
            running = jnp.concatenate([running, semiring.times(overrunning, overrun)[..., None]], axis=-1)

        return (running, just_closed), offset, Choices(entered_from, closed_from, overran_from)

    return advance


def _parts_with(potentials: Potentials, edges: Edges | None) -> dict[str, Array]:
    of_edges = {} if edges is None else {name: part for name, part in edges._asdict().items() if part is not None}
    return given_parts(potentials) | of_edges


def _by_frame(parts: dict[str, Array], length: Int[Array, ""], frames: int, max_duration: int) -> dict[str, Array]:
    """What the scan reads at each frame, with zeros for all that is unused, since that may hold NaN."""

    def where_used(part: Array, first: int | Array) -> Array:
        t = lax.broadcasted_iota(jnp.int32, part.shape, 0)
        return jnp.where((t >= first) & (t < length), part, 0)

    by_frame = {"t": jnp.arange(frames)}
    for name, first in (("frame", 0), ("boundary", 0), ("continuation", 1), ("transition_at", 1)):
        if name in parts:
            by_frame[name] = where_used(parts[name], first)
    if "segment" in parts:  # indexed by last frame, where the recursion needs it
        lasted = jnp.arange(max_duration)[None]
        by_end = parts["segment"][jnp.maximum(by_frame["t"][:, None] - lasted, 0), lasted]
        by_frame["segment"] = where_used(by_end, lax.broadcasted_iota(jnp.int32, by_end.shape, 1)).mT
    return by_frame


def log_ratio(part: Total, whole: Total) -> Float[Array, "*rows"]:
    """The log of the share that some segmentations have of all, from two totals in `Sum`."""
    impossible = part.value[..., 0] == -jnp.inf
    # Frame by frame: the two totals can be huge, and their difference small.
    ratio = (part.offsets - whole.offsets).sum(-1) + jnp.where(impossible, 0, (part.value - whole.value)[..., 0])
    return jnp.where(impossible, -jnp.inf, at_most_zero(ratio))


def at_most_zero(log_probability: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
    """Removes an excess that rounding left, and keeps the gradient."""
    return log_probability - lax.stop_gradient(jnp.maximum(log_probability, 0))
