"""Pooling by segment ids, against NumPy on each segment's own samples."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import qlayers
from qlayers import average_pool, max_pool, quantile_pool
from tests.programs import equations, exported_for_any_size

pytestmark = pytest.mark.usefixtures("strict_ranks")
LEVELS, BINS = np.array([0, 0.3, 0.5, 1]), {"centres": np.array([-1.1, 0.4]), "widths": np.array([0.7, 2.3])}
POOLS = {
    "quantile": (functools.partial(quantile_pool, levels=LEVELS), lambda z: np.quantile(z, LEVELS, 0).T),
    "maximum": (max_pool, lambda z: z.max(0)[:, None]),
    "average": (average_pool, lambda z: z.mean(0)[:, None]),
    "wang": (
        functools.partial(qlayers.triangular_histogram_pool, **BINS),
        lambda z: np.maximum(0, 1 - np.abs(z[..., None] - BINS["centres"]) / BINS["widths"]).mean(0),
    ),
    "sedighi": (
        functools.partial(qlayers.gaussian_histogram_pool, **BINS),
        lambda z: np.exp(-np.square((z[..., None] - BINS["centres"]) / BINS["widths"])).mean(0),
    ),
}
every_pool = pytest.mark.parametrize(("pool", "formula"), POOLS.values(), ids=POOLS)
seeds = st.integers(0, 2**31)


def packed(seed):
    """Two rows with many ties, and ids from -1 to 4, of which 0 to 3 count. What does not count is NaN or infinite."""
    rng = np.random.default_rng(seed)
    ids, mask, lengths = rng.integers(-1, 5, (2, 14)), rng.random((2, 14)) < 0.9, rng.integers(0, 15, 2)
    owners = np.where(mask & (np.arange(14) < lengths[:, None]) & (ids < 4), ids, -1)
    x = np.where(owners[..., None] >= 0, rng.integers(-3, 3, (2, 14, 3)), rng.choice([np.nan, np.inf], (2, 14, 3)))
    return x.astype(np.float32), {"segment_ids": ids, "mask": mask, "lengths": lengths}, owners


@functools.partial(jax.jit, static_argnums=0)
def pooled_and_gradient(pool, x, options):
    """Segment s has the weight s + 1."""
    pooled, pullback = jax.vjp(lambda x: pool(x, **options, num_segments=4), x)
    by_row = jax.vmap(lambda x, options: pool(x, **options, num_segments=4))(x, options)
    return pooled, by_row, *pullback(jnp.broadcast_to(jnp.arange(1.0, 5)[:, None, None], pooled.shape))


@every_pool
@given(seeds)
def test_each_segment_is_pooled_as_if_alone(pool, formula, seed):
    x, options, owners = packed(seed)
    pooled, by_row, gradient = jax.device_get(pooled_and_gradient(pool, x, options))
    assert_allclose(by_row, pooled, atol=1e-6)
    assert_array_equal(gradient[owners < 0], 0)
    for row, segment in np.ndindex(2, 4):
        own = x[row, owners[row] == segment].astype(float)
        assert_allclose(pooled[row, segment], formula(own) if len(own) else 0, atol=1e-5)
        if len(own):
            assert_allclose(gradient[row, owners[row] == segment], (segment + 1) * slopes(formula, own), atol=1e-4)


def slopes(formula, z):
    """By central differences. Tied samples move together, and share the slope."""
    found = np.zeros_like(z)
    for value in np.unique(z):
        tied = z == value
        change = (formula(z + 1e-6 * tied) - formula(z - 1e-6 * tied)).sum(1) / 2e-6
        found = np.where(tied, change / np.maximum(tied.sum(0), 1), found)
    return found


def test_first_and_second_derivatives_in_samples_and_levels(float64):
    x, ids = np.random.default_rng(0).normal(size=(9, 2)), np.array([2, 0, 2, 7, 0, 0, 2, 3, 2])
    pool = jax.jit(lambda x, levels: quantile_pool(x, levels, segment_ids=ids, num_segments=4) ** 2)
    check_grads(pool, (x, np.array([[0.1, 0.6], [0.4, 0.9]])), order=2, eps=1e-6)


@every_pool
def test_a_nan_spoils_its_own_segment_and_filter_alone(pool, formula):
    x, ids = np.random.default_rng(0).normal(size=(2, 14, 3)).astype(np.float32), np.arange(28).reshape(2, 14) % 4
    x[0, 5, 1], x[1, 2, 0] = np.nan, -np.nan
    options = {"segment_ids": ids, "mask": np.ones((2, 14), bool), "lengths": np.full(2, 14)}
    pooled, _, gradient = jax.device_get(pooled_and_gradient(pool, x, options))
    assert_allclose(pooled, [[formula(x[row, ids[row] == s]) for s in range(4)] for row in range(2)], atol=1e-5)
    assert np.isfinite(gradient[0, ids[0] != 1]).all() and np.isfinite(gradient[..., 2]).all()


def test_infinities_and_signed_zeros():
    x, ids = np.float32([0, -0.0, np.inf, 0, -np.inf, 1]), np.array([0, 1, 0, 1, 2, 2])
    pooled, pullback = jax.vjp(jax.jit(lambda x: quantile_pool(x, [0, 0.6], axis=0, segment_ids=ids)), x)
    assert_array_equal(pooled, [[0, np.inf], [0, 0], [-np.inf, -np.inf]])
    assert_allclose(pullback(jnp.ones((3, 2)))[0], [1.4, 1, 0.6, 1, 1.4, 0.6], rtol=1e-6)


def test_means_of_long_and_of_huge_segments_stay_right():
    x = np.float32([*[1000.1] * 200_000, 3e38, 3e38, 1, np.inf])
    ids = np.array([*[0] * 200_000, 1, 1, 2, 2])
    pooled = jax.jit(lambda x, ids: average_pool(x, axis=0, segment_ids=ids, num_segments=3))(x, ids)
    assert_allclose(pooled[:, 0], [1000.1, 3e38, np.inf], rtol=1e-5)  # one pass is off by over 1e-3


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float64])
def test_types_are_kept_and_positions_are_not_rounded_to_them(dtype, float64):
    x = jnp.asarray(np.arange(6002) > 3001, dtype)  # the middle sample of either segment is the last 0
    pooled = jax.jit(lambda x: quantile_pool(x, 0.5, axis=0, segment_ids=np.arange(6002) % 2))(x)
    assert pooled.dtype == dtype and pooled.tolist() == [0, 0]


def test_ids_are_integers_of_any_width(float64):
    pool = jax.jit(lambda ids: max_pool(np.array([1.0, 2]), axis=0, segment_ids=ids, num_segments=300)[:, 0])
    assert_array_equal(pool(np.uint8([255, 0])), np.bincount([255, 0], [1, 2], 300))
    assert_array_equal(pool(np.int64([2**32, 1])), np.bincount([1], [2], 300))


@every_pool
@pytest.mark.parametrize(("samples", "count"), [(0, 2), (3, 0), (0, None)])
def test_no_samples_or_no_segments(pool, formula, samples, count):
    pool = functools.partial(pool, segment_ids=np.zeros(samples, int), num_segments=count)
    pooled, gradient = jax.jit(lambda x: (pool(x), jax.grad(lambda x: pool(x).sum())(x)))(np.ones((samples, 3)))
    assert pooled.shape[:2] == (count or 0, 3) and not np.any(pooled) and not np.any(gradient)


@every_pool
def test_no_array_grows_as_segments_times_samples(pool, formula):
    gradient = jax.grad(lambda x, ids: pool(x, segment_ids=ids, num_segments=1000).sum())
    program = jax.make_jaxpr(gradient)(np.ones((5000, 2)), np.zeros(5000, int))
    assert max(each.aval.size for line in equations(program.jaxpr) for each in line.outvars) <= 10 * 5000


def test_one_export_serves_any_number_of_samples_and_segments(unchecked_shapes):
    def medians(x, ids, like):
        return quantile_pool(x, 0.5, segment_ids=ids, num_segments=like.shape[0])

    call = exported_for_any_size(medians, ("T, 2", np.float32), ("T", np.int32), ("S", np.float32))
    x, ids = np.random.default_rng(0).normal(size=(9, 2)).astype(np.float32), np.arange(9, dtype=np.int32) % 3
    assert_allclose(call(x, ids, np.zeros(2, np.float32)), [np.median(x[ids == s], 0) for s in range(2)])


def test_a_layer_pools_segments_and_learns_from_them():
    layer, x = qlayers.QuantileLayer(1, 1, rngs=nnx.Rngs(0)), np.float32([[1], [10], [3], [20]])
    total = nnx.jit(nnx.value_and_grad(lambda layer: layer(x, segment_ids=np.array([0, 1, 0, 1])).sum()))
    value, slope = total(layer)
    assert value == 2 + 15 and slope.alpha[0, 0] == (2 + 10) / 4  # the sigmoid's slope at 0 is a quarter


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segment_ids": np.zeros(4, int)}, r"segment_ids has shape \(4,\).*\(5, 3\)"),
        ({"segment_ids": np.zeros(5)}, "segment_ids has type float"),
        ({"segment_ids": np.zeros(5, bool)}, "segment_ids has type bool"),
        ({"segment_ids": np.full(5, np.nan)}, "segment_ids has type float"),
        ({"segment_ids": np.zeros(5, int), "num_segments": -1}, "num_segments is -1"),
        ({"segment_ids": np.zeros(5, int), "num_segments": 2.5}, "num_segments is 2.5"),
        ({"num_segments": 2}, "no segment_ids"),
    ],
)
def test_wrong_arguments_are_named(options, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        quantile_pool(np.zeros((5, 3)), 0.5, **options)


def test_traced_ids_need_a_number_of_segments():
    with pytest.raises(ValueError, match="num_segments sets the result's shape"):
        jax.jit(lambda ids: max_pool(np.zeros((5, 3)), segment_ids=ids))(np.zeros(5, int))
