"""Constraints. Each takes potentials and returns them with `-inf` wherever it is broken."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crf.batching import broadcast_batch, per_frame
from crf.potentials import AXES, Potentials, given_parts, sizes_of

Bounds = int | Sequence[int | None]
Starts = Bool[ArrayLike, "*#batch T"] | Int[ArrayLike, "*#batch T"]


def pin_labels(
    potentials: Potentials,
    labels: Int[ArrayLike, "*#batch T"] | None = None,
    *,
    allowed: Bool[ArrayLike, "*#batch T labels"] | None = None,
) -> Potentials:
    """Allows each frame only its given label, or only a set of labels, in any mode.

    Frames whose label is -1 stay free. `allowed[t, label]` is True where frame t may have that label, so a frame
    with none allows no path. Given both, both apply.
    """
    if labels is None and allowed is None:
        raise ValueError("give labels, with one label for each frame, or allowed, with a set for each")
    label_of_state = sizes_of(potentials).label_of_state
    if labels is not None:
        labels = per_frame("labels", labels, potentials)[..., None]
        of_state = jnp.expand_dims(label_of_state, range(labels.ndim - 1))
        potentials = _forbid(potentials, "frame", "labels", (labels >= 0) & (labels != of_state))
    if allowed is not None:
        potentials = _forbid(potentials, "frame", "allowed", ~label_sets(allowed, potentials)[..., label_of_state])
    return potentials


def label_sets(allowed: ArrayLike, potentials: Potentials) -> Bool[Array, "*batch T labels"]:
    sizes = sizes_of(potentials)
    return _mask("allowed", allowed, (sizes.frames, sizes.labels), "matrix of [frame, label]")


def pin_boundaries(potentials: Potentials, starts: Starts) -> Potentials:
    """Makes a segment begin where `starts` is True or 1, and none where it is False or 0. Frames at -1 stay free.

    A segment always begins at frame 0, whatever `starts` says there.
    """
    starts = per_frame("starts", starts, potentials).astype(jnp.int32).at[..., :1].set(-1)[..., None]
    return _forbid(_forbid(potentials, "boundary", "starts", starts == 0), "continuation", "starts", starts > 0)


def forbid_transitions(potentials: Potentials, forbidden: Bool[ArrayLike, "*#batch labels labels"]) -> Potentials:
    """Forbids a segment of label `next` after one of label `previous` where `forbidden[previous, next]` is True."""
    sizes = sizes_of(potentials)
    forbidden = _mask("forbidden", forbidden, (sizes.labels, sizes.labels), "matrix of [previous, next]")
    label = sizes.label_of_state
    return _forbid(potentials, "transition", "forbidden", forbidden[..., label[:, None], label[None]])


def allow_long_segments(
    potentials: Potentials,
    overrun: Float[ArrayLike, "*#batch C"] | float = 0.0,
    *,
    only: Bool[ArrayLike, "*#batch labels"] | Sequence[bool] | None = None,
) -> Potentials:
    """Lets segments outlast K: the last duration means "K or more", and each further frame scores `overrun`.

    It also forbids a label to follow itself. So each labelling of the frames has exactly one segmentation,
    and a long event is not counted once for every way to cut it up. `overrun` is one number, or one per state.

    `only` has a Boolean for each label. Those at False last K frames at most, and may still follow themselves.

    Call it before `limit_durations`: until then, an upper bound of K leaves no mark on the potentials.
    """
    sizes, overrun = sizes_of(potentials), jnp.asarray(overrun)
    earlier = potentials.overrun
    potentials = potentials.replace(overrun=jnp.full(sizes.states, overrun) if overrun.ndim == 0 else overrun)
    if earlier is not None:
        potentials = _forbid(potentials, "overrun", "overrun", jnp.isneginf(earlier))
    repeats = np.eye(sizes.labels, dtype=bool)
    if only is None:
        return forbid_transitions(potentials, repeats)
    only = _mask("only", only, (sizes.labels,), "for each label")
    potentials = _forbid(potentials, "overrun", "only", ~only[..., sizes.label_of_state])
    return forbid_transitions(potentials, only[..., None] & jnp.expand_dims(repeats, range(only.ndim - 1)))


def limit_durations(
    potentials: Potentials, *, shortest: Bounds | None = None, longest: Bounds | None = None
) -> Potentials:
    """Keeps each label's segments between two lengths, in frames, both included.

    A bound is one Python number for all labels or one for each, and None sets no bound. It cannot raise K.
    With `allow_long_segments`, call this second: a label with an upper bound then no longer outlasts K.
    It bounds segments, not runs of a label, which may follow itself unless you forbid that.
    """
    sizes = sizes_of(potentials)
    least = bounds_by_label("shortest", shortest, sizes.labels, 1)
    most = bounds_by_label("longest", longest, sizes.labels, np.inf)
    if (least > most).any():
        raise ValueError(f"shortest is {shortest}, which is above longest, {longest}")
    beyond = (most > sizes.max_duration) & (most < np.inf) & (potentials.overrun is not None)
    if (least > sizes.max_duration).any() or beyond.any():
        raise ValueError(
            f"shortest is {shortest} and longest is {longest}, but the potentials tell durations apart only up to "
            f"K = {sizes.max_duration}: give duration or segment scores with a larger K"
        )
    least, most = least[sizes.label_of_state], most[sizes.label_of_state]
    if potentials.overrun is not None:
        potentials = _forbid(potentials, "overrun", "longest", jnp.asarray(most < np.inf))
    durations = np.arange(1, sizes.max_duration + 1)[:, None]
    return _forbid(potentials, "duration", "shortest", jnp.asarray((durations < least) | (durations > most)))


def bounds_by_label(name: str, bounds: Bounds | None, labels: int, unset: float) -> Float[np.ndarray, " labels"]:
    each = np.array(bounds, float)  # None becomes NaN
    if each.shape not in ((), (labels,)):
        raise ValueError(f"{name} has shape {each.shape}, but the potentials need () or ({labels},)")
    return np.broadcast_to(np.where(np.isnan(each), unset, each), labels)


def _mask(name: str, values: ArrayLike | Sequence[bool], shape: tuple[int, ...], layout: str) -> Bool[Array, "..."]:
    """Integers are refused, since they may be meant as a list of labels."""
    mask = jnp.asarray(values)
    if mask.dtype != bool:
        raise ValueError(f"{name} has type {mask.dtype}, but must be a Boolean {layout}")
    if mask.shape[-len(shape) :] != shape:
        raise ValueError(f"{name} has shape {mask.shape}, but the potentials need (..., {', '.join(map(str, shape))})")
    return mask


def _forbid(potentials: Potentials, name: str, argument: str, where: Bool[Array, "..."]) -> Potentials:
    sizes = sizes_of(potentials)
    part = given_parts(potentials).get(name, jnp.zeros(sizes.shape_of(name), sizes.dtype))
    broadcast_batch({argument: where, name: part}, dict.fromkeys((argument, name), len(AXES[name])))
    where, part = jnp.broadcast_arrays(where, part)
    return potentials.replace(**{name: jnp.where(where, -jnp.inf, part)})
