"""The C++ itself, in each instruction set, against NumPy. `make check-kernels` also runs this under the sanitizers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crf
from crf.checkup import reference
from crf.potentials import AXES
from crf.recursion import Edges
from crf.solving import best_path, summed_paths
from qlayers import quantile_pool
from qlayers.kernels import library
from qlayers.order_statistics import order_statistics


@pytest.fixture(autouse=True, params=["best", "baseline"])
def instruction_set(request, kernels, monkeypatch):
    """Each test compiles functions of its own, so that none is left from the other set."""
    chosen = library.instruction_set() if request.param == "best" else "baseline"
    monkeypatch.setattr(library, "instruction_set", lambda: chosen)
    before = library.calls_so_far()
    with _unseen(chosen):
        yield
    assert library.calls_so_far() > before


_unseen = jax.make_user_context()


@pytest.mark.parametrize(("steps", "filters"), [(1, 1), (7, 1), (9, 3), (64, 8), (65, 9), (333, 17), (4100, 2)])
def test_pooling(steps, filters):
    rng = np.random.default_rng(steps)
    lengths = np.array([steps, 0, 1, steps // 2, steps + 5, -3])
    x = rng.normal(size=(len(lengths), steps, filters)).astype(np.float32)
    x[..., ::2] = (3 * x[..., ::2]).round()
    levels, weights = np.float32(rng.integers(64, size=(filters, 3)) / 64), rng.normal(size=(len(x), filters, 3))
    tangent = rng.normal(size=x.shape).astype(np.float32)

    @jax.jit
    def run(x, levels, lengths):
        pooled, backward = jax.vjp(lambda *each: quantile_pool(*each, lengths=lengths), x, levels)
        _, slope = jax.jvp(lambda x: quantile_pool(x, levels, lengths=lengths), (x,), (tangent,))
        return pooled, *backward(weights.astype(np.float32)), slope

    *found, slope = run(x, levels, lengths)
    expected = reference.quantiles(x, levels, lengths.clip(0, steps), weights)
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-4, atol=1e-5)
    assert_allclose((np.asarray(slope) * weights).sum(), (expected[1] * tangent).sum(), atol=1e-4)


def test_every_count_of_samples_is_sorted():
    """The network takes another course for each."""
    steps, rng = 600, np.random.default_rng(0)
    x, counts = rng.normal(size=(steps, steps, 2)).astype(np.float32), np.arange(1, steps + 1)
    ranks = np.broadcast_to(np.arange(steps, dtype=np.int32)[:, None], x.shape)
    valid = rng.permuted(np.arange(steps) < counts[:, None], axis=1)
    found = np.asarray(jax.jit(order_statistics)(x, valid, ranks))
    for row, count in enumerate(counts):
        assert_array_equal(found[row, :count], np.sort(x[row, valid[row]], axis=0))


def test_ranks_out_of_range_give_the_ends():
    x, ranks = jnp.array([[2.0], [1], [3]]), jnp.array([[-(2**31)], [2**31 - 1]])
    assert_array_equal(jax.jit(order_statistics)(x, jnp.ones(3, bool), ranks), [[1], [3]])


def random_parts(rng, rows, names, **size):
    return {name: rng.normal(size=(rows, *(size[axis] for axis in AXES[name]))).astype(np.float32) for name in names}


@jax.jit
def solved(parts, lengths, edges=None):
    """Lengths reach the kernels as they are, where a public query would clip them."""
    log_z, backward = jax.vjp(lambda parts: summed_paths(crf.Potentials(**parts), lengths, edges).score[..., 0], parts)
    return log_z, *backward(jnp.ones_like(log_z)), best_path(crf.Potentials(**parts), lengths, edges)[0]


@pytest.mark.parametrize(
    ("T", "K", "C", "more"),
    [
        (1, 1, 1, ["overrun"]),
        (3, 9, 2, ["segment", "overrun"]),
        (6, 1, 8, ["overrun"]),
        (21, 4, 9, ["segment"]),
        (21, 5, 17, ["segment", "overrun"]),
        (40, 40, 5, []),
    ],
)
def test_the_crf(T, K, C, more):
    lengths, rng = np.array([T, 0, 1, (T + 1) // 2, 2**31 - 1, -(2**31)], np.int32), np.random.default_rng(T)
    parts = random_parts(rng, len(lengths), ["frame", "boundary", "duration", "transition", *more], T=T, K=K, C=C)
    parts["boundary"] -= 3  # so that long segments count
    parts["transition"][:, 1:] += np.where(rng.random((len(lengths), C - 1, C)) < 0.2, -np.inf, 0)
    log_z, uses, path = jax.device_get(solved(parts, lengths))
    for row, length in enumerate(lengths.clip(0, T).tolist()):
        own = {name: part[row] for name, part in parts.items()}
        total, expected = reference.log_partition(own, length)
        assert_allclose(log_z[row], total, rtol=1e-5, atol=1e-5)
        for name in parts:
            assert_allclose(uses[name][row], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)
        labels, starts, score = reference.best_path(own, length)
        assert_array_equal(path.labels[row], labels)
        assert_array_equal(path.starts[row], starts)
        assert_allclose(path.score[row], score, rtol=1e-5, atol=1e-5)


def test_many_states_without_transitions():
    frame = np.random.default_rng(0).normal(size=(2, 1500, 19)).astype(np.float32)
    log_z, uses, path = solved({"frame": frame}, np.int32([1500, 1500]))
    totals = np.logaddexp.reduce(frame.astype(float), -1, keepdims=True)
    assert_allclose(log_z, totals.sum((1, 2)), rtol=1e-5)
    assert_allclose(uses["frame"], np.exp(frame - totals), rtol=1e-4)
    assert_array_equal(path.labels, frame.argmax(-1))


def test_sparse_transitions_equal_their_matrix():
    rng, states = np.random.default_rng(0), 11
    parts = random_parts(rng, 1, ["frame", "boundary", "duration"], T=12, K=3, C=states)
    sources = np.stack([rng.permutation(states)[:2] for _ in range(states)], 1).astype(np.int32)
    scores, matrix = rng.normal(size=sources.shape).astype(np.float32), np.full((states, states), -np.inf)
    matrix[sources, np.arange(states)] = scores
    log_z, uses, path = solved(parts, np.int32([12]), Edges(sources, scores))
    dense = {name: part[0] for name, part in parts.items()} | {"transition": matrix}
    total, expected = reference.log_partition(dense, 12)
    assert_allclose(log_z, total, rtol=1e-5)
    assert_allclose(uses["frame"][0], expected["frame"], atol=1e-5)
    assert_array_equal(path.labels[0], reference.best_path(dense, 12)[0])
    assert np.isfinite(solved(parts, np.int32([12]), Edges(sources * 2**20 - 2**22, scores))[0])


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 3e38])
def test_any_score_anywhere_gives_a_path_of_real_states_or_none(odd):
    rng, rows = np.random.default_rng(0), 300
    parts = random_parts(rng, rows, AXES, T=7, K=2, C=9)
    for part in parts.values():
        part[rng.random(part.shape) < rng.choice([0, 0, 0.02, 0.9], (rows, *[1] * (part.ndim - 1)))] = odd
        part[rng.random(part.shape) < 0.1] = -np.inf
    _, _, path = jax.device_get(solved(parts, np.full(rows, 7, np.int32)))
    exists = path.score > -np.inf
    assert np.isin(path.labels[exists], range(9)).all() and path.starts[exists, 0].all()
    assert (path.labels[~exists] == -1).all()
