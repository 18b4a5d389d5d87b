"""Trains the study's grid, in a run folder for each cell."""

import dataclasses
import functools
import math
import shutil
from collections.abc import Iterator, Sequence

import pandas as pd

from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.common.task import gradient_steps
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.biometrics.identification.evaluation import IdentificationMetrics
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.task import IdentificationTask
from qlayers.biometrics.study.grid import AGGREGATIONS, NETWORKS, PAPER_SIZES, REPEATED, Cell, learning_rates
from qlayers.biometrics.study.results import Result
from qlayers.files.messages import log
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.runs import hosts
from qlayers.runs.folder import RunFolder
from qlayers.runs.job import Job
from qlayers.runs.loop import DivergedError
from qlayers.runs.splitting import Split

_CURVES = ["step", "train_loss", "train_error", "validation_loss", "validation_error", "epoch"]


def _final_cells(chosen: dict[str, Cell], seeds: int, only_mean_gaze: bool) -> Iterator[Cell]:
    yield from chosen.values()
    yield from (dataclasses.replace(chosen[method], pooled=True) for method in AGGREGATIONS)
    if not only_mean_gaze:
        yield from (dataclasses.replace(chosen[method], mean_gaze=True) for method in AGGREGATIONS)
    yield from (dataclasses.replace(chosen[method], repeat=n) for n in range(1, seeds) for method in REPEATED)
    yield from map(Cell, CLASSICAL)


def _is_at_chance(model: Identifier) -> bool:
    return model.validation["validation_loss"] > 0.99 * math.log(len(model.subjects))


@dataclasses.dataclass
class Search:
    job: Job[BiometricsConfig]
    split: Split[Recording]
    searched: dict[Cell, dict] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def only_mean_gaze(self) -> bool:
        return Inputs.choose(self.split.stored, self.job.config).channels == list(MEAN_GAZE)

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """Those to test, all trained. The first is the main one: the quantile network."""
        chosen = {method: self.search(method) for method in NETWORKS}
        final = _final_cells(chosen, self.job.config.study.seeds, self.only_mean_gaze)
        cells = [self.slowed_until_it_learns(cell) if cell.pooled else cell for cell in final]
        for cell in (cell for cell in cells if not self.job_of(cell).folder.holds_model):
            self._model(cell)
        return cells

    def save(self, folder: RunFolder) -> None:
        """Each cell has stored its own model."""

    def job_of(self, cell: Cell) -> Job[BiometricsConfig]:
        return self.job.part(cell.name, cell.config(self.job.config))

    def search(self, method: str) -> Cell:
        """The learning rate at the paper's M, and then M. Only the winner will see the test part."""
        config, size = self.job.config, PAPER_SIZES.get(method, 0)
        size = size and (size if size in config.study.sizes else config.study.sizes[0])
        best = self._best([Cell(method, rate, size) for rate in learning_rates(method, config)])
        if size:
            best = self._best([dataclasses.replace(best, size=size) for size in config.study.sizes])
        self.searched[best]["chosen"] = True
        return best

    def slowed_until_it_learns(self, cell: Cell) -> Cell:
        """A learning rate that was chosen for another network may leave this one at chance."""
        lower = sorted(rate for rate in learning_rates(cell.method, self.job.config) if rate < cell.learning_rate)
        while lower and hosts.of_first(bool(_is_at_chance(self._model(cell)))):
            cell = dataclasses.replace(cell, learning_rate=lower.pop())
        return cell

    def test(self, cell: Cell) -> Result:
        if not (job := self.job_of(cell)).folder.finished:
            IdentificationTask(job).finish(self.split)
        metrics = job.folder.read_json("metrics.json", IdentificationMetrics)
        with job.folder.blaming("metrics.json"):
            errors = pd.DataFrame(metrics["error_by_person"]).rename(columns=int)
            errors[1]  # every table and claim needs it
        return Result(cell, errors, self.curves(cell), self._model(cell).levels, len(self.split.stored.test))

    def curves(self, cell: Cell) -> pd.DataFrame:
        folder = self.job_of(cell).folder
        with folder.blaming("history.csv"):
            steps = gradient_steps(folder.read_history())
            return steps[_CURVES] if cell.method in NETWORKS else steps

    def predictions(self, cell: Cell) -> pd.DataFrame:
        folder = self.job_of(cell).folder
        return folder.read_table("predictions.csv", BiometricsConfig.text_columns).assign(model=cell.name)

    def _best(self, cells: Sequence[Cell]) -> Cell:
        for cell in (cell for cell in cells if cell not in self.searched):
            try:
                scores = hosts.of_first(self._model(cell).validation)  # all hosts must choose alike
            except DivergedError:
                scores = {"validation_error": math.inf, "validation_loss": math.inf}
            self.searched[cell] = dataclasses.asdict(cell) | scores | {"chosen": False}
        return min(cells, key=lambda cell: [self.searched[cell][f"validation_{key}"] for key in ("error", "loss")])

    def _model(self, cell: Cell) -> Identifier:
        job = self.job_of(cell)
        if is_new := not job.folder.holds_model:
            job.start_part(self.job)
        ((_, model),) = IdentificationTask(job).fitted(self.split)
        if is_new:
            shutil.rmtree(job.folder.path / "checkpoints", ignore_errors=True)  # six times the model's size
            log.info("%s: validation error %.3f", cell.name, model.validation["validation_error"])
        return model
