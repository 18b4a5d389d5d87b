"""The people by whom a model judges new gaze: how it should look, and how alike strangers are."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from qlayers.biometrics.verification.encoders.base import Encoder
from qlayers.biometrics.verification.protocol.meetings import Meeting, sides_of
from qlayers.biometrics.verification.protocol.pairing import Sample
from qlayers.biometrics.verification.protocol.quirks import Copies, copies_of
from qlayers.biometrics.verification.protocol.scoring import COHORT, Encoding, Scorer
from qlayers.biometrics.verification.protocol.screening import Screening
from qlayers.biometrics.verification.protocol.trials import Encoded

_MOST_WINDOWS, _MOST_OF_A_RECORDING = 4000, 120
_FOLDS, _MOST_GROUPS = 4, 16
_ENOUGH_FOR_NEAREST = 32  # people; with fewer, the nearest windows are all of one or two
_ROOM_FOR_STRANGERS = 1.5


@dataclasses.dataclass(frozen=True)
class Reference:
    """Their encoded windows, and copies of some with quirks. `order` is a random one of the windows.

    `screening` is fitted on them and on any `others`, who show more of how gaze varies. `discounted` are
    the quirks that two sides may share unnoticed.
    """

    known: Encoded
    people: Int[np.ndarray, " windows"]
    order: Int[np.ndarray, " windows"]
    copies: Copies
    copied: Encoding
    screening: Screening
    discounted: Sequence[int] = ()

    @classmethod
    def of(cls, encoder: Encoder, sample: Sample, seed: int, *others: Encoded) -> Self:
        rng = np.random.default_rng(seed)
        sample = sample.at_most(_MOST_WINDOWS, _MOST_OF_A_RECORDING, rng)
        people = np.unique([window.subject for window in sample.gaze], return_inverse=True)[1]
        copies = copies_of(sample.gaze, rng)
        # An encoder's fit has seen these windows too, but keeps no quantile functions, to save memory.
        known, copied = Encoded(sample, encoder(sample.gaze)), encoder(copies.gaze)
        screening = _screening([known, *others], copies, copied)
        return cls(known, people, rng.permutation(len(people)), copies._replace(gaze=[]), copied, screening)

    def strangest(self, *others: Encoding) -> float:
        known = [each.strangeness for each in (self.known.encoding, *others) if each.strangeness is not None]
        return _ROOM_FOR_STRANGERS * float(np.percentile(np.concatenate(known), 99)) if known else 0.0

    def scorer(
        self,
        encoder: Encoder,
        comparison: str,
        normalise: bool,
        kept: Bool[np.ndarray, " windows"] | None = None,
    ) -> Scorer:
        """With enough people, two who share a quirk too mild to refuse are measured against others who have it."""
        kept = np.ones(len(self.people), bool) if kept is None else kept
        cohort = self.order[kept[self.order]][:COHORT]
        scorer = Scorer.fit(
            self.known.encoding.take(cohort), self.people[cohort], encoder.levels, comparison, normalise
        )
        copied = kept[self.copies.sources]
        by_quirk = (self.copies.kinds == np.array(self.discounted)[:, None]) & copied
        shifts = self.copied.embeddings - self.known.encoding.embeddings[self.copies.sources]
        counts = np.maximum(by_quirk.sum(1, keepdims=True), 1)
        scorer = scorer.discounting(by_quirk @ shifts / counts, self.known.encoding.embeddings[cohort])
        return scorer.widened(self.copied.embeddings[copied]) if self.people.max() >= _ENOUGH_FOR_NEAREST else scorer

    def meetings_by_fold(self, encoder: Encoder, validation: Encoded, normalise: bool, seed: int) -> Iterator[Meeting]:
        """Training people as strangers: a fold at a time is left out of the metric and of the cohort.

        They meet each other and the validation people. That the networks have seen them makes little difference.
        """
        days, folds = np.array([each.day for each in self.known.sample.gaze]), self.people % _FOLDS
        for kept in (folds != fold for fold in np.unique(folds)):
            if len(set(self.people[kept])) < 2:
                continue
            embed = encoder.relearned(self.known.encoding.measurable[kept], self.people[kept], days[kept])
            if embed is None:
                return
            known, strangers = (Encoded(each.sample, embed(each.encoding)) for each in (self.known, validation))
            without = dataclasses.replace(self, known=known, copied=embed(self.copied))
            scorer = without.scorer(encoder, "cosine", normalise, kept=kept)
            own = sides_of(known, scorer, seed, ~kept)
            yield from (Meeting(scorer, own), Meeting(scorer, own, sides_of(strangers, scorer, seed)))

    def meetings_in_pairs(self, encoder: Encoder, comparison: str, seed: int) -> Iterator[Meeting]:
        """For a few people: every two meet under a cohort of all the others. Of many, groups do so."""
        groups = self.people % _MOST_GROUPS
        for one, other in itertools.combinations_with_replacement(np.unique(groups), 2):
            kept = (groups != one) & (groups != other)
            scorer = self.scorer(encoder, comparison, True, kept=kept)
            own, others = (sides_of(self.known, scorer, seed, groups == each) for each in (one, other))
            yield Meeting(scorer, own, None if one == other else others)


def _screening(groups: list[Encoded], copies: Copies, copied: Encoding) -> Screening:
    """The copies are of the first group's windows."""
    subjects, recordings = list[str](), []
    for each in groups:
        recordings += [[len(subjects) + window for window in own] for own in each.sample.owned.values() if own]
        subjects += [window.subject for window in each.sample.gaze]
    features = np.concatenate([each.encoding.measurable for each in groups])
    return Screening.fit(features, np.unique(subjects, return_inverse=True)[1], recordings, copies, copied.measurable)
