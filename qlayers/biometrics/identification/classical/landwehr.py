"""After Landwehr, Arzt, Scheffer and Kliegl (2014): gamma distributions for each type of saccade."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from scipy import stats

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical.method import ClassicalMethod, Settings
from qlayers.gaze.events import find_events
from qlayers.gaze.recording import Recording

TYPES = ("right", "left", "down", "up")
_FEWEST_EVENTS = 5


class Moves(NamedTuple):
    """Saccades, each with its amplitude and the duration of the fixation that it leads to."""

    types: Int[np.ndarray, " saccades"]
    values: Float[np.ndarray, "saccades 2"]

    @classmethod
    def of(cls, recording: Recording) -> Self:
        events = find_events(recording)
        _, saccades, fixations = np.intersect1d(events.saccades[:, 1], events.fixations[:, 0], return_indices=True)
        dx, dy = events.jumps(events.saccades[saccades]).T
        values = np.column_stack([np.hypot(dx, dy), events.durations(events.fixations[fixations])])
        types, moved = (
            np.where(np.abs(dx) >= np.abs(dy), np.where(dx < 0, 1, 0), np.where(dy < 0, 3, 2)),
            values[:, 0] > 0,
        )
        return cls(types[moved], values[moved])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclasses.dataclass(frozen=True)
class Landwehr(ClassicalMethod):
    """The last axis of `shapes` and `scales` is amplitude, then duration."""

    log_chances: Float[np.ndarray, "people types"]
    shapes: Float[np.ndarray, "people types 2"]
    scales: Float[np.ndarray, "people types 2"]

    @classmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        people = moves_by_person(training)
        yield {}, cls(log_chances(people), *fit_gammas(cells(people, _FEWEST_EVENTS)))

    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        types, values = Moves.of(recording)
        densities = stats.gamma.logpdf(values, self.shapes[:, types], scale=self.scales[:, types])
        return self.log_chances[:, types].sum(1) + densities.sum((1, 2))


def moves_by_person(training: Labelled) -> list[Moves]:
    return [Moves.joined(own) for own in training.by_person(Moves.of)]


def log_chances(people: list[Moves]) -> Float[np.ndarray, "people types"]:
    """Counts start at 1, so that a type that was never seen rules nobody out."""
    counts = 1 + np.array([np.bincount(own.types, minlength=len(TYPES)) for own in people])
    return np.log(counts / counts.sum(1, keepdims=True))


def cells(people: list[Moves], fewest: int) -> list[list[Float[np.ndarray, "saccades 2"]]]:
    """The values of each person and type. Where there are too few, everybody's stand in."""
    everybody = Moves.joined(people)

    def cell(own: Moves, kind: int) -> Float[np.ndarray, "saccades 2"]:
        choices = (moves.values[moves.types == kind] for moves in (own, everybody))
        return next((each for each in choices if len(each) >= fewest and _varies(each).all()), everybody.values)

    return [[cell(own, kind) for kind in range(len(TYPES))] for own in people]


def fit_gammas(
    cells: list[list[Float[np.ndarray, "saccades 2"]]],
) -> tuple[Float[np.ndarray, "people types 2"], Float[np.ndarray, "people types 2"]]:
    """Shapes and scales, by maximum likelihood."""

    def fit(values: Float[np.ndarray, " saccades"]) -> tuple[float, float, float]:
        return stats.gamma.fit(values, floc=0) if len(values) and _varies(values) else (1, 0, 1)

    fits = np.array([[[fit(values) for values in cell.T] for cell in own] for own in cells])
    return fits[..., 0], fits[..., 2]


def _varies(values: Float[np.ndarray, "saccades *quantities"]) -> np.ndarray:
    return values.std(0) > 1e-3 * values.mean(0)
