"""Identification error by the paper's protocol (Section 5.1)."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from qlayers.runs import intervals
from qlayers.runs.intervals import Interval

DRAWS = 10
MOST_RECORDINGS = 5


class Estimate(NamedTuple):
    """The standard error is over people, since one person's draws are not independent. One person has none.

    `tests` counts independent answers. Each person gives at least one.
    """

    error: float
    standard_error: float | None
    people: int
    tests: int

    @classmethod
    def over(cls, errors: Collection[float], tests: int = 0) -> Self:
        spread = float(np.std([*errors], ddof=1) / np.sqrt(len(errors))) if len(errors) > 1 else None
        return cls(float(np.mean([*errors])), spread, len(errors), tests)

    @property
    def interval(self) -> Interval:
        least = intervals.of_rate(self.error, max(self.tests, self.people))
        low, high = intervals.of_mean(self.error, self.standard_error, self.people, least)
        return Interval(max(low, 0.0), min(high, 1.0))

    def __str__(self) -> str:
        return f"{self.error:.3f} ({self.interval})"


def tests_at(count: int, recordings: int) -> int:
    """Draws of several recordings overlap, and only the people are sure to count."""
    return recordings if count == 1 else 0


def estimates_in(metrics: Mapping[str, Any]) -> dict[int, Estimate]:
    """By N. The recordings of a run are counted by part, and those of `evaluate` are all tested."""
    tested = metrics["recordings"] if isinstance(metrics["recordings"], int) else metrics["recordings"]["test"]
    return {
        int(count): Estimate(
            error, metrics["standard_error"][count], metrics["people_tested"][count], tests_at(int(count), tested)
        )
        for count, error in metrics["identification_error"].items()
    }


def errors_by_person(
    log_probabilities: Float[np.ndarray, "recordings people"], people: Int[np.ndarray, " recordings"], seed: int
) -> dict[int, dict[int, float]]:
    """Each person's error from N = 1 to 5 test recordings, for each N that not just one of several people has.

    Ten times for each person, N of their recordings are drawn and the probabilities multiplied.
    """
    rng = np.random.default_rng(seed)
    own = {int(person): np.flatnonzero(people == person) for person in np.unique(people)}
    by_count = {}
    for count in range(1, MOST_RECORDINGS + 1):
        errors = {}
        for person, recordings in own.items():
            if len(recordings) >= count:
                draws = rng.permuted(np.tile(recordings, (DRAWS, 1)), axis=1)[:, :count]
                errors[person] = float(np.mean(log_probabilities[draws].sum(1).argmax(1) != person))
        if len(errors) >= min(2, len(own)):
            by_count[count] = errors
    return by_count
