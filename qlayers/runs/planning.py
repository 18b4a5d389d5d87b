"""From a request to train to a checked config and a run folder: new, overwritten or resumed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.paths import PathLike, given_path, path_if_given
from qlayers.files.sections import field_name, flatten
from qlayers.files.settings_files import read_toml
from qlayers.files.tables import TableLike, given_table
from qlayers.runs.config import IN_MEMORY
from qlayers.runs.folder import RunFolder
from qlayers.runs.job import Job, Mode, numbered_folders, sources_of
from qlayers.runs.recipes import Config, find_recipe, resolve_config
from qlayers.runs.resuming import newer_fields, refuse_other_config


def plan_job(
    config_type: type[Config],
    recipe: PathLike | None,
    data: Any,
    *,
    splits: TableLike | None,
    settings: Mapping[str, Any] | None,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Job[Config]:
    """On `resume`, the recipe, data and splits that are not given are those of the stored run."""
    if resume and overwrite:
        raise InputError("--resume and --overwrite contradict each other. Give one of them.")
    if overwrite and out is None:
        raise InputError("--overwrite needs to know which run to replace. Give its folder as --out.")
    data = given_path(os.fspath(data), "--data") if isinstance(data, str | os.PathLike) else data
    table, out = None if splits is None else given_table(splits, "--splits"), path_if_given(out, "--out")
    default = (data is None and config_type.demo_recipe) or config_type.default_recipe
    recipe_file = find_recipe(config_type, default if recipe is None else recipe)
    *taken, free = numbered_folders(name := recipe_file.stem)
    folder = RunFolder(out or (taken[-1] if resume and taken else free))
    if out is not None or resume:
        folder.refuse_busy()
    if resume and (recipe or data is not None) and folder.path.exists() and folder.is_free:
        resume = False  # it was killed before it had stored anything, and the request says what to train
    if resume:
        if not folder.holds_run:
            cure = "Give its folder as --out, or leave out --resume."
            raise InputError(f"there is no run to resume here. {cure}", folder.path)
        name, data, table = (
            folder.record().recipe,
            _or_stored(data, "data", folder),
            _or_stored(table, "splits", folder),
        )
        recipe_file = recipe_file if recipe else folder.config_file

    given = {field_name(field): value for field, value in flatten(settings or {}).items()}
    frames = {field: given[field] for field in config_type.table_fields if isinstance(given.get(field), pd.DataFrame)}
    overrides = (newer_fields(config_type, folder) if resume else {}) | given | dict.fromkeys(frames, IN_MEMORY)
    config = resolve_config(config_type, recipe_file, overrides, default)
    if config.goes_on_by_itself and not resume and not overwrite:
        sources = sources_of(data, table)
        # Without a path or a folder to go by, an earlier run may well be of other data.
        folders = [folder] if out else [] if sources["in_memory"] else list(map(RunFolder, taken))
        if same := [each for each in folders if _holds_the_same(each, config, sources)]:
            folder, resume = same[-1], True
    if resume:
        folder.refuse_links()
        refuse_other_config(config, folder)
    else:
        folder.refuse_taken(overwrite=overwrite, flags="--resume or --overwrite")
    for source in (*(data if isinstance(data, list | tuple) else [data]), table):
        if overwrite and isinstance(source, str | Path) and folder.owns(Path(source)):
            raise InputError("--overwrite would replace this input. Copy it out of the run folder first.", source)
    mode: Mode = "resume" if resume else "overwrite" if overwrite else "numbered" if out is None else "new"
    return Job(config, name, data, table, RunFolder(folder.path, simulated=data is None), mode, list(given), frames)


def _or_stored(given: Any, source: str, folder: RunFolder) -> Any:
    if given is not None:
        return given
    if source in (folder.record().in_memory or ()):
        raise InputError(f"this run had its {source} from memory. Give the same {source} again to resume.", folder.path)
    return path_if_given(getattr(folder.record(), source), f"--{source}")


def _holds_the_same(folder: RunFolder, config: Config, sources: dict[str, Any]) -> bool:
    if not folder.holds_run or read_toml(folder.config_file).get("task") != config.task:
        return False
    stored = folder.record().model_dump(include=set(sources))
    return stored == sources and resolve_config(type(config), folder.config_file, {}) == config
