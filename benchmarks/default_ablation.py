"""The default biometrics recipe with one thing changed at a time, scored on validation data alone.

    python benchmarks/default_ablation.py GAZECOM DIEM [VARIANT...]

GAZECOM and DIEM are the folders of recordings, which gazecom.csv and diem.csv in benchmarks/splits/ divide. GazeCom
validates on its validation videos, at 30 Hz. DIEM has one training video, so its first half trains and its last quarter
validates; that quarter is also scored with simulated smaller pupils.

The variants change the default's network, and those that the product does not offer are patched in here. Only the last
three have the default's saccade classifier or its correction for sessions.
"""

import contextlib
import dataclasses
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.common import motion, scaling
from qlayers.biometrics.config import BiometricsConfig, NetworkConfig
from qlayers.biometrics.identification.calibration import validation_scores
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.networks import head, method
from qlayers.biometrics.identification.networks.batches import Example, windows
from qlayers.biometrics.identification.networks.wide import WideNetwork
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.files.splits import read_splits
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.recording import Recording
from qlayers.random_filters import sparse_normal
from qlayers.runs import loop
from qlayers.runs.loop import Fitting, Objective
from qlayers.runs.recipes import find_recipe, resolve_config
from qlayers.runs.splitting import Fold

SPLITS = Path(__file__).parent / "splits"
BRIGHTER = np.exp(-0.3)  # the mean pupil differs by about this factor between two of DIEM's videos
STEPS = {"training.steps": 200, "training.batch_size": 16, "training.crop": 100, "training.evaluations": 1}
GRADIENT_HEAD = STEPS | {"network.head": "gradient", "training.steps": 600}
NETWORK_ALONE = {"network.saccades": False, "network.discount_sittings": False}
TABLE1 = {"network.architecture": "table1", "network.quantiles": 16}


def channels(edit: Callable[[motion.Motion, Recording], motion.Motion]) -> Any:
    return mock.patch.object(scaling, "motion", lambda recording: edit(motion.motion(recording), recording))


def without(part: str) -> Any:
    return channels(lambda all_, _: motion.Motion(*({k: v for k, v in each.items() if part not in k} for each in all_)))


def with_recorded(endings: str | tuple[str, ...], transform: Callable[[np.ndarray], np.ndarray]) -> Any:
    def edit(found: motion.Motion, recording: Recording) -> motion.Motion:
        columns = zip(recording.channels, recording.samples.T, strict=True)
        return found._replace(plain=found.plain | {name: transform(x) for name, x in columns if name.endswith(endings)})

    return channels(edit)


def network(architecture: type[WideNetwork]) -> Any:
    return mock.patch.dict(method.ARCHITECTURES, wide=architecture)


class Dilated(WideNetwork):
    def __init__(self, *arguments: Any, rngs: nnx.Rngs) -> None:
        super().__init__(*arguments, rngs=rngs)
        self.conv.kernel_dilation = 4


class Rectified(WideNetwork):
    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        x = jnp.where(real[..., None], x, 0)
        return self.pool(nnx.relu(jnp.concatenate([x, self.conv(x)], -1)), mask=counted).reshape(len(x), -1)


class TwoDepths(WideNetwork):
    """Half of the filters move to a second layer, and both layers are pooled."""

    def __init__(self, inputs: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, people, config, rngs=rngs)
        half = config.filters // 2
        self.conv = nnx.Conv(inputs, half, 3, use_bias=False, kernel_init=sparse_normal, rngs=rngs)
        self.upper = nnx.Conv(half, half, 3, use_bias=False, kernel_dilation=2, kernel_init=sparse_normal, rngs=rngs)

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        x = jnp.where(real[..., None], x, 0)
        lower = self.conv(x)
        upper = self.upper(jnp.where(real[..., None], nnx.relu(lower), 0))
        return self.pool(jnp.concatenate([x, lower, upper], -1), mask=counted).reshape(len(x), -1, self.band).mean(-1)


def augmented() -> Any:
    rng = np.random.default_rng(0)

    def with_random_gains(example: Example, length: int, overlap: int) -> list[Example]:
        pieces = windows(example, length, overlap)
        gains = rng.normal(1, 0.1, (len(pieces), example.inputs.shape[1]))
        return [piece._replace(inputs=piece.inputs * gain) for piece, gain in zip(pieces, gains, strict=True)]

    return mock.patch.object(head, "windows", with_random_gains)


def descend(averaged: bool) -> Any:
    """In place of the training loop: a constant learning rate, and the last weights or their moving average."""

    def fit(model: nnx.Module, objective: Objective, config: Any, **_: Any) -> list[dict[str, float]]:
        graph, weights = nnx.split(model)
        adam = optax.adam(config.learning_rate)

        @jax.jit
        def step(weights: Any, average: Any, state: Any, batch: Any, key: Array) -> tuple[Any, Any, Any]:
            gradients = jax.grad(lambda weights: objective.loss(nnx.merge(graph, weights), batch, key)[0])(weights)
            updates, state = adam.update(gradients, state)
            weights = optax.apply_updates(weights, updates)
            return weights, optax.incremental_update(weights, average, 0.02), state

        carried = weights, weights, adam.init(weights)
        for number in range(config.steps):
            carried = step(*carried, objective.batch_at(number), jax.random.key(number))
        nnx.update(model, carried[averaged])
        return [{"step": config.steps}]

    return mock.patch.object(loop, "fit", fit)


