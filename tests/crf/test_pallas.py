"""The Pallas kernel: interpreted against the XLA recursion and enumeration, and lowered for CUDA."""

import contextlib
import functools
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crf
from crf.kernels.pallas import forward_backward, why_not
from crf.potentials import AXES, given_parts
from crf.recursion import sweep
from crf.semirings import Sum
from tests.crf import enumeration

pytestmark = [
    pytest.mark.usefixtures("strict_ranks"),
    pytest.mark.filterwarnings("ignore:The Pallas Triton backend is deprecated"),
]
EVERY_PART = tuple(AXES)


@functools.partial(jax.jit, static_argnames="wanted")
def interpreted(parts, lengths, wanted=None):
    return forward_backward(parts, lengths, tuple(parts) if wanted is None else wanted, interpret=True)


@jax.jit
def by_xla(parts, lengths):
    def log_partition(parts):
        total = sweep(crf.Potentials(**parts), lengths, Sum()).total
        return total.score.sum(), total

    gradients, total = jax.grad(log_partition, has_aux=True)(parts)
    return total.value[:, 0], total.offsets, gradients


def random_parts(names, rows, forbidden=0.0, **size):
    rng = np.random.default_rng(0)
    shapes = {name: (rows, *(size[axis] for axis in AXES[name])) for name in names}
    return {
        name: np.where(rng.random(shape) < forbidden, -np.inf, rng.normal(size=shape)).astype(np.float32)
        for name, shape in shapes.items()
    }


def with_nan_where_unused(parts, lengths):
    parts = {name: part.copy() for name, part in parts.items()}
    for name, part in parts.items():
        if name in ("continuation", "transition_at"):
            part[:, 0] = np.nan
        for row, length in enumerate(lengths):
            if name == "segment":
                part[row, np.add.outer(*map(np.arange, part.shape[1:3])) >= length] = np.nan
            elif AXES[name][0] == "T":
                part[row, length:] = np.nan
    return parts


def small_rows(forbidden=0.0):
    """Five rows with every part, all of one shape, and small enough to enumerate."""
    rng = np.random.default_rng(1)
    potentials = enumeration.random_potentials(rng, EVERY_PART, max_duration=2, forbidden=forbidden, batch=(5,))
    return {name: np.array(part) for name, part in given_parts(potentials).items()}, np.int32([4, 4, 3, 1, 0])


def assert_as_enumerated(parts, lengths, atol):
    value, offsets, gradients = jax.device_get(interpreted(parts, lengths))
    for row, length in enumerate(lengths):
        every = enumeration.enumerate_all(crf.Potentials(**{name: part[row] for name, part in parts.items()}), length)
        assert_allclose(value[row] + offsets[row].sum(), enumeration.log_total(every), rtol=1e-6, atol=1e-5)
        for name, expected in enumeration.expected_use(every, 2).items():
            assert_allclose(gradients[name][row], expected, atol=atol, err_msg=name)


