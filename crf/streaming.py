"""Decoding as frames arrive, with a fixed lag.

The state holds the recursion's carry after the frames that are decided, and the scores of those that wait. A step
finds the best path on from that carry, emits its oldest frames, and moves the carry over them with their labels and
boundaries pinned. So every later path agrees with what was emitted, and none that agrees is ever lost.
"""

import dataclasses
import functools
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from crf.batching import Lengths, broadcast_batch
from crf.exporting import register_for_export
from crf.open_ends import leading_end
from crf.paths import Segmentation, by_label, trace_back
from crf.potentials import AXES, Potentials, given_parts, sizes_of
from crf.recursion import Carry, Choices, Sweep, Total, before_any_frame, one_frame
from crf.scanning import scan_frames
from crf.semirings import Best
from qlayers.masking import as_lengths, warn_of_lengths


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """What `viterbi_step` remembers. Every array has all batch axes, and none grows with the stream."""

    # The last `lag` frames, with `segment` by last frame.
    waiting: Potentials
    # Rows of `segment` by start, whose segments may not have ended. None if there are no such scores.
    begun: Float[Array, "*batch earlier K C"] | None
    running: Float[Array, "*batch 1 C lasted"]
    closed: Float[Array, "*batch 1 C"]
    # What the normaliser took from the carry, and the rounding error of that sum.
    offset: Float[Array, "*batch 2"]
    # The frames so far. It stops at lag + K, and so cannot overflow.
    seen: Int[Array, "*batch"]
    by_state: bool = dataclasses.field(metadata={"static": True})


register_for_export(Stream)


def viterbi_init(potentials: Potentials, lag: int, *, segment_by_end: bool = False, by_state: bool = False) -> Stream:
    """The state of a decoder that has seen no frame, for `viterbi_step`.

    Args:
        potentials: shows the parts, batch axes, K, C and modes of what will arrive. Its T and its values are not used.
        lag: how many later frames are seen before a frame is decided. The state holds the scores of that many.
        segment_by_end: `segment[t, d - 1]` will score the segment whose last frame is t, which needs no later frame.
        by_state: emit hidden states, and not labels.
    """
    if not isinstance(lag, numbers.Integral) or lag < 0:
        raise ValueError(f"lag is {lag!r}, but must be a Python integer from 0 up")
    sizes, parts = dataclasses.replace(sizes_of(potentials), frames=int(lag)), given_parts(potentials)
    batch = broadcast_batch(parts, {name: len(AXES[name]) for name in parts})

    def zeros(*shape: int) -> Array:
        return jnp.zeros((*batch, *shape), sizes.dtype)

    waiting = potentials.replace(**{name: zeros(*sizes.shape_of(name)) for name in parts})
    by_start = "segment" in parts and not segment_by_end
    begun = zeros(sizes.max_duration - 1, sizes.max_duration, sizes.states) if by_start else None
    carry = before_any_frame(potentials, Best(), sizes.max_duration)
    running, closed = (jnp.broadcast_to(each, (*batch, *each.shape)) for each in carry)
    return Stream(waiting, begun, running, closed, zeros(2), jnp.zeros(batch, jnp.int32), bool(by_state))


def viterbi_step(state: Stream, potentials: Potentials, *, lengths: Lengths = None) -> tuple[Stream, Segmentation]:
    """Takes the potentials of the next T frames, and decides as many: those that came `lag` frames earlier.

    The first `lag` labels of a stream are -1. The rest, followed by those of `viterbi_finish`, are one path. Its
    frames are taken from the best path so far that agrees with all that was emitted. If the constraints leave no such
    path, `score` is `-inf` and labels are -1 from then on. Otherwise `score` is that path's, from the first frame on.

    Parts without a time axis come with every step, and should stay the same. `lengths` counts the real frames among
    these T. A row takes and emits only that many, and may go on later. A step costs as much as `lag` + 2T frames.

    >>> first, second = Potentials(frame=jnp.array([[1.0, 0], [0, 1]])), Potentials(frame=jnp.array([[1.0, 0]]))
    >>> state, early = viterbi_step(viterbi_init(first, lag=1), first)
    >>> state, later = viterbi_step(state, second)
    >>> early.labels.tolist(), later.labels.tolist(), viterbi_finish(state).labels.tolist()
    ([-1, 0], [1], [0])
    """
    if lengths is not None:
        warn_of_lengths(lengths, sizes_of(potentials).frames, stacklevel=2)
    return _step_rows(state, potentials, lengths)


