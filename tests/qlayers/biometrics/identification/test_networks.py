import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from qlayers.biometrics import plot_errors
from qlayers.biometrics.common.discriminant import Discriminant
from qlayers.biometrics.config import BiometricsConfig, BiometricsTrainingConfig, NetworkConfig
from qlayers.biometrics.identification.calibration import Calibration
from qlayers.biometrics.identification.errors import Estimate, errors_by_person
from qlayers.biometrics.identification.networks.batches import Example, TrainingBatches, scoring_batches, stack, windows
from qlayers.biometrics.identification.networks.method import ARCHITECTURES, training_loss
from qlayers.biometrics.identification.networks.table1 import Table1Network, pair_maxima, parametric_relu
from qlayers.biometrics.identification.report import describe_drift
from qlayers.runs.recipes import find_recipe, resolve_config
from tests.programs import compares_only_behind_a_barrier

pytestmark = pytest.mark.unoptimised


def count(*modules):
    return sum(leaf.size for module in modules for leaf in jax.tree.leaves(nnx.state(module, nnx.Param)))


def example(length, person=0):
    inputs = np.random.default_rng(length).normal(size=(length, 6)).astype(np.float32)
    return Example(inputs, np.arange(length) % 7 > 0, person)


def test_parameter_counts_of_table_1():
    network = Table1Network(6, 210, NetworkConfig(), rngs=nnx.Rngs(0))
    blocks = [count(*network.convolutions[first : first + 4]) for first in range(0, 16, 4)]
    assert blocks == [2_660, 10_884, 43_268, 172_548]
    assert count(network.pool) == 128 * 16
    assert count(network.dense) == 26_880 * 16 + 210  # the table's 27,090 M counts a bias for every level


def test_equation_11():
    assert_allclose(parametric_relu(jnp.array([-2.0, 0, 3]), jnp.array(0.25)), [-1.5, 0, 3])


def test_paper_recipe_has_the_papers_settings():
    config = resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "paper"), {})
    training = config.training
    assert (training.batch_size, training.crop, training.learning_rate, training.schedule) == (1, 0, 1e-4, "constant")
    assert training.total_steps(2734) == 2000 * 2734 and config.inputs.min_stimuli == 25
    levels = Table1Network(6, 2, config.network, rngs=nnx.Rngs(0)).pool.levels
    assert_allclose(levels[0], np.arange(1, 17) / 16, atol=1e-4)


def test_the_report_tells_where_levels_started_from_how_they_moved():
    levels = np.array([[0.25, 0.5, 0.75, 1], [0.35, 0.4, 0.75, 1]])
    said = describe_drift(levels, NetworkConfig(quantiles=4, initial_levels="upper"))
    assert "a mean of 0.625. The mean is now 0.625" in said and "moved by 0.0250" in said


def test_the_bars_of_several_runs_stand_side_by_side_and_in_view():
    axes = Figure().subplots()
    for spread in (0.1, 0.2, 0.3):
        plot_errors(axes, {"identification_error": {"1": 0.5}, "standard_error": {"1": spread}})
    bars = [each.lines[2][0] for each in axes.containers]
    ends = np.array([(bar.get_transform() - axes.transData).transform(bar.get_segments()[0]) for bar in bars])
    assert_allclose(ends[..., 1], [[0.4, 0.6], [0.3, 0.7], [0.2, 0.8]])
    assert np.diff(np.sort(ends[:, 0, 0])).min() > 0.02 and np.abs(ends[..., 0] - 1).max() < 0.1
    assert axes.get_ylim()[1] > 0.8 and axes.get_xticks().tolist() == [1]


def test_padding_and_filler_rows_change_neither_loss_nor_gradient():
    network = Table1Network(6, 3, NetworkConfig(dropout=0), rngs=nnx.Rngs(0))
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
    estimates = errors_by_person(np.log(probabilities[:6]), np.repeat([0, 1], 3), seed=0)
    assert list(estimates) == [1, 2, 3]
    assert Estimate.over(estimates[3].values(), tests=3) == (0.5, pytest.approx(0.5), 2, 3)
    assert list(errors_by_person(np.log(probabilities[[0, 1, 6]]), np.array([0, 0, 1]), seed=0)) == [1]