@pytest.mark.parametrize(
    ("names", "frames", "max_duration", "states", "forbidden"),
    [
        (EVERY_PART, 23, 5, 3, 0.1),
        (("segment", "duration"), 3, 9, 5, 0.2),
        (("transition_at",), 7, 1, 2, 0),
    ],
    ids=["every part", "K over T", "chain"],
)
def test_agrees_with_xla_whatever_the_padding_holds(names, frames, max_duration, states, forbidden):
    lengths = np.int32([frames, 0, 1, frames - 1, frames // 2, frames, frames, frames])
    parts = with_nan_where_unused(random_parts(names, 8, forbidden, T=frames, K=max_duration, C=states), lengths)
    value, offsets, gradients = jax.device_get(interpreted(parts, lengths))
    expected_value, expected_offsets, expected = by_xla(parts, lengths)
    assert_allclose(value, expected_value, atol=2e-5, equal_nan=False)
    assert_allclose(offsets, expected_offsets, atol=2e-5, equal_nan=False)
    assert value[1] == 0 and not offsets[np.arange(frames) >= lengths[:, None]].any()
    for name, part in parts.items():
        assert_allclose(gradients[name], expected[name], atol=2e-5, equal_nan=False, err_msg=name)
        assert not gradients[name][~np.isfinite(part)].any()


@pytest.mark.parametrize("forbidden", [0, 0.2])
def test_agrees_with_enumeration(forbidden):
    assert_as_enumerated(*small_rows(forbidden), atol=1e-5)


@pytest.mark.parametrize("part", ["frame", "segment", "boundary", "transition_at", "start", "end"])
@pytest.mark.parametrize("score", [8e5, -1e9])
def test_one_huge_score_leaves_the_rest_precise(part, score):
    parts, lengths = small_rows()
    parts[part][(0, *[1] * len(AXES[part]))] = score
    assert_as_enumerated(parts, lengths, atol=1e-4)


def test_a_forbidden_row_has_no_gradient_and_nan_is_not_hidden():
    parts, lengths = small_rows()
    parts["frame"][0, 2], parts["frame"][1, 2, 0], parts["end"][2] = -np.inf, np.nan, -np.inf
    value, offsets, gradients = jax.device_get(interpreted(parts, lengths))
    assert_array_equal(value[:3], [-np.inf, np.nan, -np.inf])
    assert np.isfinite(offsets).all() and np.isfinite(value[3])
    assert not any(gradient[[0, 2]].any() for gradient in gradients.values())


def test_lengths_out_of_range_stay_inside_the_row():
    parts, _ = small_rows()
    found, expected = interpreted(parts, np.int32([9, -3, 5, 1, 0])), interpreted(parts, np.int32([4, 0, 4, 1, 0]))
    jax.tree.map(assert_array_equal, found, expected)


@pytest.mark.parametrize("wanted", [(), ("transition", "boundary")])
def test_gives_only_what_is_wanted_in_float32_under_x64(wanted):
    parts, lengths = small_rows()
    value, offsets, gradients = interpreted(parts, lengths)
    with jax.enable_x64():
        found = interpreted(parts, lengths, wanted)
    expected = value, offsets, {name: gradients[name] for name in wanted}
    jax.tree.map(functools.partial(assert_allclose, atol=1e-6, strict=True), found, expected)


def test_a_long_row_stays_precise():
    parts = random_parts(("frame", "duration", "transition"), 1, T=20_000, K=4, C=3)
    lengths = np.int32([20_000])
    _, _, gradients = interpreted(parts, lengths)
    with jax.enable_x64():
        _, _, expected = jax.device_get(by_xla({name: part.astype(float) for name, part in parts.items()}, lengths))
    for name in parts:
        assert_allclose(gradients[name], expected[name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "reason"),
    [
        ({"frame": (10**6, 64), "duration": (64, 64)}, None),
        ({"segment": (100, 10**4, 5)}, None),
        ({"frame": (9, 65)}, "at most 64 states, not 65"),
        ({"frame": (1000, 5), "duration": (513, 5)}, "durations up to 512, not 513"),
        ({"frame": jax.export.symbolic_shape("frames, 5")}, "fixed shapes"),
    ],
)
def test_says_what_it_does_not_cover(shapes, reason):
    assert why_not(shapes) is None if reason is None else reason in why_not(shapes)


def test_refuses_what_it_does_not_cover():
    with pytest.raises(ValueError, match="at most 64 states"):
        interpreted(random_parts(["frame"], 1, T=2, C=65), np.int32([2]))


def named_card():
    """Without a card, newer JAX lowers for Triton only if it is told of one."""
    if not hasattr(jax.experimental.pallas.triton, "get_gpu_info"):
        return contextlib.nullcontext()
    card = jax.sharding.AbstractDevice(device_kind="NVIDIA H100", num_cores=None, platform="gpu")
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=card))


def lowered_for_cuda(names, wanted, **size):
    parts = {name: jax.ShapeDtypeStruct((3, *(size[axis] for axis in AXES[name])), np.float32) for name in names}
    compiled = jax.jit(functools.partial(forward_backward, wanted=wanted, interpret=False))
    with named_card():
        return compiled.trace(parts, np.zeros(3, np.int32)).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("names", "wanted", "x64"),
    [(EVERY_PART, EVERY_PART, False), (EVERY_PART, EVERY_PART, True), (("frame", "transition"), (), False)],
    ids=["gradients", "x64", "forward"],
)
def test_lowers_for_cuda_as_one_launch(names, wanted, x64):
    with jax.enable_x64(x64):
        text = lowered_for_cuda(names, wanted, T=1000, K=33, C=9)
    (launch,) = [line for line in text.splitlines() if "stablehlo.custom_call" in line]
    assert "triton" in launch and "semi_markov_forward_backward" in launch
    assert "stablehlo.while" not in text


def test_a_million_frames_store_no_ring_per_frame():
    names = ("frame", "duration", "transition")
    text = lowered_for_cuda(names, names, T=10**6, K=100, C=5)
    entries = [np.prod([*map(int, shape.split("x"))]) for shape in re.findall(r"tensor<([\dx]+)xf32>", text)]
    assert max(entries) == 3 * 10**6 * 5
