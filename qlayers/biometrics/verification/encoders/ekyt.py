"""Eye Know You Too (Lohr and Komogortsev, 2022): a dense stack of dilated convolutions over velocities."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.signal import savgol_filter

from qlayers.biometrics.common.aggregation import aggregation, levels_of
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.config import BiometricsConfig, NetworkConfig
from qlayers.biometrics.verification.encoders.base import Encoder, in_batches
from qlayers.biometrics.verification.encoders.losses import multi_similarity_loss
from qlayers.biometrics.verification.protocol.pairing import Sample
from qlayers.biometrics.verification.protocol.scoring import Encoding, Scorer, unit_length
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.recording import Recording
from qlayers.runs.loop import Fitting, Objective
from qlayers.runs.precision import with_precision

_DILATIONS = (1, 2, 4, 8, 16, 32, 64, 1)
_GROWTH, _DIMENSIONS = 32, 128
_FASTEST = 1000.0  # degrees a second
_CROSS_ENTROPY_WEIGHT = 0.1

_Batch = tuple[Float[Array | np.ndarray, "B T 2"], Bool[Array | np.ndarray, "B T"], Int[Array | np.ndarray, " B"]]


class EkytNetwork(nnx.Module):
    def __init__(self, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        widths = [2 + _GROWTH * depth for depth in range(len(_DILATIONS) + 1)]
        start = nnx.initializers.he_normal()
        self.convs = nnx.List(
            nnx.Conv(width, _GROWTH, 3, kernel_dilation=dilation, use_bias=False, kernel_init=start, rngs=rngs)
            for width, dilation in zip(widths, _DILATIONS, strict=False)
        )
        self.norms = nnx.List(nnx.BatchNorm(width, momentum=0.9, rngs=rngs) for width in widths[1:])
        self.pool, pooled = aggregation(widths[-1], config, rngs)
        self.dense = nnx.Linear(pooled, _DIMENSIONS, rngs=rngs)

    def __call__(
        self, x: Float[Array, "B T 2"], counted: Bool[Array, "B T"], *, training: bool = False
    ) -> tuple[Float[Array, "B D"], Float[Array, "B K M"]]:
        """The embeddings, and the pooled channels that they come from."""
        activated = x
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = jnp.concatenate([x, conv(activated)], -1)
            activated = nnx.relu(norm(x, use_running_average=not training))
        pooled = self.pool(activated, mask=counted)
        return self.dense(pooled.reshape(len(x), -1)), pooled


class _Trainee(nnx.Module):
    def __init__(self, network: EkytNetwork, people: int, *, rngs: nnx.Rngs) -> None:
        self.network, self.classifier = network, nnx.Linear(_DIMENSIONS, people, precision="highest", rngs=rngs)


@dataclasses.dataclass(frozen=True)
class EkytEncoder(Encoder):
    """`mean` and `deviation` are of the training velocities, over both axes."""

    network: EkytNetwork
    mean: float
    deviation: float
    mask_missing: bool

    @classmethod
    def fit(
        cls, windows: Labelled, validation: Sample, config: BiometricsConfig, fitting: Fitting
    ) -> tuple[Self, pd.DataFrame]:
        velocities = np.stack([velocity(window) for window in windows.recordings])
        mean, deviation = float(np.nanmean(velocities, dtype=float)), float(np.nanstd(velocities, dtype=float)) or 1.0
        encoder = cls(_untrained_network(config), mean, deviation, config.inputs.mask_missing)
        owned = [np.flatnonzero(windows.people == person) for person in np.unique(windows.people)]
        group, length = config.verification.group, velocities.shape[1]
        people, crop = config.training.batch_size // group, min(config.training.crop or length, length)

        def batch_at(step: int) -> _Batch:
            rng = np.random.default_rng([config.seed, step])
            chosen = [owned[person] for person in np.resize(rng.permutation(len(owned)), people)]
            rows = np.concatenate([np.resize(rng.permutation(own), group) for own in chosen])
            times = rng.integers(length - crop + 1, size=(len(rows), 1)) + np.arange(crop)
            return *encoder._scaled(velocities[rows[:, None], times]), windows.people[rows]

        def validate(_: _Trainee) -> dict[str, float]:
            return Encoded(validation, encoder(validation.gaze)).summary(Scorer.cosine())

        trainee = _Trainee(encoder.network, int(windows.people.max()) + 1, rngs=nnx.Rngs(config.seed + 1))
        steps_per_epoch = max(1, len(velocities) * length // (people * group * crop))
        objective = Objective(_loss, batch_at, steps_per_epoch, validate)
        return encoder, fitting.descend(trainee, objective, config.training, config.seed)

    @classmethod
    def untrained(cls, description: dict[str, Any], rate: float, config: BiometricsConfig) -> Self:
        return cls(_untrained_network(config), **description)

    def description(self) -> dict[str, Any]:
        return {"mean": self.mean, "deviation": self.deviation, "mask_missing": self.mask_missing}

    @property
    def levels(self) -> Float[np.ndarray, "K M"]:
        levels = levels_of(self.network.pool)
        return np.zeros((0, 1), np.float32) if levels is None else levels

    def __call__(self, windows: Sequence[Recording]) -> Encoding:
        encode = functools.partial(_encode, self.network)
        embeddings, pooled = in_batches(encode, lambda window: self._scaled(velocity(window)), windows)
        return Encoding(unit_length(embeddings), pooled[:, : len(self.levels)])

    def _scaled(
        self, velocities: Float[np.ndarray, "*batch T 2"]
    ) -> tuple[Float[np.ndarray, "*batch T 2"], Bool[np.ndarray, "*batch T"]]:
        counted = ~(np.isnan(velocities).any(-1) & self.mask_missing)
        return np.nan_to_num((velocities - self.mean) / self.deviation), counted


def _untrained_network(config: BiometricsConfig) -> EkytNetwork:
    return with_precision(EkytNetwork(config.network, rngs=nnx.Rngs(config.seed)), config.precision)


def velocity(window: Recording) -> Float[np.ndarray, "T 2"]:
    """By a Savitzky-Golay filter of 7 samples and order 2."""
    smooth = savgol_filter(mean_gaze(window), 7, 2, deriv=1, delta=1 / window.rate, axis=0, mode="nearest")
    return np.clip(smooth, -_FASTEST, _FASTEST).astype(np.float32)


def _loss(trainee: _Trainee, batch: _Batch, key: PRNGKeyArray) -> tuple[Float[Array, ""], Float[Array, ""]]:
    x, counted, people = map(jnp.asarray, batch)
    embeddings, _ = trainee.network(x, counted, training=True)
    naming = optax.softmax_cross_entropy_with_integer_labels(trainee.classifier(embeddings), people)
    loss = (multi_similarity_loss(embeddings, people) + _CROSS_ENTROPY_WEIGHT * naming).mean()
    return loss, loss


@jax.jit
def _encode(network: EkytNetwork, x: Float[Array, "B T 2"], counted: Bool[Array, "B T"]) -> tuple[Array, Array]:
    return network(x, counted)
