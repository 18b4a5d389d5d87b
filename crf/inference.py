"""Exact queries of a semi-Markov CRF (Do and Artières), each in O(T(KC + C²)).

`lengths` gives the number of real frames of each row. The rest is padding, and may hold anything.
"""

import functools

import jax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crf.batching import over_batch, per_frame
from crf.constraints import pin_boundaries, pin_labels
from crf.paths import Path, by_label, first, trace_back
from crf.posteriors import Marginals, expected_use
from crf.potentials import Potentials, sizes_of
from crf.recursion import log_ratio, sweep
from crf.semirings import Best, Sum

Lengths = Int[ArrayLike, "*#batch"] | None


@jax.jit
def log_partition(potentials: Potentials, *, lengths: Lengths = None) -> Float[Array, "*batch"]:
    """log Z of Equation 1: the log of the summed weight of all labelled segmentations.

    It is 0 for a row of length 0, and `-inf` with a zero gradient where everything is forbidden.

    >>> import jax.numpy as jnp
    >>> round(float(jnp.exp(log_partition(Potentials(frame=jnp.zeros((3, 2)))))))  # 2 labels, 3 frames
    8
    """
    return over_batch(_log_partition, potentials, lengths)


def _log_partition(potentials: Potentials, length: Int[Array, ""]) -> Float[Array, ""]:
    return sweep(potentials, length, Sum()).score[0]


@functools.partial(jax.jit, static_argnames=("segment", "transition_at", "by_state"))
def marginals(
    potentials: Potentials,
    *,
    lengths: Lengths = None,
    segment: bool = False,
    transition_at: bool = False,
    by_state: bool = False,
) -> Marginals:
    """The probabilities of frames, boundaries, durations and transitions.

    Args:
        potentials: the scores.
        lengths: the number of real frames of each row.
        segment: also return the probability of every candidate segment, [..., T, K, C].
        transition_at: also return the probability of every transition at every frame, [..., T, C, C].
        by_state: keep hidden modes apart, instead of summing them into their labels.
    """
    names = ["frame", "boundary", "duration", "transition"]
    names += ["segment"] * segment + ["transition_at"] * transition_at

    def one(potentials: Potentials, length: Array) -> Marginals:
        return Marginals(
            **expected_use(lambda scores: _log_partition(scores, length), potentials, names, by_state)
        )

    return over_batch(one, potentials, lengths)


@functools.partial(jax.jit, static_argnames="by_state")
def viterbi(potentials: Potentials, *, lengths: Lengths = None, by_state: bool = False) -> Path:
    """The best labelled segmentation. Hidden modes are maximised over, as in Equation 6.

    With `by_state`, `labels` holds the hidden states.

    >>> import jax.numpy as jnp
    >>> viterbi(Potentials(frame=jnp.array([[1.0, 0.0], [0.0, 2.0]]))).labels.tolist()
    [0, 1]
    """

    def one(potentials: Potentials, length: Array) -> Path:
        return first(trace_back(sweep(potentials, length, Best()), length)[0])

    path = over_batch(one, potentials, lengths)
    return path if by_state else by_label(path, sizes_of(potentials))


@jax.jit
def log_prob(
    potentials: Potentials,
    labels: Int[ArrayLike, "*#batch T"],
    *,
    starts: Bool[ArrayLike, "*#batch T"] | None = None,
    lengths: Lengths = None,
) -> Float[Array, "*batch"]:
    """The log-likelihood (Equation 3), summed over every segmentation and mode that fits what is given.

    Args:
        potentials: the scores.
        labels: the label of each frame, or -1 where it is unknown.
        starts: True where a segment begins. Left out, a run of one label may be any number of segments.
        lengths: the number of real frames of each row.

    Returns:
        At most 0. Where nothing agrees it is `-inf`, with a zero gradient.
    """
    given = {"labels": per_frame("labels", labels, potentials)}
    if starts is not None:
        given["starts"] = per_frame("starts", starts, potentials)

    def one(potentials: Potentials, length: Array, labels: Array, starts: Array | None = None) -> Array:
        agreeing = pin_labels(potentials, labels)
        if starts is not None:
            agreeing = pin_boundaries(agreeing, starts)
        return log_ratio(sweep(agreeing, length, Sum()), sweep(potentials, length, Sum()))

    return over_batch(one, potentials, lengths, **given)
