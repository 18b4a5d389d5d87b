import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf import enumeration
from tests.crf.enumeration import PLAIN, T, agrees, enumerate_all, log_share, log_total, problems

pytestmark = [pytest.mark.usefixtures("strict_ranks"), pytest.mark.both_paths]
LOCAL = [name for name in PLAIN if "transition" not in name]


@pytest.mark.parametrize(
    ("parts", "modes", "least", "most"),
    [
        (["frame"], None, None, None),
        (LOCAL, None, (0, 1, 0), (2, 2, 1)),
        (LOCAL, (1, 2), (None, 1), (None, 2)),
        (PLAIN, None, (0, 1, 0), (None, 2, 1)),
        (["frame", "transition"], (2, 1), None, (2, None)),
    ],
)
@settings(max_examples=25)
@given(st.data())
def test_ties_agree_with_enumeration(parts, modes, least, most, data):
    potentials, length, rng = data.draw(problems([(parts, modes, 1)]))
    groups = np.where(np.arange(T) < length, rng.integers(0, 4, T), -1)

    def is_allowed(segmentation):
        labelled = set(zip(groups[:length], segmentation.labels, strict=False))
        counts = np.bincount([label for _, label in labelled], minlength=3)
        return length == 0 or (
            len(labelled) == len(set(groups[:length]))
            and all(count >= (bound or 0) for count, bound in zip(counts, least or (), strict=False))
            and all(count <= (bound or T) for count, bound in zip(counts, most or (), strict=False))
        )

    every = [each for each in enumerate_all(potentials, length) if is_allowed(each)]
    options = {"lengths": length, "ties": crf.Ties(groups, 4, min_counts=least, max_counts=most)}
    assert_allclose(crf.log_partition(potentials, **options), log_total(every), atol=1e-5)

    path = crf.viterbi(potentials, by_state=True, **options)
    assert_array_equal(path.labels, every[0].states if every else -1)
    assert_allclose(path.score, every[0].score if every else -np.inf, atol=1e-5)

    expected, found = enumeration.expected_use(every, 1), crf.marginals(potentials, by_state=True, **options)
    assert_allclose(found.frame, expected["frame"], atol=1e-5)
    if "transition" in parts:
        assert_allclose(found.transition, expected["transition"], atol=1e-5)

    labels = np.where(rng.random(T) < 0.4, -1, rng.integers(0, 2, T))
    fitting = [each for each in every if agrees(each, labels, length)]
    assert_allclose(crf.log_prob(potentials, labels, **options), log_share(fitting, every), atol=1e-5)


@pytest.mark.parametrize("transition", [None, np.zeros((3, 3), np.float32)])
def test_ten_titles_and_an_assignment_with_no_correct_one(transition):
    frame = np.random.default_rng(0).normal(size=(2, 10, 3)).astype(np.float32)
    frame[1, :, 2], frame[1, 4:] = -5, np.nan
    potentials = crf.Potentials(frame=frame, transition=transition)
    options = {"lengths": np.array([10, 4]), "ties": crf.Ties(np.arange(10), 10, max_counts=[5, 4, 1])}
    labellings = np.array(
        [each for each in itertools.product(range(3), repeat=10) if (each.count(0), each.count(1)) == (5, 4)]
    )
    best = labellings[frame[0, np.arange(10), labellings].sum(1).argmax()]

    labels = crf.viterbi(potentials, **options).labels
    assert_array_equal(labels, [best, [*frame[1, :4].argmax(1), *[-1] * 6]])
    value, gradient = jax.value_and_grad(lambda scores: crf.log_prob(scores, labels, **options).sum())(potentials)
    assert np.isfinite(value) and np.isfinite(gradient.frame).all() and gradient.frame[1].any()


def test_a_filler_row_is_harmless_under_lower_bounds():
    ties = crf.Ties(np.array([0, 1, 0]), 2, min_counts=(1, 0))
    found = crf.log_partition(crf.Potentials(frame=np.zeros((3, 2))), lengths=np.array([3, 0]), ties=ties)
    assert_allclose(found, [np.log(3), 0], atol=1e-6)


@pytest.mark.no_kernel
def test_size_limits_and_unknown_boundaries_are_refused():
    frame, groups = np.zeros((13, 3)), np.arange(13)
    assert_allclose(
        crf.log_partition(crf.Potentials(frame=frame), ties=crf.Ties(groups, 13)), 13 * np.log(3), rtol=1e-6
    )
    with pytest.raises(ValueError, match=r"3\^13.*1,048,576"):
        crf.viterbi(crf.Potentials(frame=frame, transition=np.zeros((3, 3))), ties=crf.Ties(groups, 13))
    with pytest.raises(ValueError, match="65,536"):
        crf.viterbi(crf.Potentials(frame=np.zeros((13, 9))), ties=crf.Ties(groups, 13, max_counts=[9] * 9))
    with pytest.raises(ValueError, match="known boundaries"):
        crf.viterbi(crf.Potentials(frame=frame, duration=np.zeros((2, 3))), ties=crf.Ties(groups, 13))


@pytest.mark.parametrize("group", [-1, 2])
def test_a_group_out_of_range_is_not_ignored(group):
    potentials, ties = crf.Potentials(frame=np.zeros((2, 2))), crf.Ties(np.array([0, group]), 2)
    assert np.isnan(crf.log_partition(potentials, ties=ties))
    assert np.isnan(crf.marginals(potentials, ties=ties).frame).all()
    assert_array_equal(crf.viterbi(potentials, ties=ties).labels, -1)
