"""Tells whether a recording has a quirk that the model's own gaze lacks."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float, Int

from qlayers.biometrics.verification.protocol.quirks import HARMLESS, QUIRKS, Copies

_FOLDS = 4
_SHRINKAGE, _HARMLESS_WEIGHT = 0.05, 5
_PASSING, _ROOM = 0.995, 1.25  # a limit leaves room past nearly all known recordings
_ROOM_FOR_ONE_WINDOW = 0.25  # single windows have longer tails than their means
_STRONGEST = 1.5  # a copy at full strength, in units of the mean change
_USUAL_WINDOWS = 4
_Features = Float[np.ndarray, "windows features"]


@dataclasses.dataclass(frozen=True)
class Screening:
    """For each quirk, the linear measure of a window's features that it moves most, beside how people vary.

    Attributes:
        between: each measure's variance between recordings.
        within: and between the windows of one. A long recording averages that out, and so is judged more finely.
        limits: how many deviations a recording's mean may lie from the usual.
    """

    centre: Float[np.ndarray, " features"]
    measures: Float[np.ndarray, "features quirks"]
    between: Float[np.ndarray, " quirks"]
    within: Float[np.ndarray, " quirks"]
    limits: Float[np.ndarray, " quirks"]

    @classmethod
    def fit(
        cls,
        features: _Features,
        people: Int[np.ndarray, " windows"],
        recordings: Sequence[Sequence[int]],
        copies: Copies,
        copied: Float[np.ndarray, "copies features"],
    ) -> Self:
        """The variances and limits come from people who had no part in the measures that were taken of them."""
        by_kind = (copies.kinds == np.arange(len(QUIRKS))[:, None]) * copies.strengths
        changes = copied - features[copies.sources]

        def fitted(kept: Bool[np.ndarray, " windows"]) -> tuple[np.ndarray, np.ndarray]:
            weights = by_kind * kept[copies.sources]
            by_quirk = weights @ changes / (weights.sum(1, keepdims=True) + 1e-9)
            return _measures(features[kept], by_quirk, changes[(copies.kinds == HARMLESS) & kept[copies.sources]])

        taken, folds = np.zeros((len(features), len(QUIRKS))), people % _FOLDS
        for fold in np.unique(folds):
            centre, measures = fitted(folds != fold)
            taken[folds == fold] = (features[folds == fold] - centre) @ measures
        counts, means = np.array(list(map(len, recordings))), np.stack([taken[own].mean(0) for own in recordings])
        within = np.sum([len(own) * taken[own].var(0) for own in recordings], 0) / max(1, (counts - 1).sum())
        of_means = np.square(means).mean(0)
        between = np.maximum(of_means - within * np.mean(1 / counts), 0.1 * of_means + 1e-9)
        farthest = np.quantile(np.abs(means) / np.sqrt(between + within / counts[:, None]), _PASSING, axis=0)
        least = [quirk.least_limit for quirk in QUIRKS]
        limits = np.maximum(least, _ROOM * farthest) * (1 + 8 / len(set(people)))  # few show little of it
        return cls(*fitted(np.ones(len(features), bool)), between, within, limits)

    @property
    def unnoticed(self) -> list[int]:
        """The quirks that pass even at full strength, because people differ as much by themselves."""
        passing = self.limits * np.sqrt(self.between + self.within / _USUAL_WINDOWS)
        return np.flatnonzero(passing > _STRONGEST).tolist()

    def quirk_of(self, features: _Features) -> str | None:
        """In what one recording's windows differ most, if that is past the limit."""
        mean = (features.mean(0) - self.centre) @ self.measures
        limits = self.limits * (1 + _ROOM_FOR_ONE_WINDOW / len(features))
        excess = np.abs(mean) / np.sqrt(self.between + self.within / len(features)) / limits
        return None if excess.max() <= 1 else QUIRKS[int(excess.argmax())].sign


def _measures(
    features: _Features, changes: Float[np.ndarray, "quirks features"], harmless: Float[np.ndarray, "copies features"]
) -> tuple[Float[np.ndarray, " features"], Float[np.ndarray, "features quirks"]]:
    """Fisher's discriminant of each change, in units of that change. The `harmless` ones count as usual variation."""
    centre, spread = features.mean(0), features.std(0) + 1e-3
    scaled, changes = (features - centre) / spread, (changes / spread).T
    ignored = _HARMLESS_WEIGHT * harmless / spread / np.float32(max(1, len(harmless)) ** 0.5)
    varying = np.concatenate([scaled / np.float32(len(scaled) ** 0.5), ignored])
    correlations = (1 - _SHRINKAGE) * (varying.T @ varying) + _SHRINKAGE * np.eye(len(centre))
    measures = scipy.linalg.solve(correlations, changes, assume_a="pos")
    return centre, (measures / ((changes * measures).sum(0) + 1e-9) / spread[:, None]).astype(np.float32)
