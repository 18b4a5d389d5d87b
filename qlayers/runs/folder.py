"""A run folder: what it holds, and how it is written and opened.

It may come from somebody else. So what is read from it is validated, and nothing is written through a link in it.
"""

import contextlib
import dataclasses
import json
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import filelock
import pandas as pd
import tomli_w
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from qlayers.files.errors import InputError
from qlayers.files.settings_files import read_toml
from qlayers.files.tables import read_written_table, write_table
from qlayers.files.text import read_text
from qlayers.files.writing import partial_file, write_json, write_text
from qlayers.runs.checkpoints import UNFINISHED
from qlayers.runs.config import RunConfig
from qlayers.runs.versions import version_of

Stored = TypeVar("Stored")
# The name of a folder in `methods/`, which can lead nowhere else.
PartName = Annotated[str, Field(pattern=r"^\w[\w.+-]*$")]

FORMAT_VERSION = 4
TRACES = "traces.png"
_LOCK = ".lock"
_RESULTS = ("metrics.json", "report.html", "predictions.csv", "history.csv", "split.csv", "model.json")
_FOLDERS = ("model", "model" + UNFINISHED, "checkpoints", "methods")
_TEXT_COLUMNS = ("path", "subject", "stimulus", "session", "fold", "model")


class BusyError(InputError):
    """Another process is writing the run folder."""


class Record(BaseModel):
    """The `[run]` table of `config.toml`. `in_memory` names the sources that were no files: `data` or `splits`."""

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    simulated: bool
    recipe: str
    data: str | None = None
    splits: str | None = None
    in_memory: list[str] | None = None
    data_hash: str
    split_hash: str
    versions: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """`metrics.json` is written last, and marks a finished run."""

    path: Path
    simulated: bool = False

    @property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @property
    def holds_run(self) -> bool:
        record = read_toml(self.config_file).get("run") if self.config_file.is_file() else None
        return isinstance(record, dict) and "format_version" in record

    @property
    def holds_model(self) -> bool:
        return (self.path / "model.json").is_file()

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").is_file()

    @property
    def is_free(self) -> bool:
        """New, empty, or left by a process that was killed before it had begun its run."""
        if not self.path.is_dir():
            return not self.path.exists()
        if partial_file(self.config_file).exists():
            return not self.config_file.exists()
        return all(each.name in (TRACES, _LOCK) for each in self.path.iterdir())

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system holds the lock, so it ends with the process however that ends. Its file stays, and is empty."""
        self.path.mkdir(parents=True, exist_ok=True)
        file = self.path.absolute() / _LOCK
        if _leads_elsewhere(file) or (file.is_file() and file.stat().st_nlink > 1 and file.stat().st_size):
            file.unlink()  # locking would empty what it stands for
        try:
            lock = filelock.FileLock(file).acquire(blocking=False)
        except filelock.Timeout:
            cure = "Wait for that process or stop it, or give another --out."
            raise BusyError(f"another run is using this folder. {cure}", self.path) from None
        with lock:
            yield

    def refuse_busy(self) -> None:
        if (self.path / _LOCK).is_file():
            with self.locked():
                pass

    def refuse_taken(self, *, overwrite: bool, flags: str) -> None:
        """Before a new run. `flags` are those with which the command accepts a folder that holds a run."""
        if self.holds_run:
            if not overwrite:
                raise InputError(f"this folder holds a run already. Give another --out, or add {flags}.", self.path)
        elif not self.is_free:
            raise InputError("this exists, and is not a run folder. Give a new or empty folder as --out.", self.path)

    def refuse_links(self) -> None:
        """Before going on with a run. The user's own files beside it may be links."""
        for entry in self._entries():
            for each in [entry] if entry.is_symlink() else [entry, *entry.rglob("*")]:
                if _leads_elsewhere(each):
                    cure = "Replace it with a copy of what it stands for, or remove it."
                    raise InputError(
                        f"this is a link or a special file, and a run is not written through one. {cure}", each
                    )

    def part(self, name: str) -> Self:
        """The run folder of one method of a study."""
        return dataclasses.replace(self, path=self.path / "methods" / name)

    def owns(self, file: Path) -> bool:
        """Whether it lies in the run, by its own name or as a link."""
        places = (Path(os.path.realpath(file)), Path(os.path.realpath(file.parent), file.name))
        return any(
            place.is_relative_to(self.path.resolve() / each.name) for place in places for each in self._entries()
        )

    def record(self) -> Record:
        if not self.holds_run:
            raise InputError("this is not a run folder. Give the folder that training wrote.", self.path)
        record = read_toml(self.config_file)["run"]
        if isinstance(record["format_version"], int) and record["format_version"] > FORMAT_VERSION:
            raise InputError("a newer version of qlayers-crf wrote this run. Upgrade to open it.", self.path)
        with self.blaming("config.toml"):
            return Record.model_validate(record, strict=True)

    def begin(self, config: RunConfig, record: Record) -> None:
        """Removes what an earlier run wrote here, and nothing else. Until that is done the folder holds no run."""
        mark = partial_file(self.config_file)
        if _leads_elsewhere(mark):
            mark.unlink()
        mark.open("a").close()
        for entry in (each for each in self._entries() if each != mark):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
        versions = {name: version_of(name) for name in ("qlayers-crf", "jax", "flax", "optax", "orbax-checkpoint")}
        table = record.model_dump(exclude_none=True) | {"versions": versions}
        write_text(self.config_file, tomli_w.dumps(config.model_dump(mode="json") | {"run": table}))

    def write_table(self, name: str, table: pd.DataFrame, *, exact: bool = False) -> None:
        write_table(self.path / name, table.assign(data="simulated") if self.simulated else table, exact=exact)

    def read_table(self, name: str, text_columns: Sequence[str] = ()) -> pd.DataFrame:
        return read_written_table(self._file(name), text_columns=(*_TEXT_COLUMNS, *text_columns))

    def read_history(self) -> pd.DataFrame:
        history = self.read_table("history.csv")
        with self.blaming("history.csv"):
            return history.astype(
                {
                    name: float
                    for name in history.select_dtypes(exclude="number")
                    if name not in (*_TEXT_COLUMNS, "data")
                }
            )

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.path / name, content | {"simulated": self.simulated})

    def read_json(self, name: str, kind: type[Stored]) -> Stored:
        """`kind` is a dataclass or a `TypedDict`. The latter keeps the keys that it does not name."""
        text = read_text(self._file(name))
        with self.blaming(name):
            content = json.loads(text, parse_float=_finite, parse_constant=_finite)
            checked = TypeAdapter(kind).validate_json(text, strict=True)
        return content if isinstance(checked, dict) else checked

    @contextlib.contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """For a block that can fail only if what the file holds makes no sense."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
            fault = error.errors()[0] if isinstance(error, ValidationError) else None
            cause = f"{'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg']}" if fault else str(error)
            cause = cause.partition("\n")[0]
            raise InputError(f"the file is damaged ({cause}). Restore it from a copy.", self.path / name) from error

    def _file(self, name: str) -> Path:
        if not (self.path / name).is_file():  # reading a pipe would wait for ever
            raise InputError("the file is missing. Restore it from a copy.", self.path / name)
        return self.path / name

    def _entries(self) -> list[Path]:
        """`config.toml` comes first, since without it the rest is no run."""
        whole = [self.path / name for name in ("config.toml", *_RESULTS, *_FOLDERS)]
        return whole + list(map(partial_file, whole))


def _leads_elsewhere(entry: Path) -> bool:
    return entry.is_symlink() or (entry.exists() and not entry.is_dir() and not entry.is_file())


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is no finite number")
    return value
