"""Inputs on which other CRF libraries went wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crf
from qlayers import use_kernels
from tests.crf.enumeration import enumerate_all, expected_use, random_potentials

pytestmark = pytest.mark.both_paths
INF = np.inf


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_rows_are_as_if_alone_whatever_the_padding_holds():
    lengths, t = np.array([10, 4, 1, 0]), np.arange(10)
    real = t < lengths[:, None]
    fits = t[:, None] + np.arange(3) < lengths[:, None, None]
    by_time = {
        "frame": np.where(real[..., None], normal(0, 4, 10, 2), np.nan),
        "boundary": np.where(real[..., None], normal(1, 4, 10, 2), np.inf),
        "segment": np.where(fits[..., None], normal(2, 4, 10, 3, 2), np.nan),
        "transition_at": np.where(real[..., None, None], normal(3, 4, 10, 2, 2), np.nan),
    }
    batch, labels = crf.Potentials(**by_time, transition=normal(4, 2, 2)), np.where(real, t // 2 % 2, 99)
    totals, paths = crf.log_partition(batch, lengths=lengths), crf.viterbi(batch, lengths=lengths)
    likelihoods = crf.log_prob(batch, labels, lengths=lengths)
    for row, length in enumerate(lengths):
        alone = batch.replace(**{name: part[row, :length] for name, part in by_time.items()})
        assert_allclose(totals[row], crf.log_partition(alone), atol=1e-5)
        assert_allclose(likelihoods[row], crf.log_prob(alone, labels[row, :length]), atol=1e-5)
        assert_array_equal(paths.labels[row], [*crf.viterbi(alone).labels, *[-1] * (10 - length)])
    assert totals[3] == likelihoods[3] == paths.score[3] == 0
    gradient = jax.grad(lambda scores: crf.log_prob(scores, labels, lengths=lengths).sum())(batch)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(gradient))
    assert not gradient.frame[~real].any() and not gradient.segment[~fits].any()


@pytest.mark.parametrize("frame", [[[0, 17]], [[0, 17], [0, 17]], [[1e4, 1e4 + 40], [-3, 90]]])
def test_log_likelihood_is_never_positive(frame):
    potentials = crf.Potentials(frame=np.float32(frame), transition=normal(0, 50, 2, 2), duration=normal(1, 50, 2, 2))
    found = crf.log_prob(potentials, np.ones(len(frame), int))
    assert (found <= 0).all() and (found > -1e-3).all()


def test_ring_with_a_label_that_nothing_reaches():
    transition = np.full((7, 7), -INF, np.float32)
    transition[np.arange(6), (np.arange(6) + 1) % 6] = 0
    potentials = crf.Potentials(frame=normal(0, 9, 7), transition=transition, start=np.float32([0] + [-INF] * 6))
    assert_array_equal(crf.marginals(potentials).frame, np.eye(7)[np.arange(9) % 6])
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(jax.grad(crf.log_partition)(potentials)))


def test_forbidden_transition_beats_any_score():
    potentials = crf.Potentials(frame=np.float32([[1e6, 0], [1, 1e6]]), transition=np.float32([[0, -INF], [0, 0]]))
    assert_array_equal(crf.viterbi(potentials).labels, [0, 0])
    assert crf.marginals(potentials).transition[0, 1] == 0
    assert crf.log_prob(potentials, np.array([0, 1])) == -INF


@pytest.mark.parametrize("part", ["frame", "segment", "boundary", "transition_at", "start", "end"])
@pytest.mark.parametrize("score", [8e5, -1e9])
def test_one_huge_score_leaves_the_rest_precise(part, score):
    potentials = random_potentials(np.random.default_rng(0))
    scores = getattr(potentials, part)
    scores[(1,) * scores.ndim] = score
    found = crf.marginals(potentials).frame
    assert ((found >= 0) & (found <= 1)).all()
    assert_allclose(found.sum(-1), 1, atol=1e-6)
    assert_allclose(found, expected_use(enumerate_all(potentials, 4), 3)["frame"], atol=1e-4)


def test_a_hundred_thousand_frames_in_float32():
    potentials = crf.Potentials(frame=3 * normal(0, 100_000, 3), duration=normal(1, 4, 3), transition=normal(2, 3, 3))
    labels = np.asarray(crf.viterbi(potentials).labels)
    single, likelihood = crf.marginals(potentials).frame, crf.log_prob(potentials, labels)
    with jax.enable_x64(), use_kernels("xla"):
        precise = jax.tree.map(lambda part: part.astype(float), potentials)
        assert_allclose(single, crf.marginals(precise).frame, atol=1e-3)
        assert_allclose(likelihood, crf.log_prob(precise, labels), rtol=1e-5)
    assert single.dtype == np.float32
    assert_allclose(single.sum(-1), 1, atol=1e-3)


def test_labels_that_cannot_fit_give_minus_infinity_and_no_gradient():
    potentials = crf.Potentials(frame=normal(0, 5, 2), duration=normal(1, 2, 2))
    one_long_segment = {"labels": np.zeros(5, int), "starts": np.arange(5) == 0}
    value, gradient = jax.value_and_grad(lambda scores: crf.log_prob(scores, **one_long_segment))(potentials)
    assert value == -INF and not any(part.any() for part in jax.tree.leaves(gradient))
    assert crf.log_prob(potentials, np.full(5, 2)) == -INF


def test_durations_longer_than_the_sequence():
    long = crf.Potentials(segment=normal(0, 3, 8, 2), duration=normal(1, 8, 2))
    short = crf.Potentials(segment=long.segment[:, :3], duration=long.duration[:3])
    assert crf.log_partition(long) == crf.log_partition(short)
    assert_array_equal(crf.marginals(long).duration[3:], np.zeros((5, 2)))


def test_both_boundaries_of_three_frames_count():
    potentials = crf.Potentials(transition_at=np.float32([np.nan, 2, 5]).reshape(3, 1, 1))
    assert crf.log_partition(potentials) == 7


def test_half_precision_is_summed_in_float32():
    total = crf.log_partition(crf.Potentials(frame=jnp.ones((3000, 1), jnp.bfloat16)))
    assert total.dtype == jnp.float32 and total == 3000


def test_nan_among_real_frames_is_not_hidden():
    potentials = crf.Potentials(frame=np.float32([[0, 1], [np.nan, 0], [1, 0]]))
    assert np.isnan(crf.log_partition(potentials)) and np.isnan(crf.viterbi(potentials).score)
    assert np.isnan(crf.log_prob(potentials, np.ones(3, int)))


@pytest.mark.no_kernel
@use_kernels("xla")
def test_a_million_frames_store_no_ring_per_frame():
    shapes = {"frame": (1_000_000, 5), "duration": (100, 5), "transition": (5, 5)}
    potentials = crf.Potentials(**{name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()})
    needed = jax.jit(jax.grad(crf.log_partition)).lower(potentials).compile().memory_analysis().temp_size_in_bytes
    assert needed < 4 * 10 * 1_000_000 * 5


def test_best_path_tells_the_nearest_scores_apart():
    frame = np.float32([[1, np.nextafter(np.float32(1), 2), 1], [0, 0, 1e-30], [-3, 2, 2]])[:, None]
    assert_array_equal(crf.viterbi(crf.Potentials(frame=frame)).labels, [[1], [2], [1]])


@pytest.mark.parametrize("query", [jax.grad(crf.log_partition), crf.marginals])
@pytest.mark.no_kernel
@use_kernels("xla")
def test_a_thousand_labels_store_no_matrix_per_frame(query):
    frames, labels = 400, 1000
    potentials = crf.Potentials(frame=jnp.zeros((frames, labels)), transition=jnp.zeros((labels, labels)))
    needed = jax.jit(query).lower(potentials).compile().memory_analysis().temp_size_in_bytes
    assert needed < 4 * 10 * (frames * labels + labels**2)


@pytest.mark.parametrize("scores", [{"frame": INF}, {"frame": 3e38, "boundary": 3e38}])
def test_an_overflow_does_not_pass_for_forbidden(scores):
    parts = {name: np.float32([[0, 0], [score, 0], [0, 0]]) for name, score in scores.items()}
    assert crf.log_partition(crf.Potentials(**parts)) == crf.viterbi(crf.Potentials(**parts)).score == INF


def test_the_gradient_does_not_drift_through_very_long_segments():
    frame = np.tile(0.01 * normal(0, 1, 4), (200_000, 1))
    potentials = crf.Potentials(frame=frame, duration=normal(1, 8, 4), transition=normal(2, 4, 4) - 8)
    gradient = jax.grad(crf.log_partition)(potentials.replace(overrun=np.zeros(4, np.float32)))
    assert_allclose(gradient.frame.sum(-1), 1, atol=2e-3)


def test_tied_float32_scores_with_64_bit_integers():
    with jax.enable_x64():
        potentials, ties = crf.Potentials(frame=np.float32([[1, 0], [0, 3]])), crf.Ties(np.array([0, 0]), 1)
        assert_allclose(crf.log_partition(potentials, ties=ties), np.logaddexp(1, 3), rtol=1e-6)
        assert_array_equal(crf.viterbi(potentials, ties=ties).labels, [1, 1])
