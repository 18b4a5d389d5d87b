"""What a task supplies, and the one order in which its steps run: read, split, fit, test, report."""

import abc
import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic

import pandas as pd
from typing_extensions import TypedDict

from qlayers.files.errors import InputError, NotTrainableError, only_if
from qlayers.files.messages import log, note, noting
from qlayers.files.paths import PathLike, given_path
from qlayers.files.tables import TableLike
from qlayers.runs.folder import TRACES, RunFolder
from qlayers.runs.job import Job, running
from qlayers.runs.loop import Fitting, History
from qlayers.runs.planning import plan_job
from qlayers.runs.recipes import Config, resolve_config
from qlayers.runs.report import Report
from qlayers.runs.run import Model, Run
from qlayers.runs.splitting import Fold, Item, Split


class Metrics(TypedDict):
    """What every `metrics.json` holds. A task adds its own keys."""

    simulated: bool
    notes: list[str]


class Task(abc.ABC, Generic[Config, Item, Model]):
    """A subclass supplies the abstract methods. Its `train`, `check` and `load` are then the task's public functions.

    The steps speak through `files.messages`, and what they note goes into the report.
    """

    config_type: ClassVar[Any]
    metrics_type: ClassVar[Any] = Metrics

    def __init__(self, job: Job[Config]) -> None:
        self.job, self.config = job, job.config

    @abc.abstractmethod
    def read(self) -> Any:
        """The data in `job.data`, or simulated data if that is None."""

    @abc.abstractmethod
    def split(self, data: Any) -> Split[Item]:
        """By `job.splits`, or by the seed. The last check of the input: nothing is written before it has passed."""

    @abc.abstractmethod
    def contents(self, data: Any) -> Iterable[tuple[str, bytes]]:
        """The data in named pieces, by which a resumed run knows it again."""

    @abc.abstractmethod
    def fit(self, fold: Fold[Item], fitting: Fitting) -> tuple[Model, pd.DataFrame]:
        """A model that has not seen `fold.test`, and the history of its training."""

    @abc.abstractmethod
    def test(self, model: Model, fold: Fold[Item]) -> Any:
        """What `report` needs to know of one fold."""

    @abc.abstractmethod
    def report(self, tested: Sequence[Any], model: Model, split: Split[Item]) -> Report:
        """`model` is the one that is stored."""

    @classmethod
    @abc.abstractmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        """The result, in lines."""

    @classmethod
    @abc.abstractmethod
    def restore(cls, folder: RunFolder, config: Config) -> Model:
        """What the model's `save(folder)` stored. That writes `model.json` last."""

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        return cls.summary(metrics)[0]

    @classmethod
    def log_summary(cls, metrics: Mapping[str, Any]) -> None:
        for line in cls.summary(metrics):
            log.info("%s", line)

    @classmethod
    def for_config(cls, config: Config) -> "type[Task]":
        """Lets one config choose among several tasks."""
        return cls

    def show(self, data: Any, picture: Path | None) -> None:
        """What `check` adds to the notes of `read`."""
        if picture is not None:
            note("Only gaze has traces to draw, so --out is not used.")

    def checkpoints(self, split: Split[Item], number: int) -> Path:
        return self.job.folder.path / "checkpoints" / f"fit-{number}"

    @classmethod
    def train(
        cls,
        config: PathLike | None = None,
        data: Any = None,
        *,
        splits: TableLike | None = None,
        settings: Mapping[str, Any] | None = None,
        out: PathLike | None = None,
        resume: bool = False,
        overwrite: bool = False,
    ) -> Run[Config, Model]:
        """Fits a model, tests it, and writes a run folder. Bad input raises `InputError` before any training.

        Args:
            config: a recipe's name or a TOML file. Left out, it is the task's default recipe.
            data: a path or a DataFrame. Gaze may also be `Recording`s, or a list of all three. Left out, the data
                is simulated.
            splits: a CSV or a DataFrame with a `split` column, or with `fold` to cross-validate. Left out, the split
                is seeded.
            settings: config fields to override, such as `{"seed": 1, "training.steps": 500}`.
            out: the run folder. The default is a new one in `runs/`.
            resume: go on from the latest checkpoints in `out`. What was given in memory must be given again.
            overwrite: replace the run in `out`.
        """
        plan = functools.partial(plan_job, cls.config_type, config, data, splits=splits, settings=settings)
        with noting(), running(plan, out=out, resume=resume, overwrite=overwrite) as job:
            task = cls.for_config(job.config)(job)
            note(*job.heading())
            split = task.split(read := task.read())
            job.start(task.contents(read), split.table)
            log.info("Run folder: %s", job.folder.path)
            if not job.folder.finished:
                task.finish(split)
            run = cls.load(job.folder.path)
        task.log_summary(run.metrics)
        return run

    @classmethod
    def check(
        cls,
        config: PathLike | None = None,
        data: Any = None,
        *,
        splits: TableLike | None = None,
        settings: Mapping[str, Any] | None = None,
        out: PathLike | None = None,
    ) -> str:
        """Reads what `train` would, and describes it, with what training would still need.

        It writes nothing but, given gaze and the folder `out`, a picture of the traces there.
        """
        picture = None if out is None else given_path(out, "--out") / TRACES
        if picture is not None and picture.parent.exists() and not picture.parent.is_dir():
            raise InputError("with --check this must be a folder, new or not, to draw the traces in.", "--out")
        job = plan_job(cls.config_type, config, data, splits=splits, settings=settings)
        with noting(quiet=True) as notes:
            task = cls.for_config(job.config)(job)
            note(*job.heading())
            task.show(read := task.read(), picture)
            try:
                task.split(read)
                note("Ready to train.")
            except NotTrainableError as need:
                note(f"Every file was read, but training would stop: {need}")
        return "\n".join(notes)

    @classmethod
    def load(cls, run: PathLike) -> Run[Config, Model]:
        """Opens a finished run folder, wherever it has been moved."""
        folder = RunFolder(given_path(run, "--model"))
        folder.record()
        config = resolve_config(cls.config_type, folder.config_file, {})
        if not folder.finished:
            raise InputError("this run has not finished. Finish it with --resume.", folder.path)
        task = cls.for_config(config)
        metrics = folder.read_json("metrics.json", task.metrics_type)
        with folder.blaming("metrics.json"):
            task.summary(metrics)  # its parts must also fit each other
        with folder.blaming("model.json"):
            return Run(folder.path, config, task.restore(folder, config), metrics)

    @classmethod
    def opened(cls, run: PathLike | Run) -> Run[Config, Model]:
        """A run of another task is opened again from its folder, which gives the error that names both tasks."""
        if not isinstance(run, Run):
            return cls.load(run)
        if not isinstance(run.config, cls.config_type):
            return cls.load(run.path)
        cls.for_config(run.config)  # which may refuse it
        return run

    def fitted(self, split: Split[Item]) -> Iterable[tuple[Fold[Item], Model]]:
        """Each fold with its model, one at a time. Writes the history as it grows, and stores the last model."""
        folder, earlier = self.job.folder, list[pd.DataFrame]()
        if folder.holds_model and not split.cross_validates:
            with folder.blaming("model.json"):
                model = self.restore(folder, self.config)
            yield split.stored, model
            return

        def write(history: History | pd.DataFrame) -> pd.DataFrame:
            table = pd.DataFrame(history)
            table = table.assign(fold=fold.name) if split.cross_validates else table
            folder.write_table("history.csv", pd.concat([*earlier, table]))
            return table

        for number, fold in enumerate(split.folds):
            label = self.job.recipe + only_if(fold.name, f", fold {fold.name}")
            label += only_if(folder.simulated, " on simulated data")
            model, history = self.fit(fold, Fitting(self.checkpoints(split, number), label, write))
            earlier.append(write(history))
            if fold is split.stored:
                model.save(folder)  # type: ignore[attr-defined]
            yield fold, model

    def finish(self, split: Split[Item]) -> None:
        folder, tested = self.job.folder, []
        of_stored = folder.blaming("history.csv") if folder.holds_model else contextlib.nullcontext()
        for fold, model in self.fitted(split):
            if fold.test:
                tested.append(self.test(model, fold))
        with of_stored:
            report = self.report(tested, model, split).with_notes(simulated=folder.simulated)
            report.write(folder, self.headline(report.metrics), folder.config_file)
