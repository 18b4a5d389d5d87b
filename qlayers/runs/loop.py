"""The one training loop."""

import contextlib
import dataclasses
import functools
import math
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from qlayers.files.errors import InputError, only_if
from qlayers.files.progress import progress_bar
from qlayers.runs import hosts
from qlayers.runs.checkpoints import Checkpoints
from qlayers.runs.config import TrainingConfig
from qlayers.runs.devices import Devices
from qlayers.runs.stopping import signals_held

_STATISTICS = nnx.Not(nnx.Param)
_LEVELS = jax.tree_util.DictKey("alpha")  # of a `QuantileLayer`
_BATCHES_AHEAD = 2
History = list[dict[str, Any]]
# (model, batch, key) -> what to minimise, and what to record as the training loss.
Loss = Callable[[Any, Any, PRNGKeyArray], tuple[Float[Array, ""], Float[Array, "..."]]]


class DivergedError(InputError):
    """The loss or a weight is no longer finite."""


@dataclasses.dataclass(frozen=True)
class Objective:
    """What a task gives the loop.

    Batches and dropout depend on the seed and the step alone. So there is no random state to store, and a
    resumed run repeats an unbroken one. `batch_at` runs ahead, in another thread. `loss` is compiled once for each
    function object and batch shape. Devices divide each array of a batch along `batch_axis`.
    """

    loss: Loss
    batch_at: Callable[[int], Any]
    steps_per_epoch: int
    validate: Callable[[Any], dict[str, Any]]
    batch_axis: int = 0


class _State(NamedTuple):
    params: nnx.State
    statistics: nnx.State
    optimizer: optax.OptState


class _Adam(NamedTuple):
    """All of a config that is compiled into the step. Folds and learning rates share one compilation."""

    weight_decay: float
    max_gradient: float

    def at(self, learning_rate: float) -> optax.GradientTransformation:
        adam = optax.adamw(learning_rate, weight_decay=self.weight_decay)
        return optax.chain(optax.clip_by_global_norm(self.max_gradient), adam) if self.max_gradient else adam


@dataclasses.dataclass(frozen=True, eq=False)
class _Plan:
    """All that is compiled into the step. It is known by its identity, and the state goes in as a list of arrays.

    Hashing Flax's graph and flattening its state would take milliseconds at every step.
    """

    structure: jax.tree_util.PyTreeDef
    graph: nnx.GraphDef
    loss: Loss
    adam: _Adam
    devices: Devices

    def state(self, arrays: list[Array]) -> _State:
        return jax.tree.unflatten(self.structure, arrays)


_shared_plan = functools.lru_cache(maxsize=256)(_Plan)  # equal fits get the same object, and so one compilation


@dataclasses.dataclass
class _Progress:
    """The evaluations so far, and the sum of the losses since the last."""

    history: History
    loss_sum: Float[np.ndarray, "..."]
    _running: Float[Array, "..."] | None = None

    def add(self, loss: Float[Array, "..."] | None) -> None:
        """Waits only for the loss before this one. So one step runs ahead, and the bar and the clock stay true."""
        if self._running is not None:
            self.loss_sum = self.loss_sum + np.asarray(self._running)
        self._running = loss

    def record(self, step: int, scores: dict[str, Any]) -> dict[str, Any]:
        mean_loss = self.loss_sum / (step - (self.history[-1]["step"] if self.history else 0))
        scores = {name: np.asarray(value).tolist() for name, value in ({"train_loss": mean_loss} | scores).items()}
        self.history.append({"step": step} | hosts.of_first(scores))  # all hosts must choose alike by them
        self.loss_sum = np.zeros_like(self.loss_sum)
        return scores


def learning_rates(config: TrainingConfig, steps: int) -> Callable[[int], float]:
    """The rate after a number of steps. Optax's schedules would need `steps` when the step is compiled."""
    peak = config.learning_rate
    rising, last = (int(0.3 * steps), peak / 1e5) if config.schedule == "one-cycle" else (0, 0.0)

    def rate(done: int) -> float:
        if done < rising:
            return peak * (0.01 + 0.99 * done / rising)
        return last + (peak - last) * (1 + math.cos(math.pi * (done - rising) / (steps - rising))) / 2

    return (lambda _: peak) if config.schedule == "constant" else rate


@functools.partial(jax.jit, static_argnames="adam")
def _first_state(params: nnx.State, statistics: nnx.State, adam: _Adam) -> _State:
    return _State(params, statistics, adam.at(0.0).init(params))


@functools.partial(jax.jit, static_argnames="plan")
def _step(
    arrays: list[Array], batch: Any, seed: int, step: int, learning_rate: float, level_rate: float, plan: _Plan
) -> tuple[list[Array], Float[Array, "..."]]:
    state, devices = plan.state(arrays), plan.devices

    def objective(params: nnx.State) -> tuple[Array, tuple[Array, nnx.State]]:
        model = nnx.merge(plan.graph, params, state.statistics, copy=True)
        value, recorded = plan.loss(model, devices.divided(batch), jax.random.fold_in(jax.random.key(seed), step))
        return value, (recorded, nnx.state(model, _STATISTICS))

    gradient, (recorded, statistics) = jax.grad(objective, has_aux=True)(state.params)
    updates, optimizer = plan.adam.at(learning_rate).update(gradient, state.optimizer, state.params)
    # Adam would undo a factor on the gradient, so it goes on the update.
    updates = jax.tree.map_with_path(lambda path, each: level_rate * each if _LEVELS in path else each, updates)
    updated = _State(optax.apply_updates(state.params, updates), statistics, optimizer)
    return devices.whole((plan.structure.flatten_up_to(updated), recorded))


