"""A finished run, as `train` and `load` return it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from qlayers.files.errors import InputError
from qlayers.runs.folder import RunFolder
from qlayers.runs.recipes import Config, resolve_config

Model = TypeVar("Model")


@dataclasses.dataclass(frozen=True)
class Run(Generic[Config, Model]):
    """The contents of a run folder."""

    path: Path
    config: Config = dataclasses.field(repr=False)
    model: Model = dataclasses.field(repr=False)
    metrics: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def history(self) -> pd.DataFrame:
        return RunFolder(self.path).read_table("history.csv")

    @property
    def predictions(self) -> pd.DataFrame:
        return RunFolder(self.path).read_table("predictions.csv")


def open_run(
    path: str | Path, config_type: type[Config], restore: Callable[[RunFolder, Config], Model]
) -> Run[Config, Model]:
    folder = RunFolder(Path(path).expanduser())
    folder.record()
    config = resolve_config(config_type, folder.config_file, {})
    if not folder.finished:
        raise InputError("this run has not finished. Finish it with --resume.", folder.path)
    return Run(folder.path, config, restore(folder, config), folder.read_json("metrics.json"))
