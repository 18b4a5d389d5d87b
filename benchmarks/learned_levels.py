"""Fixed quantile levels beside learned ones, at several multiples of the learning rate.

    python -m benchmarks.learned_levels simulated
    python -m benchmarks.learned_levels diem FOLDER

Within a task, all variants have the same steps, and for one seed the same first weights and batches.
A star marks the rate that validation data chooses.
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int
from scipy import stats

from qlayers import QuantileLayer, quantile_pool
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.recording import Recording
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config
from qlayers.runs.splitting import Fold

BEST_LEVEL, SHIFT, SAMPLES = 0.9, 0.03, 200
SEEDS, STEPS, BATCH, LEARNING_RATE = 8, 3000, 32, 1e-3
DIEM_BUDGET = {"training.steps": 1000, "training.batch_size": 16, "training.crop": 100, "training.evaluations": 1}


class Outcome(NamedTuple):
    validation_error: Float[np.ndarray, " seeds"]
    validation_loss: Float[np.ndarray, " seeds"]
    wrong: Float[np.ndarray, "seeds tests"]
    levels: Float[np.ndarray, "seeds K M"]


class Examples(NamedTuple):
    """The seeds lie where a layer has its filters. Nothing mixes them, so one pass trains a model for each."""

    x: Float[Array, "N T seeds"]
    labels: Int[Array, "N seeds"]


def simulate(rng: np.random.Generator, count: int) -> Examples:
    """Two classes, whose quantile functions are straight but for a bend up or down at `BEST_LEVEL`.

    A sample quantile at level u varies as sqrt(u (1 - u)). Beside that, the classes' gap is widest at the bend.
    """
    labels, levels = rng.integers(2, size=(count, SEEDS)), rng.random((count, SAMPLES, SEEDS), np.float32)
    bend = np.minimum(levels / BEST_LEVEL, (1 - levels) / (1 - BEST_LEVEL))
    return Examples(jnp.asarray(levels + np.where(labels, SHIFT, -SHIFT)[:, None] * bend), jnp.asarray(labels))


def logits(weights: dict[str, Array], x: Float[Array, "N T seeds"]) -> Float[Array, "N seeds"]:
    """Standardised over the batch, since a level that moves would else shift both classes at once."""
    pooled = quantile_pool(x, jax.nn.sigmoid(weights["alpha"]))
    pooled = jax.nn.standardize(pooled, axis=0, variance=pooled.var(0, keepdims=True))
    return jnp.einsum("nsm,sm->ns", pooled, weights["kernel"]) + weights["bias"]


@jax.jit
def descend(alpha: Float[Array, "seeds M"], level_rate: float, training: Examples) -> dict[str, Array]:
    adam = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, STEPS))

    def step(carry: tuple, rows: Int[Array, " B"]) -> tuple[tuple, None]:
        def loss(weights: dict[str, Array]) -> Array:
            losses = optax.sigmoid_binary_cross_entropy(logits(weights, training.x[rows]), training.labels[rows])
            return losses.mean(0).sum()

        weights, state = carry
        updates, state = adam.update(jax.grad(loss)(weights), state)
        return (optax.apply_updates(weights, updates | {"alpha": level_rate * updates["alpha"]}), state), None

    weights = {"alpha": alpha, "kernel": jnp.zeros_like(alpha), "bias": jnp.zeros(SEEDS)}
    batches = jax.random.randint(jax.random.key(0), (STEPS, BATCH), 0, len(training.x))
    return jax.lax.scan(step, (weights, adam.init(weights)), batches)[0][0]


def on_simulated(parts: list[Examples], alpha: Float[Array, "seeds M"], level_rate: float) -> Outcome:
    training, validation, test = parts
    weights = descend(alpha, level_rate, training)
    on_validation, on_test = (jax.jit(logits)(weights, each.x) for each in (validation, test))
    return Outcome(
        np.mean(np.asarray((on_validation > 0) != validation.labels), 0),
        np.asarray(optax.sigmoid_binary_cross_entropy(on_validation, validation.labels).mean(0)),
        np.asarray((on_test > 0) != test.labels, float).T,
        np.asarray(jax.nn.sigmoid(weights["alpha"]))[:, None],
    )


def on_diem(fold: Fold[Recording], seeds: int, quantiles: int, level_rate: float) -> Outcome:
    rows = []
    for seed in range(seeds):
        config = diem_config({"seed": seed, "network.quantiles": quantiles, "training.level_rate": level_rate})
        with tempfile.TemporaryDirectory() as folder:
            model = Identifier.fit(fold, config, Fitting(Path(folder), "levels"))[0]
        wrong = model.scores(fold.test).argmax(1) != model.people_of(fold.test)
        levels = model.levels
        rows.append((model.validation["validation_error"], model.validation["validation_loss"], wrong, levels))
    return Outcome(*(np.array(each, float) for each in zip(*rows, strict=True)))


def diem_config(settings: dict[str, float]) -> BiometricsConfig:
    return resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "paper-cpu"), DIEM_BUDGET | settings)


def margin(values: Float[np.ndarray, " units"]) -> float:
    """Half of Student's 95% interval of the mean."""
    return float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))


