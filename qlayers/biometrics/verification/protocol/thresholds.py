"""The score that impostors exceed at a chosen rate, from the validation people, by the length of both sides."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveInt

from qlayers.biometrics.verification.protocol.pairing import SECONDS
from qlayers.biometrics.verification.protocol.rates import FEWEST_ERRORS, resolves
from qlayers.biometrics.verification.protocol.scoring import Scorer
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.biometrics.verification.protocol.windows import NEARLY

_MOST_SPANS = 1500  # of one length; their pairs grow with the square


@dataclasses.dataclass(frozen=True)
class Impostors:
    """Scores of different people, for gaze of two lengths in seconds. At most `ranks[i]` exceed `scores[i]`."""

    lengths: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]
    pairs: PositiveInt
    ranks: list[int]
    scores: list[float]

    def __post_init__(self) -> None:
        in_order = self.ranks == sorted(self.ranks) and self.scores == sorted(self.scores, reverse=True)
        if self.ranks[:1] != [0] or len(self.ranks) != len(self.scores) or not in_order:
            raise ValueError("the ranks must rise from 0, each with a score, and the scores must fall")

    @classmethod
    def of(cls, lengths: list[int], scores: np.ndarray) -> Self:
        ranks = np.unique(np.geomspace(1, len(scores), 400).round().astype(int)) - 1
        return cls(lengths, len(scores), ranks.tolist(), np.sort(scores)[::-1][ranks].tolist())

    def threshold(self, far: float) -> float:
        return self.scores[int(np.searchsorted(self.ranks, far * self.pairs * (1 + 1e-9), "right")) - 1]


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """Gaze between two of the measured lengths gets the stricter threshold, and longer gaze that of the longest."""

    impostors: list[Impostors]
    people: int

    @classmethod
    def fit(cls, validation: Encoded, scorer: Scorer, seed: int) -> Self:
        """Every span meets all of the other people's, since a user's probe need not match the enrolment's place."""
        sample, rng, sides = validation.sample, np.random.default_rng(seed), {}
        for seconds in SECONDS:
            spans = [span for recording in sample.owned for span in sample.spans(recording, seconds)]
            if spans := [spans[index] for index in rng.permutation(len(spans))[:_MOST_SPANS]]:
                people = np.array([span.recording.subject for span in spans])
                sides[seconds] = people, validation.templates(scorer, [span.windows for span in spans])
        # Enrolment may go on for much longer than any probe, so all of a person's gaze is one more length.
        whole = defaultdict(list)
        for index, window in enumerate(sample.windows):
            whole[window.gaze.subject].append(index)
        everything = validation.templates(scorer, list(whole.values()))
        probes = dict(sides)
        if (longest := round(np.median(everything.seconds))) > 1.5 * max(sides):
            sides[longest] = np.array(list(whole)), everything

        impostors = []
        for enrolled, (first, a) in sides.items():
            for probe, (second, b) in probes.items():
                differ = first[:, None] != second
                counted = np.triu(differ) if enrolled == probe else differ  # a score is the same both ways
                if probe <= enrolled and counted.any():
                    impostors.append(Impostors.of([enrolled, probe], scorer(a, b)[counted]))
        return cls(impostors, len(whole))

    def lowest_far(self, enrolled: float, probe: float) -> float:
        return FEWEST_ERRORS / min(each.pairs for each in self._around(enrolled, probe))

    def __call__(self, enrolled: float, probe: float, far: float) -> float | None:
        """A score must exceed it. None if the validation pairs are too few for that rate."""
        around = self._around(enrolled, probe)
        return max(each.threshold(far) for each in around) if all(resolves(far, e.pairs) for e in around) else None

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
