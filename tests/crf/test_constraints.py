import itertools

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf.enumeration import (
    LAYOUTS,
    T,
    agrees,
    enumerate_all,
    expected_use,
    label_of_state,
    log_share,
    log_total,
    problems,
    random_potentials,
)

pytestmark = [pytest.mark.usefixtures("strict_ranks"), pytest.mark.both_paths]


def assert_keeps(constrained, problem, rule):
    potentials, length, _ = problem
    kept = [each for each in enumerate_all(potentials, length) if rule(each)]
    assert_allclose(crf.log_partition(constrained, lengths=length), log_total(kept), atol=1e-5)


def labelled_segments(segmentation):
    return [(duration, segmentation.labels[first]) for first, duration, _ in segmentation.segments]


@given(problems())
def test_pinned_frames(problem):
    potentials, length, rng = problem
    labels = np.where(rng.random(T) < 0.5, -1, rng.integers(0, 2, T))
    assert_keeps(crf.pin_labels(potentials, labels), problem, lambda each: agrees(each, labels, length))


def fits(segmentation, allowed):
    return all(label < 0 or allowed[t, label] for t, label in enumerate(segmentation.labels))


@given(problems())
def test_sets_of_labels_beside_pinned_frames(problem):
    potentials, length, rng = problem
    allowed = rng.random((T, label_of_state(potentials).max() + 1)) < 0.75
    labels = np.where(rng.random(T) < 0.8, -1, 0)
    assert_keeps(
        crf.pin_labels(potentials, labels, allowed=allowed),
        problem,
        lambda each: fits(each, allowed) and agrees(each, labels, length),
    )


def test_log_prob_of_sets_of_labels_and_its_gradient():
    rng = np.random.default_rng(0)
    potentials = random_potentials(rng, ["frame", "duration", "transition"], (2, 1), 2, forbidden=0.05)
    allowed, lengths = rng.random((8, 5, T, 2)) < 0.75, np.arange(T + 1)

    def total(frame, allowed):
        each = crf.log_prob(potentials.replace(frame=frame), allowed=allowed, lengths=lengths)
        return each.sum(), each

    with_gradient = jax.jit(jax.vmap(jax.grad(total, has_aux=True), (None, 0)))
    gradients, found = jax.device_get(with_gradient(potentials.frame, allowed))
    assert np.isneginf(found).any() and (np.isfinite(found) & (found < 0)).any()
    every = [enumerate_all(potentials, length) for length in lengths]
    free = [expected_use(paths, 2)["frame"] for paths in every]
    for sets, values, gradient in zip(allowed, found, gradients, strict=True):
        fitting = [[each for each in every[length] if fits(each, sets[length])] for length in lengths]
        assert_allclose(values, list(map(log_share, fitting, every)), atol=1e-5)
        slopes = [expected_use(some, 2)["frame"] - use for some, use in zip(fitting, free, strict=True) if some]
        assert_allclose(gradient, sum(slopes), atol=1e-5)


def test_a_frame_pinned_to_its_worst_label():
    potentials = crf.Potentials(frame=np.float32([[1, 0], [9, -9], [1, 0]]), transition=3 * np.eye(2))
    path = crf.viterbi(crf.pin_labels(potentials, np.array([-1, 1, -1])))
    assert_array_equal(path.labels, [1, 1, 1])
    assert path.score == -3


@given(problems())
def test_partly_known_boundaries(problem):
    potentials, length, rng = problem
    starts, known = rng.random((2, T)) < 0.6
    assert_keeps(
        crf.pin_boundaries(potentials, np.where(known, starts, -1)),
        problem,
        lambda each: all(each.starts[t] == starts[t] for t in range(1, length) if known[t]),
    )


@given(problems())
def test_forbidden_transitions(problem):
    potentials, _, rng = problem
    forbidden = rng.random((label_of_state(potentials).max() + 1,) * 2) < 0.3
    assert_keeps(
        crf.forbid_transitions(potentials, forbidden),
        problem,
        lambda each: not any(forbidden[a, b] for (_, a), (_, b) in itertools.pairwise(labelled_segments(each))),
    )


@given(problems(LAYOUTS[:2]))
def test_duration_limits(problem):
    potentials, _, rng = problem
    labels = label_of_state(potentials).max() + 1
    least, most = (
        rng.integers(1, 3, labels).tolist(),
        [(2, None)[pick] for pick in rng.integers(0, 2, labels)],
    )
    assert_keeps(
        crf.limit_durations(potentials, shortest=least, longest=most),
        problem,
        lambda each: all(least[label] <= lasts <= (most[label] or T) for lasts, label in labelled_segments(each)),
    )


@pytest.mark.parametrize("max_duration", [1, 2, 3])
def test_with_long_segments_each_labelling_counts_once(max_duration):
    potentials = crf.allow_long_segments(crf.Potentials(frame=np.zeros((9, 3)), duration=np.zeros((max_duration, 3))))
    assert_allclose(crf.log_partition(potentials), 9 * np.log(3), rtol=1e-6)
    assert_allclose(crf.log_prob(potentials, np.zeros(9, int)), -9 * np.log(3), rtol=1e-6)
    favoured = potentials.replace(frame=np.eye(3)[[0] * 7 + [2] * 2])
    assert crf.to_segments(crf.viterbi(favoured)) == [(0, 7, 0), (7, 9, 2)]


