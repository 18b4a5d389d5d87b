"""Exact inference when groups of known segments must share a label.

Without transitions the groups are independent but for the bounds on label counts, and the recursion runs over
groups with the counts as its states. With transitions they form no chain, and every labelling is scored.
"""

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crf.constraints import bounds_by_label, pin_labels
from crf.exporting import register_for_export
from crf.paths import Segmentation
from crf.potentials import Potentials, Sizes, given_parts, sizes_of
from crf.recursion import Edges, Total
from crf.semirings import Best, Sum, finite_or_zero
from crf.solving import best_path, summed_paths

MOST_LABELLINGS = 2**20
MOST_COUNT_STATES = 2**16
_LABELLINGS_AT_ONCE = 729


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Ties:
    """Makes all segments of a group share one label, in `log_partition`, `log_prob`, `marginals` and `viterbi`.

    Boundaries must be known: each step of the potentials is one segment, and K is 1. With transitions, labels
    to the power of `num_groups` may be 2^20 at most, such as 3 labels for 12 groups.

    Attributes:
        groups: the group of each segment. One outside `range(num_groups)`, and not in padding, gives NaN.
        num_groups: a Python integer. Groups that have no segment are allowed, and are not counted.
        min_counts: for each label, the fewest groups that may have it. None sets no bound.
        max_counts: for each label, the most.
    """

    groups: Int[ArrayLike, "*#batch T"]
    num_groups: int = dataclasses.field(metadata={"static": True})
    _: dataclasses.KW_ONLY
    min_counts: Sequence[int | None] | None = dataclasses.field(default=None, metadata={"static": True})
    max_counts: Sequence[int | None] | None = dataclasses.field(default=None, metadata={"static": True})

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_groups", operator.index(self.num_groups))
        if self.num_groups < 1:
            raise ValueError(f"num_groups is {self.num_groups}, but must be at least 1")
        for name in ("min_counts", "max_counts"):  # static fields must be hashable
            if np.ndim(counts := getattr(self, name)):
                object.__setattr__(self, name, tuple(None if count is None else int(count) for count in counts))


register_for_export(Ties)


def scores_transitions(potentials: Potentials) -> bool:
    return potentials.transition is not None or potentials.transition_at is not None


class _Problem(NamedTuple):
    """One sequence, with padding in no group and scoring nothing."""

    sizes: Sizes
    length: Int[Array, ""]
    groups: Int[Array, " T"]
    present: Bool[Array, " G"]
    scores: Float[Array, "T C"]
    least: Float[np.ndarray, " labels"]
    most: Float[np.ndarray, " labels"]

    def by_group(self, scores: Float[Array, "T labels"]) -> Float[Array, "G labels"]:
        return jax.ops.segment_sum(scores, self.groups, len(self.present))


def tied_total(potentials: Potentials, length: Int[Array, ""], ties: Ties, groups: Int[Array, " T"]) -> Total:
    """Adds up the labellings of one sequence, whose row of `ties.groups` is `groups`."""
    return _solve(potentials, length, ties, groups, Sum())[0]


def best_tied_path(
    potentials: Potentials, length: Int[Array, ""], ties: Ties, groups: Int[Array, " T"]
) -> Segmentation:
    """The best labelling, and then the best modes along it."""
    total, labels = _solve(potentials, length, ties, groups, Best())
    assert labels is not None
    (states, starts, score), _ = best_path(pin_labels(potentials, labels), length)
    score = jnp.where(jnp.isfinite(total.value[0]), score, total.value[0])
    exists = score > -jnp.inf
    return Segmentation(jnp.where(exists, states, -1), exists & starts, score)


def _solve(
    potentials: Potentials, length: Int[Array, ""], ties: Ties, groups: Int[Array, " T"], semiring: Sum
) -> tuple[Total, Int[Array, " T"] | None]:
    """In `Best`, also returns the label of each segment."""
    sizes, parts = sizes_of(potentials), given_parts(potentials)
    if sizes.max_duration > 1 or "overrun" in parts:
        raise ValueError(
            "ties need known boundaries, but these potentials let a segment last several steps: make each step "
            "one segment, as with pool_segments, so that K is 1 and there is no overrun"
        )
    t = jnp.arange(sizes.frames)
    groups = jnp.where(t < length, groups.astype(jnp.int32), ties.num_groups)
    stray = ((t < length) & ((groups < 0) | (groups >= ties.num_groups))).any()
    spoilt = jnp.where(stray, jnp.nan, 1)
    scores = _segment_scores(parts, length, sizes) * spoilt
    shifts = finite_or_zero(scores.max(1))
    problem = _Problem(
        sizes,
        length,
        groups,
        present=(groups[:, None] == jnp.arange(ties.num_groups)[None]).any(0),
        scores=scores - shifts[:, None],
        least=bounds_by_label("min_counts", ties.min_counts, sizes.labels, 0),
        most=bounds_by_label("max_counts", ties.max_counts, sizes.labels, np.inf),
    )
    if (problem.least > problem.most).any():
        raise ValueError(f"min_counts is {ties.min_counts}, which is above max_counts, {ties.max_counts}")
    if scores_transitions(potentials):
        total, labels = _over_labellings(problem, _transition_scores(parts, length, sizes), semiring)
    else:
        total, labels = _over_counts(problem, semiring)
    value = jnp.where(length == 0, 0, total.value)  # a filler row is harmless, whatever the counts
    total = Total(value * spoilt, jnp.concatenate([shifts, total.offsets]))
    return total, None if labels is None else labels.at[groups].get(mode="clip")


