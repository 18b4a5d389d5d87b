"""What one program of the Pallas kernel does: the forward and backward pass over one row.

The ring of open segments stays in registers. Those cannot be shifted, so a segment keeps the slot of its first
frame, and each slot's age turns instead. A segment's age is its duration so far, less one.

The forward pass saves the ring every √T frames. The backward pass replays one such chunk at a time, records the
share that each alternative had of its sum, and hands probability back along those shares. That takes
O(√T KC) memory, and subtracts no scores, so a huge one costs it no precision.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Ref, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Bool, Float32, Int32

Refs = dict[str, Ref]
_Index = tuple[Int32[Array, "..."], ...]
_Scalar = Int32[Array, ""]
_ByState = Float32[Array, " lanes"]
_Ring = Float32[Array, "slots lanes"]
# The shares of a frame that only overruns have. See `_Row.advance`.
_OVERRUN_SHARES = ("closed_overrunning", "reached_limit", "kept_overrunning")


@dataclasses.dataclass(frozen=True)
class Sizes:
    """T, K and C, and the tiles that hold them: Triton's extents are powers of two."""

    frames: int
    max_duration: int
    states: int
    overruns: bool

    @property
    def slots(self) -> int:
        return max(2, pl.next_power_of_2(self.max_duration))

    @property
    def lanes(self) -> int:
        return max(2, pl.next_power_of_2(self.states))

    @property
    def chunk_frames(self) -> int:
        return math.isqrt(self.frames)


class _Carry(NamedTuple):
    """The segments between two frames: their scores going forward, and their probabilities going back."""

    ring: _Ring
    closed: _ByState
    overrunning: _ByState


def workspace_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """The carry before each chunk, and what a replay records at each frame of one chunk."""
    chunks, ring, by_state = pl.cdiv(sizes.frames, sizes.chunk_frames), (sizes.slots, sizes.lanes), (sizes.lanes,)
    saved = dict(zip(_Carry._fields, (ring, by_state, by_state), strict=True))
    recorded = {"closed_at_age": ring, "previous": by_state}
    if sizes.overruns:
        recorded |= dict.fromkeys(_OVERRUN_SHARES, by_state)
    return {name: (chunks, *shape) for name, shape in saved.items()} | {
        name: (sizes.chunk_frames, *shape) for name, shape in recorded.items()
    }


def both_passes(
    parts: Refs,
    length: Ref,
    value: Ref,
    offsets: Ref,
    gradients: Refs,
    workspace: Refs,
    *,
    sizes: Sizes,
    barrier: Callable[[], Any],
) -> None:
    """Fills `value`, `offsets` and `gradients`, but for their padding. Without gradients, it only goes forward."""
    row = _Row(parts, length[...], gradients, workspace, sizes)
    last = row.forward(offsets).closed + row.score("end", row.state)
    total, shares = _log_sum_exp(last)
    value[...] = jnp.where(row.length == 0, 0, total)
    if gradients:
        row.write_gradient("end", shares, row.state)
        row.backward(shares, barrier)