def fit(
    model: nnx.Module,
    objective: Objective,
    config: TrainingConfig,
    *,
    seed: int,
    checkpoints: Path,
    label: str,
    on_evaluation: Callable[[History], object] = lambda _: None,
) -> History:
    """Trains `model` in place, from the latest of `checkpoints` if there is one. Returns a row per evaluation.

    Ctrl-C and SIGTERM take effect once the step that they came in is saved.
    """
    steps, store = config.total_steps(objective.steps_per_epoch), Checkpoints(checkpoints)
    adam, rate = _Adam(config.weight_decay, config.max_gradient), learning_rates(config, steps)
    level_rate = getattr(config, "level_rate", 1.0)  # only a task with quantile layers has this field
    devices = Devices.available(objective.batch_axis)
    state = _first_state(nnx.state(model, nnx.Param), nnx.state(model, _STATISTICS), adam)
    state, stored = store.restore(state) or (state, {"history": [], "loss_sum": 0.0})
    arrays, structure = jax.tree.flatten(devices.put_whole(state))
    plan = _shared_plan(structure, nnx.graphdef(model), objective.loss, adam, devices)
    progress = _Progress(stored["history"], np.array(stored["loss_sum"], np.float32))
    done, saved_at = store.latest_step, time.monotonic()

    def require_finite(step: int, arrays: list[Array]) -> None:
        progress.add(None)
        numbers = [leaf for leaf in arrays if jax.dtypes.issubdtype(leaf.dtype, np.inexact)]
        if not all(np.isfinite(each).all() for each in (progress.loss_sum, *jax.device_get(numbers))):
            raise _diverged(step, store)

    def update_model(arrays: list[Array]) -> None:
        params, statistics, _ = plan.state(arrays)
        nnx.update(model, *devices.local((params, statistics)))

    with (
        signals_held() as stop,
        contextlib.closing(_prefetched(objective.batch_at, range(done, steps))) as batches,
        progress_bar(label, initial=done, total=steps, unit="step", hidden=not hosts.is_first()) as bar,
    ):
        hosts.check_in()
        for step, batch in enumerate(batches, done + 1):
            arrays, loss = _step(arrays, devices.put_batch(batch), seed, step, rate(step - 1), level_rate, plan)
            progress.add(loss)
            if not np.isfinite(progress.loss_sum).all():
                raise _diverged(step - 1, store)
            if step * config.evaluations // steps > (step - 1) * config.evaluations // steps:
                require_finite(step, arrays)
                update_model(arrays)
                scores = progress.record(step, objective.validate(model))
                on_evaluation(progress.history)
                bar.set_postfix({name: f"{np.min(value):.3f}" for name, value in scores.items()}, refresh=False)
            bar.update()
            is_time = time.monotonic() - saved_at >= config.checkpoint_seconds
            if hosts.on_any(step == steps or is_time or stop.number is not None):
                require_finite(step, arrays)
                state = plan.state(arrays)
                store.save(step, state, {"history": progress.history, "loss_sum": progress.loss_sum.tolist()})
                saved_at = time.monotonic()
                stop.deliver()
                hosts.check_in()
    update_model(arrays)
    return progress.history


@dataclasses.dataclass(frozen=True)
class Fitting:
    """What one fit is given: where its checkpoints go, what its bar is called, and who follows its history."""

    checkpoints: Path
    label: str
    on_evaluation: Callable[[History], object] = lambda _: None

    def descend(self, model: nnx.Module, objective: Objective, config: TrainingConfig, seed: int) -> pd.DataFrame:
        """`fit`, with the history as a table."""
        return pd.DataFrame(fit(model, objective, config, seed=seed, **vars(self)))


def _diverged(step: int, store: Checkpoints) -> DivergedError:
    kept = only_if(store.latest_step, f" The checkpoint of step {store.latest_step} is kept.")
    return DivergedError(
        f"training diverged by step {step}: the loss or a weight is NaN or infinite.{kept} "
        "Start again with a lower --training.learning-rate, or with --training.max-gradient 1.",
        store.folder,
    )


def _prefetched(batch_at: Callable[[int], Any], steps: range) -> Generator[Any, None, None]:
    """One thread makes the batches, in order. An error is raised when its step comes."""
    with ThreadPoolExecutor(1, "batches") as thread:
        coming = deque(thread.submit(batch_at, step) for step in steps[:_BATCHES_AHEAD])
        for step in steps:
            if step + _BATCHES_AHEAD in steps:
                coming.append(thread.submit(batch_at, step + _BATCHES_AHEAD))
            yield coming.popleft().result()
