"""Scores the pairs of the protocol."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from qlayers.biometrics.verification.protocol.pairing import Round, Sample, Span
from qlayers.biometrics.verification.protocol.rates import Curve, Trials, d_prime
from qlayers.biometrics.verification.protocol.scoring import Encoding, Scorer, Templates
from qlayers.biometrics.verification.protocol.windows import WINDOW


@dataclasses.dataclass(frozen=True)
class Encoded:
    sample: Sample
    encoding: Encoding

    def templates(self, scorer: Scorer, groups: Sequence[Sequence[int]]) -> Templates:
        return scorer.templates(self.encoding, np.array([window.seconds for window in self.sample.windows]), groups)

    def pairs(self, scorer: Scorer, rounds: Sequence[Round]) -> pd.DataFrame:
        """A row for each probe and enrolment that meet."""
        return pd.concat(self._tables(scorer, rounds), ignore_index=True)

    def summary(self, scorer: Scorer, seconds: int = WINDOW) -> dict[str, float]:
        """Over both conditions. Settings are chosen on single windows, which give the most pairs."""
        trials = trials_of(self.pairs(scorer, self.sample.rounds_at(seconds)))
        return {"validation_eer": Curve.of(trials).eer, "validation_d_prime": d_prime(trials)}

    def _tables(self, scorer: Scorer, rounds: Sequence[Round]) -> Iterator[pd.DataFrame]:
        spans = [span for each in rounds for side in each for span in side]
        templates, first = self.templates(scorer, [span.windows for span in spans]), 0
        for enrolments, probes in rounds:
            middle, last = first + len(enrolments), first + len(enrolments) + len(probes)
            enrolled, probing = (
                Templates(*(each[a:b] for each in templates)) for a, b in ((first, middle), (middle, last))
            )
            table = _described(probes).assign(probe=range(middle, last))
            table = table.merge(pd.DataFrame({"enrolled_subject": _described(enrolments)["subject"]}), how="cross")
            yield table.assign(score=scorer(probing, enrolled).ravel())
            first = last


def trials_of(pairs: pd.DataFrame) -> Trials:
    people = pd.factorize(pd.concat([pairs["enrolled_subject"], pairs["subject"]]), sort=True)[0].reshape(2, -1)
    return Trials(pairs["score"].to_numpy(), people[0], people[1], pairs["probe"].to_numpy())


def _described(spans: Sequence[Span]) -> pd.DataFrame:
    rows = [(span.recording.path, span.place + 1, span.recording.subject) for span in spans]
    return pd.DataFrame(rows, columns=["path", "span", "subject"])
