import warnings
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import QuantileLayer, quantile_pool, use_kernels
from qlayers.quantile import _position

pytestmark = [pytest.mark.usefixtures("strict_ranks"), pytest.mark.both_paths]

numbers = st.floats(-1e6, 1e6, width=32, allow_subnormal=False).filter(lambda v: v == 0 or abs(v) > 1e-30)
samples = st.sampled_from([1, 2, 5, 12]).flatmap(lambda t: arrays(np.float32, (t, 3), elements=numbers))
level_sets = arrays(np.float32, (3, 4), elements=st.floats(0, 1, width=32, allow_subnormal=False))
seeds = st.integers(0, 2**31)


def column(*values):
    return jnp.array(values, jnp.float32)[:, None]


compiled_gradients = jax.jit(jax.grad(lambda x, levels, **options: quantile_pool(x, levels, **options).sum(), (0, 1)))


def gradients(x, levels, **options):
    return compiled_gradients(x, jnp.asarray(levels), **options)


@given(samples)
def test_reduces_to_minimum_median_and_maximum(x):
    low, middle, high = quantile_pool(x, [0, 0.5, 1]).T
    assert_array_equal(low, x.min(0))
    assert_array_equal(high, x.max(0))
    assert_allclose(middle, np.median(x.astype(float), 0), atol=1e-6 * np.abs(x).max())


@given(samples, level_sets)
def test_equals_numpy_at_any_level(x, levels):
    expected = [np.quantile(x[:, k].astype(float), levels[k].astype(float)) for k in range(3)]
    assert_allclose(quantile_pool(x, levels), expected, atol=4e-6 * np.abs(x).max())


@given(samples, level_sets)
def test_rises_with_the_level(x, levels):
    assert (np.diff(quantile_pool(x, np.sort(levels))) >= 0).all()


@given(samples, level_sets, seeds, st.sampled_from([0.0, 7.0, np.nan, np.inf, -np.inf]))
def test_ignores_order_and_padding(x, levels, seed, filler):
    expected = quantile_pool(x, levels)
    padded = np.concatenate([x, np.full((16 - len(x), 3), filler, np.float32)])
    assert_array_equal(quantile_pool(padded, levels, lengths=len(x)), expected)
    order = np.random.default_rng(seed).permutation(16)
    assert_array_equal(quantile_pool(padded[order], levels, mask=order < len(x)), expected)
    by_x, by_level = gradients(padded[order], levels, mask=order < len(x))
    assert_array_equal(by_x[order >= len(x)], 0)
    assert np.isfinite(by_x).all() and np.isfinite(by_level).all()


@given(seeds)
def test_gradients_agree_with_finite_differences(seed):
    rng = np.random.default_rng(seed)
    x = rng.permutation(54).reshape(2, 9, 3) + rng.uniform(0, 0.5, (2, 9, 3))
    levels = (rng.integers(0, 8, (3, 5)) + rng.uniform(0.1, 0.9, (3, 5))) / 8  # away from the knots
    with jax.enable_x64():
        check_grads(lambda x, r: quantile_pool(x, r, lengths=jnp.array([9, 5])), (x, levels), order=1, eps=1e-6)


def test_second_derivatives(float64):
    x = np.random.default_rng(0).normal(size=(7, 2))
    check_grads(jax.jit(lambda x, r: quantile_pool(x, r) ** 2), (x, np.array([0.1, 0.6])), order=2, eps=1e-6)


def test_lengths_and_mask_both_apply():
    pooled = quantile_pool(column(9, 1, 2, 8), [0, 1], lengths=3, mask=np.array([False, True, True, True]))
    assert_array_equal(pooled, [[1, 2]])


def test_one_sample_has_no_slope():
    assert_array_equal(quantile_pool(column(3), [0, 0.3, 1]), [[3, 3, 3]])
    by_x, by_level = gradients(column(3), [0, 0.3, 1])
    assert_array_equal(by_x, [[3]])
    assert_array_equal(by_level, 0)


def test_end_levels_keep_their_inner_slope():
    assert_array_equal(gradients(column(0, 1, 5), [0.0, 1.0])[1], [2, 8])


@pytest.mark.parametrize("eager", [True, False])
@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("x", [(2, 2, 2, 2), (0.0, -0.0, 0.0, -0.0)])
def test_ties_share_the_gradient(eager, level, x):
    with jax.disable_jit(eager):
        assert_allclose(gradients(column(*x), [level])[0], 0.25, rtol=1e-6)


def test_ties_under_the_mask_take_no_share():
    assert_array_equal(gradients(column(5, 1, 5, 5), [1.0], lengths=3)[0], column(0.5, 0, 0.5, 0))


