"""From the encoded windows of some gaze to a template, and from two templates to a score."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from qlayers.runs.fetching import fetched
from qlayers.wasserstein import wasserstein_distance

COHORT = 512  # windows of the training people
_NEAREST_SHARE, _FEWEST_NEAREST = 0.035, 40
_LEAST_SHIFT = 0.3  # of the largest; smaller ones are mostly the chance of the copies
_PAIRS_AT_ONCE = (16, 64)


class Encoding(NamedTuple):
    """What an encoder makes of windows. One that pools no quantiles has K = 0.

    `strangeness` is the distance from the training windows, if the encoder can tell. `features` are what the embeddings
    were made of.
    """

    embeddings: Float[np.ndarray, "windows D"]
    quantiles: Float[np.ndarray, "windows K M"]
    strangeness: Float[np.ndarray, " windows"] | None = None
    features: Float[np.ndarray, "windows features"] | None = None

    @property
    def measurable(self) -> Float[np.ndarray, "windows features"]:
        return self.embeddings if self.features is None else self.features

    def take(self, windows: Int[np.ndarray, " some"]) -> "Encoding":
        return Encoding._make(None if field is None else field[windows] for field in self)


class Templates(NamedTuple):
    """The mean over `seconds` of gaze, and the mean and deviation of its scores against the cohort."""

    vectors: Float[np.ndarray, "n size"]
    seconds: Float[np.ndarray, " n"]
    cohort_mean: Float[np.ndarray, " n"]
    cohort_deviation: Float[np.ndarray, " n"]


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A higher score means more alike.

    Attributes:
        levels: those of the quantile functions. With K = 0, embeddings are compared by their cosine instead.
        spreads: how far each filter's quantile function varies within a person, which is its unit of distance.
        cohort: windows of training people, or none. Some gaze resembles everybody's, such as that of a window with few
            saccades. So a score is counted in deviations from those against the cohort, averaged over its two sides.
        nearest: if not 0, only so many of the cohort count for each side: those that it resembles most.
        unnoticed: the directions, at right angles, in which quirks that cannot be refused move an embedding.
        usual: the cohort's deviation in each. Two sides that both lie further out may share a tracker's quirk, so
            their cosine counts only this much. Lying far apart still counts in full.
    """

    levels: Float[np.ndarray, "K M"]
    spreads: Float[np.ndarray, " K"]
    cohort: Float[np.ndarray, "windows size"]
    nearest: int | Int[np.ndarray, ""] = 0
    unnoticed: Float[np.ndarray, "directions _size"] = dataclasses.field(default_factory=lambda: np.zeros((0, 0)))
    usual: Float[np.ndarray, " directions"] = dataclasses.field(default_factory=lambda: np.zeros(0))

    @classmethod
    def cosine(cls) -> Self:
        return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), np.zeros((0, 0), np.float32))

    @classmethod
    def fit(
        cls,
        cohort: Encoding,
        people: Int[np.ndarray, " windows"],
        levels: Float[np.ndarray, "K M"],
        comparison: str,
        normalise: bool,
    ) -> Self:
        if comparison == "cosine":
            scorer = cls.cosine()
        else:
            means = {person: cohort.quantiles[people == person].mean(0) for person in set(people)}
            usual = np.stack([means[person] for person in people])
            spreads = np.asarray(wasserstein_distance(cohort.quantiles, usual, levels)).mean(0)
            scorer = cls(levels, np.maximum(spreads, 0.1 * spreads.mean() or 1), np.zeros((0, 0), np.float32))
        return dataclasses.replace(scorer, cohort=scorer._vectors(cohort)) if normalise else scorer

    def widened(self, embeddings: Float[np.ndarray, "copies size"]) -> Self:
        """With more windows in its cohort, of which each side takes the nearest. Only a cosine is quick enough."""
        if len(self.levels) or not len(self.cohort):
            return self
        cohort = np.concatenate([self.cohort, embeddings], dtype=np.float32)
        return dataclasses.replace(self, cohort=cohort, nearest=max(_FEWEST_NEAREST, int(_NEAREST_SHARE * len(cohort))))

    def discounting(self, shifts: Float[np.ndarray, "quirks size"], embeddings: Float[np.ndarray, "n size"]) -> Self:
        if len(self.levels) or not shifts.any():
            return self
        _, sizes, directions = np.linalg.svd(shifts, full_matrices=False)
        directions = directions[sizes > _LEAST_SHIFT * sizes[0]].astype(np.float32)
        return dataclasses.replace(self, unnoticed=directions, usual=(unit_length(embeddings) @ directions.T).std(0))

    def templates(
        self, encoding: Encoding, seconds: Float[np.ndarray, " windows"], groups: Sequence[Sequence[int]]
    ) -> Templates:
        """One for each group of windows."""
        vectors, rows = self._vectors(encoding), [np.array(group) for group in groups]
        means = np.stack([np.average(vectors[own], 0, seconds[own]) for own in rows])
        return self.described(means, np.array([seconds[own].sum() for own in rows]))

    def joined(self, parts: Sequence[Templates]) -> Templates:
        """The one template of all their gaze."""
        vectors, seconds = np.concatenate([e.vectors for e in parts]), np.concatenate([e.seconds for e in parts])
        return self.described(np.average(vectors, 0, seconds)[None], seconds.sum(keepdims=True))

    def described(self, vectors: Float[np.ndarray, "n size"], seconds: Float[np.ndarray, " n"]) -> Templates:
        vectors = vectors.astype(np.float32)
        if not len(self.cohort):
            return Templates(vectors, seconds, np.zeros(len(vectors)), np.ones(len(vectors)))
        scores = self._similarity(vectors, self.cohort)
        if 0 < (nearest := int(self.nearest)) < len(self.cohort):
            scores = np.partition(scores, -nearest)[:, -nearest:]
        return Templates(vectors, seconds, scores.mean(1, float), np.maximum(scores.std(1, float), 1e-6))

    def __call__(self, a: Templates, b: Templates) -> Float[np.ndarray, "a b"]:
        scores = self._similarity(a.vectors, b.vectors)
        from_a = (scores - a.cohort_mean[:, None]) / a.cohort_deviation[:, None]
        return (from_a + (scores - b.cohort_mean) / b.cohort_deviation) / 2

    def _vectors(self, encoding: Encoding) -> Float[np.ndarray, "windows size"]:
        if not len(self.levels):
            return encoding.embeddings
        return (encoding.quantiles / self.spreads[:, None]).reshape(len(encoding.quantiles), -1)

    def _similarity(self, a: Float[np.ndarray, "a size"], b: Float[np.ndarray, "b size"]) -> Float[np.ndarray, "a b"]:
        if not len(self.levels):
            cosines = a @ b.T / _norms(a)[:, None] / _norms(b)
            return cosines - self._unusual_agreement(a, b) if len(self.unnoticed) else cosines
        rows, columns = (
            _blocks(side.reshape(len(side), *self.levels.shape), size)
            for side, size in zip((a, b), _PAIRS_AT_ONCE, strict=True)
        )
        blocks = [list(fetched(_distances(row, column, self.levels) for column in columns)) for row in rows]
        return -np.block(blocks)[: len(a), : len(b)]

    def _unusual_agreement(
        self, a: Float[np.ndarray, "a size"], b: Float[np.ndarray, "b size"]
    ) -> Float[np.ndarray, "a b"]:
        both_ways, usual = np.concatenate([self.unnoticed, -self.unnoticed]).T, np.tile(self.usual, 2)
        one, other = (np.maximum(side @ both_ways / _norms(side)[:, None], 0) for side in (a, b))
        return one @ other.T - np.minimum(one, usual) @ np.minimum(other, usual).T


def unit_length(vectors: Float[np.ndarray, "n D"]) -> Float[np.ndarray, "n D"]:
    return vectors / _norms(vectors)[:, None]


def _norms(vectors: Float[np.ndarray, "n D"]) -> Float[np.ndarray, " n"]:
    return np.maximum(np.sqrt(np.einsum("nd,nd->n", vectors, vectors)), 1e-12)


def _blocks(quantiles: Float[np.ndarray, "n K M"], size: int) -> Float[np.ndarray, "blocks size K M"]:
    """Of one shape, so that they compile once and take little memory."""
    return np.pad(quantiles, ((0, -len(quantiles) % size), (0, 0), (0, 0))).reshape(-1, size, *quantiles.shape[1:])


@jax.jit
def _distances(a: Float[Array, "a K M"], b: Float[Array, "b K M"], levels: Float[Array, "K M"]) -> Float[Array, "a b"]:
    return wasserstein_distance(a[:, None], b[None], levels).mean(-1)
