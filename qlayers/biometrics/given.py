"""The paths and recordings that a user gives to a stored model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from qlayers.files.errors import InputError
from qlayers.gaze.datasets import read_dataset
from qlayers.gaze.recording import Recording
from qlayers.runs.job import PathLike

Data = PathLike | Sequence[PathLike]


def given_path(path: PathLike, flag: str) -> Path:
    if path == "":
        raise InputError("the path is empty. Give one.", flag)
    return Path(path).expanduser()


def given_paths(data: Data) -> list[Path]:
    paths = [given_path(path, "--data") for path in ([data] if isinstance(data, str | Path) else data)]
    if not paths:
        raise InputError("there is nothing to read. Give a recording.", "--data")
    return paths


def read_unlabelled(paths: Sequence[Path], notes: list[str]) -> list[Recording]:
    recordings = []
    for path in paths:
        dataset = read_dataset(path, labelled=False)
        notes += dataset.notes
        # Names from several places must still tell the files apart.
        base = Path() if len(paths) == 1 else path if path.is_dir() else path.parent
        recordings += [dataclasses.replace(each, path=(base / each.path).as_posix()) for each in dataset.recordings]
    return recordings