@pytest.mark.parametrize(
    ("architecture", "aggregation"),
    [("table1-pooled", "maximum"), ("table1-pooled", "wang"), ("gru", "quantile"), ("wide", "quantile")],
)
def test_no_network_sees_its_padding(architecture, aggregation):
    config = NetworkConfig(architecture=architecture, aggregation=aggregation, filters=8, band=2)
    network = ARCHITECTURES[architecture](6, 3, config, rngs=nnx.Rngs(0))
    nnx.update(network, jax.tree.map(lambda weights: weights + 0.01, nnx.state(network, nnx.Param)))
    tight, padded = stack([example(43)], 1, 43), stack([example(43)], 2, 64)
    padded.inputs[0, 43:] = padded.inputs[1] = np.nan
    logits = nnx.jit(lambda network, batch: network(batch.inputs, lengths=batch.lengths, mask=batch.mask))
    assert_allclose(logits(network, padded)[:1], logits(network, tight), rtol=1e-4, atol=1e-5, equal_nan=False)
    assert np.isfinite(logits(network, padded)).all()


@pytest.mark.parametrize("aggregation", ["wang", "sedighi"])
def test_histograms_give_dropout_no_constant_to_turn_into_noise(aggregation):
    network, valid = (
        Table1Network(6, 3, NetworkConfig(aggregation=aggregation), rngs=nnx.Rngs(0)),
        np.ones((1, 9), bool),
    )
    assert_allclose(nnx.jit(Table1Network.features)(network, np.zeros((1, 9, 6)), valid, valid), 0, atol=1e-6)


def test_intermediate_pooling_takes_the_larger_of_each_pair():
    x, real = jnp.array([[-3.0, -1, -2, -5, -7, 9]])[..., None], jnp.arange(6)[None] < 5
    assert compares_only_behind_a_barrier(lambda x: pair_maxima(x, real), x)
    assert pair_maxima(x, real).ravel().tolist() == pair_maxima(x[:, :5], real[:, :5]).ravel().tolist() == [-1, -2, -7]


def test_the_gru_has_layers_of_64_and_128():
    network = ARCHITECTURES["gru"](6, 3, NetworkConfig(), rngs=nnx.Rngs(0))
    assert count(network.lower, network.upper) == 3 * 64 * (6 + 64 + 1) + 3 * 128 * (64 + 128 + 1)


def test_wide_features_are_band_means_of_quantiles():
    network = ARCHITECTURES["wide"](6, 2, NetworkConfig(filters=5, quantiles=4, band=2), rngs=nnx.Rngs(0))
    (x, mask, _), kernel = example(30), np.asarray(network.conv.kernel[...])
    assert_array_equal(kernel.any(0).sum(0), 3)
    filtered = np.einsum(
        "tcw,wck->tk", np.lib.stride_tricks.sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, 0), kernel
    )
    quantiles = np.quantile(np.hstack([x, filtered])[mask], [1 / 8, 3 / 8, 5 / 8, 7 / 8], axis=0).T
    features = network.features(*jax.device_put((x[None], np.ones((1, 30), bool), mask[None])))
    assert_allclose(features[0], quantiles.reshape(-1, 2).mean(1), atol=1e-5)


@pytest.mark.parametrize("shrinkage", [0.01, 0.6])
def test_the_discriminant_is_scikit_learns(shrinkage):
    rng = np.random.default_rng(0)
    people = rng.normal(size=(4, 30, 6)) @ rng.normal(size=(6, 6)) + rng.normal(3, 1, (4, 1, 6))
    people /= (people - people.mean(1, keepdims=True)).std((0, 1))  # so that both shrink towards the same matrix
    x, units = people.reshape(-1, 6), np.geomspace(0.1, 100, 6)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(x, np.repeat(range(4), 30)).decision_function(x)
    kernel, bias = Discriminant.fit(people * units).layer(shrinkage)
    assert_allclose(log_softmax(x * units @ kernel + bias, 1), log_softmax(theirs, 1), rtol=1e-3, atol=1e-3)


def test_windows_cover_a_recording_and_skip_what_is_missing():
    inputs, mask = np.arange(100.0)[:, None], np.arange(100) < 60
    assert [each.inputs[0, 0] for each in windows(Example(inputs, mask | True), 40, overlap=2)] == [0, 20, 40, 60]
    assert [each.inputs[0, 0] for each in windows(Example(inputs, mask), 40, overlap=2)] == [0, 20, 40]


def test_calibration_finds_a_known_temperature_and_redundancy():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(300), 4)
    # Unit noise about a margin of 2 makes 2 * scores the true log-likelihoods.
    scores = 2 * np.eye(300)[people] + rng.normal(size=(1200, 300))
    independent, repeated = Calibration.fit(50 * scores, people), Calibration.fit(scores[people * 4], people)
    assert 50 * independent.sharpness == pytest.approx(2, rel=0.1)
    assert independent.redundancy < 0.05 and repeated.redundancy > 0.95


def test_a_few_right_answers_do_not_claim_certainty():
    scores = 100 * np.eye(3)
    assert np.exp(Calibration.fit(scores, np.arange(3))(scores)).max() == pytest.approx(4 / 5, abs=0.01)
