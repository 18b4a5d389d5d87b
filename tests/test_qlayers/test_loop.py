import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from qlayers.files.errors import InputError
from qlayers.runs.checkpoints import restore_model
from qlayers.runs.config import TrainingConfig
from qlayers.runs.loop import Objective, fit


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
