"""What the classical methods share: the choice of settings on validation data, and storage."""

import abc
import dataclasses
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.biometrics.calibration import validation_scores
from qlayers.biometrics.labelled import Labelled
from qlayers.files.errors import InputError
from qlayers.gaze.recording import Recording

Settings = dict[str, float]


@dataclasses.dataclass(frozen=True)
class ClassicalMethod(abc.ABC):
    """A subclass's fields are its fitted arrays."""

    needs_events: ClassVar[bool] = True

    @classmethod
    @abc.abstractmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        """The method, fitted with each of the settings that it may have."""

    @abc.abstractmethod
    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        """Higher for a likelier person. The scores of several recordings add up."""

    def scores(self, recordings: Sequence[Recording]) -> Float[np.ndarray, "recordings people"]:
        return np.stack([self.score(recording) for recording in recordings])

    @classmethod
    def fit(cls, training: Labelled, validation: Labelled, seed: int) -> tuple[Self, pd.DataFrame]:
        """The best candidate, and a row for each, the best first."""
        tried = [
            (settings | validation_scores(method.scores(validation.recordings), validation.people), method)
            for settings, method in cls.candidates(training, validation, seed)
        ]
        tried.sort(key=lambda each: (each[0]["validation_error"], each[0]["validation_loss"]))
        return tried[0][1], pd.DataFrame([row for row, _ in tried])

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        np.savez_compressed(folder / "arrays.npz", **vars(self))

    @classmethod
    def restore(cls, folder: Path) -> Self:
        try:
            with np.load(folder / "arrays.npz", allow_pickle=False) as arrays:
                return cls(**arrays)
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            message = "the stored model is missing or damaged. Copy the whole run folder again."
            raise InputError(message, folder) from error
