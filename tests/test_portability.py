import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import crf
from qlayers import average_pool, gaussian_histogram_pool, max_pool, quantile_pool, triangular_histogram_pool

POTENTIALS = crf.Potentials(frame=jnp.zeros((2, 9, 3)), duration=jnp.zeros((4, 3)), transition=jnp.zeros((3, 3)))
LABELS, LENGTHS = jnp.zeros((2, 9), int), jnp.array([9, 4])
HISTOGRAM = jnp.zeros((2, 9, 3)), jnp.zeros(5), jnp.ones(5)
OPERATIONS = {
    "quantile_pool": (
        lambda inputs: quantile_pool(*inputs, lengths=LENGTHS),
        (jnp.zeros((2, 9, 3)), jnp.zeros(5)),
    ),
    "max_pool": (lambda x: max_pool(x, lengths=LENGTHS), jnp.zeros((2, 9, 3))),
    "average_pool": (lambda x: average_pool(x, lengths=LENGTHS), jnp.zeros((2, 9, 3))),
    "triangular": (lambda inputs: triangular_histogram_pool(*inputs, lengths=LENGTHS), HISTOGRAM),
    "gaussian": (lambda inputs: gaussian_histogram_pool(*inputs, lengths=LENGTHS), HISTOGRAM),
    "log_partition": (lambda scores: crf.log_partition(scores, lengths=LENGTHS), POTENTIALS),
    "log_prob": (lambda scores: crf.log_prob(scores, LABELS, lengths=LENGTHS), POTENTIALS),
    "marginals": (lambda scores: crf.marginals(scores, lengths=LENGTHS).frame, POTENTIALS),
    "viterbi": (lambda scores: crf.viterbi(scores, lengths=LENGTHS), POTENTIALS),
}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_and_gradients_lower_for_accelerators(name, platform):
    operation, inputs = OPERATIONS[name]

    def with_gradient(inputs):
        return operation(inputs), jax.grad(lambda inputs: jax.tree.leaves(operation(inputs))[-1].sum())(inputs)

    exported = jax.export.export(jax.jit(with_gradient), platforms=[platform])(inputs)
    assert exported.platforms == (platform,)
    assert "callback" not in exported.mlir_module()


def test_one_export_serves_every_platform():
    x = jax.random.normal(jax.random.key(0), (2, 9, 70))
    exported = jax.export.export(jax.jit(lambda x: quantile_pool(x, [0.5])), platforms=["cpu", "cuda", "tpu"])(x)
    assert (exported.call(x)[..., 0] == jnp.median(x, axis=1)).all()


def scores_of(x):
    duration = np.float32([[0, 1, 0], [1, 0, 0], [0, 0, 2]])
    potentials = crf.Potentials(frame=x, segment=x[:, :, None] * duration[None, None], duration=duration)
    return crf.allow_long_segments(potentials)


@pytest.mark.parametrize(
    "operation",
    [
        jax.value_and_grad(lambda x, lengths: quantile_pool(x, [0.2, 1], lengths=lengths).sum()),
        lambda x, lengths: crf.viterbi(scores_of(x), lengths=lengths),
        lambda x, lengths: crf.marginals(scores_of(x), lengths=lengths),
        lambda x, lengths: crf.log_prob(scores_of(x), x.argmax(-1), lengths=lengths),
        lambda x, lengths: crf.align(scores_of(x), np.array([1, 0]), lengths=lengths),
    ],
    ids=["quantile_pool", "viterbi", "marginals", "log_prob", "align"],
)
def test_a_stored_export_takes_any_batch_and_length(operation, unchecked_shapes):
    rows, steps = jax.export.symbolic_shape("rows, steps")
    shapes = jax.ShapeDtypeStruct((rows, steps, 3), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
    exported = jax.export.deserialize(jax.export.export(jax.jit(operation))(*shapes).serialize())
    for lengths in (np.int32([2]), np.int32([11, 0, 5])):
        x = np.random.default_rng(0).normal(size=(len(lengths), lengths[0], 3)).astype(np.float32)
        found, expected = exported.call(x, lengths), jax.jit(operation)(x, lengths)
        jax.tree.map(lambda one, other: assert_allclose(one, other, atol=1e-5), found, expected)


def test_a_query_is_exported_and_stored_as_it_is():
    potentials = crf.Potentials(frame=np.float32([[3, 0, 0], [0, 0, 2], [0, 0, 1]]), modes=(2, 1))
    ties = crf.Ties(np.int32([0, 1, 0]), 2, max_counts=[1, None])
    stored = jax.export.export(crf.viterbi)(potentials, ties=ties).serialize()
    assert jax.export.deserialize(stored).call(potentials, ties=ties).labels.tolist() == [0, 1, 0]


def test_importing_is_light_and_touches_no_device():
    script = """
import sys, crf, qlayers
crf.viterbi, crf.align, qlayers.quantile_pool, qlayers.wasserstein_distance
from jax._src import xla_bridge
assert not {"pandas", "orbax", "matplotlib", "flax"} & sys.modules.keys()
assert not xla_bridge.backends_are_initialized()
assert all(getattr(package, name) for package in (crf, qlayers) for name in package.__all__)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
