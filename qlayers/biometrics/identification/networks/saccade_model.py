"""Names people by the shapes of their saccades, in closed form. These change less between sittings than fixations do.

Each saccade passes through random cosines, whose mean over a recording describes the distribution of its saccades.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Float

from qlayers.biometrics.common.discriminant import SITTING_DISCOUNT, Discriminant
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.saccades import saccades_of
from qlayers.gaze.recording import Recording

_STEPS = 32  # of 4 ms
_THRESHOLD = 10  # times the median speed
_INPUTS = 2 * _STEPS + 3
_TAPS, _REACH = 4, 3  # a cosine sees this many velocities, at most so many steps from one moment
_SPREAD = 1.5  # radians, the deviation of a cosine's argument over the saccades
_SHRINKAGE = 0.6
_FEW = 10  # so many saccades count half as much as a long recording's
_SAMPLED, _BLOCK = 1000, 1024  # saccades

Saccades = Float[np.ndarray, "saccades steps 2"]


class SaccadeModel(nnx.Module):
    """Until it has learned, it gives everybody a score of 0."""

    def __init__(self, features: int, people: int) -> None:
        self.step, self.amplitude = nnx.Variable(jnp.ones((), jnp.float32)), nnx.Variable(jnp.ones((), jnp.float32))
        self.frequencies = nnx.Variable(jnp.zeros((_INPUTS, features), jnp.float32))
        self.phases = nnx.Variable(jnp.zeros(features, jnp.float32))
        self.kernel = nnx.Variable(jnp.zeros((features, people), jnp.float32))
        self.bias = nnx.Variable(jnp.zeros(people, jnp.float32))

    def __call__(self, recording: Recording) -> Float[np.ndarray, " people"]:
        """The mean score of the saccades, drawn towards 0 where they are few."""
        total, count = np.zeros(self.phases.shape, np.float32), 0
        for block in self._features([recording]):
            total, count = total + block.sum(0), count + len(block)
        summed = total @ np.asarray(self.kernel[...]) + count * np.asarray(self.bias[...])
        return summed.astype(float) / (count + _FEW)

    def learn(self, training: Labelled, seed: int) -> None:
        """People without saccades keep a score of 0, and so does everybody unless two have some."""
        by_person, rng = training.by_person(lambda each: each), np.random.default_rng(seed)
        known = [person for person, own in enumerate(by_person) if any(len(_cut(each)) for each in own)]
        if len(known) < 2:
            return
        self._draw_cosines(_sample(training.recordings, rng), rng)
        discriminant = Discriminant.fit_in_blocks(self._features(by_person[person]) for person in known)
        kernel, bias = np.zeros(self.kernel.shape, np.float32), np.zeros(self.bias.shape, np.float32)
        kernel[:, known], bias[known] = discriminant.layer(_SHRINKAGE, SITTING_DISCOUNT)
        self.kernel[...], self.bias[...] = jnp.asarray(kernel), jnp.asarray(bias)

    def scale_by(self, weight: float) -> None:
        self.kernel[...], self.bias[...] = weight * self.kernel[...], weight * self.bias[...]

    def _draw_cosines(self, saccades: Saccades, rng: np.random.Generator) -> None:
        """Each sees one moment of a saccade, and its jump. The units are the data's, so pixels serve as degrees do."""
        step = np.median(np.abs(saccades[saccades != 0]))
        self.step[...] = jnp.asarray(step)
        self.amplitude[...] = jnp.maximum(np.median(np.linalg.norm(saccades.sum(1), axis=1)), step)
        (features,) = self.phases.shape
        is_far = np.abs(np.arange(2 * _STEPS)[:, None] // 2 - rng.integers(_STEPS, size=features)) > _REACH
        frequencies = rng.standard_normal((_INPUTS, features), np.float32)
        frequencies[: 2 * _STEPS] *= (rng.random(is_far.shape) + is_far).argsort(0).argsort(0) < _TAPS
        # The floor is for saccades that are all alike.
        frequencies *= _SPREAD / np.maximum((self._inputs(saccades) @ frequencies).std(0), 0.01)
        self.frequencies[...] = jnp.asarray(frequencies)
        self.phases[...] = jnp.asarray(rng.uniform(0, 2 * np.pi, features), jnp.float32)

    def _inputs(self, saccades: Saccades) -> Float[np.ndarray, "saccades inputs"]:
        """The velocities and the whole jump, on nearly logarithmic scales."""
        jump = saccades.sum(1) / np.asarray(self.amplitude[...])
        velocities = np.arcsinh(saccades / np.asarray(self.step[...])).reshape(len(saccades), -1)
        return np.column_stack([velocities, np.log(np.linalg.norm(jump, axis=1) + 0.1), np.arcsinh(2 * jump)])

    def _features(self, recordings: Iterable[Recording]) -> Iterator[Float[np.ndarray, "saccades features"]]:
        """In blocks, however the saccades are spread over the recordings."""
        saccades = itertools.chain.from_iterable(map(_cut, recordings))
        while block := list(itertools.islice(saccades, _BLOCK)):
            angles = self._inputs(np.stack(block)) @ np.asarray(self.frequencies[...])
            yield np.cos(angles + np.asarray(self.phases[...]))


def _cut(recording: Recording) -> Saccades:
    return saccades_of(recording, steps=_STEPS, threshold=_THRESHOLD, between_samples=True)


def _sample(recordings: Sequence[Recording], rng: np.random.Generator) -> Saccades:
    """A few from each of many recordings."""
    each = max(_FEW, math.ceil(_SAMPLED / len(recordings)))
    found = (_cut(recordings[index]) for index in rng.permutation(len(recordings)))
    some = itertools.chain.from_iterable(own[rng.permutation(len(own))[:each]] for own in found)
    return np.stack(list(itertools.islice(some, _SAMPLED)))
