"""Hidden modes, the k best, samples and entropy, against enumeration."""

import collections

import jax
import numpy as np
import pytest
from hypothesis import given
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import crf
from tests.crf import enumeration
from tests.crf.enumeration import LAYOUTS, T, enumerate_all, log_total, problems, random_potentials

pytestmark = [pytest.mark.usefixtures("strict_ranks"), pytest.mark.both_paths]


@given(problems(LAYOUTS[1:2]))
def test_modes_are_summed_in_marginals_and_maximised_in_paths(problem):
    potentials, length, _ = problem
    every, to_label = enumerate_all(potentials, length), np.array([[1, 0], [1, 0], [0, 1]])
    expected = enumeration.expected_use(every, 2)
    for name, found in crf.marginals(potentials, lengths=length, segment=True, transition_at=True)._asdict().items():
        by_label = expected[name] @ to_label
        assert_allclose(found, to_label.T @ by_label if "transition" in name else by_label, atol=1e-5)
    assert_array_equal(crf.viterbi(potentials, lengths=length, by_state=True).labels, every[0].states if every else -1)


@pytest.mark.no_kernel
def test_modes_must_add_up_to_the_states():
    assert crf.viterbi(crf.Potentials(frame=np.eye(4), modes=2)).labels.tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"modes is \(2, 2\).*\(5, 3\)"):
        crf.viterbi(crf.Potentials(frame=np.zeros((5, 3)), modes=[2, 2]))


@given(problems())
@pytest.mark.no_kernel
def test_k_best(problem):
    potentials, length, _ = problem
    every = enumerate_all(potentials, length)
    paths = jax.device_get(crf.k_best(potentials, 7, lengths=length, by_state=True))
    assert_allclose(paths.score, ([each.score for each in every] + [-np.inf] * 7)[:7], atol=1e-5)
    score_of = {(each.states, each.starts): each.score for each in every}
    found = [
        (tuple(states), tuple(starts))
        for states, starts in zip(paths.labels.tolist(), paths.starts.tolist(), strict=True)
    ]
    existing = found[: len(every)]
    assert len(set(existing)) == len(existing)
    assert_allclose([score_of[path] for path in existing], paths.score[: len(every)], atol=1e-5)
    assert (paths.labels[len(every) :] == -1).all()


@pytest.mark.no_kernel
def test_five_best_of_four():
    paths = crf.k_best(crf.Potentials(frame=np.float32([[0, 1], [0, 2]])), 5)
    assert_array_equal(paths.labels, [[1, 1], [0, 1], [1, 0], [0, 0], [-1, -1]])
    assert_array_equal(paths.score, [3, 2, 1, 0, -np.inf])
    assert crf.to_segments(paths)[3:] == [[(0, 1, 0), (1, 2, 0)], []]


@given(problems())
@pytest.mark.no_kernel
def test_entropy(problem):
    potentials, length, _ = problem
    every = enumerate_all(potentials, length)
    log_shares = np.array([each.score for each in every]) - log_total(every)
    assert_allclose(crf.entropy(potentials, lengths=length), -(np.exp(log_shares) * log_shares).sum(), atol=1e-5)


def test_entropy_gradient(float64):
    potentials = random_potentials(np.random.default_rng(0), forbidden=0.1)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(jax.grad(crf.entropy)(potentials)))
    check_grads(lambda frame: crf.entropy(potentials.replace(frame=frame)), (np.eye(T, 3),), order=1)


@pytest.mark.no_kernel
def test_entropy_of_a_hundred_thousand_frames():
    frame = np.random.default_rng(0).normal(size=(100_000, 3))
    shares = np.exp(frame) / np.exp(frame).sum(1, keepdims=True)
    assert_allclose(crf.entropy(crf.Potentials(frame=frame + 100)), -(shares * np.log(shares)).sum(), rtol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.no_kernel
def test_samples_follow_the_exact_distribution(layout):
    potentials, draws = random_potentials(np.random.default_rng(3), *layout, forbidden=0.08), 20_000
    every = enumerate_all(potentials, 3)
    paths = crf.sample(potentials, jax.random.key(0), draws, lengths=3, by_state=True)
    drawn = list(zip(map(tuple, paths.labels.tolist()), map(tuple, paths.starts.tolist()), strict=True))
    score_of = {(each.states, each.starts): each.score for each in every}
    assert_allclose(paths.score, [score_of[path] for path in drawn], atol=1e-5)  # and none is forbidden

    tally = collections.Counter(drawn)
    observed = np.array([tally[path] for path in score_of])
    expected = draws * np.exp(np.array(list(score_of.values())) - log_total(every))
    cell = np.minimum(np.arange(len(every)), (expected > 20).sum() - 1)  # rare paths share a cell
    assert cell.max() >= 3
    assert chisquare(np.bincount(cell, observed), np.bincount(cell, expected)).pvalue > 1e-3


@pytest.mark.parametrize("key", [jax.random.key(0), jax.random.PRNGKey(0)])
@pytest.mark.no_kernel
def test_rows_are_sampled_independently(key):
    labels = crf.sample(crf.Potentials(frame=np.zeros((40, 2))), key, lengths=np.array([[40, 40]])).labels
    assert labels.shape == (1, 2, 1, 40) and (labels[0, 0] != labels[0, 1]).any()


@pytest.mark.no_kernel
def test_forbidden_transition_is_never_sampled_or_ranked():
    potentials = crf.Potentials(frame=np.float32([[1e6, 0], [0, 1e6]]), transition=np.float32([[0, -np.inf], [0, 0]]))
    assert set(map(tuple, crf.sample(potentials, jax.random.key(0), 500).labels.tolist())) == {(0, 0), (1, 1)}
    assert [0, 1] not in crf.k_best(potentials, 4).labels.tolist()
    assert_allclose(crf.entropy(potentials), np.log(2), atol=1e-6)


@given(problems())
def test_to_segments(problem):
    potentials, length, _ = problem
    best = [segment for each in enumerate_all(potentials, length)[:1] for segment in each.segments]
    found = crf.to_segments(crf.viterbi(potentials, lengths=length, by_state=True))
    assert found == [(first, first + duration, state) for first, duration, state in best]
