"""A training step of the paper's network, to show what its pooling costs."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from benchmarks.speed.cases import Case
from benchmarks.speed.in_jax import compiled
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.batches import Batch
from qlayers.biometrics.identification.networks.method import training_loss
from qlayers.biometrics.identification.networks.table1 import Table1Network
from qlayers.runs.precision import with_precision

_CHANNELS, _PEOPLE = 6, 210  # as in DIEM


def prepare(case: Case, contender: str) -> tuple[Callable[[], Any], float]:
    rows, steps, rng = case.size["B"], case.size["T"], np.random.default_rng(0)
    aggregation: Any = "average" if contender == "average pooling" else "quantile"
    config = NetworkConfig(aggregation=aggregation, quantiles=case.size["M"])
    network = Table1Network(_CHANNELS, _PEOPLE, config, rngs=nnx.Rngs(0))
    graph, params = nnx.split(with_precision(network, "bfloat16" if contender == "bfloat16" else "float32"))
    adam = optax.adam(1e-4)

    def step(params: Any, state: optax.OptState, batch: Batch) -> tuple[Any, optax.OptState]:
        gradient = jax.grad(lambda each: training_loss(nnx.merge(graph, each), batch, jax.random.key(0))[0])(params)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(params, updates), state

    gaze = rng.normal(size=(rows, steps, _CHANNELS)).astype(np.float32)
    batch = Batch(gaze, np.ones((rows, steps), bool), np.full(rows, steps), rng.integers(_PEOPLE, size=rows))
    return compiled(step, [params, adam.init(params), batch])
