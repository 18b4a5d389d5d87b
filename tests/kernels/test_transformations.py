"""What JAX can do to the XLA path, it can do to the kernels, with the same results."""

import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crf
from qlayers import kernels_of, quantile_pool, use_kernels
from qlayers.kernels.library import calls_so_far
from tests.crf.test_pallas import named_card

RNG = np.random.default_rng(0)
X, TANGENT = RNG.normal(size=(2, 4, 6, 3)).astype(np.float32)
DURATION, TRANSITION = RNG.normal(size=(2, 3, 3)).astype(np.float32)


def potentials_of(x):
    return crf.Potentials(frame=x, duration=DURATION * x[..., :1, :1], transition=TRANSITION)


def pooled(x):
    return (quantile_pool(x, 0.5 + 0.1 * jnp.tanh(x.reshape(-1, 3)[:2].T), lengths=5) ** 2).sum((-2, -1))


def log_z(x):
    return crf.log_partition(potentials_of(x), lengths=5)


def best_score(x):
    return crf.viterbi(potentials_of(x), lengths=5).score


def gradient_of(function):
    return jax.grad(lambda x: function(x).sum())


TRANSFORMATIONS = {
    "vmap on an inner axis": lambda f: lambda x: jax.vmap(gradient_of(f), 1)(x.reshape(2, 2, 6, 3)),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (TANGENT,)),
    "forward over reverse": lambda f: lambda x: jax.jvp(gradient_of(f), (x,), (TANGENT,)),
    "reverse over reverse": lambda f: gradient_of(lambda x: gradient_of(f)(x) * TANGENT),
    "checkpoint in a scan": lambda f: gradient_of(lambda x: jax.lax.map(jax.checkpoint(f), x)),
}


