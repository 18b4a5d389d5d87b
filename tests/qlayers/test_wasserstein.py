import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import stats

from qlayers import quantile_pool, wasserstein_distance

pytestmark = pytest.mark.usefixtures("strict_ranks")
compiled = jax.jit(wasserstein_distance, static_argnames="order")


@pytest.mark.parametrize("order", [1, 2])
def test_it_is_the_integral_for_levels_in_any_order(order):
    rng = np.random.default_rng(0)
    a, b, levels = rng.normal(size=(2, 1, 3, 5)), rng.normal(size=(4, 3, 5)), rng.random((3, 5))
    grid, expected = (np.arange(20_000) + 0.5) / 20_000, np.zeros((2, 4, 3))
    for i, j, k in np.ndindex(expected.shape):
        rising = levels[k].argsort()
        gap = np.interp(grid, levels[k, rising], (a[i, 0, k] - b[j, k])[rising])
        expected[i, j, k] = np.mean(np.abs(gap) ** order) ** (1 / order)
    assert_allclose(compiled(a, b, levels, order=order), expected, rtol=1e-4)


def test_recordings_of_two_lengths_agree_with_scipy():
    rng, levels = np.random.default_rng(0), np.linspace(0, 1, 1000)
    short, long = rng.normal(size=(2000, 1)), rng.exponential(size=(7000, 1))
    distance = compiled(quantile_pool(short, levels), quantile_pool(long, levels), levels)
    assert_allclose(distance, [stats.wasserstein_distance(short[:, 0], long[:, 0])], rtol=0.005)


@pytest.mark.parametrize("order", [1, 2])
def test_gradients(float64, order):
    def distance(*arguments):
        return wasserstein_distance(*arguments, order=order).sum()

    rng = np.random.default_rng(1)
    a, b, levels = rng.normal(size=(2, 4)), rng.normal(size=(2, 4)), np.array([0.7, 0.1, 0.4, 0.9])
    check_grads(jax.jit(distance), (a, b, levels), order=1)
    value, gradients = jax.jit(jax.value_and_grad(distance, (0, 1, 2)))(a, a, levels)
    assert value == 0 and all(np.isfinite(each).all() for each in gradients)


def test_one_level_a_bad_level_and_short_floats():
    a, b = jnp.array([[1.0], [5]], jnp.bfloat16), jnp.array([[4.0], [5]], jnp.bfloat16)
    distance = wasserstein_distance(a, b, jnp.array([[0.3], [1.5]]))
    assert distance.dtype == jnp.bfloat16 and distance[0] == 3 and jnp.isnan(distance[1])


@pytest.mark.parametrize(
    ("a", "b", "levels", "expected"),
    [
        ((4,), (4,), (4,), r"a has shape \(4,\)"),
        ((2, 4), (3, 4), (4,), r"b has shape \(3, 4\).*\(2, 4\)"),
        ((5, 2, 4), (3, 2, 4), (4,), r"b has shape \(3, 2, 4\).*\(5, 2, 4\)"),
        ((2, 4), (2, 4), (3,), r"levels has shape \(3,\).*\(2, 4\)"),
    ],
)
def test_a_wrong_shape_is_named(a, b, levels, expected, unchecked_shapes):
    with pytest.raises(ValueError, match=expected):
        wasserstein_distance(np.zeros(a), np.zeros(b), np.zeros(levels))
