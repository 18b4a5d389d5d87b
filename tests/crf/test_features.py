import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose

import crf
from tests.programs import compares_only_behind_a_barrier, exported_for_any_size

KINDS = ("sum", "mean", "max")


def reduce(frames):
    return frames[:, 0].sum(), frames[:, 1].mean(), frames[:, 2].max()


def padded_signals(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 8, 2)
    real = np.arange(7) < lengths[:, None]
    return np.where(real[..., None], rng.normal(-1, 1, (2, 7, 3)), np.nan).astype(np.float32), lengths, rng


@given(st.integers(0, 2**31))
def test_every_candidate_segment(strict_ranks, seed):
    x, lengths, _ = padded_signals(seed)
    found = np.asarray(crf.segment_features(x, 9, KINDS, lengths=lengths))
    for row, start, lasted in np.ndindex(2, 7, 9):
        end = start + lasted + 1
        assert_allclose(found[row, start, lasted], reduce(x[row, start:end]) if end <= lengths[row] else 0, atol=1e-5)


@given(st.integers(0, 2**31))
def test_given_segments(strict_ranks, seed):
    x, lengths, rng = padded_signals(seed)
    starts = rng.random((2, 7)) < 0.4
    found = crf.pool_segments(x, starts, KINDS, lengths=lengths)
    for row, length in enumerate(lengths):
        edges = sorted({0, *np.flatnonzero(starts[row, :length]), length})
        expected = [reduce(x[row, start:end]) for start, end in itertools.pairwise(edges)]
        assert_allclose(found[row], expected + [(0, 0, 0)] * (7 - len(expected)), atol=1e-5)


def test_lengths_are_integers_of_any_width():
    assert crf.segment_features(np.ones((300, 1)), 1, lengths=np.uint8(200)).sum() == 200


def test_other_lengths_are_refused(unchecked_shapes):
    for lengths in (2.5, np.ones(4, bool)):
        with pytest.raises(ValueError, match="lengths has type"):
            crf.log_partition(crf.Potentials(frame=np.zeros((4, 2))), lengths=lengths)


def test_gradients(float64):
    x, starts = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6) % 2 == 0
    check_grads(jax.jit(lambda x: crf.segment_features(x, 3, KINDS, lengths=5)), (x,), order=1)
    check_grads(jax.jit(lambda x: crf.pool_segments(x, starts, KINDS, lengths=5)), (x,), order=1)


def test_late_segments_of_a_long_signal_stay_precise():
    x = np.full((200_000, 1), 1000.1, np.float32)
    assert_allclose(crf.segment_features(x, 2, "mean")[-2], 1000.1, rtol=1e-6)


@pytest.mark.parametrize(("reductions", "message"), [("mode", "mode"), (["sum"], r"\(1,\).*\(4, 2\)")])
def test_wrong_reductions_are_named(reductions, message):
    with pytest.raises(ValueError, match=message):
        crf.segment_features(np.zeros((4, 2)), 2, reductions)


def test_head_applies_its_constraints_and_trains_past_nan_padding():
    x, lengths = np.random.default_rng(0).normal(size=(2, 12, 3)).astype(np.float32), np.array([12, 7])
    x[1, 7:] = np.nan
    options = {
        "modes": [2, 1, 1],
        "long_segments": True,
        "shortest": np.array([2, 2, 2]),
        "longest": [None, 3, 3],
        "forbidden": np.arange(9).reshape(3, 3) == 5,
    }
    head = crf.SemiMarkovHead(3, 3, 4, reductions=KINDS, rngs=nnx.Rngs(0), **options)
    potentials = nnx.jit(lambda head, x: head(x, lengths=lengths))(head, x)
    rows = crf.to_segments(crf.sample(potentials, jax.random.key(0), 200, lengths=lengths))[0]
    durations = [{end - start for row in rows for start, end, label in row if label == each} for each in range(3)]
    assert min(durations[0]) == 2 and max(durations[0]) > 4 and durations[1] == durations[2] == {2, 3}
    assert {(a[2], b[2]) for row in rows for a, b in itertools.pairwise(row)} == {
        (0, 1),
        (0, 2),
        (1, 0),
        (2, 0),
        (2, 1),
    }

    def likelihood(head):
        return crf.sequence_log_prob(head(x, lengths=lengths), np.array([0, 1]), lengths=lengths).sum()

    gradients = jax.tree.leaves(nnx.jit(nnx.grad(likelihood))(head))
    assert all(np.isfinite(part).all() and part.any() for part in gradients)


def test_a_padding_of_minus_one_starts_no_segment():
    pooled = crf.pool_segments(np.array([[1.0], [3], [5]]), np.array([1, 0, -1]), "sum")
    assert pooled[:, 0].tolist() == [9, 0, 0]


@pytest.mark.parametrize("kind", ["sum", "mean"])
def test_huge_frames_overflow_only_where_the_result_does(kind):
    x = np.float32([3e38, 3e38, -3e38, -2e38, 1e-36, 3e-36])

    def expected(start, end):
        with np.errstate(over="ignore"):
            return np.float32(getattr(np, kind)(x[start:end], dtype=float))

    found = np.asarray(crf.segment_features(x[:, None], 4, kind))[..., 0]
    for start, end in itertools.combinations(range(7), 2):
        if end - start <= 4:
            assert_allclose(found[start, end - start - 1], expected(start, end), rtol=1e-6)
    pooled, pullback = jax.vjp(lambda x: crf.pool_segments(x, np.arange(6) == 4, kind, num_segments=2), x[:, None])
    assert_allclose(pooled[:, 0], [expected(0, 4), expected(4, 6)], rtol=1e-6)
    assert_allclose(pullback(jnp.ones((2, 1)))[0][:, 0], 1 if kind == "sum" else [0.25] * 4 + [0.5] * 2)


def test_maxima_are_found_among_frames_that_are_computed_once():
    for pool in (lambda x: crf.segment_features(x, 4, "max"), lambda x: crf.pool_segments(x, np.ones(5, bool), "max")):
        assert compares_only_behind_a_barrier(pool, np.ones((5, 2)))


def test_one_export_serves_any_batch_and_length(unchecked_shapes):
    def both(x, lengths):
        starts = jnp.arange(x.shape[1]) == 2
        whole = crf.segment_features(x, 3, KINDS)
        return whole, crf.segment_features(x, 3, KINDS, lengths=lengths), crf.pool_segments(x, starts, KINDS)

    call = exported_for_any_size(both, ("B, T, 3", np.float32), ("B", np.int32))
    for rows, frames in [(1, 4), (3, 9)]:
        x = np.random.default_rng(0).normal(size=(rows, frames, 3)).astype(np.float32)
        whole, shortened, given_segments = jax.device_get(call(x, np.full(rows, frames - 1, np.int32)))
        assert_allclose(whole[-1, -3, 2], reduce(x[-1, -3:]), atol=1e-6)
        assert_allclose(shortened[-1, -3], [reduce(x[-1, -3:-2]), reduce(x[-1, -3:-1]), (0, 0, 0)], atol=1e-6)
        assert_allclose(given_segments[-1, :2], [reduce(x[-1, :2]), reduce(x[-1, 2:])], atol=1e-6)
