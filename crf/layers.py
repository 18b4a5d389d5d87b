"""Flax modules that hold a CRF's parameters. They return `Potentials`, for the pure functions to query."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from crf.batching import Lengths
from crf.constraints import Bounds, allow_long_segments, bounds_by_label, forbid_transitions, limit_durations
from crf.features import segment_features
from crf.potentials import Potentials
from qlayers.masking import valid_samples


class SemiMarkovCRF(nnx.Module):
    """Learned duration, transition, start and end scores, which all begin at zero, and fixed constraints.

    Args:
        num_labels: the number of labels.
        max_duration: K, the longest segment in frames.
        modes: the hidden states of every label, or of each. Scores are by state, `num_states` in all.
        long_segments: let segments outlast K at a learned score a frame, as by `allow_long_segments`.
        shortest: the least duration of every label, or of each, as in `limit_durations`.
        longest: the greatest.
        forbidden: pairs `(previous, next)` of labels that may not follow each other.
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
        long_segments: bool = False,
        shortest: Bounds | None = None,
        longest: Bounds | None = None,
        forbidden: Sequence[tuple[int, int]] = (),
        rngs: nnx.Rngs,
    ) -> None:
        self.modes = tuple(int(count) for count in bounds_by_label("modes", modes, num_labels, 1))
        self.num_states, self.max_duration = sum(self.modes), max_duration
        self.shortest, self.longest = (
            tuple(bound) if isinstance(bound, Sequence) else bound for bound in (shortest, longest)
        )
        self.forbidden = tuple((int(previous), int(following)) for previous, following in forbidden)
        if any(label not in range(num_labels) for pair in self.forbidden for label in pair):
            raise ValueError(f"forbidden is {forbidden}, but must hold pairs of labels below {num_labels}")
        self.duration = nnx.Param(jnp.zeros((max_duration, self.num_states)))
        self.transition = nnx.Param(jnp.zeros((self.num_states, self.num_states)))
        self.start = nnx.Param(jnp.zeros(self.num_states))
        self.end = nnx.Param(jnp.zeros(self.num_states))
        self.overrun = nnx.Param(jnp.zeros(self.num_states)) if long_segments else None

    def __call__(
        self,
        frame: Float[Array, "*batch T C"] | None = None,
        *,
        segment: Float[Array, "*batch T K C"] | None = None,
        boundary: Float[Array, "*batch T C"] | None = None,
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
            potentials = allow_long_segments(potentials, self.overrun[...])
        forbidden = np.zeros((len(self.modes), len(self.modes)), bool)
        for pair in self.forbidden:
            forbidden[pair] = True
        potentials = forbid_transitions(potentials, forbidden)
        return limit_durations(potentials, minimum=self.shortest, maximum=self.longest)


class SemiMarkovHead(nnx.Module):
    """Turns any encoder's output into potentials: linear frame and boundary scores, and a `SemiMarkovCRF`.

    Args:
        in_features: the encoder's features per frame.
        num_labels: the number of labels.
        max_duration: K, the longest segment in frames.
        reductions: also score each candidate segment from its `segment_features`, which take T·K·F memory.
        rngs: seeds the linear layers.
        **options: those of `SemiMarkovCRF`, such as `modes` and `long_segments`.

    >>> head = SemiMarkovHead(8, num_labels=3, max_duration=5, modes=2, rngs=nnx.Rngs(0))
    >>> head(jnp.ones((4, 20, 8))).frame.shape
    (4, 20, 6)
    """

    def __init__(
        self,
        in_features: int,
        num_labels: int,
        max_duration: int = 1,
        *,
        reductions: str | Sequence[str] | None = None,
        rngs: nnx.Rngs,
        **options: Any,
    ) -> None:
        self.crf = SemiMarkovCRF(num_labels, max_duration, rngs=rngs, **options)
        self.reductions = reductions if reductions is None or isinstance(reductions, str) else tuple(reductions)
        states, zeros = self.crf.num_states, nnx.initializers.zeros
        # Random frame weights are what tells a label's modes apart at first.
        self.frame = nnx.Linear(in_features, states, rngs=rngs)
        self.boundary = nnx.Linear(in_features, states, use_bias=False, kernel_init=zeros, rngs=rngs)
        self.segment = (
            None
            if reductions is None
            else nnx.Linear(in_features, states, use_bias=False, kernel_init=zeros, rngs=rngs)
        )

    def __call__(self, x: Float[Array, "*batch T F"], *, lengths: Lengths = None) -> Potentials:
        """`lengths` keeps padding, even NaN, out of the weights' gradients. Queries need it too."""
        x = jnp.where(valid_samples(x, lengths, None)[..., None], x, 0)
        segment = None
        if self.segment is not None and self.reductions is not None:
            segment = self.segment(segment_features(x, self.crf.max_duration, self.reductions, lengths=lengths))
        return self.crf(self.frame(x), segment=segment, boundary=self.boundary(x))
