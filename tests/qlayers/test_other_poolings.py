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
from tests.programs import compares_only_behind_a_barrier, exported_for_any_size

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


@every_pool
def test_one_export_serves_any_batch_and_length(pool, formula, unchecked_shapes):
    inputs = ("B, T, 3", np.float32), ("B", np.int32), ("B, T", bool)
    call = exported_for_any_size(lambda x, lengths, mask: pool(x, lengths=lengths, mask=mask), *inputs)
    for rows, steps in [(3, 11), (1, 7)]:
        pooled = call(np.float32(X[:rows, :steps]), np.int32(LENGTHS[:rows].clip(0, steps)), MASK[:rows, :steps])
        for row in range(rows):
            assert_allclose(pooled[row], formula(X[row, :steps][VALID[row, :steps], :, None]), atol=1e-6)


def test_the_maximum_is_found_among_samples_that_are_computed_once():
    assert compares_only_behind_a_barrier(qlayers.max_pool, X)
    assert not compares_only_behind_a_barrier(lambda x: x.max(1), X)


def test_tied_maxima_share_the_gradient_under_every_transformation():
    x = np.float32([[[2], [5], [5], [9]]])
    for derivative in (jax.jacrev, jax.jacfwd):
        slopes = jax.jit(jax.vmap(derivative(lambda x: qlayers.max_pool(x, lengths=3).sum())))(x)
        assert_array_equal(slopes.ravel(), [0, 0.5, 0.5, 0])


@pytest.mark.parametrize("padding", [0, 50])
def test_means_of_huge_and_tiny_samples(padding):
    x = np.float32(
        [[3e38, 3e38, -3e38, 1e-37, 1, np.inf], [3e38, 3e38, -2e38, 3e-37, 2, 1], [2e38, -3e38, -3e38, 2e-37, 4, 3e38]]
    )
    padded = np.pad(x, ((0, padding), (0, 0)), constant_values=3e38)
    means, pullback = jax.vjp(jax.jit(lambda x: qlayers.average_pool(x, lengths=3)[:, 0]), padded)
    assert_allclose(means, x.mean(0, float), rtol=2e-7)
    assert_allclose(pullback(jnp.full(6, 3e38))[0], np.pad(np.full(x.shape, 1e38), ((0, padding), (0, 0))), rtol=2e-7)


def test_the_mean_of_the_largest_floats_is_the_largest_float():
    largest = np.finfo(np.float32).max
    means = jax.jit(qlayers.average_pool)(np.full((300, 300, 1), largest), lengths=np.arange(1, 301))
    assert_allclose(means, largest, rtol=1e-6)
    for count in (3, 7, 41):  # a count that XLA knows becomes a product with its reciprocal
        assert_allclose(jax.jit(qlayers.average_pool)(np.full((count, 1), -largest)), -largest, rtol=1e-6)


@pytest.mark.parametrize(
    ("pool", "response", "slope"),
    [
        (qlayers.triangular_histogram_pool, lambda z: (1 - abs(z)).clip(0), lambda z: -np.sign(z) * (abs(z) < 1)),
        (qlayers.gaussian_histogram_pool, lambda z: np.exp(-(z**2)), lambda z: -2 * z * np.exp(-(z**2))),
    ],
    ids=["wang", "sedighi"],
)
@pytest.mark.parametrize(("centre", "width"), [(0, 1e-25), (0, 0.1), (0, 1e25), (-2e38, 3e38)])
def test_bins_of_any_size_beside_huge_samples(pool, response, slope, centre, width):
    x = np.float32([centre + 0.3 * width, centre + 0.6 * width, 3e38, -3e38])
    with_gradient = jax.jit(jax.value_and_grad(lambda bin: 1e6 * pool(x[:, None], bin[:1], bin[1:]).sum()))
    share, gradient = with_gradient(np.float32([centre, width]))
    z = (x.astype(float) - centre) / width
    assert_allclose(share, 1e6 * response(z).mean(), rtol=1e-5)
    assert_allclose(gradient, -1e6 * np.array([slope(z).mean(), (slope(z) * z).mean()]) / width, rtol=1e-5)
