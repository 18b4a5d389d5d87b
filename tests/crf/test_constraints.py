import itertools

import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf.enumeration import LAYOUTS, T, agrees, enumerate_all, label_of_state, log_total, problems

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
