"""Flax modules that hold a CRF's parameters. They return `Potentials`, for the pure functions to query."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float

from crf.batching import Lengths
from crf.constraints import Bounds, allow_long_segments, bounds_by_label, forbid_transitions, limit_durations
from crf.features import Reductions, segment_features
from crf.potentials import Potentials
from qlayers.masking import valid_samples


class SemiMarkovCRF(nnx.Module):
    """Learned duration, transition, start and end scores, which all begin at zero, and fixed constraints.

    Args:
        num_labels: the number of labels.
        max_duration: K, the longest segment in frames.
        modes: the hidden states of every label, or of each. Scores are by state, `num_states` in all.
        long_segments: let segments outlast K at a learned score a frame, as by `allow_long_segments`. One
            Boolean for all labels, or one for each.
        shortest: the least duration of every label, or of each, as in `limit_durations`.
        longest: the greatest. It bounds a run of a label only if that may not follow itself.
        forbidden: True at [previous, next] for labels that may not follow each other.
        rngs: taken as by every Flax layer. The start is not random, so none is drawn.

    >>> import crf
    >>> layer = SemiMarkovCRF(3, max_duration=4, rngs=nnx.Rngs(0))
    >>> crf.viterbi(layer(jnp.zeros((2, 10, 3)))).labels.shape
    (2, 10)
    """

    def __init__(
        self,
        num_labels: int,
        max_duration: int = 1,
        *,
        modes: int | Sequence[int] = 1,
        long_segments: bool | Sequence[bool] = False,
        shortest: Bounds | None = None,
        longest: Bounds | None = None,
        forbidden: Bool[ArrayLike, "labels labels"] | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        self.modes = tuple(int(count) for count in bounds_by_label("modes", modes, num_labels, 1))
        self.num_states, self.max_duration = sum(self.modes), max_duration
        if min(num_labels, max_duration, *self.modes) < 1:
            raise ValueError(
                f"num_labels, max_duration and modes must be positive, got {num_labels}, {max_duration} and {modes}"
            )
        self.shortest, self.longest, self.forbidden = _static(shortest), _static(longest), _static(forbidden)
        self.duration = nnx.Param(jnp.zeros((max_duration, self.num_states)))
        self.transition = nnx.Param(jnp.zeros((self.num_states, self.num_states)))
        self.start = nnx.Param(jnp.zeros(self.num_states))
        self.end = nnx.Param(jnp.zeros(self.num_states))
        self.long_labels = _static(long_segments) if np.ndim(long_segments) else None
        self.overrun = nnx.Param(jnp.zeros(self.num_states)) if np.any(long_segments) else None
        if self.long_labels is not None and [type(each) for each in self.long_labels] != [bool] * num_labels:
            raise ValueError(f"long_segments is {long_segments}, but needs one Boolean, or {num_labels}: one a label")
        self(jnp.zeros((1, self.num_states)))  # constraints that cannot be met should fail here

    def __call__(
        self,
        frame: Float[Array | np.ndarray, "*batch T C"] | None = None,
        *,
        segment: Float[Array | np.ndarray, "*batch T K C"] | None = None,
        boundary: Float[Array | np.ndarray, "*batch T C"] | None = None,
    ) -> Potentials:
        """Joins the scores that depend on the input with the learned ones, and applies the constraints."""
        potentials = Potentials(
            frame=frame,
            segment=segment,
            boundary=boundary,
            duration=self.duration[...],
            transition=self.transition[...],
            start=self.start[...],
            end=self.end[...],
            modes=self.modes,
        )
        if self.overrun is not None:
            potentials = allow_long_segments(potentials, self.overrun[...], only=self.long_labels)
        if self.forbidden is not None:
            potentials = forbid_transitions(potentials, np.array(self.forbidden))
        return limit_durations(potentials, shortest=self.shortest, longest=self.longest)


def _static(setting: Any) -> Any:
    """As nested tuples, because Flax would trace an array."""
    plain = np.asarray(setting).tolist()
    return tuple(map(_static, plain)) if isinstance(plain, list) else plain


class SemiMarkovHead(nnx.Module):
    """Turns any encoder's output into potentials: linear frame and boundary scores, and a `SemiMarkovCRF`.

    Args:
        in_features: the encoder's features per frame.
        num_labels: the number of labels.
        max_duration: K, the longest segment in frames.
        reductions: also score each candidate segment from its `segment_features`, which take T·K·F memory.
            Levels among them are fixed, and not learned.
        rngs: seeds the linear layers.

    The other arguments are those of `SemiMarkovCRF`.

    >>> head = SemiMarkovHead(8, num_labels=3, max_duration=5, modes=2, rngs=nnx.Rngs(0))
    >>> head(jnp.ones((4, 20, 8))).frame.shape
    (4, 20, 6)
    """

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        max_duration: int,
        *,
        reductions: Reductions | None = None,
        modes: int | Sequence[int] = 1,
        long_segments: bool | Sequence[bool] = False,
        shortest: Bounds | None = None,
        longest: Bounds | None = None,
        forbidden: Bool[ArrayLike, "labels labels"] | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        constraints: dict = {"shortest": shortest, "longest": longest, "forbidden": forbidden}
        self.crf = SemiMarkovCRF(
            num_labels, max_duration, modes=modes, long_segments=long_segments, **constraints, rngs=rngs
        )
        if np.iterable(reductions) and not isinstance(reductions, str):
            self.reductions = tuple(map(_static, reductions))  # one array of names and levels would be all text
        else:
            self.reductions = _static(reductions)
        states, zeros = self.crf.num_states, nnx.initializers.zeros
        linear = functools.partial(nnx.Linear, in_features, states, precision="highest", rngs=rngs)
        # Random frame weights are what tells a label's modes apart at first.
        self.frame = linear()
        self.boundary = linear(use_bias=False, kernel_init=zeros)
        self.segment = None if reductions is None else linear(use_bias=False, kernel_init=zeros)

    def __call__(self, x: Float[Array | np.ndarray, "*batch T F"], *, lengths: Lengths = None) -> Potentials:
        """`lengths` keeps padding, even NaN, out of the weights' gradients. Queries need it too."""
        if jnp.shape(x)[-1:] != (self.frame.in_features,) or jnp.ndim(x) < 2:
            raise ValueError(f"x has shape {jnp.shape(x)}, but the head needs (..., T, {self.frame.in_features})")
        x = jnp.where(valid_samples(x, lengths, None)[..., None], x, 0)
        segment = None
        if self.segment is not None and self.reductions is not None:
            segment = self.segment(segment_features(x, self.crf.max_duration, self.reductions, lengths=lengths))
        return self.crf(self.frame(x), segment=segment, boundary=self.boundary(x))
