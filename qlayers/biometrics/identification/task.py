"""Identification by one method as a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from qlayers.biometrics.common.task import PeopleTask
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.evaluation import Evaluation, IdentificationMetrics, headlines
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.report import TITLE, result_sections, training_sections
from qlayers.biometrics.identification.splitting import split_dataset, validates_on_ends
from qlayers.gaze.recording import Dataset, Recording
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split


class IdentificationTask(PeopleTask[Identifier]):
    metrics_type = IdentificationMetrics

    def split_people(self, dataset: Dataset) -> Split[Recording]:
        return split_dataset(dataset, self.job.splits, self.config.inputs, self.config.seed)

    def fit(self, fold: Fold[Recording], fitting: Fitting) -> tuple[Identifier, pd.DataFrame]:
        return Identifier.fit(fold, self.config, fitting)

    def test(self, model: Identifier, fold: Fold[Recording]) -> Evaluation:
        return Evaluation.of(model, fold.test, self.config.seed)

    def report(self, tested: Sequence[Evaluation], model: Identifier, split: Split[Recording]) -> Report:
        by_fold = {fold.name: each for fold, each in zip(split.folds, tested, strict=False)}
        evaluation = Evaluation.pooled(by_fold) if split.cross_validates else tested[0]
        on_ends = validates_on_ends(split.stored)
        metrics = evaluation.metrics() | {
            "validation_error": model.validation["validation_error"],
            "validates_on_ends": on_ends,
            "recordings": split.sizes(),
            **split.left_out,
        }
        training = training_sections(model, self.config.network, self.stored_history(), on_ends)
        sections = [*result_sections(evaluation, on_ends), *training]
        return Report(f"{TITLE}: {self.job.recipe}", metrics, evaluation.predictions, sections)

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        return headlines(metrics)

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Identifier:
        return Identifier.restore(folder, config)
