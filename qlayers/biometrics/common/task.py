"""The steps that identification and verification share."""

import abc
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from qlayers.biometrics.common.idle_fields import ignores
from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.config import BiometricsConfig
from qlayers.files.messages import note, warn
from qlayers.files.sections import flag_of
from qlayers.gaze.loading.datasets import require_subjects
from qlayers.gaze.loading.description import describe, show
from qlayers.gaze.loading.given import read_given
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.simulator import as_visits, simulate_dataset
from qlayers.runs.run import Model
from qlayers.runs.splitting import Sizes, Split
from qlayers.runs.task import Metrics, Task


class PeopleMetrics(Metrics):
    people: int
    people_left_out: int
    recordings: Sizes
    recordings_not_in_splits: int


class PeopleTask(Task[BiometricsConfig, Recording, Model]):
    config_type = BiometricsConfig

    @abc.abstractmethod
    def split_people(self, dataset: Dataset) -> Split[Recording]: ...

    def read(self) -> Dataset:
        for field in (field for field in self.job.overridden if ignores(self.config, field)):
            warn(f"{flag_of(field)} has no effect with this method and these settings.")
        if self.job.data is None:
            dataset = simulate_dataset(**self.config.simulator.model_dump(), seed=self.config.seed)
            dataset = as_visits(dataset) if self.config.verifies else dataset
        else:
            dataset = read_given(self.job.data, self.config, labelled=True, cached=True)
        self.job.folder = dataclasses.replace(self.job.folder, simulated=dataset.simulated)
        note(describe(dataset))
        return dataset

    def show(self, data: Dataset, picture: Path | None) -> None:
        show(data, picture)

    def split(self, data: Dataset) -> Split[Recording]:
        """Also makes sure that the recordings suit the method."""
        require_subjects(data)
        split = self.split_people(data)
        for fold in split.folds:
            inputs = Inputs.choose(fold, self.config)
        inputs.note_resampling(split.stored.items)
        return split

    def contents(self, data: Dataset) -> Iterator[tuple[str, bytes]]:
        return ((e.path, f"{e.subject}:{e.day}:{e.rate}:{e.digest}".encode()) for e in data.recordings)

    def checkpoints(self, split: Split[Recording], number: int) -> Path:
        folder = super().checkpoints(split, number)
        return folder if split.cross_validates else folder.parent

    def stored_history(self) -> pd.DataFrame:
        """That of the stored model alone."""
        history = self.job.folder.read_history()
        return history[history["fold"] == ""].drop(columns="fold") if "fold" in history else history


def gradient_steps(history: pd.DataFrame) -> pd.DataFrame:
    return history.dropna(subset="step") if "step" in history else history[:0]
