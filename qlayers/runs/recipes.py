"""Finds a recipe by name or path, applies overrides, and checks the result."""

import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from qlayers.files.errors import InputError, suggestion
from qlayers.files.paths import PathLike, given_path
from qlayers.files.sections import as_list, field_name, flatten
from qlayers.files.settings_files import Fields, flag_fields, line_of, read_toml, validated
from qlayers.runs.config import RunConfig

Config = TypeVar("Config", bound=RunConfig)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
_RECIPES = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_COMMANDS = "Biometrics has train_biometrics and apply_biometrics, and the other tasks train_scrf and apply_scrf."


def task_of(config_type: type[RunConfig]) -> str:
    return config_type.model_fields["task"].default


def recipes_for(config_type: type[RunConfig]) -> dict[str, Path]:
    """Those in `configs/`, and those in the task's own folder."""
    files = sorted([*_RECIPES.glob("*.toml"), *Path(inspect.getfile(config_type)).parent.glob("*.toml")])
    return {file.stem: file for file in files if _task_in(file, file.read_bytes()) == task_of(config_type)}


@functools.lru_cache(maxsize=256)
def _task_in(recipe: Path, content: bytes) -> object:
    """Each `extends` looks through all recipes. `content` is there so that an edited one is parsed again."""
    return read_toml(recipe).get("task")


def find_recipe(config_type: type[RunConfig], recipe: PathLike) -> Path:
    return recipe_among(recipes_for(config_type), recipe)


def recipe_among(recipes: Mapping[str, Path], recipe: PathLike) -> Path:
    """One of these by its name, or else a user's file."""
    for name, file in recipes.items():
        if name.casefold() == str(recipe).casefold():
            return file
    if not (file := given_path(recipe, "--config")).is_file():
        choices = f"Give a TOML file, or one of: {', '.join(recipes)}."
        for other in (read_toml(each)["task"] for each in _RECIPES.glob("*.toml") if each.stem == str(recipe)):
            raise InputError(f"no such recipe here, but the task {other} has one. {_COMMANDS} {choices}", recipe)
        raise InputError(f"no such recipe or file. {choices}", recipe)
    return file


def resolve_config(
    config_type: type[Config], recipe: Path, overrides: Mapping[str, Any], default: str | None = None
) -> Config:
    """The recipe's fields, under `overrides`, which are keyed by dotted names such as `training.steps`.

    A file that only says how to read the data extends the recipe `default`.
    """
    fields = _recipe_fields(config_type, recipe)
    if default and fields and {field_name(table) for table in read_toml(recipe)} <= config_type.about_the_data:
        fields = _recipe_fields(config_type, find_recipe(config_type, default)) | fields
    return validated(config_type, _layered(fields, flag_fields(overrides)), recipe)


def _recipe_fields(config_type: type[RunConfig], recipe: Path) -> Fields:
    """Each field's value and the file that set it. A run folder's `[run]` table is a record, not a setting."""
    fields = {field_name(name): value for name, value in flatten(read_toml(recipe)).items()}
    if (task := str(fields.pop("task", task_of(config_type)))).casefold() != task_of(config_type):
        raise InputError(
            f"task is {task!r}, not {task_of(config_type)!r}. Use that task's command or module. {_COMMANDS}",
            recipe,
            line_of(recipe, "task"),
        )
    inherited: Fields = {}
    if (base := fields.pop("extends", None)) is not None:
        recipes = {name.casefold(): file for name, file in recipes_for(config_type).items()}
        if str(base).casefold() not in recipes:
            cure = suggestion(str(base), recipes_for(config_type))
            raise InputError(f"there is no recipe {base} to extend. {cure}", recipe, line_of(recipe, "extends"))
        inherited = _recipe_fields(config_type, recipes[str(base).casefold()])
    return _layered(inherited, {name: (value, recipe) for name, value in fields.items() if not name.startswith("run.")})


def _layered(below: Fields, above: Fields) -> Fields:
    """Who asks for epochs alone does not want an inherited number of steps to cut them short.

    And a field that is set is no longer one of those that an inherited `choose` leaves to the data.
    """
    epochs, source = above.get("training.epochs", (0, None))
    above = ({"training.steps": (0, source)} if str(epochs) != "0" else {}) | above
    if "choose" in below:
        fields, source = below["choose"]
        below = below | {"choose": ([field for field in as_list(fields) if field not in above], source)}
    return below | above