@dataclasses.dataclass
class Variant:
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    patch: Any = dataclasses.field(default_factory=contextlib.nullcontext)
    needs_two_eyes: bool = False


VARIANTS = {
    "network": Variant(),
    "seed-1": Variant({"seed": 1}),
    "seed-2": Variant({"seed": 2}),
    "raw-channels": Variant({"inputs.scaling": "zscore"}),
    "with-position": Variant(patch=with_recorded(("x", "y"), np.asarray)),
    "with-pupil-size": Variant(patch=with_recorded("pupil", np.log), needs_two_eyes=True),
    "no-pupils": Variant(patch=without("pupil"), needs_two_eyes=True),
    "no-offsets": Variant(patch=without("offset"), needs_two_eyes=True),
    "mean-gaze": Variant({"inputs.channels": "mean-gaze"}, needs_two_eyes=True),
    "one-lag": Variant(patch=mock.patch.object(motion, "lags_at", lambda rate: (1,))),
    "no-compression": Variant(patch=channels(lambda all_, _: motion.Motion({}, all_.heavy_tailed | all_.plain))),
    "short-windows": Variant({"network.window_seconds": 3}),
    "augmentation": Variant(patch=augmented()),
    "128-filters": Variant({"network.filters": 128}),
    "dilation": Variant(patch=network(Dilated)),
    "two-depths": Variant(patch=network(TwoDepths)),
    "single-quantiles": Variant({"network.quantiles": 4, "network.band": 1}),
    "average": Variant({"network.aggregation": "average"}),
    "rectified-average": Variant({"network.aggregation": "average", "network.filters": 2048}, network(Rectified)),
    "trained-filters": Variant(STEPS | {"network.head": "discriminant"}),
    "table1": Variant(GRADIENT_HEAD | TABLE1 | {"network.head": "discriminant"}),
    "gradient-head": Variant(GRADIENT_HEAD, descend(averaged=False)),
    "averaged-weights": Variant(GRADIENT_HEAD, descend(averaged=True)),
    "with-discount": Variant({"network.discount_sittings": True}),
    "with-saccades": Variant({"network.saccades": True}),
    "default": Variant(dict.fromkeys(NETWORK_ALONE, True)),
}


def config_of(recipe: str, settings: dict[str, Any]) -> BiometricsConfig:
    return resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, recipe), settings)


def gazecom_fold(folder: Path) -> Fold[Recording]:
    split = split_dataset(read_dataset(folder), SPLITS / "gazecom.csv", config_of("gazecom-30hz", {}).inputs, 0)
    return dataclasses.replace(split.stored, test=[])


def diem_fold(folder: Path) -> Fold[Recording]:
    parts, _ = named_parts(read_dataset(folder), read_splits(SPLITS / "diem.csv", prefer="split"))
    train = [each.cut(0, each.end / 2) for each in parts["train"]]
    validation = [each.cut(each.end * 3 / 4, each.end) for each in parts["train"]]
    return Fold("", train, validation, [])


def in_brighter_light(recording: Recording) -> Recording:
    factors = [BRIGHTER if name.endswith("pupil") else 1 for name in recording.channels]
    return dataclasses.replace(recording, samples=recording.samples * np.array(factors, np.float32))


def trained(recipe: str, variant: Variant, fold: Fold[Recording]) -> Identifier:
    with tempfile.TemporaryDirectory() as folder:
        config = config_of(recipe, NETWORK_ALONE | variant.settings)
        return Identifier.fit(fold, config, Fitting(Path(folder), recipe))[0]


def main(gazecom_folder: str, diem_folder: str, *names: str) -> None:
    gazecom, diem = gazecom_fold(Path(gazecom_folder)), diem_fold(Path(diem_folder))
    brighter = [in_brighter_light(each) for each in diem.validation]
    print(f"Error / calibrated loss on {len(gazecom.validation)} and {len(brighter)} validation recordings")
    print("| Variant | GazeCom | DIEM | DIEM, smaller pupils (simulated) |")
    for name in names or VARIANTS:
        variant = VARIANTS[name]
        with variant.patch:
            first = None if variant.needs_two_eyes else trained("gazecom-30hz", variant, gazecom).validation
            model = trained("default", variant, diem)
            scores = first, model.validation, validation_scores(model.scores(brighter), model.people_of(brighter))
        cells = ("{validation_error:.3f} / {validation_loss:.2f}".format(**each) if each else "" for each in scores)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
