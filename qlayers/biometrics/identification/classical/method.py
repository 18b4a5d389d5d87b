"""What the classical methods share: the choice of settings on validation data, and storage."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.calibration import validation_scores
from qlayers.gaze.recording import Recording
from qlayers.runs.checkpoints import restore_arrays, save_arrays

Settings = dict[str, float]


@dataclasses.dataclass(frozen=True)
class ClassicalMethod(abc.ABC):
    """A subclass's fields are its fitted arrays."""

    @classmethod
    @abc.abstractmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        """The method, fitted with each of the settings that it may have."""

    @abc.abstractmethod
    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        """Higher for a likelier person. The scores of several recordings add up."""

    def scores(self, recordings: Iterable[Recording]) -> Float[np.ndarray, "recordings people"]:
        return np.stack([self.score(recording) for recording in recordings])

    @classmethod
    def fit(cls, training: Labelled, validation: Labelled, seed: int) -> tuple[Self, pd.DataFrame]:
        """The best candidate, and a row for each, the best first."""
        tried = [
            ({**settings, **validation_scores(method.scores(validation.recordings), validation.people)}, method)
            for settings, method in cls.candidates(training, validation, seed)
        ]
        tried.sort(key=lambda each: (each[0]["validation_error"], each[0]["validation_loss"]))
        return tried[0][1], pd.DataFrame([row for row, _ in tried])

    def save(self, folder: Path) -> None:
        save_arrays(folder, self)

    @classmethod
    def restore(cls, folder: Path) -> Self:
        return restore_arrays(folder, cls)