def report(quantiles: int, outcomes: dict[float, Outcome], *, same_tests: bool) -> None:
    """With `same_tests`, all seeds share their test examples, so the doubt over those is given too."""
    chosen = min(outcomes, key=lambda rate: [each.mean() for each in outcomes[rate][:2]])
    fixed = outcomes[0]
    for rate, outcome in outcomes.items():
        change = outcome.wrong - fixed.wrong
        cells = [
            f"{quantiles} | {rate:g}{'*' if rate == chosen else ''}",
            f"{outcome.validation_error.mean():.3f} / {outcome.validation_loss.mean():.3f}",
            f"{outcome.wrong.mean():.3f}",
            f"{change.mean():+.3f} ± {margin(change.mean(1)):.3f} over seeds"
            + (f", ± {margin(change.mean(0)):.3f} over people" if same_tests else ""),
            f"{np.abs(outcome.levels - fixed.levels).mean():.3f}",
            f"{outcome.levels.mean():.3f} ± {outcome.levels.mean((1, 2)).std(ddof=1):.3f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["simulated", "diem"])
    parser.add_argument("folder", type=Path, nargs="?", help="DIEM, which benchmarks/splits/diem.csv divides")
    arguments = parser.parse_args()
    if arguments.task == "diem" and arguments.folder is None:
        parser.error("diem needs its folder")
    print("| M | Level rate | Validation error / loss | Test error | Less that of fixed | Moved | Mean level ± sd |")
    if arguments.task == "simulated":
        rng = np.random.default_rng(0)
        parts = [simulate(rng, count) for count in (2000, 2000, 5000)]
        for quantiles in (1, 4, 16):
            alpha = QuantileLayer(SEEDS, quantiles, rngs=nnx.Rngs(0)).alpha[...]
            report(quantiles, {r: on_simulated(parts, alpha, r) for r in (0.0, 1.0, 10.0, 100.0)}, same_tests=False)
        best = on_simulated(parts, jnp.full((SEEDS, 1), jax.scipy.special.logit(BEST_LEVEL), jnp.float32), 0.0)
        print(f"Test error with one level fixed at {BEST_LEVEL}: {best.wrong.mean():.3f}")
        return
    splits = Path(__file__).parent / "splits" / "diem.csv"
    fold = split_dataset(read_dataset(arguments.folder), splits, diem_config({}).inputs, 0).stored
    for quantiles in (16, 1):
        run = functools.partial(on_diem, fold, 3, quantiles)
        report(quantiles, {rate: run(rate) for rate in (0.0, 1.0, 30.0)}, same_tests=True)


if __name__ == "__main__":
    main()
