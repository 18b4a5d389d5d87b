"""One training in its run folder, which is that process's alone."""

import atexit
import contextlib
import dataclasses
import operator
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, Self

import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.sections import flag_of
from qlayers.files.tables import place_of
from qlayers.files.text import read_text
from qlayers.files.writing import write_text
from qlayers.runs import hosts
from qlayers.runs.config import IN_MEMORY
from qlayers.runs.devices import describe_device
from qlayers.runs.folder import BusyError, Record, RunFolder
from qlayers.runs.recipes import Config
from qlayers.runs.resuming import Fingerprint

Mode = Literal["numbered", "new", "overwrite", "resume"]


@dataclasses.dataclass
class Job(Generic[Config]):
    """Nothing is written until `start`, so every input can be checked first.

    Attributes:
        data: a path, what a program gave in memory, or None for simulated data.
        overridden: the fields that were given as flags or settings.
        frames: the DataFrames among those.
    """

    config: Config
    recipe: str
    data: Any
    splits: Path | pd.DataFrame | None
    folder: RunFolder
    mode: Mode
    overridden: Sequence[str] = ()
    frames: Mapping[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    lock: contextlib.ExitStack = dataclasses.field(default_factory=contextlib.ExitStack, repr=False)

    def heading(self) -> list[str]:
        data = "simulated (no --data was given)" if self.data is None else place_of(self.data) or "in memory"
        return [describe_device(), f"Recipe: {self.recipe}", f"Data: {data}"]

    def table(self, field: str) -> Path | pd.DataFrame | None:
        """What was given for one of the config's `table_fields`."""
        if (path := operator.attrgetter(field)(self.config)) != IN_MEMORY:
            return Path(path) if path else None
        if field not in self.frames:
            raise InputError("these labels were a DataFrame. Give it again, in settings.", flag_of(field))
        return self.frames[field]

    def start(self, data: Iterable[tuple[str, bytes]], split: pd.DataFrame) -> None:
        """Locks the folder. Writes the config and the split, or makes sure that a resumed run has the same.

        `data` is what was read, in pieces under the names that a refusal would give them.
        """
        fingerprint = Fingerprint(data, split)
        own = {"config": self.config.model_dump_json()} | fingerprint.hashes
        for name, value in hosts.of_first(own).items():
            if value != own[name]:
                fault = f"the {name.removesuffix('_hash')} is not the same on every host."
                raise InputError(f"{fault} Give all of them the same files and flags.")
        hosts.check_in()
        self._claim_folder()
        if self.mode == "resume":
            fingerprint.refuse_other(self.folder)
        else:
            record: dict = {"simulated": self.folder.simulated, "recipe": self.recipe} | fingerprint.hashes
            self.folder.begin(self.config, Record(**record, **sources_of(self.data, self.splits)))
        if not self.folder.finished:
            fingerprint.store(self.folder)

    def part(self, name: str, config: Config) -> Self:
        """The job of one method of a study, on the study's data and split."""
        return type(self)(config, name, self.data, self.splits, self.folder.part(name), "resume")

    def start_part(self, study: Self) -> None:
        if not self.folder.holds_run:
            own = {"recipe": self.recipe, "splits": str(study.folder.path.absolute() / "split.csv")}
            self.folder.path.mkdir(parents=True, exist_ok=True)
            self.folder.begin(self.config, study.folder.record().model_copy(update=own))
        write_text(self.folder.path / "split.csv", read_text(study.folder.path / "split.csv"))

    def _claim_folder(self) -> None:
        """Another process may have taken the folder while this one was reading the data."""
        if self.mode == "resume":
            return  # `running` has locked it
        while True:
            try:
                self.lock.enter_context(self.folder.locked())
                if self.mode == "overwrite" or self.folder.is_free:
                    return
                self.lock.close()
                raise BusyError("another run has just started here. Give another --out.", self.folder.path)
            except BusyError:
                if self.mode != "numbered":
                    raise
                self.folder = dataclasses.replace(self.folder, path=numbered_folders(self.recipe)[-1])


@contextlib.contextmanager
def running(plan: Callable[..., Job[Config]], **options: Any) -> Iterator[Job[Config]]:
    """The job that `plan` makes of a request to train. Its folder is this process's alone until the block ends."""
    with hosts.failing_together(), contextlib.ExitStack() as stack:

        def locked(job: Job[Config]) -> Job[Config]:
            stack.enter_context(job.lock)
            if job.mode == "resume":
                job.lock.enter_context(job.folder.locked())
            return job

        if hosts.is_first():
            job = locked(plan(**options))
            if hosts.of_first(job.mode == "resume"):
                hosts.copy_from_first(job.folder.path)
        else:
            scratch = Path(tempfile.mkdtemp(prefix="qlayers-run-"))
            atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # the run that `train` returns reads from it
            if resume := hosts.of_first(None):
                hosts.copy_from_first(scratch)
            job = locked(plan(**options | {"out": scratch, "resume": resume, "overwrite": False}))
        yield job


def sources_of(data: Any, splits: Path | pd.DataFrame | None) -> dict[str, Any]:
    """The fields of a `Record` that say where they came from."""
    given = {"data": data, "splits": splits}
    paths = {name: str(each.absolute()) if isinstance(each, Path) else None for name, each in given.items()}
    return paths | {"in_memory": [name for name in given if given[name] is not None and not paths[name]] or None}


def numbered_folders(recipe: str) -> list[Path]:
    """runs/NAME, runs/NAME-2 and so on, up to the first that is free."""
    folders = [Path("runs", recipe)]
    while folders[-1].exists():
        folders.append(Path("runs", f"{recipe}-{len(folders) + 1}"))
    return folders