def agree(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.any(other)
        assert_allclose(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("function", [pooled, log_z])
@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations_agree_with_xla(name, function, kernels):
    transformed = jax.jit(TRANSFORMATIONS[name](function))
    with use_kernels("xla"):
        expected = transformed(X)
    agree(transformed(X), expected)


def test_the_best_score_has_the_path_as_its_gradient(kernels):
    potentials = crf.Potentials(frame=X, transition=TRANSITION)
    gradient = jax.grad(lambda each: crf.viterbi(each).score.sum())(potentials)
    assert_array_equal(gradient.frame, np.eye(3)[crf.viterbi(potentials).labels])


@pytest.mark.parametrize("function", [pooled, log_z, best_score, gradient_of(pooled), gradient_of(log_z)])
def test_an_export_holds_no_kernel(function, kernels):
    assert kernels_of(function, X) == "native"
    exported = jax.export.deserialize(jax.export.export(jax.jit(function))(X).serialize())
    expected, before = np.asarray(jax.jit(function)(X)), calls_so_far()
    agree(np.asarray(exported.call(X)), expected)
    assert calls_so_far() == before


def test_another_platform_gets_xla(kernels):
    assert "qlayers_forward_backward" in jax.jit(log_z).lower(X).as_text()
    assert "qlayers_" not in jax.jit(log_z).trace(X).lower(lowering_platforms=("cuda",)).as_text()


def test_the_pallas_kernel_stands_behind_the_public_queries():
    batched = jax.jit(jax.vmap(gradient_of(log_z)))
    with use_kernels("xla"):
        expected = batched(X[None])
    with use_kernels("pallas"):
        assert kernels_of(batched, X[None]) == "pallas"
        agree(batched(X[None]), expected)
        with named_card():
            lowered = batched.trace(X[None]).lower(lowering_platforms=("cuda",)).as_text()
    assert "semi_markov_forward_backward" in lowered and "stablehlo.while" not in lowered


def test_pallas_is_never_taken_unasked_or_past_its_limits():
    assert kernels_of(log_z, X) != "pallas"
    with use_kernels("pallas"):
        assert kernels_of(crf.log_partition, crf.Potentials(frame=np.zeros((2, 100), np.float32))) != "pallas"


def test_the_path_is_told_and_can_be_forced(kernels):
    potentials = potentials_of(X)
    assert kernels_of(crf.marginals, potentials) == kernels_of(quantile_pool, X.astype(jnp.bfloat16), [0.5]) == "native"
    assert kernels_of(crf.entropy, potentials) == kernels_of(quantile_pool, X[:0], [0.5]) == "xla"
    with use_kernels("xla"):
        assert kernels_of(crf.marginals, potentials) == "xla"
    with jax.enable_x64():
        assert kernels_of(quantile_pool, X.astype(float), [0.5]) == "xla"
        with use_kernels("native"), pytest.raises(ValueError, match="float32, and this call in float64"):
            quantile_pool(X.astype(float), [0.5])
    with pytest.raises(ValueError, match="auto, xla, native, pallas"), use_kernels("gpu"):
        pass


@pytest.mark.parametrize("function", [pooled, log_z, best_score])
def test_float32_with_64_bit_integers(function, kernels):
    expected = jax.jit(function)(X)
    with jax.enable_x64():
        agree([jax.jit(function)(X), jax.export.export(jax.jit(function))(X).call(X)], [expected] * 2)


def test_no_row_depends_on_the_threads_or_on_its_neighbours(kernels):
    """Some probabilities are so small that a thread which kept subnormal numbers would show."""
    x = 30 * RNG.normal(size=(32, 400, 3)).astype(np.float32)
    query = jax.jit(gradient_of(lambda x: crf.log_partition(crf.Potentials(frame=x, duration=DURATION))))
    first = query(x)
    for _ in range(5):
        assert_array_equal(query(x[::-1])[::-1], first)


SHARDED = """
import jax, numpy as np, crf, qlayers
from jax.sharding import AxisType, NamedSharding

x = np.random.default_rng(0).normal(size=(4, 6, 4)).astype(np.float32)
levels, lengths = np.float32([0.3, 0.8]), np.int32([6, 2, 0, 5])

def work(x, lengths):
    def loss(x):
        potentials = crf.Potentials(frame=x, duration=np.ones((2, 4), np.float32))
        pooled = qlayers.quantile_pool(x, levels, lengths=lengths)
        return pooled.sum() + crf.log_partition(potentials, lengths=lengths).sum()
    return jax.grad(loss)(x), crf.viterbi(crf.Potentials(frame=x), lengths=lengths).labels

def check(function, *arguments, alone=True):
    compiled = jax.jit(function).lower(*arguments).compile()
    assert "qlayers_forward_backward" in compiled.as_text()
    assert not alone or "all-gather" not in compiled.as_text()
    for found, other in zip(compiled(*arguments), expected):
        np.testing.assert_allclose(found, other, atol=1e-6)

expected, rows = jax.jit(work)(x, lengths), jax.P("rows")
mesh = jax.make_mesh((2,), ("rows",), (AxisType.Auto,))
check(work, *jax.device_put((x, lengths), NamedSharding(mesh, rows)))
check(work, jax.device_put(x, NamedSharding(mesh, jax.P(None, "rows"))), lengths, alone=False)
check(jax.shard_map(work, mesh=mesh, in_specs=rows, out_specs=rows), x, lengths)
with jax.set_mesh(jax.make_mesh((2,), ("rows",), (AxisType.Explicit,))):
    check(work, *jax.device_put((x, lengths), rows))
    slopes = jax.grad(lambda x, w: crf.log_partition(crf.Potentials(frame=x, duration=w)), (0, 1))
    by_x, _ = jax.jit(jax.vmap(slopes, (0, None)))(jax.device_put(x, rows), np.ones((2, 4), np.float32))
np.testing.assert_allclose(np.sum(np.asarray(by_x), -1), 1, rtol=1e-5)
"""


def test_each_device_runs_the_kernels_on_its_own_rows(kernels):
    run = functools.partial(subprocess.run, capture_output=True, text=True)
    done = run([sys.executable, "-c", SHARDED], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
    assert done.returncode == 0, done.stderr
