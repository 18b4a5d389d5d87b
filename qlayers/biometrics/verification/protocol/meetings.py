"""Every span of some people against every span of the others, at each length."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from qlayers.biometrics.verification.protocol.pairing import SECONDS
from qlayers.biometrics.verification.protocol.scoring import Scorer, Templates
from qlayers.biometrics.verification.protocol.trials import Encoded

WHOLE = 10**9  # stands for the length of all of a person's gaze
_MOST_SPANS = 1500  # of one length; their pairs grow with the square


class Side(NamedTuple):
    """Spans of one length: whose they are, the first window of each, and their templates."""

    people: np.ndarray
    windows: Int[np.ndarray, " spans"]
    templates: Templates


def sides_of(
    encoded: Encoded, scorer: Scorer, seed: int, chosen: Bool[np.ndarray, " windows"] | None = None
) -> dict[int, Side]:
    """By length. Enrolment may go on for much longer than any probe, so all of a person's gaze is one more."""
    sample, rng = encoded.sample, np.random.default_rng(seed)
    recordings = [each for each, own in sample.owned.items() if own and (chosen is None or chosen[own[0]])]
    groups = {each: [span.windows for one in recordings for span in sample.spans(one, each)] for each in SECONDS}
    groups = {each: [own[index] for index in rng.permutation(len(own))[:_MOST_SPANS]] for each, own in groups.items()}
    whole = defaultdict[str, list[int]](list)
    for recording in recordings:
        whole[recording.subject] += sample.owned[recording]
    sides = {}
    for seconds, own in (groups | {WHOLE: list(whole.values())}).items():
        if firsts := [windows[0] for windows in own]:
            people = np.array([sample.gaze[first].subject for first in firsts])
            sides[seconds] = Side(people, np.array(firsts), encoded.templates(scorer, own))
    return sides


class Meeting(NamedTuple):
    """People who are new to `scorer`. They meet the `others`, or without those, each other."""

    scorer: Scorer
    own: dict[int, Side]
    others: dict[int, Side] | None = None

    def impostors(self) -> Iterator[tuple[tuple[int, int], Float[np.ndarray, " pairs"], np.ndarray, np.ndarray]]:
        """The lengths, the scores and both people. Every span meets all, since a user's probe may be of any place."""
        ways = [(self.own, self.own)] if self.others is None else [(self.own, self.others), (self.others, self.own)]
        for is_way_back, (enrolling, probing) in enumerate(ways):
            for enrolled, a in enrolling.items():
                for probe, b in probing.items():
                    if probe > enrolled or probe == WHOLE or (is_way_back and probe == enrolled):
                        continue  # a score is the same both ways
                    differ = a.people[:, None] != b.people
                    rows, columns = np.nonzero(np.triu(differ) if a is b else differ)
                    if len(rows):
                        scores = self.scorer(a.templates, b.templates)[rows, columns]
                        yield (enrolled, probe), scores, a.people[rows], b.people[columns]