@jax.jit
def viterbi_finish(state: Stream) -> Segmentation:
    """Ends the stream: its last `lag` frames, and the score of the whole path, with `end`.

    If the stream was shorter than `lag`, its frames come after labels of -1, and are those of `viterbi`. If no path
    that agrees with what was emitted may end here, the score is `-inf` and labels are -1. The state stays usable.
    """
    return _for_each_row(_finish, state)(state)


@jax.jit
def _step_rows(state: Stream, potentials: Potentials, lengths: Lengths) -> tuple[Stream, Segmentation]:
    sizes, parts, expected = sizes_of(potentials), given_parts(potentials), sizes_of(state.waiting)
    if (found := _outline(potentials)) != (begun_with := _outline(state.waiting)):
        raise ValueError(f"the potentials have {found}, but viterbi_init was given {begun_with}")
    lengths = jnp.clip(as_lengths(sizes.frames if lengths is None else lengths), 0, sizes.frames)
    own_axes = {name: len(AXES[name]) for name in parts} | {"lengths": 0, "state": 0}
    batch = broadcast_batch(parts | {"lengths": lengths, "state": state.seen}, own_axes)
    if batch != state.seen.shape:
        raise ValueError(f"the potentials and lengths have batch axes {batch}, but viterbi_init had {state.seen.shape}")
    rows = {name: jnp.broadcast_to(part, batch + sizes.shape_of(name)) for name, part in parts.items()}
    rows = {name: part.astype(expected.dtype) for name, part in rows.items()}
    return _for_each_row(_step, state)(state, potentials.replace(**rows), jnp.broadcast_to(lengths, batch))


def _outline(potentials: Potentials) -> str:
    sizes = sizes_of(potentials)
    return f"{', '.join(given_parts(potentials))} with K = {sizes.max_duration} and modes {sizes.modes}"


def _for_each_row(function: Callable[..., Any], state: Stream) -> Callable[..., Any]:
    return functools.reduce(lambda inner, _: jax.vmap(inner), state.seen.shape, function)


def _step(state: Stream, potentials: Potentials, length: Int[Array, ""]) -> tuple[Stream, Segmentation]:
    sizes, lag = sizes_of(potentials), sizes_of(state.waiting).frames
    arrived, begun = _arrivals(state, potentials, length)
    window = {name: jnp.concatenate([part, arrived[name]]) for name, part in _timed(state.waiting).items()}

    carry, offsets, choices = _run(state, potentials, window, lag + length)
    so_far = jnp.zeros(sizes.shape_of("duration"), sizes.dtype)
    if "segment" in window and lag + sizes.frames:
        so_far = window["segment"][jnp.maximum(lag + length - 1, 0)]
    path = _path(state, offsets, choices, lag + length, *leading_end(potentials, carry, so_far.T))
    is_due = jnp.arange(sizes.frames) < length
    labels, starts = jnp.where(is_due, path.labels[: sizes.frames], -1), is_due & path.starts[: sizes.frames]

    decided = _pinned({name: part[: sizes.frames] for name, part in window.items()}, state, labels, starts)
    (running, closed), offsets, _ = _run(state, potentials, decided, length)
    waiting = {name: lax.dynamic_slice_in_dim(part, length, lag) for name, part in window.items()}
    state = dataclasses.replace(
        state,
        waiting=state.waiting.replace(**(given_parts(potentials) | waiting)),
        begun=begun,
        running=running,
        closed=closed,
        offset=_compensated_sum(state.offset, offsets.sum()),
        seen=jnp.minimum(state.seen + length, lag + sizes.max_duration),
    )
    return state, Segmentation(labels, starts, jnp.where(state.seen == 0, 0, path.score))


def _finish(state: Stream) -> Segmentation:
    lag = jnp.int32(sizes_of(state.waiting).frames)
    (_, (closed,)), offsets, choices = _run(state, state.waiting, _timed(state.waiting), lag)
    ending = closed + given_parts(state.waiting).get("end", 0)
    last_state = lax.argmax(ending, 0, jnp.int32)
    path = _path(state, offsets, choices, lag, ending[last_state], last_state, jnp.int32(0))
    return path._replace(score=jnp.where(state.seen == 0, 0, path.score))


def _timed(potentials: Potentials) -> dict[str, Array]:
    return {name: part for name, part in given_parts(potentials).items() if AXES[name][0] == "T"}


