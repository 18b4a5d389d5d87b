"""The score that impostors exceed at a chosen rate, from people new to the model, by the length of both sides."""

import bisect
import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Self

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field, NonNegativeInt, PositiveInt

from qlayers.biometrics.verification.protocol.meetings import WHOLE, Meeting
from qlayers.biometrics.verification.protocol.rates import FEWEST_ERRORS
from qlayers.biometrics.verification.protocol.windows import NEARLY

MARGIN = 1.645  # standard errors over people, for a one-sided 95% bound
_ALWAYS_OFFERED = 0.01  # however few the people, if their pairs of spans resolve it


@dataclasses.dataclass(frozen=True)
class Impostors:
    """Scores of different people, for gaze of two lengths in seconds. At most `ranks[i]` of `pairs` exceed `scores[i]`.

    With `pairs_of_people`, the ranks hold a margin for how much other people may differ. Older runs have neither.
    """

    lengths: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]
    pairs: PositiveInt
    ranks: list[int]
    scores: list[float]
    pairs_of_people: NonNegativeInt = 0

    def __post_init__(self) -> None:
        in_order = self.ranks == sorted(self.ranks) and self.scores == sorted(self.scores, reverse=True)
        if self.ranks[:1] != [0] or len(self.ranks) != len(self.scores) or not in_order:
            raise ValueError("the ranks must rise from 0, each with a score, and the scores must fall")

    @classmethod
    def of(cls, lengths: list[int], scores: Float[np.ndarray, " pairs"], people: Int[np.ndarray, "2 pairs"]) -> Self:
        order, ranks = np.argsort(-scores), np.unique(np.geomspace(1, len(scores), 400).round().astype(int)) - 1
        bounds = np.maximum.accumulate(np.ceil(ranks + MARGIN * _errors_over_people(ranks, people[:, order])))
        distinct = len(np.unique(people.min(0) * (people.max() + 1) + people.max(0)))
        return cls(lengths, len(scores), bounds.astype(int).tolist(), scores[order[ranks]].tolist(), distinct)

    @property
    def lowest_far(self) -> float:
        """The rarest matches are of two people who are alike, and no number of spans shows more of those."""
        by_people = min(_ALWAYS_OFFERED, 1 / self.pairs_of_people) if self.pairs_of_people else 0
        return max(FEWEST_ERRORS / self.pairs, by_people)

    def threshold(self, far: float) -> float:
        return self.scores[bisect.bisect_right(self.ranks, far * self.pairs * (1 + 1e-9)) - 1]


def _errors_over_people(
    ranks: Int[np.ndarray, " ranks"], people: Int[np.ndarray, "2 pairs"]
) -> Float[np.ndarray, " ranks"]:
    """The jackknife's standard error of each count of the first pairs. A person's pairs all rise and fall together."""
    count, pairs = people.max() + 1, people.shape[1]
    cells = np.searchsorted(ranks, np.arange(pairs), "right") * count + people
    among_first = np.bincount(cells.ravel(), minlength=(len(ranks) + 1) * count).reshape(-1, count).cumsum(0)
    return np.linalg.norm(among_first[:-1] - ranks[:, None] / pairs * among_first[-1], axis=1)


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Gaze between two of the measured lengths gets the stricter threshold, and longer gaze that of the longest."""

    impostors: list[Impostors]
    people: int

    @classmethod
    def fit(cls, meetings: Iterable[Meeting]) -> Self:
        numbers: dict[str, int] = defaultdict(lambda: len(numbers))
        found, whole = defaultdict(list), dict[str, float]()
        for meeting in meetings:
            for side in (sides[WHOLE] for sides in (meeting.own, meeting.others) if sides):
                whole |= dict(zip(side.people, side.templates.seconds, strict=True))
            for lengths, scores, *both in meeting.impostors():
                names, people = np.unique(both, return_inverse=True)
                found[lengths].append((scores, np.array([numbers[name] for name in names])[people].reshape(2, -1)))
        longest, impostors = round(np.median(list(whole.values()))), []
        for (enrolled, probe), parts in sorted(found.items()):
            if enrolled != WHOLE or longest > 1.5 * max(probe for _, probe in found):
                scores, people = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
                impostors.append(Impostors.of([longest if enrolled == WHOLE else enrolled, probe], scores, people))
        return cls(impostors, len(whole))

    @property
    def lowest_far(self) -> float:
        return self._finest.lowest_far

    def __call__(self, enrolled: float, probe: float, far: float) -> float | None:
        """A score must exceed it. None if the pairs are too few for that rate, at every length."""
        if far * (1 + 1e-9) < self.lowest_far:
            return None
        return max(self._threshold(each, far) for each in self._around(enrolled, probe))

    @property
    def _finest(self) -> Impostors:
        return min(self.impostors, key=lambda each: (each.lowest_far, -each.pairs))

    def _threshold(self, own: Impostors, far: float) -> float:
        """Long gaze has few pairs. Past them, its threshold rises by as much as that of the length with the most."""
        rise = self._finest.threshold(far) - self._finest.threshold(max(far, own.lowest_far))
        return max(own.threshold(far), own.threshold(max(far, own.lowest_far)) + rise)

    def _around(self, enrolled: float, probe: float) -> list[Impostors]:
        longer, shorter = max(enrolled, probe), min(enrolled, probe)
        firsts = _neighbours(longer, [each.lengths[0] for each in self.impostors])
        rows = [[each for each in self.impostors if each.lengths[0] == first] for first in firsts]
        return [e for row in rows for e in row if e.lengths[1] in _neighbours(shorter, [e.lengths[1] for e in row])]


def far_of_one(far: float, people: int) -> float:
    """The rate for each comparison at which a stranger matches any of `people` with the chance `far`."""
    return -math.expm1(math.log1p(-far) / people)


def _neighbours(seconds: float, lengths: Sequence[int]) -> set[int]:
    if near := {length for length in lengths if abs(seconds - length) <= (1 - NEARLY) * length + 1e-9}:
        return near
    below, above = (
        [length for length in lengths if length < seconds],
        [length for length in lengths if length > seconds],
    )
    return {max(below, default=min(lengths)), min(above, default=max(lengths))}
