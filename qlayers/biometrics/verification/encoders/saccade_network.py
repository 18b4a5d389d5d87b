"""Networks that embed single saccades, and the batches that train them."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.saccades import STEPS, saccades_of
from qlayers.biometrics.verification.encoders.losses import margin_loss

DIMENSIONS = 128
_WIDTH, _BLOCKS = 256, 2
_FEATURES = 4 * STEPS + STEPS // 2 + 3
# Slowed down, sped up or upside down, a person's saccades pass for those of somebody new to learn from.
_STRETCHES = (1, 0.87, 1.15, 0.76, 1.32)
# Between sittings, calibrations differ in gain and shear, and the tracker in its noise.
_GAIN_JITTER, _SHEAR_JITTER = 0.08, 0.04
_NOISY_SHARE = 0.5  # of the groups; their positions get noise of up to a usual step

Saccades = Float[np.ndarray, "saccades STEPS 2"]
Batch = tuple[Float[Array | np.ndarray, "members B group STEPS 2"], Int[Array | np.ndarray, "members B"]]


class _Block(nnx.Module):
    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.inner = nnx.Linear(_WIDTH, _WIDTH, rngs=rngs)
        small = nnx.initializers.variance_scaling(0.25, "fan_in", "normal")
        self.outer = nnx.Linear(_WIDTH, _WIDTH, use_bias=False, kernel_init=small, rngs=rngs)

    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        return x + self.outer(nnx.relu(self.inner(nnx.standardize(x))))


class _Member(nnx.Module):
    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.first = nnx.Linear(_FEATURES, _WIDTH, use_bias=False, rngs=rngs)
        self.blocks = nnx.List(_Block(rngs=rngs) for _ in range(_BLOCKS))
        self.last = nnx.Linear(_WIDTH, DIMENSIONS, use_bias=False, rngs=rngs)

    def __call__(self, features: Float[Array, "*batch features"]) -> Float[Array, "*batch DIMENSIONS"]:
        x = self.first(features)
        for block in self.blocks:
            x = block(x)
        return self.last(nnx.standardize(x))


class SaccadeNetwork(nnx.Module):
    """Its members learn apart, from batches of their own, so that their errors partly cancel."""

    def __init__(self, members: int, dropout: float, *, rngs: nnx.Rngs) -> None:
        self.step, self.amplitude = nnx.Variable(jnp.ones((), jnp.float32)), nnx.Variable(jnp.ones((), jnp.float32))
        self.mean = nnx.Variable(jnp.zeros(_FEATURES, jnp.float32))
        self.deviation = nnx.Variable(jnp.ones(_FEATURES, jnp.float32))
        self.dropout = nnx.Dropout(dropout)
        self.members = nnx.List(_Member(rngs=rngs) for _ in range(members))

    def adapt_to(self, saccades: Saccades) -> None:
        """Takes its units from the training data, so that pixels serve as well as degrees."""
        steps, amplitudes = np.abs(saccades), np.linalg.norm(saccades.sum(1), axis=1)
        self.step[...] = jnp.asarray(np.median(steps[steps > 0]))
        self.amplitude[...] = jnp.maximum(np.median(amplitudes), self.step[...])
        features = self._features(jnp.asarray(saccades))
        self.mean[...], self.deviation[...] = features.mean(0), features.std(0) + 1e-3

    def __call__(self, steps: Float[Array, "*batch STEPS 2"]) -> Float[Array, "*batch members DIMENSIONS"]:
        inputs = self.inputs(steps)
        return jnp.stack([member(inputs) for member in self.members], -2)

    def inputs(self, steps: Float[Array, "*batch STEPS 2"]) -> Float[Array, "*batch features"]:
        return jnp.clip((self._features(steps) - self.mean[...]) / self.deviation[...], -6, 6)

    def _features(self, steps: Float[Array, "*batch STEPS 2"]) -> Float[Array, "*batch features"]:
        """Velocity on a nearly logarithmic scale, the shape of velocity and path whatever their size, and that size."""
        path = jnp.cumsum(steps, -2) / self.amplitude[...]
        jump = path[..., -1:, :]
        size = jnp.linalg.norm(jump, axis=-1, keepdims=True) + 0.1
        velocity, shape = jnp.arcsinh(steps / self.step[...]), steps / self.amplitude[...] / size * STEPS
        parts = velocity, shape, path[..., 3::4, :] / size, jnp.log(size), jnp.arcsinh(2 * jump)
        return jnp.concatenate([part.reshape(*steps.shape[:-2], -1) for part in parts], -1)


class SaccadeTrainee(nnx.Module):
    """The network with a centre for each person, which only training needs."""

    def __init__(self, network: SaccadeNetwork, people: int, *, rngs: nnx.Rngs) -> None:
        self.network = network
        self.centres = nnx.Param(
            rngs.params.normal((len(network.members), people, DIMENSIONS), jnp.float32) / people**0.5
        )


def saccade_loss(trainee: SaccadeTrainee, batch: Batch, key: PRNGKeyArray) -> tuple[Float[Array, ""], Float[Array, ""]]:
    steps, people = map(jnp.asarray, batch)
    network = trainee.network
    keys = jax.random.split(key, 3)
    loudness = nnx.relu(1 - jax.random.uniform(keys[0], people.shape) / _NOISY_SHARE) * network.step[...]
    noise = jnp.diff(jax.random.normal(keys[1], (*steps.shape[1:3], STEPS + 1, 2)), axis=-2)
    inputs = network.inputs(steps + loudness[..., None, None, None] * noise)
    inputs = network.dropout(inputs, deterministic=False, rngs=keys[2])
    embeddings = jnp.stack([member(own).mean(1) for member, own in zip(network.members, inputs, strict=True)])
    loss = jax.vmap(margin_loss)(embeddings, trainee.centres[...], people).mean()
    return loss, loss


class SaccadeBatches:
    """Groups of saccades, each from one recording. A batch depends on nothing but the seed and the step.

    `shape` counts the members, each one's groups, and the saccades of a group.
    """

    def __init__(self, windows: Labelled, shape: tuple[int, int, int], seed: int) -> None:
        found: dict[tuple[str, int], list[Saccades]] = {}
        real_people = int(windows.people.max()) + 1
        for index, stretch in enumerate(_STRETCHES):
            for window, person in zip(*windows, strict=True):
                if len(saccades := saccades_of(window, stretch)):
                    found.setdefault((window.path, person + index * real_people), []).append(saccades)
        self.saccades = _joined([each for own in found.values() for each in own])
        self.counts = np.array([sum(map(len, own)) for own in found.values()], int)
        self.firsts, self.owners = np.cumsum(self.counts) - self.counts, np.array([person for _, person in found], int)
        self.people, self.shape, self.seed = 2 * real_people * len(_STRETCHES), shape, seed
        self.steps_per_epoch = max(1, len(self.saccades) // (shape[1] * shape[2]))

    def __call__(self, step: int) -> Batch:
        rng, rows = np.random.default_rng([self.seed, step]), self.shape[:2]
        chosen, mirrored = rng.integers(len(self.owners), size=rows), rng.integers(2, size=rows)
        picks = self.firsts[chosen, None] + rng.integers(self.counts[chosen, None], size=self.shape)
        gains = rng.lognormal(0, _GAIN_JITTER, (*rows, 2)) * np.where(mirrored[..., None], (1, -1), 1)
        calibrations = np.where(np.eye(2), gains[..., None], rng.normal(0, _SHEAR_JITTER, (*rows, 2, 2)))
        steps = self.saccades[picks] @ calibrations[:, :, None].astype(np.float32)
        return steps, 2 * self.owners[chosen] + mirrored


def _joined(saccades: Sequence[Float[np.ndarray, "_some STEPS 2"]]) -> Saccades:
    return np.concatenate([np.zeros((0, STEPS, 2), np.float32), *saccades])
