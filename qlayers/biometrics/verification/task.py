"""The verification of new people as a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from qlayers.biometrics.common.task import PeopleTask
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.verification.evaluation import Evaluation, Scored, VerificationMetrics, headlines
from qlayers.biometrics.verification.report import TITLE, result_sections, training_sections
from qlayers.biometrics.verification.splitting import split_by_person
from qlayers.biometrics.verification.verifier import Verifier, refuse_slower
from qlayers.files.errors import InputError, NotTrainableError
from qlayers.gaze.recording import Dataset, Recording
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split
from qlayers.runs.task import Task


class VerificationTask(PeopleTask[Verifier]):
    metrics_type = VerificationMetrics

    @classmethod
    def for_config(cls, config: BiometricsConfig) -> type[Task]:
        if not config.verifies:
            cure = "Use predict, or train with --config verify."
            raise InputError(f"this model knows only the people that it was trained on. {cure}", "--model")
        return cls

    def split_people(self, dataset: Dataset) -> Split[Recording]:
        split = split_by_person(dataset, self.job.splits, self.config.inputs, self.config.seed)
        refuse_slower(split.stored.items, self.config.inputs.rate, NotTrainableError)
        return split

    def fit(self, fold: Fold[Recording], fitting: Fitting) -> tuple[Verifier, pd.DataFrame]:
        return Verifier.fit(fold, self.config, fitting)

    def test(self, model: Verifier, fold: Fold[Recording]) -> Scored:
        return Scored.of(model, model.sample(fold.test), fold.name)

    def report(self, tested: Sequence[Scored], model: Verifier, split: Split[Recording]) -> Report:
        model.warn_of_few_people()
        evaluation = Evaluation.of(tested, self.config.seed)
        metrics = evaluation.metrics() | {
            "validation": model.comparisons,
            "recordings": split.sizes(),
            **split.left_out,
        }
        sections = [*result_sections(evaluation), *training_sections(model, self.stored_history())]
        return Report(f"{TITLE}: {self.job.recipe}", metrics, evaluation.pairs, sections)

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        return headlines(metrics)

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        return ". ".join(headlines(metrics))

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Verifier:
        return Verifier.restore(folder, config)
