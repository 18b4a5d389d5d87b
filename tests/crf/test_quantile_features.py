"""Quantiles as reductions of segments, against NumPy and SciPy on every segment."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import iqr

import crf
from tests.programs import equations, exported_for_any_size

pytestmark = pytest.mark.usefixtures("strict_ranks")
KINDS = ("median", "mean", "iqr", 0.9, "max", 0)


def reduce(z):
    return np.array(
        [np.median(z[:, 0]), z[:, 1].mean(), iqr(z[:, 2]), np.quantile(z[:, 3], 0.9), z[:, 4].max(), z[:, 5].min()]
    )


def slopes(z):
    """By central differences. Tied frames move together, and share the slope."""
    found = np.zeros_like(z)
    for value in np.unique(z):
        tied = z == value
        change = (reduce(z + 1e-6 * tied) - reduce(z - 1e-6 * tied)) / 2e-6
        found = np.where(tied, change / np.maximum(tied.sum(0), 1), found)
    return found


def padded_with_ties(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 6, 2)
    return np.where((np.arange(5) < lengths[:, None])[..., None], rng.integers(-2, 1, (2, 5, 6)), np.nan), lengths, rng


@jax.jit
def candidates(x, lengths):
    found, pullback = jax.vjp(lambda x: crf.segment_features(x, 6, KINDS, lengths=lengths), x)
    # The slopes of "max" are its own: its scan shares them among ties by halves.
    return found, *pullback(jnp.ones_like(found).at[..., 4].set(0))


@jax.jit
@jax.vmap
def given_segments(x, starts, length):
    found, pullback = jax.vjp(lambda x: crf.pool_segments(x, starts, KINDS, lengths=length), x)
    return found, *pullback(jnp.ones_like(found))


@pytest.mark.both_paths
def test_every_candidate_segment_and_its_gradient():
    for seed in range(8):
        x, lengths, _ = padded_with_ties(seed)
        expected, gradient = np.zeros((2, 5, 6, 6)), np.zeros_like(x)
        for row, length in enumerate(lengths):
            for start, end in itertools.combinations(range(length + 1), 2):
                expected[row, start, end - start - 1] = reduce(x[row, start:end])
                gradient[row, start:end] += slopes(x[row, start:end]) * (np.arange(6) != 4)
        for ours, numpys in zip(candidates(x, lengths), (expected, gradient), strict=True):
            assert_allclose(ours, numpys, atol=1e-5)


@given(st.integers(0, 2**31))
def test_given_segments_and_their_gradient(seed):
    x, lengths, rng = padded_with_ties(seed)
    starts, expected, gradient = rng.random((2, 5)) < 0.3, np.zeros_like(x), np.zeros_like(x)
    for row, length in enumerate(lengths):
        edges = sorted({0, *np.flatnonzero(starts[row, :length]), length})
        for segment, (start, end) in enumerate(itertools.pairwise(edges)):
            expected[row, segment], gradient[row, start:end] = reduce(x[row, start:end]), slopes(x[row, start:end])
    for ours, numpys in zip(given_segments(x, starts, lengths), (expected, gradient), strict=True):
        assert_allclose(ours, numpys, atol=1e-5)


def test_levels_may_be_traced_mapped_and_learned(float64):
    x, starts = np.random.default_rng(0).normal(size=(6, 2)), np.arange(6) == 4

    @jax.jit
    def both(x, levels):
        return crf.segment_features(x, 4, levels, lengths=5), crf.pool_segments(x, starts, ["iqr", levels[1]])

    check_grads(both, (x, np.array([0.3, 0.8])), order=1, eps=1e-6)
    mapped = jax.jit(jax.vmap(lambda level: crf.segment_features(x, 4, level)[1, 3]))(np.array([0.1, 0.7, 1.5]))
    assert_allclose(mapped, [*np.quantile(x[1:5], [0.1, 0.7], 0), [np.nan] * 2])


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_types_are_kept_and_a_nan_or_infinity_stays_in_its_segments(dtype):
    x = jnp.asarray([[1, 1], [np.inf, 2], [3, np.nan], [5, 4]], dtype)
    found = jax.jit(lambda x: crf.segment_features(x, 3, "median"))(x)
    assert found.dtype == dtype
    assert_array_equal(np.float32(found[0]), [[1, 1], [np.inf, 1.5], [3, np.nan]])
    assert_array_equal(np.float32(found[3]), [[5, 4], [0, 0], [0, 0]])


def test_no_frames_give_no_segments():
    assert crf.pool_segments(np.zeros((0, 2)), np.zeros(0, bool), "iqr", num_segments=1).tolist() == [[0, 0]]


def test_no_array_grows_as_the_square_of_the_longest_segment():
    program = jax.make_jaxpr(jax.grad(lambda x: crf.segment_features(x, 50, "iqr").sum()))(np.ones((70, 1)))
    assert max(each.aval.size for line in equations(program.jaxpr) for each in line.outvars) <= 4 * 70 * 50


def test_one_export_serves_any_batch_and_length(unchecked_shapes):
    def both(x):
        return crf.segment_features(x, 3, KINDS), crf.pool_segments(x, jnp.arange(x.shape[1]) == 2, KINDS)

    x = np.random.default_rng(0).normal(size=(2, 7, 6)).astype(np.float32)
    every, some = jax.device_get(exported_for_any_size(both, ("B, T, 6", np.float32))(x))
    assert_allclose([every[1, 4, 2], some[1, 1]], [reduce(x[1, 4:]), reduce(x[1, 2:])], atol=1e-6)


@pytest.mark.parametrize(
    ("reductions", "expected"),
    [
        (["median", "iqr"], lambda x: np.median(x[:, 0]) + 10 * iqr(x[:, 1])),
        ([0.5, "iqr"], lambda x: np.median(x[:, 0]) + 10 * iqr(x[:, 1])),
        (0.25, lambda x: np.quantile(x, 0.25, 0) @ [1, 10]),
        (jnp.array([0.25, 0.25]), lambda x: np.quantile(x, 0.25, 0) @ [1, 10]),
    ],
    ids=["names", "mixed", "one level", "array"],
)
def test_the_head_scores_a_segment_by_its_quantiles(reductions, expected):
    head = crf.SemiMarkovHead(2, 1, 4, reductions=reductions, rngs=nnx.Rngs(0))
    head.segment.kernel[...] = jnp.array([[1.0], [10]])
    x = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)
    score = nnx.jit(lambda head: head(x).segment[0, 3, 0])(head)
    assert_allclose(score, expected(x), rtol=1e-5)


@pytest.mark.parametrize("reduction", [1.5, -0.1, np.nan, True, None, "0.5", [0.1, 0.2]], ids=str)
def test_what_is_no_level_is_named(reduction, unchecked_shapes):
    with pytest.raises(ValueError, match=r"reductions holds .* levels from 0 to 1"):
        crf.segment_features(np.zeros((4, 2)), 2, ["median", reduction])
