"""The paper's study as a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from typing_extensions import TypedDict

from qlayers.biometrics.common.aggregation import initial_levels
from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.common.task import PeopleTask
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.biometrics.identification.evaluation import IdentificationMetrics
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.biometrics.study.claims import judge_claims
from qlayers.biometrics.study.grid import NETWORKS, Cell, describe_budget
from qlayers.biometrics.study.report import report_sections
from qlayers.biometrics.study.results import Results
from qlayers.biometrics.study.search import Search
from qlayers.files.errors import NotTrainableError, only_if
from qlayers.files.messages import log
from qlayers.files.tables import place_of
from qlayers.gaze.recording import Dataset, Recording
from qlayers.runs.folder import PartName, RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import resolve_config
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split


class _Claim(TypedDict):
    statement: str
    verdict: str
    differences: list[dict[str, str | float]]


class StudyMetrics(IdentificationMetrics):
    main: PartName
    methods: dict[str, dict[str, float]]
    claims: list[_Claim]


class StudyTask(PeopleTask[Any]):
    """It fits a `Search`, and the model of its run is the quantile network."""

    metrics_type = StudyMetrics

    def split_people(self, dataset: Dataset) -> Split[Recording]:
        self._split = split_dataset(dataset, self.job.splits, self.config.inputs, self.config.seed)
        if self._split.cross_validates:
            raise NotTrainableError(
                "the study chooses its settings once, on data that it never tests, so it takes no folds. Give a split "
                "column of train, validation and test, or cross-validate one method.",
                place_of(self.job.splits),
            )
        for method in CLASSICAL:  # one that the data does not suit stops the study now, and not after an hour
            Inputs.choose(self._split.stored, Cell(method).config(self.config))
        return self._split

    def fit(self, fold: Fold[Recording], fitting: Fitting) -> tuple[Search, pd.DataFrame]:
        log.info("%s", describe_budget(self.config))
        search = Search(self.job, self._split)
        return search, pd.concat(search.curves(e).assign(model=e.name) for e in search.cells if e.method in NETWORKS)

    def test(self, model: Search, fold: Fold[Recording]) -> Results:
        return Results(list(map(model.test, model.cells)), pd.DataFrame(model.searched.values()), model.only_mean_gaze)

    def report(self, tested: Sequence[Results], model: Search, split: Split[Recording]) -> Report:
        (results,), main = tested, model.job_of(model.cells[0])
        claims = judge_claims(results, initial_levels(main.config.network))
        metrics = {
            **main.folder.read_json("metrics.json", IdentificationMetrics),
            "main": main.recipe,
            "methods": {each.cell.name: each.errors.mean().rename(str).to_dict() for each in results.tested},
            "claims": [each._asdict() | {"differences": [e._asdict() for e in each.differences]} for each in claims],
        }
        predictions, sections = map(model.predictions, model.cells), report_sections(results, claims, self.config)
        return Report("The quantile paper's study", metrics, pd.concat(predictions), sections)

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        on = only_if(metrics["simulated"], " on simulated data")
        return [f"{claim['statement']}: {claim['verdict']}{on}" for claim in metrics["claims"]]

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        verdicts = pd.Series([claim["verdict"] for claim in metrics["claims"]]).value_counts()
        return (
            f"Among {metrics['people']}{only_if(metrics['simulated'], ' simulated')} people, the paper's "
            f"{verdicts.sum()} claims: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.items())}."
        )

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Identifier:
        main = folder.part(folder.read_json("metrics.json", StudyMetrics)["main"])
        with main.blaming("model.json"):
            return Identifier.restore(main, resolve_config(BiometricsConfig, main.config_file, {}))