@pytest.mark.parametrize(
    ("x", "levels", "expected"),
    [
        ((0, np.inf), [0, 0.6, 1], [0, np.inf, np.inf]),
        ((0, -np.inf), [0, 0.6, 1], [-np.inf, -np.inf, 0]),
        ((np.inf, np.inf), [0, 0.5, 1], [np.inf] * 3),
        ((1, 2, np.inf), [0.25, 0.5], [1.5, 2]),
        ((-3e38, 3e38), [0.5], [0]),
        ((-0.0, 1e-37, 0.0, -1e-37, -2), [0, 0.25, 0.5, 0.75, 1], [-2, -1e-37, 0, 0, 1e-37]),
    ],
)
def test_extreme_values(x, levels, expected):
    assert_array_equal(quantile_pool(column(*x), levels)[0], np.float32(expected))
    assert all(np.isfinite(part).all() for part in gradients(column(*x), np.float32(levels)))


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_nan_spoils_its_filter_alone(nan):
    pooled = quantile_pool(np.array([[1, 1], [nan, 2], [3, 3], [4, 4]], np.float32), [0, 0.5, 1])
    assert_array_equal(pooled, [[np.nan] * 3, [1, 2.5, 4]])


def test_level_outside_the_unit_interval_gives_nan():
    assert_array_equal(quantile_pool(column(1, 3), [-0.1, 0.5, 1.1, np.nan]), [[np.nan, 2, np.nan, np.nan]])


def test_empty_rows_are_harmless():
    x = jnp.full((4, 2), jnp.nan)
    assert_array_equal(quantile_pool(x, [0.0, 0.7], lengths=0), np.zeros((2, 2)))
    assert not any(part.any() for part in gradients(x, [0.0, 0.7], lengths=0))
    assert_array_equal(quantile_pool(x[:0], [0.5]), np.zeros((2, 1)))


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64])
def test_float_types_are_kept_and_positions_are_precise(dtype, float64):
    x = (jnp.arange(4003) > 2001).astype(dtype)[:, None]  # half precision cannot count this far
    pooled = quantile_pool(x, jnp.array([0.5], dtype))
    assert pooled.dtype == dtype and pooled[0, 0] == 0
    assert gradients(x, jnp.array([0.5], dtype))[0].dtype == dtype


def test_float64_is_not_rounded(float64):
    assert quantile_pool(np.array([[1.0], [1 + 2e-12]]), [0.5])[0, 0] == pytest.approx(1 + 1e-12, abs=1e-15)


def test_integers_give_floats():
    assert_array_equal(quantile_pool(np.array([[1], [2]], np.uint8), [0.5]), [[1.5]])


def test_batch_axes_vmap_and_jvp():
    rng = np.random.default_rng(1)
    x, lengths = rng.normal(size=(2, 3, 8, 4)).astype(np.float32), rng.integers(1, 9, (2, 3))
    levels = np.float32([0.2, 0.9])

    def pool(x, lengths):
        return quantile_pool(x, levels, lengths=lengths)

    pooled, slope = jax.jvp(lambda x: pool(x, lengths), (x,), (np.ones_like(x),))
    assert_allclose(pooled[1, 2], np.quantile(x[1, 2, : lengths[1, 2]], levels, axis=0).T, atol=1e-6)
    assert_allclose(jax.vmap(pool)(x, lengths), pooled, atol=1e-6)
    assert_allclose(slope, 1, atol=1e-6)


