"""Exact queries of a semi-Markov CRF (Do and Artières), each in O(T(KC + C²)).

`lengths` gives the number of real frames of each row. The rest is padding, and may hold anything.
`ties` makes groups of known segments share a label. `by_state` keeps hidden modes apart in the result.
"""

import functools

from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from crf.batching import Lengths, by_row, over_batch, per_frame
from crf.constraints import Starts, label_sets, pin_boundaries, pin_labels
from crf.paths import Segmentation, by_label, trace_back
from crf.posteriors import Marginals, expected_use
from crf.potentials import Potentials, sizes_of
from crf.queries import query
from crf.recursion import Total, log_ratio, sweep
from crf.semirings import Draws, Entropy, KBest
from crf.solving import best_path, summed_paths
from crf.ties import Ties, best_tied_path, scores_transitions, tied_total


@query()
def log_partition(
    potentials: Potentials, *, lengths: Lengths = None, ties: Ties | None = None
) -> Float[Array, "*batch"]:
    """log Z of Equation 1: the log of the summed weight of all labelled segmentations.

    It is 0 for a row of length 0, and `-inf` with a zero gradient where everything is forbidden.

    >>> import jax.numpy as jnp
    >>> round(float(jnp.exp(log_partition(Potentials(frame=jnp.zeros((3, 2)))))))  # 2 labels, 3 frames
    8
    """

    def rows(potentials: Potentials, lengths: Array, groups: Array | None = None) -> Array:
        return _total(potentials, lengths, ties, groups).score[..., 0]

    return over_batch(rows, potentials, lengths, groups=_groups(ties, potentials))


@query("segment", "transition_at", "by_state")
def marginals(
    potentials: Potentials,
    *,
    lengths: Lengths = None,
    ties: Ties | None = None,
    segment: bool = False,
    transition_at: bool = False,
    by_state: bool = False,
) -> Marginals:
    """The probabilities of frames, boundaries, durations and transitions, by label.

    Two large results come only on request: with `segment` the probability of every candidate segment, and
    with `transition_at` that of every transition at every frame.
    """
    # Tied groups without transitions are solved in a way that never meets one.
    transition = ties is None or transition_at or scores_transitions(potentials)
    optional = {"transition": transition, "segment": segment, "transition_at": transition_at}
    names = ["frame", "boundary", "duration", *(name for name, wanted in optional.items() if wanted)]

    def rows(potentials: Potentials, lengths: Array, groups: Array | None = None) -> Marginals:
        def log_z(scores: Potentials) -> Array:
            return _total(scores, lengths, ties, groups).score[..., 0]

        return Marginals(**expected_use(log_z, potentials, lengths.shape, names, by_state))

    return over_batch(rows, potentials, lengths, groups=_groups(ties, potentials))


@query("by_state")
def viterbi(
    potentials: Potentials, *, lengths: Lengths = None, ties: Ties | None = None, by_state: bool = False
) -> Segmentation:
    """The best labelled segmentation. Hidden modes are maximised over, as in Equation 6.

    >>> import jax.numpy as jnp
    >>> viterbi(Potentials(frame=jnp.array([[1.0, 0.0], [0.0, 2.0]]))).labels.tolist()
    [0, 1]
    """

    def rows(potentials: Potentials, lengths: Array, groups: Array | None = None) -> Segmentation:
        if ties is None:
            return best_path(potentials, lengths)[0]
        return by_row(functools.partial(best_tied_path, ties=ties))(potentials, lengths, groups=groups)

    path = over_batch(rows, potentials, lengths, groups=_groups(ties, potentials))
    return path if by_state else by_label(path, sizes_of(potentials))


@query()
def log_prob(
    potentials: Potentials,
    labels: Int[ArrayLike, "*#batch T"] | None = None,
    *,
    allowed: Bool[ArrayLike, "*#batch T labels"] | None = None,
    starts: Starts | None = None,
    lengths: Lengths = None,
    ties: Ties | None = None,
) -> Float[Array, "*batch"]:
    """The log-likelihood (Equation 3), summed over every segmentation and mode that fits what is given.

    `labels` holds the label of each frame, or -1 where it is unknown. In its place or beside it, `allowed[t, label]`
    is True for each label that frame t may have. `starts` is True where a segment begins; as integers, it too may
    hold -1. Left out, a run of one label may be any number of segments. The result is at most 0. Where nothing fits
    it is `-inf`, with a zero gradient.
    """

    def rows(
        potentials: Potentials,
        lengths: Array,
        labels: Array | None = None,
        allowed: Array | None = None,
        starts: Array | None = None,
        groups: Array | None = None,
    ) -> Array:
        fitting = pin_labels(potentials, labels, allowed=allowed)
        if starts is not None:
            fitting = pin_boundaries(fitting, starts)
        return log_ratio(_total(fitting, lengths, ties, groups), _total(potentials, lengths, ties, groups))

    return over_batch(
        rows,
        potentials,
        lengths,
        labels=None if labels is None else per_frame("labels", labels, potentials),
        allowed=None if allowed is None else label_sets(allowed, potentials),
        starts=None if starts is None else per_frame("starts", starts, potentials),
        groups=_groups(ties, potentials),
    )


@query("k", "by_state")
def k_best(potentials: Potentials, k: int, *, lengths: Lengths = None, by_state: bool = False) -> Segmentation:
    """The k best segmentations, best first, with `labels` of shape [..., k, T].

    If fewer exist, the rest have score `-inf` and labels -1. Paths that differ only in modes count apart.
    """
    if k < 1:
        raise ValueError(f"k is {k}, but must be at least 1")

    @by_row
    def one(potentials: Potentials, length: Array) -> Segmentation:
        return trace_back(sweep(potentials, length, KBest(k)), length)[0]

    paths = over_batch(one, potentials, lengths)
    return paths if by_state else by_label(paths, sizes_of(potentials))


@query("num_samples", "by_state")
def sample(
    potentials: Potentials,
    key: PRNGKeyArray,
    num_samples: int = 1,
    *,
    lengths: Lengths = None,
    by_state: bool = False,
) -> Segmentation:
    """Independent, exact draws of segmentations, with `labels` of shape [..., num_samples, T]."""
    if num_samples < 1:
        raise ValueError(f"num_samples is {num_samples}, but must be at least 1")

    @by_row
    def one(potentials: Potentials, length: Array, key: PRNGKeyArray) -> Segmentation:
        return trace_back(sweep(potentials, length, Draws(num_samples), key=key), length)[0]

    paths = over_batch(one, potentials, lengths, key)
    return paths if by_state else by_label(paths, sizes_of(potentials))


@query()
def entropy(potentials: Potentials, *, lengths: Lengths = None) -> Float[Array, "*batch"]:
    """The entropy over segmentations and their hidden modes, in nats. It is 0 where everything is forbidden."""

    def rows(potentials: Potentials, lengths: Array) -> Array:
        return sweep(potentials, lengths, Entropy()).total.value[..., 1]

    return over_batch(rows, potentials, lengths)


def _groups(ties: Ties | None, potentials: Potentials) -> Int[Array, "*batch T"] | None:
    return None if ties is None else per_frame("groups", ties.groups, potentials)


def _total(potentials: Potentials, lengths: Array, ties: Ties | None, groups: Int[Array, "*rows T"] | None) -> Total:
    if ties is None:
        return summed_paths(potentials, lengths)
    return by_row(functools.partial(tied_total, ties=ties))(potentials, lengths, groups=groups)