def _segment_scores(parts: dict[str, Array], length: Int[Array, ""], sizes: Sizes) -> Float[Array, "T C"]:
    t, scores = jnp.arange(sizes.frames)[:, None], jnp.zeros((sizes.frames, sizes.states), sizes.dtype)
    counts = dict.fromkeys(("frame", "boundary", "segment", "duration"), t < length)
    for name, where in (counts | {"start": (t == 0) & (t < length), "end": t == length - 1}).items():
        if name in parts:
            scores += jnp.where(where, parts[name].reshape(-1, sizes.states), 0)
    return scores


def _transition_scores(parts: dict[str, Array], length: Int[Array, ""], sizes: Sizes) -> Float[Array, "T C C"]:
    t = jnp.arange(sizes.frames)[:, None, None]
    moves = [
        parts[name].reshape(-1, sizes.states, sizes.states) for name in ("transition", "transition_at") if name in parts
    ]
    return jnp.where((t > 0) & (t < length), sum(moves), 0)


class _Counts(NamedTuple):
    """The combinations of label counts as S states. Giving a group a label leads from `sources` to the state."""

    sources: Int[np.ndarray, "labels S"]
    reachable: Bool[np.ndarray, "labels S"]
    may_end: Bool[Array, " S"]


def _count_states(problem: _Problem) -> _Counts:
    groups = len(problem.present)
    most = np.clip(problem.most, 0, groups).astype(int)
    tracked = (problem.least > 0) | (most < groups)
    implied = int(most.argmax()) if tracked.all() else None  # the number of groups tells this label's count
    tracked &= np.arange(len(most)) != implied
    grid = np.where(tracked, most + 1, 1).tolist()
    if math.prod(grid) > MOST_COUNT_STATES:
        raise ValueError(
            f"min_counts and max_counts allow {math.prod(grid):,} combinations of counts, and the limit is "
            f"{MOST_COUNT_STATES:,}: bound fewer labels, or more tightly"
        )
    state = np.arange(math.prod(grid))
    strides = np.array([math.prod(grid[label + 1 :]) for label in range(len(grid))])
    counts = state // strides[:, None] % np.array(grid)[:, None]
    reachable = ~tracked[:, None] | (counts > 0)
    may_end = jnp.asarray((~tracked[:, None] | (counts >= problem.least[:, None])).all(0))
    if implied is not None:
        rest = problem.present.sum() - counts.sum(0)
        may_end &= (rest >= problem.least[implied]) & (rest <= most[implied])
    return _Counts(np.where(reachable, state - np.where(tracked, strides, 0)[:, None], 0), reachable, may_end)


def _over_counts(problem: _Problem, semiring: Sum) -> tuple[Total, Int[Array, " G"] | None]:
    sizes, groups, states = problem.sizes, len(problem.present), problem.sizes.states_of_label
    by_mode = jnp.where((states >= 0).T[:, None], jnp.moveaxis(problem.scores[:, states], -1, 0), -jnp.inf)
    unary = problem.by_group(semiring.plus(by_mode[None], 1)[0][0])
    sources, follows, may_end = _count_states(problem)
    state, present = np.arange(len(may_end)), problem.present.sum()

    def allowed(where: ArrayLike) -> Array:
        return jnp.where(where, 0, -jnp.inf).astype(sizes.dtype)

    # Step 0 holds the empty counts. Step i gives a label, which is the edge taken, to the i-th group present.
    order = jnp.argsort(~problem.present, stable=True)
    by_step = jnp.pad(unary[order], ((1, 0), (0, 0)))[..., None]
    edges = Edges(
        sources=jnp.asarray(sources),
        transition=allowed(follows),
        transition_at=jnp.broadcast_to(by_step, (groups + 1, *follows.shape)),
    )
    frame = jnp.zeros((groups + 1, len(state)), sizes.dtype)
    counting = Potentials(frame=frame, start=allowed(state == 0), end=allowed(may_end))
    if not isinstance(semiring, Best):
        return summed_paths(counting, present + 1, edges), None
    path, taken = best_path(counting, present + 1, edges)
    return Total(jnp.expand_dims(path.score, 0), jnp.zeros(0, sizes.dtype)), taken[1:][jnp.argsort(order)]


