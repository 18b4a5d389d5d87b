import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import stats

from qlayers import quantile_pool, wasserstein_distance
from tests.programs import exported_for_any_size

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
    check_grads(jax.jit(distance), (a, b, levels), order=2, eps=1e-6)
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


def integral(a, b, levels, order):
    """In float64, on a grid. The levels rise."""
    gap = np.interp((np.arange(200_000) + 0.5) / 200_000, levels, np.float64(a) - np.float64(b))
    return np.mean(np.abs(gap) ** order) ** (1 / order)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1e20, -2e20, 4e20], [-1e20, 0, 1e20]),
        ([1e-25, -2e-25, 4e-25], [-1e-25, 0, 1e-25]),
        ([3e38, -3e38, 1e38], [-3e38, 3e38, 0.9e38]),
        ([1e-25, -2e-25, 1], [0, 0, 1]),
        ([1e-25, -2e-25, 2], [0, 0, 1]),
    ],
)
def test_values_and_gradients_of_any_size(a, b, order):
    a, b, levels = np.float32(a), np.float32(b), np.float32([0.05, 0.25, 0.4])
    distance, pullback = jax.vjp(lambda a: compiled(a[None], b[None], levels, order=order)[0], a)
    assert_allclose(distance, integral(a, b, levels, order), rtol=1e-5)
    gap = np.float64(a) - np.float64(b)
    steps = np.diag(1e-4 * np.where(gap == 0, np.abs(gap).max(), np.abs(gap)))
    for index in np.flatnonzero(np.abs(gap) > 1e-6 * np.abs(gap).max()):  # the others drown in a finite difference
        rise = integral(gap + steps[index], 0, levels, order) - integral(gap - steps[index], 0, levels, order)
        assert_allclose(pullback(jnp.float32(100))[0][index], 100 * rise / (2 * steps[index, index]), rtol=1e-3)
    assert np.isfinite(pullback(jnp.float32(100))[0]).all()


@pytest.mark.parametrize("order", [1, 2])
def test_one_export_serves_any_batch(order, unchecked_shapes):
    inputs = ("A, 1, 2, 3", np.float32), ("B, 2, 3", np.float32)
    levels = np.float32([0.1, 0.5, 0.8])
    call = exported_for_any_size(lambda a, b: wasserstein_distance(a, b, levels, order=order), *inputs)
    for rows, columns in [(1, 3), (2, 2)]:
        rng = np.random.default_rng(rows)
        a, b = rng.normal(size=(rows, 1, 2, 3)).astype(np.float32), rng.normal(size=(columns, 2, 3)).astype(np.float32)
        expected = [integral(a[i, 0, k], b[j, k], levels, order) for i, j, k in np.ndindex(rows, columns, 2)]
        assert_allclose(call(a, b).ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("order", [1, 2])
def test_a_table_of_pairs_that_is_large_enough_for_xla_to_tile(order):
    rng, levels = np.random.default_rng(0), np.linspace(0, 1, 8, dtype=np.float32)
    a, b = rng.uniform(3, 4, (4, 1, 600, 8)).astype(np.float32), rng.uniform(1, 2, (64, 600, 8)).astype(np.float32)
    gaps = np.float64(a) - b
    middles = (gaps[..., 1:] + gaps[..., :-1]) / 2
    simpson = (gaps[..., 1:] ** order + 4 * middles**order + gaps[..., :-1] ** order).mean(-1) / 6  # exact here
    assert_allclose(compiled(a, b, levels, order=order), simpson ** (1 / order), rtol=1e-6)