@given(problems(LAYOUTS[1:2]))
def test_long_segments_for_some_labels(problem):
    potentials, _, rng = problem
    only = rng.random(2) < 0.5

    def rule(each):
        segments = labelled_segments(each)
        repeats = any(a == b and only[a] for (_, a), (_, b) in itertools.pairwise(segments))
        return not repeats and all(lasts <= 2 or only[label] for lasts, label in segments)

    assert_keeps(crf.allow_long_segments(potentials, potentials.overrun, only=only), problem, rule)


@pytest.mark.no_kernel
def test_each_row_has_its_own_long_labels_and_only_those_learn():
    potentials = crf.Potentials(frame=np.zeros((3, 2)), duration=np.zeros((2, 2)))

    def log_z(overrun, only):
        return crf.log_partition(crf.allow_long_segments(potentials, overrun, only=only))

    only = np.array([[False, False], [True, False], [True, True]])
    total, slope = jax.jit(jax.vmap(jax.value_and_grad(log_z), (None, 0)))(np.zeros(2), only)
    # 000 has 3 ways to be cut, 001 and 100 have 2, and 010 has 1. A long label has 1 way.
    assert_allclose(np.exp(total), [16, 12, 8], rtol=1e-6)
    assert_allclose(slope, [[0, 0], [1 / 12, 0], [1 / 8, 1 / 8]], atol=1e-6)
    batched = crf.allow_long_segments(potentials, only=only)
    assert_array_equal(batched.overrun, np.where(only, 0, -np.inf))
    assert_array_equal(batched.transition, np.where(only[..., None] & np.eye(2, dtype=bool), -np.inf, 0))


@pytest.mark.no_kernel
def test_a_layer_with_long_segments_for_some_labels():
    layer = crf.SemiMarkovCRF(2, 2, modes=(2, 1), long_segments=[False, True], rngs=nnx.Rngs(0))
    potentials = nnx.jit(lambda layer: layer(np.zeros((3, 3))))(layer)
    assert potentials.overrun.tolist() == [-np.inf, -np.inf, 0]
    assert np.argwhere(np.isneginf(potentials.transition)).tolist() == [[2, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scores: crf.log_prob(scores), "give labels"),
        (lambda scores: crf.log_prob(scores, allowed=np.ones((3, 4), bool)), r"\(3, 4\).*3, 2\)"),
        (lambda scores: crf.log_prob(scores, allowed=np.ones((6, 3, 2), bool)), "allowed.*do not broadcast"),
        (lambda scores: crf.pin_labels(scores, allowed=np.ones(2, bool)), r"\(2,\).*3, 2\)"),
        (lambda scores: crf.pin_labels(scores, allowed=np.ones((3, 2), int)), "Boolean"),
        (lambda scores: crf.allow_long_segments(scores, only=[0, 1]), "Boolean"),
        (lambda scores: crf.allow_long_segments(scores, only=[True] * 4), r"\(4,\).*2\)"),
        (lambda _: crf.SemiMarkovCRF(2, long_segments=[0, 1], rngs=nnx.Rngs(0)), "Boolean"),
        (lambda _: crf.SemiMarkovCRF(2, long_segments=[False], rngs=nnx.Rngs(0)), "Boolean"),
    ],
)
@pytest.mark.no_kernel
def test_masks_are_boolean_and_by_label(call, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call, crf.Potentials(frame=np.zeros((5, 3, 4)), modes=2))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"shortest": 4}, "K = 3"),
        ({"longest": 5}, "K = 3"),
        ({"shortest": 3, "longest": 2}, "above"),
        ({"shortest": [1] * 3}, r"\(3,\).*\(2,\)"),
    ],
)
@pytest.mark.no_kernel
def test_limits_that_cannot_be_met_exactly_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        crf.limit_durations(crf.allow_long_segments(crf.Potentials(segment=np.zeros((9, 3, 2)))), **bounds)


def test_long_segments_keep_an_upper_bound_that_was_set():
    potentials = crf.Potentials(frame=np.tile([5.0, 0], (8, 1)), duration=np.zeros((3, 2)))
    limited = crf.allow_long_segments(crf.limit_durations(crf.allow_long_segments(potentials), longest=3), -0.1)
    assert max(end - start for start, end, _ in crf.to_segments(crf.viterbi(limited))) == 3


def test_unknown_boundaries_are_summed_out_of_the_likelihood():
    potentials = crf.Potentials(frame=np.zeros((3, 2)), duration=np.zeros((3, 2)))
    assert_allclose(crf.log_prob(potentials, np.array([0, -1, -1]), starts=np.array([1, -1, -1])), np.log(0.5), 1e-6)


@pytest.mark.no_kernel
def test_pairs_are_not_taken_for_a_matrix(unchecked_shapes):
    with pytest.raises(ValueError, match="Boolean matrix"):
        crf.forbid_transitions(crf.Potentials(frame=np.zeros((3, 2))), [(0, 0), (1, 1)])
    with pytest.raises(ValueError, match="Boolean matrix"):
        crf.SemiMarkovCRF(2, forbidden=[(0, 0), (1, 1)], rngs=nnx.Rngs(0))
