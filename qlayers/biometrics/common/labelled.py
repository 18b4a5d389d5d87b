"""Recordings with the number of each one's person."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int

from qlayers.gaze.recording import Recording

Item = TypeVar("Item")


class Labelled(NamedTuple):
    recordings: list[Recording]
    people: Int[np.ndarray, " recordings"]

    def by_person(self, function: Callable[[Recording], Item]) -> list[list[Item]]:
        """For person 0, 1 and so on, `function` of each of their recordings."""
        own = (np.flatnonzero(self.people == person) for person in range(self.people.max() + 1))
        return [[function(self.recordings[index]) for index in indices] for indices in own]
