"""The scores that define a distribution over labelled segmentations."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from crf.exporting import register_for_export

# The axes of each part, after its batch axes.
AXES = {
    "frame": "TC",
    "segment": "TKC",
    "boundary": "TC",
    "duration": "KC",
    "transition": "CC",
    "transition_at": "TCC",
    "start": "C",
    "end": "C",
    "continuation": "TC",
    "overrun": "C",
}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Potentials:
    """Scores of a semi-Markov CRF over T frames, with C states and segments of up to K frames.

    A segmentation scores the sum of the parts that it uses (Equation 2), and has a probability proportional
    to the exponential of that (Equation 1). A part left out counts as zero, `-inf` forbids, and batch axes
    broadcast. At least one part has T. With neither `segment` nor `duration`, K is 1: a chain CRF.

    Attributes:
        frame: [t, c], summed over the frames of a segment.
        segment: [s, d - 1, c], any score of the segment that starts at s and lasts d.
        boundary: [s, c], a segment starts at s.
        duration: [d - 1, c], a segment lasts d.
        transition: [previous, next].
        transition_at: [s, previous, next], by the next segment's start. Row 0 is not used.
        start: [c], the first segment.
        end: [c], the last segment.
        continuation: [t, c], a segment runs on from frame t - 1 into frame t. Row 0 is not used.
        overrun: [c], each frame of a segment past its K-th. Unlike the other parts, it counts as `-inf` when
            left out. Given, the last duration of `segment` and `duration` means "K or more".
        modes: the hidden states of every label, or of each. (2, 1) gives states 0 and 1 to label 0, and state 2
            to label 1. Left out, states are labels.
    """

    frame: Float[Array | np.ndarray, "*#batch T C"] | None = None
    segment: Float[Array | np.ndarray, "*#batch T K C"] | None = None
    boundary: Float[Array | np.ndarray, "*#batch T C"] | None = None
    duration: Float[Array | np.ndarray, "*#batch K C"] | None = None
    transition: Float[Array | np.ndarray, "*#batch C C"] | None = None
    transition_at: Float[Array | np.ndarray, "*#batch T C C"] | None = None
    start: Float[Array | np.ndarray, "*#batch C"] | None = None
    end: Float[Array | np.ndarray, "*#batch C"] | None = None
    continuation: Float[Array | np.ndarray, "*#batch T C"] | None = None
    overrun: Float[Array | np.ndarray, "*#batch C"] | None = None
    modes: int | Sequence[int] | None = dataclasses.field(default=None, metadata={"static": True})

    def __post_init__(self) -> None:
        if self.modes is not None:  # static fields must be hashable
            counts = np.asarray(self.modes).tolist()
            object.__setattr__(self, "modes", tuple(counts) if isinstance(counts, list) else counts)

    def replace(self, **changes: Any) -> Self:
        """A copy with some parts replaced."""
        return dataclasses.replace(self, **changes)


register_for_export(Potentials)


@dataclasses.dataclass(frozen=True)
class Sizes:
    """What is known of potentials at trace time."""

    frames: int
    max_duration: int
    modes: tuple[int, ...]
    dtype: np.dtype

    @property
    def states(self) -> int:
        return sum(self.modes)

    @property
    def labels(self) -> int:
        return len(self.modes)

    @property
    def label_of_state(self) -> Int[np.ndarray, " C"]:
        return np.repeat(np.arange(self.labels, dtype=np.int32), self.modes)

    @property
    def states_of_label(self) -> Int[np.ndarray, "labels most_modes"]:
        """-1 where a label has fewer modes than another."""
        mode, modes = np.arange(max(self.modes)), np.array(self.modes)[:, None]
        return np.where(mode < modes, modes.cumsum(0) - modes + mode, -1).astype(np.int32)

    def shape_of(self, part: str) -> tuple[int, ...]:
        size = {"T": self.frames, "K": self.max_duration, "C": self.states}
        return tuple(size[axis] for axis in AXES[part])


def given_parts(potentials: Potentials) -> dict[str, Array]:
    return {name: jnp.asarray(part) for name in AXES if (part := getattr(potentials, name)) is not None}


def sizes_of(potentials: Potentials) -> Sizes:
    """Reads T, K and C off the parts, and raises `ValueError` where they disagree."""
    parts = given_parts(potentials)
    size: dict[str, int] = {}
    set_by: dict[str, str] = {}
    for name, part in parts.items():
        axes = AXES[name]
        if part.ndim < len(axes):
            raise ValueError(f"{name} has shape {part.shape}, but needs (..., {', '.join(axes)})")
        for axis, extent in zip(axes, part.shape[-len(axes) :], strict=True):
            other = set_by.setdefault(axis, name)
            if size.setdefault(axis, extent) != extent:
                raise ValueError(
                    f"{name} has shape {part.shape} for (..., {', '.join(axes)}), "
                    f"but {other} of shape {parts[other].shape} makes {axis} = {size[axis]}"
                )
            if extent == 0 and axis != "T":
                raise ValueError(f"{name} has shape {part.shape}, but {axis} must be at least 1")
    if "T" not in size:
        raise ValueError("no part has a time axis: give frame, segment, boundary or transition_at")
    given = 1 if potentials.modes is None else potentials.modes
    modes = (given,) * (size["C"] // max(given, 1)) if isinstance(given, int) else tuple(given)
    if sum(modes) != size["C"] or min(modes) < 1:
        raise ValueError(
            f"modes is {given}, but must be positive and add up to the {size['C']} states "
            f"of {set_by['C']}, of shape {parts[set_by['C']].shape}"
        )
    # Half precision cannot hold a running score.
    dtype = jnp.promote_types(jnp.result_type(*parts.values(), float), jnp.float32)
    return Sizes(size["T"], size.get("K", 1), modes, dtype)
