"""Scaled recordings as batches of a few fixed shapes, so that a run compiles only a few times."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from qlayers.biometrics.config import BiometricsTrainingConfig
from qlayers.runs.fetching import fetched

_SAMPLES_PER_SCORING_BATCH = 16_384
_SAMPLES_PER_GROUP = 2**20
_SAMPLES_PER_OUTPUT = 256  # what an example's outputs weigh, so that very short ones fill a group too


class Example(NamedTuple):
    inputs: Float[np.ndarray, "T channels"]
    mask: Bool[np.ndarray, " T"]
    person: int = 0


class Batch(NamedTuple):
    """Filler rows have length 0."""

    inputs: Float[Array | np.ndarray, "B T channels"]
    mask: Bool[Array | np.ndarray, "B T"]
    lengths: Int[Array | np.ndarray, " B"]
    people: Int[Array | np.ndarray, " B"]


def padded_length(length: int) -> int:
    """The next of 64, 96, 128, 192, 256, 384 and so on."""
    power = 2 ** max(6, math.ceil(math.log2(length)))
    return power * 3 // 4 if 64 < length <= power * 3 // 4 else power


def stack(examples: Sequence[Example], rows: int, length: int) -> Batch:
    inputs = np.zeros((rows, length, examples[0].inputs.shape[1]), np.float32)
    batch = Batch(inputs, np.zeros((rows, length), bool), np.zeros(rows, np.int32), np.zeros(rows, np.int32))
    for row, example in enumerate(examples):
        size = len(example.inputs)
        batch.inputs[row, :size], batch.mask[row, :size] = example.inputs, example.mask
        batch.lengths[row], batch.people[row] = size, example.person
    return batch


def in_groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """In order, as many at a time as are easy to hold in memory."""
    group, samples = [], 0
    for example in examples:
        group.append(example)
        samples += max(len(example.inputs), _SAMPLES_PER_OUTPUT)
        if samples >= _SAMPLES_PER_GROUP:
            yield group
            group, samples = [], 0
    if group:
        yield group


def scoring_batches(examples: Sequence[Example]) -> Iterator[tuple[list[int], Batch]]:
    """Every example once and whole, with the indices of each batch's real rows."""
    by_length = defaultdict(list)
    for index, example in enumerate(examples):
        by_length[padded_length(len(example.inputs))].append(index)
    for length, indices in by_length.items():
        rows = max(1, _SAMPLES_PER_SCORING_BATCH // length)
        for first in range(0, len(indices), rows):
            chosen = indices[first : first + rows]
            yield chosen, stack([examples[index] for index in chosen], rows, length)


def over_batches(
    function: Callable[[Batch], Float[Array, "B outputs"]], examples: Sequence[Example]
) -> Float[np.ndarray, "examples outputs"]:
    rows: dict[int, np.ndarray] = {}
    for indices, outputs in fetched((indices, function(batch)) for indices, batch in scoring_batches(examples)):
        rows |= dict(zip(indices, outputs, strict=False))
    return np.array([rows[index] for index in range(len(examples))], float)


def windows(example: Example, length: int, overlap: int = 1) -> list[Example]:
    """Evenly spread, so that each sample is in about `overlap` of them. Those that are mostly missing are left out."""
    inputs, mask, person = example
    if not 0 < length < len(inputs):
        return [example]
    firsts = np.linspace(0, len(inputs) - length, math.ceil(overlap * (len(inputs) / length - 1)) + 1).astype(int)
    gaze = np.array([mask[first : first + length].sum() for first in firsts])
    return [Example(inputs[at : at + length], mask[at : at + length], person) for at in firsts[gaze >= gaze.max() / 2]]


class TrainingBatches:
    """The batch of each step, which depends on nothing but the seed and the step."""

    def __init__(self, examples: Sequence[Example], config: BiometricsTrainingConfig, seed: int) -> None:
        self.examples, self.rows, self.seed = examples, config.batch_size, seed
        lengths, people = np.array([(len(example.inputs), example.person) for example in examples]).T
        self.crop = min(config.crop, int(lengths.max()))
        self.steps_per_epoch = math.ceil((lengths.sum() / self.crop if self.crop else len(examples)) / self.rows)
        # Crops show every person equally often, however much of them was recorded.
        chance = lengths / np.bincount(people, lengths)[people]
        self.chance = chance / chance.sum()

    def __call__(self, step: int) -> Batch:
        return self._crops(step) if self.crop else self._whole_recordings(step)

    def _crops(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        crops = []
        for index in rng.choice(len(self.examples), self.rows, p=self.chance):
            inputs, mask, person = self.examples[index]
            first = rng.integers(max(len(inputs) - self.crop, 0) + 1)
            crops.append(Example(inputs[first : first + self.crop], mask[first : first + self.crop], person))
        return stack(crops, self.rows, self.crop)

    def _whole_recordings(self, step: int) -> Batch:
        epoch, place = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.examples))
        chosen = [self.examples[index] for index in order[place * self.rows : (place + 1) * self.rows]]
        return stack(chosen, self.rows, padded_length(max(len(example.inputs) for example in chosen)))