class _Row:
    """One row's memory, and the steps over it."""

    def __init__(self, parts: Refs, length: _Scalar, gradients: Refs, workspace: Refs, sizes: Sizes) -> None:
        self.parts, self.length, self.gradients, self.workspace, self.sizes = parts, length, gradients, workspace, sizes
        self.chunks = lax.div(length + (sizes.chunk_frames - 1), jnp.int32(sizes.chunk_frames))
        self.state = lax.iota(jnp.int32, sizes.lanes)
        self.slot = lax.broadcasted_iota(jnp.int32, (sizes.slots, sizes.lanes), 0)
        self.pairs = self.state[:, None], self.state[None]
        self.start, self.overrun = self.score("start", self.state), self.score("overrun", self.state)
        self.transition = self.score("transition", *self.pairs)

    def forward(self, offsets: Ref) -> _Carry:
        def frame(t: _Scalar, carry: _Carry) -> _Carry:
            carry, offsets[t], _ = self.advance(t, carry)
            return carry

        def chunk(index: _Scalar, carry: _Carry) -> _Carry:
            if self.gradients:
                for name, scores in carry._asdict().items():
                    self.workspace[name][index] = scores
            return lax.fori_loop(*self.frames_of(index), frame, carry)

        return lax.fori_loop(jnp.int32(0), self.chunks, chunk, self.carry_of(-jnp.inf))

    def backward(self, last_closed: _ByState, barrier: Callable[[], Any]) -> None:
        summed_over_frames = {
            "duration": (self.slot, self.state[None]),
            "transition": self.pairs,
            "start": (self.state,),
            "overrun": (self.state,),
        }
        index_of = {name: index for name, index in summed_over_frames.items() if name in self.gradients}
        zeros = {name: _zeros_at(index) for name, index in index_of.items()}

        def chunk(done: _Scalar, loop: tuple[_Carry, dict[str, Array]]) -> tuple[_Carry, dict[str, Array]]:
            index = self.chunks - 1 - done
            first, stop = self.frames_of(index)

            def frame(done: _Scalar, loop: tuple[_Carry, dict[str, Array]]) -> tuple[_Carry, dict[str, Array]]:
                t = stop - 1 - done
                carry, uses = self.retreat(t, t - first, loop[0])
                return carry, {name: total + uses[name] for name, total in loop[1].items()}

            barrier()  # other threads wrote the saved carry, and may still be reading the last chunk's records
            self.replay(index)
            barrier()
            # Summing each chunk apart keeps a long row's small terms from being rounded away.
            carry, sums = lax.fori_loop(jnp.int32(0), stop - first, frame, (_normalised(loop[0]), zeros))
            return carry, {name: total + sums[name] for name, total in loop[1].items()}

        last = self.carry_of(0)._replace(closed=last_closed)
        _, totals = lax.fori_loop(jnp.int32(0), self.chunks, chunk, (last, zeros))
        for name, total in totals.items():
            self.write_gradient(name, total, *index_of[name])

    def replay(self, chunk: _Scalar) -> None:
        first, stop = self.frames_of(chunk)

        def frame(t: _Scalar, carry: _Carry) -> _Carry:
            self.workspace["previous"][t - first] = carry.closed
            carry, _, shares = self.advance(t, carry)
            self.workspace["closed_at_age"][t - first, self.age(t), self.state[None]] = shares.pop("closed_at_age")
            for name, share in shares.items():
                self.workspace[name][t - first] = share
            return carry

        lax.fori_loop(first, stop, frame, _Carry(*(self.workspace[name][chunk] for name in _Carry._fields)))

    def advance(self, t: _Scalar, carry: _Carry) -> tuple[_Carry, Float32[Array, ""], dict[str, Array]]:
        """The scores after frame t, the offset that was taken off them, and the shares of the frame's sums."""
        age, state = self.age(t), self.state
        entering = jnp.where(t == 0, self.start, self.enter(t, carry.closed)[0]) + self.score("boundary", t, state)
        entering = jnp.where(state < self.sizes.states, entering, -jnp.inf)
        continuation = self.score("continuation", t, state, used=t > 0)
        is_open = self.is_open(t, age)
        ring = jnp.where(age == 0, entering[None], jnp.where(is_open, carry.ring + continuation[None], -jnp.inf))
        overrunning = carry.overrunning + continuation

        closing = self.score("duration", age, state[None], used=is_open)
        closing += self.score("segment", t - age, age, state[None], used=is_open)
        frame = self.score("frame", t, state)
        leading = jnp.maximum((ring + jnp.maximum(closing, 0)).max(0), overrunning)
        offset = _finite_or_zero((leading + frame).max())
        # The shift comes first: added to a huge closing score, the ring would be rounded away.
        ring, overrunning = ring + (frame - offset)[None], overrunning + (frame - offset)
        ending = ring + closing
        closed, closed_at_age = _log_sum_exp(ending)
        if not self.sizes.overruns:
            return _Carry(ring, closed, carry.overrunning), offset, {"closed_at_age": closed_at_age}

        # An overrunning segment was scored when it reached K. Now it either closes or runs on.
        closed, closed_within_limit, closed_overrunning = _log_add_exp(closed, overrunning)
        at_limit = jnp.where(age == self.sizes.max_duration - 1, ending, 0).sum(0)
        running_on, reached_limit, kept_overrunning = _log_add_exp(at_limit, overrunning)
        shares = dict(zip(_OVERRUN_SHARES, (closed_overrunning, reached_limit, kept_overrunning), strict=True))
        shares["closed_at_age"] = closed_at_age * closed_within_limit[None]
        return _Carry(ring, closed, running_on + self.overrun), offset, shares

    def retreat(self, t: _Scalar, record: _Scalar, carry: _Carry) -> tuple[_Carry, dict[str, Array]]:
        """The probabilities before frame t, and the frame's use of the parts that have no time axis."""
        age, state = self.age(t), self.state
        overrunning = reaching_limit = carry.overrunning
        if self.sizes.overruns:
            closed_overrunning, reached_limit, kept = (self.workspace[name][record] for name in _OVERRUN_SHARES)
            reaching_limit = carry.overrunning * reached_limit
            overrunning = carry.overrunning * kept + carry.closed * closed_overrunning

        def scored_at(age: Int32[Array, "slots lanes"]) -> _Ring:
            closing = self.workspace["closed_at_age"][record, age, state[None]] * carry.closed[None]
            return closing + jnp.where(age == self.sizes.max_duration - 1, reaching_limit[None], 0)

        # The ring is in the order of its slots, and the gradients in that of ages. Memory does the turning.
        ring, by_age = carry.ring + scored_at(age), scored_at(self.slot)
        opened, ring = jnp.where(age == 0, ring, 0).sum(0), jnp.where(age == 0, 0, ring)
        continued = ring.sum(0) + overrunning
        moves = jnp.where(t > 0, self.enter(t, self.workspace["previous"][record])[1] * opened[None], 0)

        self.write_gradient("frame", opened + continued, t, state)
        self.write_gradient("boundary", opened, t, state)
        self.write_gradient("continuation", continued, t, state, used=t > 0)
        self.write_gradient("transition_at", moves, t, *self.pairs)
        self.write_gradient("segment", by_age, t - self.slot, self.slot, state[None], used=self.is_open(t, self.slot))
        started = jnp.where(t == 0, opened, 0)
        uses = {"duration": by_age, "transition": moves, "start": started, "overrun": carry.overrunning}
        return _Carry(ring, moves.sum(1), overrunning), uses

    def enter(self, t: _Scalar, closed: _ByState) -> tuple[_ByState, Float32[Array, "lanes lanes"]]:
        """The score of entering each state at frame t, and the share of each previous state in it."""
        moves = closed[:, None] + self.transition + self.score("transition_at", t, *self.pairs, used=t > 0)
        return _log_sum_exp(moves)

    def age(self, t: _Scalar) -> Int32[Array, "slots lanes"]:
        return (t - self.slot) & (self.sizes.slots - 1)

    def is_open(self, t: _Scalar, age: Int32[Array, "slots lanes"]) -> Bool[Array, "slots lanes"]:
        return (age <= t) & (age < self.sizes.max_duration)

    def frames_of(self, chunk: _Scalar) -> tuple[_Scalar, _Scalar]:
        first = chunk * self.sizes.chunk_frames
        return first, jnp.minimum(first + self.sizes.chunk_frames, self.length)

    def carry_of(self, fill: float) -> _Carry:
        by_state = jnp.full(self.state.shape, fill, jnp.float32)
        return _Carry(jnp.full(self.slot.shape, fill, jnp.float32), by_state, by_state)

    def score(self, part: str, *index: Array, used: Bool[Array, "..."] | None = None) -> Float32[Array, "..."]:
        """Zero where the part is left out, unused or smaller than the tile."""
        if part not in self.parts:
            return _zeros_at(index)
        entries, mask = _masked(self.parts[part], index, used)
        return triton.load(entries, mask=mask, other=_zeros_at(index))

    def write_gradient(
        self, part: str, gradient: Float32[Array, "..."], *index: Array, used: Bool[Array, "..."] | None = None
    ) -> None:
        if part in self.gradients:
            entries, mask = _masked(self.gradients[part], index, used)
            triton.store(entries, gradient, mask=mask)


