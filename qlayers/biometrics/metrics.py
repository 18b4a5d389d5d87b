"""Identification error by the paper's protocol (Section 5.1)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

DRAWS = 10
MOST_RECORDINGS = 5


class Estimate(NamedTuple):
    error: float
    standard_error: float
    people: int


def identification_errors(
    log_probabilities: Float[np.ndarray, "recordings people"],
    people: Int[np.ndarray, " recordings"],
    seed: int,
) -> dict[int, Estimate]:
    """The error from N = 1 to 5 test recordings, for each N that at least two people have.

    Ten times for each person, N of their recordings are drawn and the probabilities multiplied. The standard
    error is over people, since one person's draws are not independent.
    """
    rng = np.random.default_rng(seed)
    own = {person: np.flatnonzero(people == person) for person in np.unique(people)}
    estimates = {}
    for count in range(1, MOST_RECORDINGS + 1):
        errors = []
        for person, recordings in own.items():
            if len(recordings) >= count:
                draws = rng.permuted(np.tile(recordings, (DRAWS, 1)), axis=1)[:, :count]
                errors.append(np.mean(log_probabilities[draws].sum(1).argmax(1) != person))
        if len(errors) >= 2:
            standard_error = np.std(errors, ddof=1) / np.sqrt(len(errors))
            estimates[count] = Estimate(float(np.mean(errors)), float(standard_error), len(errors))
    return estimates
