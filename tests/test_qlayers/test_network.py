import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from qlayers.biometrics.batches import Example, TrainingBatches, scoring_batches, stack
from qlayers.biometrics.config import BiometricsConfig, BiometricsTrainingConfig, NetworkConfig
from qlayers.biometrics.identifier import training_loss
from qlayers.biometrics.metrics import identification_errors
from qlayers.biometrics.network import QuantileNetwork, parametric_relu
from qlayers.runs.recipes import find_recipe, resolve_config


def count(*modules):
    return sum(leaf.size for module in modules for leaf in jax.tree.leaves(nnx.state(module, nnx.Param)))


def example(length, person=0):
    inputs = np.random.default_rng(length).normal(size=(length, 6)).astype(np.float32)
    return Example(inputs, np.arange(length) % 7 > 0, person)


def test_parameter_counts_of_table_1():
    network = QuantileNetwork(6, 210, NetworkConfig(), rngs=nnx.Rngs(0))
    blocks = [count(*network.convolutions[first : first + 4]) for first in range(0, 16, 4)]
    assert blocks == [2_660, 10_884, 43_268, 172_548]
    assert count(network.pool) == 128 * 16
    assert count(network.dense) == 26_880 * 16 + 210  # the table's 27,090 M counts a bias for every level


def test_equation_11():
    assert_allclose(parametric_relu(np.array([-2.0, 0, 3]), 0.25), [-1.5, 0, 3])


def test_paper_recipe_has_the_papers_settings():
    config = resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "paper"), {})
    training = config.training
    assert (training.batch_size, training.crop, training.learning_rate, training.schedule) == (1, 0, 1e-4, "constant")
    assert training.total_steps(2734) == 2000 * 2734 and config.inputs.min_videos == 25
    levels = QuantileNetwork(6, 2, config.network, rngs=nnx.Rngs(0)).pool.levels
    assert_allclose(levels[0], np.arange(1, 17) / 16, atol=1e-4)


def test_padding_and_filler_rows_change_neither_loss_nor_gradient():
    network = QuantileNetwork(6, 3, NetworkConfig(dropout=0), rngs=nnx.Rngs(0))
    for layer in network.convolutions:  # at 0, biases would hide a leak from the padding
        layer.conv.bias[...] += 0.1
        layer.beta[...] += 0.25
    tight, padded = stack([example(40, 1)], 1, 40), stack([example(40, 1)], 2, 64)
    padded.inputs[0, 40:] = padded.inputs[1] = np.nan
    step = nnx.jit(nnx.value_and_grad(training_loss, has_aux=True))
    results = [step(network, batch, jax.random.key(0)) for batch in (tight, padded)]
    for one, other in zip(*map(jax.tree.leaves, results), strict=True):
        assert_allclose(one, other, atol=1e-4, equal_nan=False)
    with_penalty, without = results[0][0]
    assert_allclose(with_penalty - without, 16 * 0.25**2, rtol=1e-5)


def test_whole_recordings_come_once_an_epoch_in_few_shapes():
    examples = [example(length, person) for person, length in enumerate(range(800, 6500, 57))]
    batches = TrainingBatches(examples, BiometricsTrainingConfig(crop=0, batch_size=1), seed=0)
    epoch = [batches(step) for step in range(batches.steps_per_epoch)]
    assert sorted(batch.people[0] for batch in epoch) == list(range(len(examples)))
    assert len({batch.inputs.shape for batch in epoch}) <= 7
    scored = {
        index: batch.lengths[row] for indices, batch in scoring_batches(examples) for row, index in enumerate(indices)
    }
    assert scored == {index: len(each.inputs) for index, each in enumerate(examples)}


def test_crops_show_people_equally_often():
    batch = TrainingBatches([example(30), example(900, 1)], BiometricsTrainingConfig(crop=50, batch_size=2000), 0)(0)
    assert batch.people.mean() == pytest.approx(0.5, abs=0.04)
    assert_array_equal(batch.lengths, np.where(batch.people, 50, 30))


def test_protocol_multiplies_probabilities():
    # The product names person 0 for their three recordings, where a majority or a mean would not.
    probabilities = np.array([[0.999, 0.001], [0.2, 0.8], [0.2, 0.8], *[[0.6, 0.4]] * 3, [0.1, 0.9]])
    estimates = identification_errors(np.log(probabilities[:6]), np.repeat([0, 1], 3), seed=0)
    assert list(estimates) == [1, 2, 3]
    assert estimates[3] == (0.5, pytest.approx(0.5), 2)
    assert list(identification_errors(np.log(probabilities[[0, 1, 6]]), np.array([0, 0, 1]), seed=0)) == [1]
