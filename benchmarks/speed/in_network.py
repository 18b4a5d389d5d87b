"""Training steps of the paper's network and of `events`, to show what pooling and the CRF cost there."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from benchmarks.speed.cases import Case
from benchmarks.speed.in_jax import compiled
from crf.events.ready.weights import CONFIG, FRONT, NAMES
from crf.segmenting import batches
from crf.segmenting.fitting import loss_for
from crf.segmenting.segmenter import network_builder
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.batches import Batch
from qlayers.biometrics.identification.networks.method import training_loss
from qlayers.biometrics.identification.networks.table1 import Table1Network
from qlayers.runs.loop import Loss
from qlayers.runs.precision import with_precision

_CHANNELS, _PEOPLE = 6, 210  # as in DIEM
_EVENT_FRAMES = 32


def prepare(case: Case, contender: str) -> tuple[Callable[[], Any], float]:
    build = _events if case.operation == "events_step" else _identification
    network, loss, batch = build(case, contender, np.random.default_rng(0))
    (graph, params), adam = nnx.split(network), optax.adam(1e-4)

    def step(params: Any, state: optax.OptState, batch: Any) -> tuple[Any, optax.OptState]:
        gradient = jax.grad(lambda each: loss(nnx.merge(graph, each), batch, jax.random.key(0))[0])(params)
        updates, state = adam.update(gradient, state)
        return optax.apply_updates(params, updates), state

    return compiled(step, [params, adam.init(params), batch])


def _identification(case: Case, contender: str, rng: np.random.Generator) -> tuple[nnx.Module, Loss, Batch]:
    rows, steps = case.size["B"], case.size["T"]
    aggregation: Any = "average" if contender == "average pooling" else "quantile"
    config = NetworkConfig(aggregation=aggregation, quantiles=case.size["M"])
    network = Table1Network(_CHANNELS, _PEOPLE, config, rngs=nnx.Rngs(0))
    gaze = rng.normal(size=(rows, steps, _CHANNELS)).astype(np.float32)
    batch = Batch(gaze, np.ones((rows, steps), bool), np.full(rows, steps), rng.integers(_PEOPLE, size=rows))
    return with_precision(network, "bfloat16" if contender == "bfloat16" else "float32"), training_loss, batch


def _events(case: Case, contender: str, rng: np.random.Generator) -> tuple[nnx.Module, Loss, batches.Batch]:
    """The ready detector has the recipe's model. Its features are made in another thread, and are left out."""
    rows, steps = case.size["B"], case.size["T"]
    model = CONFIG.model.model_copy(update={"kind": "softmax"} if contender == "softmax" else {})
    network = network_builder(FRONT, len(NAMES), CONFIG.model_copy(update={"model": model}), repeats=False)()
    features = rng.normal(size=(rows, steps, FRONT.num_features)).astype(np.float32)
    labels = rng.integers(len(NAMES), size=(rows, steps // _EVENT_FRAMES)).repeat(_EVENT_FRAMES, 1)
    loss = loss_for(CONFIG.training.frame_loss, CONFIG.training.frame_loss_prior)
    return network, loss, batches.Batch(features, np.full(rows, steps), labels)