@pytest.mark.parametrize(("steps", "filters"), [(1, 40), (64, 64), (300, 70), (9000, 32)])
def test_many_filters_with_ties_padding_and_nan(steps, filters):
    rng = np.random.default_rng(steps)
    x = rng.normal(size=(2, steps, filters)).astype(np.float32)
    x[..., ::2] = (x[..., ::2] * rng.uniform(0.3, 30, filters)[::2]).round()
    x[0, 0, 3], x[1, steps // 2 + 1 :] = np.nan, np.nan
    lengths, levels = np.array([steps, steps // 2 + 1]), np.float32([0, 1 / 8, 0.5, 43 / 64, 1])
    pooled, gradient = quantile_pool(x, levels, lengths=lengths), gradients(x, levels, lengths=lengths)[0]
    for row, length in enumerate(lengths):
        real = x[row, :length]
        assert_allclose(np.asarray(pooled)[row], np.quantile(real, levels, axis=0).T, atol=1e-5)
        expected, ordered = np.zeros((steps, filters)), np.sort(real, axis=0)
        for weight, lower in zip(*np.modf(levels * (length - 1)), strict=True):
            for rank, share in ((int(lower), 1 - weight), (min(int(lower) + 1, length - 1), weight)):
                tied = real == ordered[rank]
                expected[:length] += share * tied / np.maximum(tied.sum(0), 1)
        sound = ~np.isnan(real).any(0)
        assert_allclose(np.asarray(gradient)[row][:, sound], expected[:, sound], atol=1e-5)


def test_many_filters_under_vmap_and_jvp_in_float64(float64):
    x = np.random.default_rng(0).normal(size=(2, 21, 70))
    pooled, slope = jax.jvp(jax.vmap(lambda x: quantile_pool(x, [0.3, 0.9])), (x,), (2 * x,))
    assert_allclose(pooled, np.moveaxis(np.quantile(x, [0.3, 0.9], axis=1), 0, -1), atol=1e-14)
    assert_allclose(slope, 2 * pooled, atol=1e-14)


@pytest.mark.no_kernel
def test_backward_pass_sorts_bare_values_once():
    with use_kernels("xla"):
        compiled = compiled_gradients.lower(jnp.ones((2, 50, 3)), jnp.array([0.5])).compile().as_text()
    (sort,) = [line for line in compiled.splitlines() if " sort(" in line]
    assert "= s32[" in sort


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": np.zeros((4, 2))}, r"levels .*\(4, 2\).*\(2, 5, 3\)"),
        ({"levels": np.zeros((1, 3, 2))}, "levels"),
        ({"lengths": np.zeros(3, int)}, r"lengths .*\(3,\).*\(2, 5, 3\)"),
        ({"mask": np.ones((2, 4), bool)}, r"mask .*\(2, 4\).*\(2, 5, 3\)"),
        ({"x": np.zeros(5)}, r"x .*\(5,\)"),
    ],
)
@pytest.mark.no_kernel
def test_wrong_shapes_are_named(options, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        quantile_pool(**{"x": np.zeros((2, 5, 3)), "levels": [0.5]} | options)


def test_layer_starts_evenly_and_learns_a_level_per_filter():
    layer = QuantileLayer(2, 4, rngs=nnx.Rngs(0))
    assert_allclose(layer.levels, [[0.125, 0.375, 0.625, 0.875]] * 2, atol=1e-6)
    x = jnp.stack([jnp.linspace(0, 1, 11), jnp.linspace(0, 3, 11)], axis=1)
    slope = nnx.grad(lambda layer: layer(x).sum())(layer).alpha[...]
    assert_allclose(slope, np.array([[1], [3]]) * layer.levels * (1 - layer.levels), rtol=1e-5)


@pytest.mark.no_kernel
def test_positions_are_exact_up_to_the_greatest_length():
    rng = np.random.default_rng(0)
    last = np.array([2**16, 2**24 + 1, 2**24 + 3, 10**9 + 7, 2**31 - 2], np.int32)[:, None, None]
    levels = np.broadcast_to(np.float32([0, 1, 0.5, 1 - 2**-24, 1e-9, *rng.random(50)])[:, None], (5, 55, 1))
    whole, fraction = jax.jit(lambda *each: _position(*each, 2**31))(levels, last)
    exact = np.vectorize(lambda level, last, whole: float(Fraction(float(level)) * int(last) - int(whole)))
    assert_allclose(fraction, exact(levels, last, np.asarray(whole)), atol=1e-6)
    assert ((fraction >= 0) & (fraction < 1)).all() and not fraction[:, :2].any()


@pytest.mark.no_kernel
@pytest.mark.parametrize("valid", [2**24 + 2, 2**24 + 4])
def test_level_one_is_the_maximum_of_more_samples_than_float32_counts(valid, kernels):
    x = np.zeros((2**24 + 4, 1), np.float32)
    x[5] = 100
    assert_array_equal(quantile_pool(x, [0, 1], lengths=valid), [[0, 100]])


def test_a_long_row_has_the_slope_of_its_level():
    x = np.arange(70_001, dtype=np.float32)[:, None]
    assert_allclose(quantile_pool(x, [0.123]), np.quantile(x.astype(float), float(np.float32(0.123))), rtol=1e-7)
    assert_allclose(gradients(x, [0.123, 1])[1], 70_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lengths": 4}, "lengths holds 4, but .* T = 3"),
        ({"lengths": jnp.array(4)}, "lengths holds 4"),
        ({"mask": [0.5, 1, 1]}, "mask holds 0.5, but is no weight"),
    ],
)
def test_lengths_past_the_end_and_weights_in_a_mask_are_warned_of(options, message, unchecked_shapes):
    with pytest.warns(UserWarning, match=message):
        assert quantile_pool(column(1, 2, 3), [0.5], **options) == 2
    with warnings.catch_warnings(action="error"):
        quantile_pool(column(1, 2, 3), [0.5], lengths=3, mask=np.float32([0, 1, 1]))


@pytest.mark.no_kernel
def test_on_a_card_the_samples_are_computed_once_and_sorted_without_an_index():
    with use_kernels("xla"):
        traced = compiled_gradients.trace(jnp.ones((2, 50, 3)), jnp.array([0.5]))
    lowered = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "optimization_barrier" in lowered and "is_stable = false" in lowered and "is_stable = true" not in lowered
