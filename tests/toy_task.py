"""The smallest task that uses all of `qlayers.runs`. Its loss has dropout, batch statistics and pairs of rows."""

import dataclasses
from types import SimpleNamespace
from typing import ClassVar, Literal

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx

from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.command import training_command
from qlayers.runs.config import RunConfig, TrainingConfig
from qlayers.runs.flags import Parser
from qlayers.runs.loop import Objective
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split
from qlayers.runs.task import Task

DATA = {"a": b"1", "b": b"2"}
SPLIT = {"path": ["a", "b"], "split": ["train", "test"]}


class ToyConfig(RunConfig):
    default_recipe: ClassVar[str] = "toy.toml"
    task: Literal["toy"] = "toy"
    rows: int = 8
    training: TrainingConfig = TrainingConfig(steps=6, learning_rate=0.1, evaluations=2)


class Toy(nnx.Module):
    def __init__(self):
        self.weights = nnx.Param(np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32))
        self.mean = nnx.BatchStat(np.zeros(4, np.float32))


def loss(model, x, key):
    hidden = jnp.tanh(nnx.Dropout(0.3)(x, rngs=key) @ model.weights[...])
    model.mean[...] = 0.9 * model.mean[...] + 0.1 * hidden.mean(0)
    hidden = hidden - hidden.mean(0)
    error = ((hidden @ hidden.T - x @ x.T) ** 2).mean()
    return error, error


def batch(step, rows):
    return np.random.default_rng(step).normal(size=(rows, 3)).astype(np.float32)


def validate(model):
    return {"validation_loss": float(np.square(model.weights[...]).sum())}


@dataclasses.dataclass
class Fitted:
    """It keeps its history with all digits, which `history.csv` does not."""

    network: Toy
    history: pd.DataFrame

    def save(self, folder):
        save_model(folder.path / "model", self.network)
        folder.write_json("model.json", {"history": self.history.to_dict("records")})


class ToyTask(Task):
    config_type = ToyConfig

    def read(self):
        return DATA

    def split(self, data):
        return Split([Fold("", ["a"], [], ["b"])], pd.DataFrame(SPLIT))

    def contents(self, data):
        return data.items()

    def checkpoints(self, split, number):
        return super().checkpoints(split, number).parent

    def fit(self, fold, fitting):
        network, objective = Toy(), Objective(loss, lambda step: batch(step, self.config.rows), 1, validate)
        history = fitting.descend(network, objective, self.config.training, self.config.seed)
        return Fitted(network, history), history

    def test(self, model, fold):
        return pd.DataFrame({"path": fold.test, "size": float(np.abs(model.network.weights[...]).sum())})

    def report(self, tested, model, split):
        (predictions,) = tested
        return Report("Toy", {"size": predictions["size"].mean()}, predictions)

    @classmethod
    def summary(cls, metrics):
        return [f"Size of the weights: {metrics['size']:.3f}"]

    @classmethod
    def restore(cls, folder, config):
        history = pd.DataFrame(folder.read_json("model.json", dict)["history"])
        return Fitted(restore_model(folder.path / "model", Toy()), history)


class Outcome:
    """Two are equal if their runs learned the same, to the last bit."""

    def __init__(self, run):
        self.path, self.history, self.size = run.path, run.model.history, run.metrics["size"]
        self.weights = np.vstack([run.model.network.weights[...], run.model.network.mean[...]])

    def __eq__(self, other):
        same_weights = self.weights.tobytes() == other.weights.tobytes()
        return same_weights and self.history.equals(other.history) and self.size == other.size


def train(config="toy.toml", data=None, **options):
    return Outcome(ToyTask.train(config, data, **options))


def train_toy(arguments):
    package = SimpleNamespace(__all__=["train", "check"], train=ToyTask.train, check=ToyTask.check)
    training_command(Parser("train_toy", "", ""), arguments, package, ToyConfig)


def write_recipe(folder):
    (folder / "toy.toml").write_text("[training]\nsteps = 6\nlearning_rate = 0.1\nevaluations = 2\n")
    return folder / "toy.toml"
