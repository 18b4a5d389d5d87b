"""Flax modules that hold a CRF's parameters. They return `Potentials`, for the pure functions to query."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from crf.potentials import Potentials, sizes_of


class SemiMarkovCRF(nnx.Module):
    """Learned duration, transition, start and end scores, which all begin at zero.

    Args:
        num_labels: the number of labels.
        max_duration: K, the longest segment in frames.
        rngs: taken as by every Flax layer. The start is not random, so none is drawn.

    >>> import crf
    >>> layer = SemiMarkovCRF(3, max_duration=4, rngs=nnx.Rngs(0))
    >>> crf.viterbi(layer(jnp.zeros((2, 10, 3)))).labels.shape
    (2, 10)
    """

    def __init__(self, num_labels: int, max_duration: int = 1, *, rngs: nnx.Rngs) -> None:
        self.duration = nnx.Param(jnp.zeros((max_duration, num_labels)))
        self.transition = nnx.Param(jnp.zeros((num_labels, num_labels)))
        self.start = nnx.Param(jnp.zeros(num_labels))
        self.end = nnx.Param(jnp.zeros(num_labels))

    def __call__(
        self,
        frame: Float[Array, "*batch T C"] | None = None,
        *,
        segment: Float[Array, "*batch T K C"] | None = None,
        boundary: Float[Array, "*batch T C"] | None = None,
    ) -> Potentials:
        """Joins the scores that depend on the input with the learned ones."""
        potentials = Potentials(
            frame=frame,
            segment=segment,
            boundary=boundary,
            duration=self.duration[...],
            transition=self.transition[...],
            start=self.start[...],
            end=self.end[...],
        )
        sizes_of(potentials)  # a wrong shape should fail here, where it was made
        return potentials