def _over_labellings(
    problem: _Problem, moves: Float[Array, "T C C"], semiring: Sum
) -> tuple[Total, Int[Array, " G"] | None]:
    labels, groups = problem.sizes.labels, len(problem.present)
    if labels**groups > MOST_LABELLINGS:
        raise ValueError(
            f"ties with transitions score every labelling, but {labels} labels for num_groups = {groups} make "
            f"{labels}^{groups}, and the limit is {MOST_LABELLINGS:,}: use fewer groups, or no transitions"
        )
    # Labelling n gives group g the g-th digit of n in base `labels`.
    place = labels ** np.arange(groups - 1, -1, -1)

    def digits(index: Int[Array, ""]) -> Int[Array, " G"]:
        return index // place % labels

    if max(problem.sizes.modes) == 1:
        scores = _score_by_pairs(problem, moves)
    else:
        score = jax.checkpoint(lambda index: _score_over_modes(problem, moves, digits(index), semiring))
        scores = lax.map(score, jnp.arange(labels**groups), batch_size=_LABELLINGS_AT_ONCE)

    # A group without segments must not multiply the labellings: it keeps label 0.
    absent_but_labelled = ~problem.present[:, None] & (jnp.arange(labels) > 0)[None]
    allowed = _for_each_labelling(absent_but_labelled.astype(jnp.int32)) == 0
    for label in np.flatnonzero((problem.least > 0) | (problem.most < groups)):
        count = _for_each_labelling((problem.present[:, None] & (jnp.arange(labels) == label)[None]).astype(jnp.int32))
        allowed &= (count >= problem.least[label]) & (count <= problem.most[label])
    value, best = semiring.plus(jnp.where(allowed, scores, -jnp.inf)[None], 1)
    return Total(value, jnp.zeros(0, value.dtype)), None if best is None else digits(best[0])


def _for_each_labelling(unary: Array, pairs: Float[Array, "G G labels labels"] | None = None) -> Array:
    """Sums `unary[g, label of g]`, and `pairs[g, h, label of g, label of h]` for g < h, for every labelling.

    Labellings that begin alike share that work, so the cost is a few additions for each.
    """
    totals, pending = (
        jnp.zeros(1, unary.dtype),
        unary[None],
    )  # what each later group would add to each beginning
    for group in range(len(unary)):
        totals, pending = (totals[:, None] + pending[:, 0]).ravel(), pending[:, 1:]
        if pairs is not None:
            with_group = jnp.swapaxes(pairs[group, group + 1 :], 0, 1)
            pending = (pending[:, None] + with_group[None]).reshape(len(totals), *pending.shape[1:])
    return totals


def _score_by_pairs(problem: _Problem, moves: Float[Array, "T C C"]) -> Float[Array, " labellings"]:
    groups, each = problem.groups, jnp.arange(len(problem.present))
    pairs = jnp.zeros((len(each), len(each), *moves.shape[1:]), moves.dtype)
    pairs = pairs.at[groups[:-1], groups[1:]].add(moves[1:], mode="drop")
    within = jnp.diagonal(pairs[each, each], axis1=1, axis2=2)
    return _for_each_labelling(problem.by_group(problem.scores) + within, pairs + pairs.transpose(1, 0, 3, 2))


def _score_over_modes(
    problem: _Problem, moves: Float[Array, "T C C"], labelling: Int[Array, " G"], semiring: Sum
) -> Float[Array, ""]:
    """Given the labels, the modes form a chain."""
    states = jnp.asarray(problem.sizes.states_of_label)[labelling.at[problem.groups].get(mode="clip")]
    t = jnp.arange(len(states))
    chain = Potentials(
        frame=jnp.where(states >= 0, problem.scores[t[:, None], states], -jnp.inf),
        transition_at=moves[t[:, None, None], states[t - 1][:, :, None], states[:, None]],
    )
    if isinstance(semiring, Best):
        return jnp.asarray(best_path(chain, problem.length)[0].score)
    return summed_paths(chain, problem.length).score[0]
