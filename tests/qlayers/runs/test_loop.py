import os
import subprocess
import sys
import threading

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import QuantileLayer
from qlayers.biometrics.config import BiometricsTrainingConfig
from qlayers.files.errors import InputError
from qlayers.runs.checkpoints import restore_model
from qlayers.runs.config import TrainingConfig
from qlayers.runs.loop import Objective, fit, learning_rates

pytestmark = pytest.mark.unoptimised


def train(folder, stop_at=None, dropout=0.5, traces=None, **config):
    def batch_at(step):
        if step == stop_at:
            raise KeyboardInterrupt
        return np.random.default_rng(step).normal(size=(16, 2)).astype(np.float32)

    def loss(model, x, key):
        if traces is not None:
            traces.append(x.shape)
        error = ((model(nnx.Dropout(dropout)(x, rngs=key))[:, 0] - 3 * x[:, 0] + x[:, 1]) ** 2).mean()
        return error, error

    model = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
    config = TrainingConfig(**{"steps": 12, "learning_rate": 0.1, "evaluations": 3} | config)
    objective = Objective(loss, batch_at, 4, lambda model: {"weight": model.kernel[0, 0]})
    return model, fit(model, objective, config, seed=0, checkpoints=folder, label="test")


def test_finds_the_least_squares_solution_and_compiles_once(tmp_path):
    model, history = train(tmp_path, dropout=0, traces=(traces := []), steps=0, epochs=60)
    assert_allclose(model.kernel[:, 0], [3, -1], atol=1e-2)
    assert [row["step"] for row in history] == [80, 160, 240]
    assert len(traces) == 1


def test_resumed_training_repeats_unbroken_training_with_dropout(tmp_path):
    unbroken, expected = train(tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "b", stop_at=6, checkpoint_seconds=0)
    resumed, history = train(tmp_path / "b", stop_at=5, traces=(traces := []))  # step 5 must not run again
    assert history == expected and len(traces) == 1
    assert_array_equal(resumed.kernel[...], unbroken.kernel[...])


def test_the_levels_alone_take_their_own_rate_and_compile_once_for_all_rates(tmp_path):
    traces = []

    def loss(model, x, key):
        traces.append(x.shape)
        total = model(x).sum()
        return total, total

    objective = Objective(loss, lambda _: np.float32([[[1], [2], [4]]]), 1, lambda _: {})
    for factor, setting in [(1, {}), (0, {"level_rate": 0}), (30, {"level_rate": 30})]:
        dense = nnx.Linear(1, 1, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
        model = nnx.Sequential(pool := QuantileLayer(1, 1, rngs=nnx.Rngs(0)), dense)
        config = BiometricsTrainingConfig(steps=1, learning_rate=0.01, **setting)
        fit(model, objective, config, seed=0, checkpoints=tmp_path / str(factor), label="test")
        # Adam's first step is as long as the learning rate, and every slope here is positive.
        assert_allclose(pool.alpha[...], -0.01 * factor, rtol=1e-4)
        assert_allclose(dense.kernel[...], 0.99, rtol=1e-5)
    assert len(traces) == 1


@pytest.mark.parametrize("steps", [1, 3, 50])
def test_learning_rates_are_those_of_optax(steps):
    expected = {
        "constant": optax.constant_schedule(0.1),
        "cosine": optax.cosine_decay_schedule(0.1, steps),
        "one-cycle": optax.warmup_cosine_decay_schedule(1e-3, 0.1, int(0.3 * steps), steps, 1e-6),
    }
    for name, schedule in expected.items():
        rate = learning_rates(TrainingConfig(learning_rate=0.1, schedule=name), steps)
        assert_allclose([*map(rate, range(steps))], schedule(np.arange(steps)), atol=1e-8, rtol=1e-6)


def test_batches_are_made_ahead_and_in_order_and_runs_of_any_length_and_rate_compile_once(tmp_path):
    made, traces, is_ahead = [], [], threading.Event()

    def batch_at(step):
        made.append(step)
        if step == 2:
            is_ahead.set()
        return np.ones((1, 2), np.float32)

    def loss(model, x, key):
        traces.append(is_ahead.wait(60))  # the first step has not run yet
        return model(x).sum(), model(x).sum()

    model, objective = nnx.Linear(2, 1, rngs=nnx.Rngs(0)), Objective(loss, batch_at, 1, lambda _: {})
    for steps in (4, 3):
        config = TrainingConfig(steps=steps, learning_rate=1 / steps)
        fit(model, objective, config, seed=0, checkpoints=tmp_path / str(steps), label="test")
    assert made == [0, 1, 2, 3, 0, 1, 2] and traces == [True]


def test_divergence_is_reported_and_not_saved(tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train(tmp_path, learning_rate=1e30)
    assert not any(tmp_path.iterdir())


def test_a_model_saved_on_four_devices_just_before_exit_opens_on_one(tmp_path):
    script = """
import os, pathlib, sys, jax, numpy as np
from flax import nnx
from qlayers.runs.checkpoints import save_model
model = nnx.Linear(4, 2, rngs=nnx.Rngs(0))
sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), "d"), jax.P("d"))
model.kernel = nnx.Param(jax.device_put(np.arange(8, dtype="f4").reshape(4, 2), sharding))
assert len(model.kernel[...].devices()) == 4
save_model(pathlib.Path(sys.argv[1]), model)
os._exit(0)
"""
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], env=four, check=True)
    restore_model(tmp_path / "model", model := nnx.Linear(4, 2, rngs=nnx.Rngs(1)))
    assert_array_equal(model.kernel[...], np.arange(8).reshape(4, 2))
    assert model.kernel[...].devices() == {jax.devices()[0]}


def test_a_step_neither_flattens_the_state_nor_hashes_the_graph(tmp_path):
    visits = []

    class Watched:
        def __hash__(self):
            visits.append("hashed")
            return 0

    @jax.tree_util.register_pytree_with_keys_class
    class Box:
        def __init__(self, array):
            self.array = array

        def tree_flatten_with_keys(self):
            visits.append("flattened")
            return [(jax.tree_util.GetAttrKey("array"), self.array)], None

        @classmethod
        def tree_unflatten(cls, _, arrays):
            return cls(*arrays)

    def loss(model, x, key):
        return model(x).sum(), model(x).sum()

    model, counts = nnx.Linear(2, 1, rngs=nnx.Rngs(0)), []
    model.watched, model.box = Watched(), nnx.BatchStat(Box(np.zeros(1, np.float32)))
    objective = Objective(loss, lambda _: np.ones((1, 2), np.float32), 1, lambda _: {})
    for steps in (1, 2, 3, 20):
        visits.clear()
        config = TrainingConfig(steps=steps, evaluations=1, checkpoint_seconds=1e6)
        fit(model, objective, config, seed=0, checkpoints=tmp_path / str(steps), label="test")
        counts.append(len(visits))
    assert {"hashed", "flattened"} == set(visits) and counts[-2] == counts[-1]
