"""A model's test on labelled recordings: its figures and its predictions."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from pydantic import Field, PositiveInt

from qlayers.biometrics.common.task import PeopleMetrics
from qlayers.biometrics.identification.errors import Estimate, errors_by_person, estimates_in
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.sittings import notice
from qlayers.files.errors import counted, only_if
from qlayers.files.messages import note
from qlayers.gaze.recording import Recording

Rate = Annotated[float, Field(ge=0, le=1)]


class IdentificationMetrics(PeopleMetrics):
    """The first four are by N."""

    identification_error: Annotated[dict[str, Rate], Field(min_length=1)]
    standard_error: dict[str, Rate | None]
    people_tested: dict[str, PositiveInt]
    error_by_person: dict[str, dict[str, Rate]]
    chance_error: float
    mean_probability: float
    share_right: float
    validation_error: float
    validates_on_ends: bool


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`shared_sitting` has the reasons why training and test may share one."""

    subjects: list[str]
    errors: dict[int, dict[str, float]]
    predictions: pd.DataFrame
    shared_sitting: frozenset[str] = frozenset()

    @classmethod
    def of(cls, model: Identifier, recordings: Sequence[Recording], seed: int) -> Self:
        scores, people = model.log_probabilities(recordings), model.people_of(recordings)
        errors = {
            count: {model.subjects[person]: error for person, error in own.items()}
            for count, own in errors_by_person(scores, people, seed).items()
        }
        columns = ("path", "start", "end", "stimulus", "subject")
        predictions = pd.DataFrame({name: [getattr(each, name) for each in recordings] for name in columns}).assign(
            predicted_subject=[model.subjects[person] for person in scores.argmax(1)],
            probability=np.exp(scores.max(1)),
            rank_of_subject=[_rank(row, person) for row, person in zip(scores, people, strict=True)],
        )
        if shared := frozenset(filter(None, map(model.why_sitting_is_shared, recordings))):
            note(notice(shared))
        return cls(model.subjects, errors, predictions, shared)

    @classmethod
    def pooled(cls, folds: Mapping[str, Self]) -> Self:
        """A person's error is their mean over the folds. No draw mixes the answers of two folds' models."""
        errors = {}
        for count in sorted({count for each in folds.values() for count in each.errors}):
            by_fold = pd.DataFrame([each.errors.get(count, {}) for each in folds.values()])
            errors[count] = by_fold.mean().sort_index().to_dict()
        predictions = pd.concat([each.predictions.assign(fold=name) for name, each in folds.items()], ignore_index=True)
        shared = frozenset(reason for each in folds.values() for reason in each.shared_sitting)
        return cls(next(iter(folds.values())).subjects, errors, predictions, shared)

    def metrics(self) -> dict[str, Any]:
        estimates = {str(count): Estimate.over(own.values()) for count, own in self.errors.items()}
        return {
            "identification_error": {count: each.error for count, each in estimates.items()},
            "standard_error": {count: each.standard_error for count, each in estimates.items()},
            "people_tested": {count: each.people for count, each in estimates.items()},
            "chance_error": 1 - 1 / len(self.subjects),
            "people": len(self.subjects),
            "mean_probability": self.predictions["probability"].mean(),
            "share_right": (self.predictions["rank_of_subject"] == 1).mean(),
            "error_by_person": {str(count): own for count, own in self.errors.items()},
        }


def _rank(scores: Float[np.ndarray, " people"], person: int) -> int:
    """From 1. Of people with the same score, the earlier comes first."""
    return 1 + int((scores[:person] >= scores[person]).sum() + (scores[person:] > scores[person]).sum())


def headlines(metrics: Mapping[str, Any]) -> list[str]:
    """A sentence for each number of test recordings."""
    among = f"among {metrics['people']}{only_if(metrics['simulated'], ' simulated')} people"
    return [
        f"Identification error from {counted(count, 'test recording')}: {each.error:.3f} "
        f"(95% interval {each.interval}), {among}"
        for count, each in estimates_in(metrics).items()
    ]
