"""Identification error by the paper's protocol (Section 5.1)."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

DRAWS = 10
MOST_RECORDINGS = 5


class Estimate(NamedTuple):
    """The standard error is over people, since one person's draws are not independent. One person has none."""

    error: float
    standard_error: float | None
    people: int

    @classmethod
    def over(cls, errors: Collection[float]) -> Self:
        spread = float(np.std([*errors], ddof=1) / np.sqrt(len(errors))) if len(errors) > 1 else None
        return cls(float(np.mean([*errors])), spread, len(errors))

    def __str__(self) -> str:
        return f"{self.error:.3f}" + ("" if self.standard_error is None else f" ± {self.standard_error:.3f}")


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
