"""From features to the potentials of a CRF."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

import crf
from crf.segmenting.config import EncoderConfig, ModelConfig
from crf.segmenting.encoder import Encoder


class Network(nnx.Module):
    """An encoder under a semi-Markov CRF, or under one of its two special cases.

    Args:
        reductions: for the first few features, which also score whole segments, as in the paper's Section 5.
        repeats: a label may follow itself, as a letter does. Otherwise a run of a label is one segment.
    """

    def __init__(
        self,
        num_features: int,
        num_labels: int,
        encoder: EncoderConfig,
        model: ModelConfig,
        *,
        reductions: tuple[str, ...],
        repeats: bool,
        rngs: nnx.Rngs,
    ) -> None:
        self.semi_markov, self.repeats, self.reductions = model.kind == "semi-markov", repeats, reductions
        self.encoder = Encoder(num_features, encoder, rngs=rngs) if encoder.levels else None
        self.reach = encoder.reach
        width, zeros = num_features if self.encoder is None else self.encoder.width, nnx.initializers.zeros
        modes, max_duration = (model.modes, model.max_duration) if self.semi_markov else (1, 1)
        states = num_labels * modes

        def scores(inputs: int) -> nnx.Linear:
            return nnx.Linear(inputs, states, use_bias=False, kernel_init=zeros, rngs=rngs)

        # Small random frame weights are what tells a label's modes apart at first.
        self.frame = nnx.Linear(width, states, kernel_init=nnx.initializers.normal(0.02), rngs=rngs)
        self.boundary = scores(width) if self.semi_markov else None
        self.segment = scores(len(reductions)) if self.semi_markov and reductions else None
        self.overrun = nnx.Param(jnp.zeros(states)) if self.semi_markov and model.long_segments else None
        self.crf = (
            None if model.kind == "softmax" else crf.SemiMarkovCRF(num_labels, max_duration, modes=modes, rngs=rngs)
        )

    @property
    def period(self) -> int:
        return 1 if self.encoder is None else self.encoder.period

    def __call__(
        self, features: Float[Array, "B T F"], lengths: Int[Array, " B"], key: PRNGKeyArray | None = None
    ) -> crf.Potentials:
        hidden = features if self.encoder is None else self.encoder(features, lengths, key)
        if self.crf is None:
            return crf.Potentials(frame=self.frame(hidden))
        segment = None
        if self.segment is not None:
            reduced = features[..., : len(self.reductions)]
            segment = self.segment(
                crf.segment_features(reduced, self.crf.max_duration, self.reductions, lengths=lengths)
            )
        boundary = None if self.boundary is None else self.boundary(hidden)
        potentials = self.crf(self.frame(hidden), segment=segment, boundary=boundary)
        if self.overrun is None:
            return potentials
        if self.repeats:
            return potentials.replace(overrun=self.overrun[...])
        return crf.allow_long_segments(potentials, self.overrun[...])


def frame_log_softmax(potentials: crf.Potentials) -> Float[Array, "B T labels"]:
    """What each frame says of its label by itself."""
    assert potentials.frame is not None
    by_state = jax.nn.log_softmax(potentials.frame)
    return jax.nn.logsumexp(by_state.reshape(*by_state.shape[:2], -1, np.max(potentials.modes or 1)), -1)
