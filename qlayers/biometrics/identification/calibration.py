"""From a method's scores to probabilities that hold on validation data. The order of the people stays as it is."""

import dataclasses
from typing import Annotated, Self

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field, PositiveFloat
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp
from typing_extensions import TypedDict

FEWEST_TO_COMPARE = 30  # validation recordings; fewer are often all right, and their loss then ranks settings by luck


class Validation(TypedDict):
    """The error, and the cross-entropy after calibration: what settings are chosen by, in this order."""

    validation_error: float
    validation_loss: float


@dataclasses.dataclass(frozen=True)
class Calibration:
    """
    Attributes:
        sharpness: the factor on the scores, or one over the temperature.
        redundancy: how far one person's recordings repeat each other. At 0 their probabilities multiply, and at 1,
            which is assumed if nobody has two validation recordings, their scores are averaged.
    """

    sharpness: PositiveFloat
    redundancy: Annotated[float, Field(ge=0, le=1)] = 1.0

    @classmethod
    def fit(cls, scores: Float[np.ndarray, "recordings people"], people: Int[np.ndarray, " recordings"]) -> Self:
        unit = 1 / (scores.std(1).mean() or 1)
        best = minimize_scalar(lambda log: _loss(scores * unit * np.exp(log), people), bounds=(-5, 6))
        sharpness = float(unit * np.exp(best.x))
        several = np.flatnonzero(np.bincount(people) > 1)
        if not len(several):
            return cls(sharpness)

        def joint_loss(redundancy: float) -> float:
            joined = [cls(sharpness, redundancy).together(scores[people == person]) for person in several]
            return _loss(np.stack(joined), several)

        return cls(sharpness, float(minimize_scalar(joint_loss, bounds=(0, 1)).x))

    def __call__(self, scores: Float[np.ndarray, "*recordings people"]) -> Float[np.ndarray, "*recordings people"]:
        """Log probabilities."""
        return log_softmax(self.sharpness * scores, axis=-1)

    def together(self, scores: Float[np.ndarray, "recordings people"]) -> Float[np.ndarray, " people"]:
        """Log probabilities from several recordings of one person."""
        return self(scores.sum(0) / (1 + (len(scores) - 1) * self.redundancy))


def validation_scores(
    scores: Float[np.ndarray, "recordings people"], people: Int[np.ndarray, " recordings"]
) -> Validation:
    loss = float(validation_losses(scores, people).mean())
    return {"validation_error": float(np.mean(scores.argmax(1) != people)), "validation_loss": loss}


def validation_losses(
    scores: Float[np.ndarray, "recordings people"], people: Int[np.ndarray, " recordings"]
) -> Float[np.ndarray, " recordings"]:
    """The cross-entropy of each recording, after calibration."""
    return -Calibration.fit(scores, people)(scores)[np.arange(len(people)), people]


def _loss(scores: Float[np.ndarray, "n people"], people: Int[np.ndarray, " n"]) -> float:
    """Cross-entropy with Platt's target of (n + 1) / (n + 2), so that n right answers do not claim certainty."""
    log_probabilities, is_own = log_softmax(scores, axis=1), np.eye(scores.shape[1], dtype=bool)[people]
    doubt = 1 / (len(people) + 2)
    others = logsumexp(np.where(is_own, -np.inf, log_probabilities), axis=1)
    return float(-np.mean((1 - doubt) * log_probabilities[is_own] + doubt * others))