def _masked(ref: Ref, index: _Index, used: Bool[Array, "..."] | None) -> tuple[Any, Bool[Array, "..."]]:
    """Some entries of an array, and which of them may be touched. An index must not be negative where it is used."""
    index = tuple(jnp.broadcast_arrays(*index))
    inside = functools.reduce(operator.and_, map(operator.lt, index, ref.shape))
    return ref.at[index], inside if used is None else inside & used


def _zeros_at(index: _Index) -> Float32[Array, "..."]:
    return jnp.zeros(jnp.broadcast_shapes(*(axis.shape for axis in index)), jnp.float32)


def _finite_or_zero(scores: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    return jnp.where(jnp.abs(scores) < jnp.inf, scores, 0)


def _one_if_zero(total: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    return jnp.where(total == 0, 1, total)


def _log_sum_exp(scores: Float32[Array, "N *shape"]) -> tuple[Float32[Array, "*shape"], Float32[Array, "N *shape"]]:
    """Over the first axis, with each score's share. The shares are zero where all is forbidden."""
    shift = _finite_or_zero(scores.max(0))
    weights = jnp.exp(scores - shift[None])
    total = weights.sum(0)
    return jnp.log(total) + shift, weights / _one_if_zero(total)[None]


def _log_add_exp(first: _ByState, second: _ByState) -> tuple[_ByState, _ByState, _ByState]:
    """`_log_sum_exp` of two scores."""
    shift = _finite_or_zero(jnp.maximum(first, second))
    first, second = jnp.exp(first - shift), jnp.exp(second - shift)
    total = first + second
    return jnp.log(total) + shift, first / _one_if_zero(total), second / _one_if_zero(total)


def _normalised(carry: _Carry) -> _Carry:
    """The probabilities add up to 1. A card's division is approximate, so over many frames they could drift."""
    total = _one_if_zero((carry.ring.sum(0) + carry.closed + carry.overrunning).sum())
    return _Carry(*(probabilities / total for probabilities in carry))
