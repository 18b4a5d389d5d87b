"""Full float32 on accelerators, and convolutions in bfloat16 against float32."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from numpy.lib.stride_tricks import sliding_window_view

import crf
from crf.events.config import EventsConfig
from crf.events.front import GazeFront
from crf.relevance.config import ModelConfig
from crf.relevance.model import Inputs, VisitCRF
from crf.segmenting.segmenter import Segmenter
from crf.signals.config import SignalConfig
from qlayers.biometrics.common.idle_fields import ignores
from qlayers.biometrics.common.saccades import STEPS
from qlayers.biometrics.common.scaling import Scaling
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.networks.batches import Example, stack
from qlayers.biometrics.identification.networks.method import NetworkMethod, training_loss
from qlayers.biometrics.verification.encoders.ekyt import EkytEncoder, _loss, _Trainee
from qlayers.biometrics.verification.encoders.quantile_encoder import QuantileEncoder
from qlayers.biometrics.verification.encoders.saccade_network import SaccadeTrainee, saccade_loss
from qlayers.runs.recipes import find_recipe, resolve_config
from tests.programs import equations

pytestmark = pytest.mark.unoptimised
ROUNDING = 2.0**-8  # bfloat16 has 8 significant bits
OF_A_CONVOLUTION = (1 + ROUNDING) ** 3 - 1  # it rounds its inputs, its weights and its sums
SCALING = {"method": "zscore", "mask_missing": True, "mean": [0.0] * 2, "deviation": [1.0] * 2}
X, VALID = np.random.default_rng(0).normal(size=(4, 64, 2)).astype(np.float32), np.ones((4, 64), bool)


def identifying(precision, **network):
    return NetworkMethod.untrained(
        Scaling(**SCALING), 2, BiometricsConfig(precision=precision, network=network)
    ).network


def table1(precision):
    return identifying(precision)(jnp.asarray(X))


def ekyt(precision):
    description = {"mean": 0.0, "deviation": 1.0, "mask_missing": True}
    network = EkytEncoder.untrained(description, 250, BiometricsConfig(precision=precision)).network
    return network(*jax.device_put((X, VALID)), training=True), nnx.state(network)


def verify(precision):
    config = BiometricsConfig(precision=precision, network={"filters": 4}, verification={"members": 1})
    network = QuantileEncoder.untrained({"scaling": SCALING, "saccade_share": 0.0}, 250, config).network
    return network.filters(*jax.device_put((X, VALID)))


def segmenting(precision):
    config = EventsConfig(precision=precision, encoder={"levels": 2, "depth": 1})
    network = Segmenter.untrained(GazeFront(250, True, 1, False, 0), ("a", "b"), config, repeats=False).network
    return network(jnp.tile(X, 4), jnp.sum(VALID, 1)), nnx.state(network, nnx.Param)


@pytest.mark.parametrize(("model", "convolutions"), [(table1, 16), (ekyt, 8), (verify, 4), (segmenting, 5)])
def test_every_convolution_and_nothing_else_is_in_bfloat16(model, convolutions):
    traced = jax.make_jaxpr(lambda: model("bfloat16"))()
    in_bfloat16 = [
        equation.primitive.name
        for equation in equations(traced.jaxpr)
        if any(str(each.aval.dtype) == "bfloat16" for each in (*equation.invars, *equation.outvars))
    ]
    assert set(in_bfloat16) == {"convert_element_type", "conv_general_dilated"}
    assert in_bfloat16.count("conv_general_dilated") == convolutions
    assert {str(each.dtype) for each in traced.out_avals} == {"float32"}


def test_features_stay_within_the_rounding_and_training_follows_float32():
    networks = [
        identifying(precision, architecture="wide", filters=8, quantiles=4, dropout=0)
        for precision in ("float32", "bfloat16")
    ]
    features = jax.jit(lambda network: network.features(*jax.device_put((X, VALID, VALID))).reshape(4, -1, 4)[:, 2:])
    exact, rounded = map(features, networks)
    # No quantile moves further than the sample that moves most.
    taps = sliding_window_view(np.pad(np.abs(X), ((0, 0), (1, 1), (0, 0))), 3, 1)
    largest = np.einsum("btcw,wck->btk", taps, np.abs(networks[0].conv.kernel[...])).max(1)
    assert (rounded != exact).any() and (np.abs(rounded - exact) <= OF_A_CONVOLUTION * largest[..., None]).all()

    batch = jax.device_put(stack([Example(X[row] * (1 + row % 2), VALID[row], row % 2) for row in range(4)], 4, 64))

    @jax.jit
    def step(network):
        loss, slopes = jax.value_and_grad(lambda network: training_loss(network, batch, jax.random.key(0))[0])(network)
        return optax.apply_updates(network, jax.tree.map(lambda slope: -0.05 * slope, slopes)), loss

    curves = np.zeros((2, 60))
    for curve, network in zip(curves, networks, strict=True):
        first = network.conv.kernel[...]
        for index in range(len(curve)):
            network, curve[index] = step(network)
        assert network.conv.kernel[...].dtype == np.float32 and (network.conv.kernel[...] != first).all()
    # Descent contracts here, so the roundings of the steps do not add up.
    assert curves[1, -1] < curves[1, 0] / 4 and np.abs(curves[1] - curves[0]).max() < OF_A_CONVOLUTION * curves[0, 0]


@pytest.mark.parametrize(
    ("config_type", "name"), [(BiometricsConfig, "default"), (EventsConfig, "events"), (SignalConfig, "signal")]
)
def test_a_config_without_the_field_is_in_float32(config_type, name):
    recipe = find_recipe(config_type, name)
    assert resolve_config(config_type, recipe, {}).precision == "float32"
    assert resolve_config(config_type, recipe, {"precision": "BFloat16"}).precision == "bfloat16"


def test_a_method_without_convolutions_ignores_it():
    assert ignores(BiometricsConfig(method="rigas"), "precision")
    assert ignores(BiometricsConfig(network={"architecture": "gru"}), "precision")
    assert not any(ignores(BiometricsConfig(method=method), "precision") for method in ("network", "verify", "ekyt"))


def identifying_loss(precision, **network):
    batch = stack([Example(row, VALID[0]) for row in X], 4, 64)
    return identifying(precision, **network), lambda network: training_loss(network, batch, jax.random.key(0))[0]


def ekyt_loss(precision):
    description = {"mean": 0.0, "deviation": 1.0, "mask_missing": True}
    network = EkytEncoder.untrained(description, 250, BiometricsConfig(precision=precision)).network
    trainee, batch = _Trainee(network, 2, rngs=nnx.Rngs(0)), (X, VALID, np.arange(4) % 2)
    return trainee, lambda trainee: _loss(trainee, batch, jax.random.key(0))[0]


def verify_loss(precision):
    config = BiometricsConfig(precision=precision, network={"filters": 4}, verification={"members": 1})
    network = QuantileEncoder.untrained({"scaling": SCALING, "saccade_share": 0.0}, 250, config).network
    batch = np.ones((1, 2, 3, STEPS, 2), np.float32), np.array([[0, 1]])

    def loss(parts):
        return parts[0](*jax.device_put((X, VALID))).sum() + saccade_loss(parts[1], batch, jax.random.key(0))[0]

    return nnx.List([network.filters, SaccadeTrainee(network.saccades, 2, rngs=nnx.Rngs(0))]), loss


def segmenting_loss(precision):
    config, lengths = EventsConfig(precision=precision, encoder={"levels": 2, "depth": 1}), jnp.full(4, 64)
    network = Segmenter.untrained(GazeFront(250, True, 1, False, 0), ("a", "b"), config, repeats=False).network
    return network, lambda network: crf.log_partition(network(jnp.tile(X, 4), lengths)).sum()


def relevance_loss(precision):
    zeros = np.zeros((4, 64), np.int32)
    inputs = Inputs(X, zeros, zeros, zeros, np.full(4, 64))
    return VisitCRF(2, ModelConfig(), rngs=nnx.Rngs(0)), lambda model: model.log_likelihood(inputs, 1).sum()


LOSSES = {
    "table1": identifying_loss,
    "wide": functools.partial(identifying_loss, architecture="wide", filters=8),
    "gru": functools.partial(identifying_loss, architecture="gru"),
    "ekyt": ekyt_loss,
    "verify": verify_loss,
    "segmenting": segmenting_loss,
    "relevance": relevance_loss,
}


@pytest.mark.parametrize(
    ("name", "precision"), [*((name, "float32") for name in LOSSES), ("ekyt", "bfloat16"), ("segmenting", "bfloat16")]
)
def test_accelerators_are_asked_for_every_bit_of_each_product_in_float32(name, precision):
    def with_gradient():
        model, loss = LOSSES[name](precision)
        return nnx.value_and_grad(loss)(model)

    with jax.default_prng_impl("unsafe_rbg"):  # the usual generator takes longer to lower than the model
        traced = jax.jit(lambda: jax.tree.leaves(with_gradient())).trace()
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
        in_float32 = [each for each in products if "bf16" not in each]
        assert in_float32 and all(each.count("HIGHEST") == 2 for each in in_float32)
        assert (in_float32 != products) == (precision == "bfloat16")
