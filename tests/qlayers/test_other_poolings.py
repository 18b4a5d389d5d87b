"""The four rivals of quantile pooling, against NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import qlayers

pytestmark = pytest.mark.usefixtures("strict_ranks")
RNG = np.random.default_rng(0)
X, MASK, LENGTHS = RNG.normal(size=(4, 11, 3)), RNG.random((4, 11)) < 0.7, np.array([11, 6, 3, 0])
VALID = MASK & (np.arange(11) < LENGTHS[:, None])
BINS = {"centres": RNG.normal(size=(3, 5)), "widths": RNG.uniform(0.5, 2, (3, 5))}
POOLS = {
    "maximum": (qlayers.max_pool, lambda z: z.max(0)),
    "average": (qlayers.average_pool, lambda z: z.mean(0)),
    "wang": (
        functools.partial(qlayers.triangular_histogram_pool, **BINS),
        lambda z: np.maximum(0, 1 - np.abs(z - BINS["centres"]) / BINS["widths"]).mean(0),
    ),
    "sedighi": (
        functools.partial(qlayers.gaussian_histogram_pool, **BINS),
        lambda z: np.exp(-((z - BINS["centres"]) ** 2) / BINS["widths"] ** 2).mean(0),
    ),
}
every_pool = pytest.mark.parametrize(("pool", "formula"), POOLS.values(), ids=POOLS)
both_histograms = pytest.mark.parametrize("pool", [qlayers.triangular_histogram_pool, qlayers.gaussian_histogram_pool])


@functools.partial(jax.jit, static_argnums=0)
def pooled_and_gradient(pool, x):
    pooled, pullback = jax.vjp(lambda x: pool(x, lengths=LENGTHS, mask=MASK), x)
    return pooled, *pullback(jnp.ones_like(pooled))


@every_pool
@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_only_valid_samples_count(pool, formula, junk):
    pooled, gradient = jax.device_get(pooled_and_gradient(pool, np.where(VALID[..., None], X, junk)))
    for row in range(3):
        assert_allclose(pooled[row], formula(X[row, VALID[row], :, None]), atol=1e-6)
    assert_array_equal(pooled[3], 0)
    assert np.isfinite(gradient).all() and not gradient[~VALID].any() and gradient.any()


@every_pool
def test_a_nan_spoils_its_own_filter_alone(pool, formula):
    x = X[0].copy()
    x[4, 1] = np.nan
    assert_allclose(pool(x), formula(x[..., None]), atol=1e-6)


@every_pool
def test_batch_axes_types_and_transformations(pool, formula):
    x = X.reshape(2, 2, 11, 3)
    assert_allclose(jax.jit(jax.vmap(pool))(x), pool(x), atol=1e-6)
    assert_allclose(pool(x)[1, 0], formula(X[2, ..., None]), atol=1e-6)
    assert [pool(jnp.asarray(x, kind)).dtype for kind in (jnp.float16, jnp.bfloat16)] == [jnp.float16, jnp.bfloat16]
    assert_array_equal(pool(np.zeros((0, 3))), 0)


@every_pool
def test_a_wrong_mask_is_named(pool, formula, unchecked_shapes):
    with pytest.raises(ValueError, match=r"mask has shape \(4, 10\).*\(4, 11\)"):
        pool(X, mask=MASK[:, :10])


@both_histograms
def test_histogram_gradients_match_finite_differences(pool, float64):
    arguments = tuple(map(np.copy, (X, *BINS.values())))  # JAX remembers an array that it once rounded to float32
    check_grads(jax.jit(functools.partial(pool, mask=MASK)), arguments, order=1, eps=1e-7)


@both_histograms
def test_an_infinite_sample_is_in_no_bin(pool):
    with_gradient = jax.jit(jax.value_and_grad(lambda at, x: pool(x, at, np.ones(1)).sum()))
    share, gradient = with_gradient(np.zeros(1), np.array([[0], [np.inf]]))
    assert share == 0.5 and np.isfinite(gradient).all()


@both_histograms
def test_centres_and_widths_that_differ_in_number_are_named(pool, unchecked_shapes):
    with pytest.raises(ValueError, match="centres has 2 bins, but widths has 3"):
        pool(X, np.zeros(2), np.ones(3))


def test_modules_call_their_functions():
    bins, masks = (np.array([-1.5, -0.5, 0.5, 1.5]), np.ones(4)), {"lengths": LENGTHS, "mask": MASK}
    for layer, expected in [
        (qlayers.MaxLayer(), qlayers.max_pool(X, **masks)),
        (qlayers.AverageLayer(), qlayers.average_pool(X, **masks)),
        (
            qlayers.TriangularHistogramLayer(3, 4, rngs=nnx.Rngs(0)),
            qlayers.triangular_histogram_pool(X, *bins, **masks),
        ),
        (qlayers.GaussianHistogramLayer(3, 4, rngs=nnx.Rngs(0)), qlayers.gaussian_histogram_pool(X, *bins, **masks)),
    ]:
        assert_allclose(layer(X, **masks), expected, atol=1e-6)


@pytest.mark.parametrize(
    "layer", [qlayers.QuantileLayer, qlayers.TriangularHistogramLayer, qlayers.GaussianHistogramLayer]
)
def test_no_parameter_is_weakly_typed_which_would_compile_a_step_again(layer):
    assert not any(leaf.weak_type for leaf in jax.tree.leaves(nnx.state(layer(3, 4, rngs=nnx.Rngs(0)))))
