"""Pooling along any axis, and at one level, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

import qlayers
from qlayers import quantile_pool

pytestmark = pytest.mark.usefixtures("strict_ranks")
X = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 1), (2, 0), (0, 1, 2)], ids=str)
def test_every_pooling_reduces_the_axes_that_numpy_does(axis):
    @jax.jit
    @jax.vmap
    def pooled(x):
        bins = np.array([0.0]), np.array([2.0])
        return (
            quantile_pool(x, [0.2, 0.9], axis=axis),
            quantile_pool(x, 0.3, axis=axis),
            qlayers.max_pool(x, axis=axis),
            qlayers.average_pool(x, axis=axis),
            qlayers.triangular_histogram_pool(x, *bins, axis=axis),
            qlayers.gaussian_histogram_pool(x, *bins, axis=axis),
        )

    batch = np.stack([X, -X])
    for x, *found in zip(batch, *jax.device_get(pooled(batch)), strict=True):
        rivals = x.max(axis), x.mean(axis), np.maximum(0, 1 - abs(x) / 2).mean(axis), np.exp(-(x**2) / 4).mean(axis)
        quantiles = np.moveaxis(np.quantile(x, [0.2, 0.9], axis), 0, -1), np.quantile(x, 0.3, axis)
        for ours, numpys in zip(found, [*quantiles, *(each[..., None] for each in rivals)], strict=True):
            assert ours.shape == numpys.shape
            assert_allclose(ours, numpys, atol=1e-6)


@pytest.mark.parametrize(("axis", "filters"), [(0, 2), (2, 1), ((0, 1), 2), ((1, 2), 0)], ids=str)
def test_a_mask_has_the_axes_of_x_but_for_the_filters(axis, filters):
    mask = np.arange(60 // X.shape[filters]).reshape(np.delete(X.shape, filters)) % 7 > 1
    x = np.where(np.expand_dims(mask, filters), X, np.nan)
    total = jax.jit(
        jax.grad(lambda x: ((pooled := quantile_pool(x, 1, mask=mask, axis=axis)).sum(), pooled), has_aux=True)
    )
    gradient, pooled = total(x)
    assert_array_equal(pooled, np.nanmax(x, axis))
    assert_array_equal(gradient, x == np.nanmax(x, axis, keepdims=True))


def test_lengths_one_mask_for_all_and_levels_by_filter_follow_the_axis():
    lengths, mask, levels = np.array([5, 3, 2]), np.arange(5) > 0, np.array([[0.1], [0.4], [0.5], [1]])
    expected = [[np.quantile(X[b, k, 1 : lengths[b]], levels[k]) for k in range(4)] for b in range(3)]
    pooled = jax.jit(lambda x: quantile_pool(x, levels, lengths=lengths, mask=mask, axis=-1))(X)
    assert_allclose(pooled, expected, atol=1e-6)


@pytest.mark.parametrize("axis", [0, 2])
def test_segments_stand_where_the_samples_did(axis):
    ids = np.arange(X.shape[axis]) % 2
    expected = np.stack([np.median(X.compress(ids == each, axis), axis) for each in range(2)], axis)
    assert_allclose(jax.jit(lambda x: quantile_pool(x, 0.5, axis=axis, segment_ids=ids))(X), expected, atol=1e-6)


def test_one_level_of_one_vector_is_a_number_with_a_slope():
    value, slope = jax.jit(jax.value_and_grad(lambda level: quantile_pool(jnp.array([5.0, 0, 1]), level, axis=0)))(0.75)
    assert value.shape == () and value == 3 and slope == 8


def test_a_layer_finds_its_filters_beside_the_axis():
    layer = qlayers.QuantileLayer(4, 1, rngs=nnx.Rngs(0))
    assert_allclose(nnx.jit(lambda layer: layer(X, axis=-1))(layer)[..., 0], np.median(X, -1))
    with pytest.raises(ValueError, match=r"\(3, 4, 5\), but the layer needs 4 filters"):
        layer(X, axis=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": 3}, r"\(3, 4, 5\).*another axis than 3"),
        ({"axis": (1, -2)}, "twice"),
        ({"axis": ()}, "needs one integer or several"),
        ({"axis": None}, "needs one integer or several"),
        ({"axis": (0, 1), "lengths": 2}, "Give a mask"),
        ({"axis": 0, "mask": np.ones((4, 3), bool)}, r"mask has shape \(4, 3\).*\(3, 4, 5\) needs \(3, 4\)"),
    ],
)
def test_wrong_axes_are_named(options, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        quantile_pool(X, 0.5, **options)
