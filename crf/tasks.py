"""Which of the CRF's tasks a command line or a run folder is about."""

import argparse
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType

from qlayers.files.errors import InputError, suggestion
from qlayers.files.paths import given_path
from qlayers.files.settings_files import line_of, read_toml
from qlayers.runs.config import RunConfig
from qlayers.runs.recipes import recipe_among, recipes_for, task_of

# A line for each task. Its package has `train`, `check` and `apply`.
_CONFIGS = (
    "crf.relevance.config:RelevanceConfig",
    "crf.events.config:EventsConfig",
    "crf.signals.config:SignalConfig",
)
TASKS: dict[str, type[RunConfig]] = {task_of(config): config for config in map(resolve_name, _CONFIGS)}


def package_of(task: str) -> ModuleType:
    return import_module(TASKS[task].__module__.rpartition(".")[0])


def all_recipes() -> dict[str, Path]:
    return {name: file for config in TASKS.values() for name, file in recipes_for(config).items()}


def task_to_train(words: Sequence[str]) -> str:
    """That of the recipe, else of the run to resume, else the one that suits the flags or the data."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--config", "--data", "--out"):
        parser.add_argument(flag, nargs="?")
    given, others = parser.parse_known_args(words)
    if given.config and (task := _task_in(recipe_among(all_recipes(), given.config))):
        return task
    if "--resume" in others and given.out and (given_path(given.out, "--out") / "config.toml").is_file():
        return task_of_run(given_path(given.out, "--out"))
    if task := _task_with(word.removeprefix("--").partition(".")[0] for word in others if word.startswith("--")):
        return task
    if not given.data:
        return "relevance"
    from crf.sniffing import task_of_data  # it needs pandas, for which --help should not wait

    return task_of_data(given_path(given.data, "--data"))


def task_of_run(run: Path) -> str:
    from qlayers.runs.folder import RunFolder  # as slow to import

    RunFolder(run).record()
    return _task_in(RunFolder(run).config_file) or "relevance"


def _task_in(recipe: Path) -> str | None:
    """What a TOML file names or extends, or else what its sections describe."""
    fields = {name.casefold(): value for name, value in read_toml(recipe).items()}
    if "task" not in fields:
        bases = {name.casefold(): file for name, file in all_recipes().items()}
        base = bases.get(str(fields.get("extends")).casefold())
        return _task_in(base) if base else _task_with(fields)
    if (task := str(fields["task"]).casefold()) not in TASKS:
        cure = "Use train_biometrics or apply_biometrics." if task == "biometrics" else suggestion(task, TASKS)
        raise InputError(
            f"task is {fields['task']!r}, which is not one of this command's. {cure}", recipe, line_of(recipe, "task")
        )
    return task


def _task_with(sections: Iterable[str]) -> str | None:
    given = set(sections)
    return next((name for name, config in TASKS.items() if given & config.about_the_data), None)