def _arrivals(
    state: Stream, potentials: Potentials, length: Int[Array, ""]
) -> tuple[dict[str, Array], Float[Array, "earlier K C"] | None]:
    """The new scores, `segment` by last frame, with zeros for all that is unused, since that may hold NaN."""
    parts, begun = _timed(potentials), state.begun
    if begun is not None:
        by_start, lasted = jnp.concatenate([begun, parts["segment"]]), jnp.arange(len(begun) + 1)[None]
        parts["segment"] = by_start[jnp.arange(len(begun), len(by_start))[:, None] - lasted, lasted]
        begun = lax.dynamic_slice_in_dim(by_start, length, len(begun))

    def where_used(name: str, part: Array) -> Array:
        t = lax.broadcasted_iota(jnp.int32, part.shape, 0)
        earlier_frames_needed: Array | int = int(name in ("continuation", "transition_at"))
        if name == "segment":
            earlier_frames_needed = lax.broadcasted_iota(jnp.int32, part.shape, 1)
        return jnp.where((state.seen + t >= earlier_frames_needed) & (t < length), part, 0)

    return {name: where_used(name, part) for name, part in parts.items()}, begun


def _run(
    state: Stream, potentials: Potentials, window: dict[str, Array], length: Int[Array, ""]
) -> tuple[Carry, Float[Array, " frames"], Choices]:
    """The recursion from the state's carry, over those of the window's first `length` frames that are in the stream."""
    advance = one_frame(potentials, Best(), sizes_of(potentials).max_duration)
    first = _first_frame(state)

    def step(carry: Carry, now: dict[str, Array]) -> tuple[Carry, tuple[Array, Choices]]:
        (running, closed), offset, choices = advance(carry, now, now["t"] == first)
        inside = (now["t"] >= first) & (now["t"] < length)
        carry = jnp.where(inside, running, carry[0]), jnp.where(inside, closed, carry[1])
        return carry, (jnp.where(inside, offset, 0), choices)

    by_frame = {name: part.mT if name == "segment" else part for name, part in window.items()}
    by_frame["t"] = jnp.arange(len(next(iter(window.values()))))
    carry, (offsets, choices) = scan_frames(step, (state.running, state.closed), by_frame, in_chunks=False)
    return carry, offsets, choices


def _first_frame(state: Stream) -> Int[Array, ""]:
    """Where in the window the stream begins. It is negative once that frame is decided."""
    return sizes_of(state.waiting).frames - state.seen


def _path(
    state: Stream,
    offsets: Float[Array, " frames"],
    choices: Choices,
    length: Int[Array, ""],
    value: Float[Array, ""],
    last_state: Int[Array, ""],
    last_slot: Int[Array, ""],
) -> Segmentation:
    """The window's part of the path with this end, and the score of all of it."""
    sizes = sizes_of(state.waiting)
    swept = Sweep(Total(value[None], offsets), choices, last_state[None], sizes.max_duration)
    (states,), (starts,), (score,) = trace_back(swept, length, last_slot=last_slot)[0]
    real = jnp.arange(len(offsets)) >= _first_frame(state)
    path = Segmentation(jnp.where(real, states, -1), real & starts, score + state.offset[1] + state.offset[0])
    return path if state.by_state else by_label(path, sizes)


def _pinned(
    scores: dict[str, Array], state: Stream, labels: Int[Array, " T"], starts: Bool[Array, " T"]
) -> dict[str, Array]:
    """Unlike `pin_labels` and `pin_boundaries`, this holds at frame 0, and a label of -1 allows nothing."""
    sizes = sizes_of(state.waiting)
    emitted_as = jnp.arange(sizes.states) if state.by_state else sizes.label_of_state
    allowed = {"frame": labels[:, None] == emitted_as[None], "boundary": starts[:, None]}
    allowed["continuation"] = ~starts[:, None]
    zeros = jnp.zeros((len(labels), sizes.states), sizes.dtype)
    return scores | {name: jnp.where(where, scores.get(name, zeros), -jnp.inf) for name, where in allowed.items()}


def _compensated_sum(total: Float[Array, " 2"], addend: Float[Array, ""]) -> Float[Array, " 2"]:
    """Kahan's summation. In float32 a plain sum stops growing after some 2^24 frames."""
    addend += total[1]
    rounded = total[0] + addend
    return jnp.stack([rounded, addend - (rounded - total[0])])
