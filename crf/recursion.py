"""The one recursion behind every query, for a single sequence.

The scan steps through time. Its carry is indexed by how long each open segment has lasted, so a step covers
all K lengths at once. It reduces over lengths and over previous states separately: O(KC + C²) a frame.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from crf.potentials import Potentials, given_parts, sizes_of
from crf.semirings import Choice, Sum, Value, finite_or_zero


class Edges(NamedTuple):
    """Sparse transitions, in place of those of the potentials: each state has P possible predecessors."""

    sources: Int[Array, "P C"]
    transition: Float[Array, "P C"] | None = None
    transition_at: Float[Array, "T P C"] | None = None


class Choices(NamedTuple):
    """What the semiring chose at each frame, for each state."""

    entered_from: Choice
    closed_from: Choice
    overran_from: Choice


class Total(NamedTuple):
    """Paths added up: `value` times the sum of `offsets`. They are kept apart to keep float32 precise."""

    value: Float[Array, " W"]
    offsets: Float[Array, " T"]

    @property
    def score(self) -> Float[Array, " W"]:
        return jnp.where(self.value == -jnp.inf, -jnp.inf, self.value + self.offsets.sum())


class Sweep(NamedTuple):
    total: Total
    choices: Choices
    last_state: Choice
    max_duration: int


def sweep(
    potentials: Potentials,
    length: Int[Array, ""],
    semiring: Sum,
    *,
    edges: Edges | None = None,
    key: PRNGKeyArray | None = None,
) -> Sweep:
    """Adds up every segmentation of the first `length` frames."""
    sizes = sizes_of(potentials)
    max_duration = max(1, min(sizes.max_duration, sizes.frames))
    zeros = jnp.zeros(sizes.states, sizes.dtype)
    parts = given_parts(potentials)
    if edges is not None:
        parts |= {name: part for name, part in edges._asdict().items() if part is not None}
    duration = parts["duration"][:max_duration] if "duration" in parts else jnp.tile(zeros, (max_duration, 1))
    overrun = parts.get("overrun")
    by_frame = _by_frame(parts, length, sizes.frames, max_duration)
    last_key = None
    if key is not None:
        last_key, frames_key = jax.random.split(key)
        by_frame["keys"] = jax.random.split(frames_key, (sizes.frames, 3))

    # Recomputing a step in the backward pass keeps its [C, C] scores out of memory.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(carry: tuple[Value, Value], now: dict[str, Any]) -> tuple[tuple[Value, Value], tuple[Array, Choices]]:
        running, closed = carry
        keys = now.get("keys", (None, None, None))

        moves = [scores for scores in (parts.get("transition"), now.get("transition_at")) if scores is not None]
        previous = closed[:, :, None] if edges is None else closed[:, edges.sources]
        if moves:
            previous = jnp.broadcast_to(previous, (len(closed), *moves[0].shape))
        entering, entered_from = semiring.plus(functools.reduce(semiring.times, moves, previous), keys[0])
        entering = jnp.where(now["t"] == 0, semiring.lift(parts.get("start", zeros)), entering)

        entering = semiring.times(entering, now.get("boundary", zeros))
        running = semiring.times(running, now.get("continuation", zeros))
        ring = jnp.concatenate([entering[:, None], running], axis=1)

        closing = duration + now["segment"] if "segment" in now else duration
        if overrun is not None:  # an overrunning segment was scored when it reached K
            closing = jnp.concatenate([closing, zeros[None]])
        frame = now.get("frame", zeros)
        offset = finite_or_zero(lax.stop_gradient(ring[0] + frame[None] + jnp.maximum(closing, 0)).max())
        ring = semiring.times(ring, frame - offset)
        ending = semiring.times(ring, closing)
        just_closed, closed_from = semiring.plus(ending, keys[1])

        running, overran_from = ring[:, : max_duration - 1], None
        if overrun is not None:
            overrunning, overran_from = semiring.plus(ending[:, max_duration - 1 :], keys[2])
            running = jnp.concatenate([running, semiring.times(overrunning, overrun)[:, None]], axis=1)

        inside = now["t"] < length
        carry = running, jnp.where(inside, just_closed, closed)
        return carry, (jnp.where(inside, offset, 0), Choices(entered_from, closed_from, overran_from))

    nothing = semiring.lift(zeros - jnp.inf)
    running = jnp.repeat(nothing[:, None], max_duration - (overrun is None), axis=1)
    (_, closed), (offsets, choices) = lax.scan(step, (running, nothing), by_frame)
    value, last_state = semiring.plus(semiring.times(closed, parts.get("end", zeros)), last_key)
    value = jnp.where(length == 0, semiring.lift(zeros[0]), value)
    return Sweep(Total(value, offsets), choices, last_state, max_duration)


def _by_frame(parts: dict[str, Array], length: Int[Array, ""], frames: int, max_duration: int) -> dict[str, Array]:
    """What the scan reads at each frame, with zeros for all that is unused, since that may hold NaN."""
    t = jnp.arange(frames)
    by_frame = {"t": t}
    for name, first in (("frame", 0), ("boundary", 0), ("continuation", 1), ("transition_at", 1)):
        if name in parts:
            used = jnp.expand_dims((t >= first) & (t < length), range(1, parts[name].ndim))
            by_frame[name] = jnp.where(used, parts[name], 0)
    if "segment" in parts:  # indexed by last frame, where the recursion needs it
        lasted = jnp.arange(max_duration)[None]
        began = t[:, None] - lasted
        used = (began >= 0) & (t[:, None] < length)
        by_frame["segment"] = jnp.where(used[..., None], parts["segment"][jnp.maximum(began, 0), lasted], 0)
    return by_frame


def log_ratio(part: Total, whole: Total) -> Float[Array, ""]:
    """The log of the share that some segmentations have of all, from two totals in `Sum`."""
    impossible = part.value[0] == -jnp.inf
    # Frame by frame: the two totals can be huge, and their difference small.
    ratio = (part.offsets - whole.offsets).sum() + jnp.where(impossible, 0, part.value[0] - whole.value[0])
    return jnp.where(impossible, -jnp.inf, at_most_zero(ratio))


def at_most_zero(log_probability: Float[Array, ""]) -> Float[Array, ""]:
    """Removes an excess that rounding left, and keeps the gradient."""
    return log_probability - lax.stop_gradient(jnp.maximum(log_probability, 0))
