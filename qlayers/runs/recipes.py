"""Finds a recipe by name or path, applies overrides, and checks the result."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from qlayers.files.errors import InputError, suggestion
from qlayers.files.text import read_text
from qlayers.runs.config import RunConfig, fields_of, flag_of, flatten

Config = TypeVar("Config", bound=RunConfig)
_Fields = dict[str, tuple[Any, Path | None]]

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
_RECIPES = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def task_of(config_type: type[RunConfig]) -> str:
    return config_type.model_fields["task"].default


def recipes_for(config_type: type[RunConfig]) -> dict[str, Path]:
    files = sorted(_RECIPES.glob("*.toml"))
    return {file.stem: file for file in files if read_toml(file)["task"] == task_of(config_type)}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}. Correct that line.", path) from None


def find_recipe(config_type: type[RunConfig], recipe: str | Path) -> Path:
    recipes = recipes_for(config_type)
    for name, file in recipes.items():
        if name.casefold() == str(recipe).casefold():
            return file
    if not Path(recipe).is_file():
        raise InputError(f"no such recipe or file. Give a TOML file, or one of: {', '.join(recipes)}.", recipe)
    return Path(recipe)


def resolve_config(config_type: type[Config], recipe: Path, overrides: Mapping[str, Any]) -> Config:
    """The recipe's fields, under `overrides`, which are keyed by dotted names such as `training.steps`."""
    flags: _Fields = {field_name(name): (value, None) for name, value in flatten(overrides).items()}
    given = _layered(_recipe_fields(config_type, recipe), flags)

    def error(field: str, message: str) -> InputError:
        source = given[field][1] if field in given else recipe
        return (
            InputError(message, flag_of(field)) if source is None else InputError(message, source, _line(source, field))
        )

    known = dict(fields_of(config_type))
    tables: dict[str, Any] = {}
    for field, (value, _) in given.items():
        if field not in known:
            raise error(field, f"there is no config field {field}. {suggestion(field, known)}")
        *section, name = field.split(".")
        (tables.setdefault(section[0], {}) if section else tables)[name] = value
    try:
        return config_type.model_validate(tables)
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        field = ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
        found = f"{field} is {fault['input']!r}. " if field in known else f"in {field or 'the config'}, "
        raise error(field, f"{found}{fault['msg'].removeprefix('Value error, ')}.") from None


def _recipe_fields(config_type: type[RunConfig], recipe: Path) -> _Fields:
    """Each field's value and the file that set it. A run folder's `[run]` table is a record, not a setting."""
    fields = {field_name(name): value for name, value in flatten(read_toml(recipe)).items()}
    if (task := str(fields.pop("task", task_of(config_type)))).casefold() != task_of(config_type):
        raise InputError(
            f"task is {task!r}, not {task_of(config_type)!r}. Correct it, or use that task's command.",
            recipe,
            _line(recipe, "task"),
        )
    inherited: _Fields = {}
    if (base := fields.pop("extends", None)) is not None:
        recipes = {name.casefold(): file for name, file in recipes_for(config_type).items()}
        if str(base).casefold() not in recipes:
            cure = suggestion(str(base), recipes_for(config_type))
            raise InputError(f"there is no recipe {base} to extend. {cure}", recipe, _line(recipe, "extends"))
        inherited = _recipe_fields(config_type, recipes[str(base).casefold()])
    return _layered(inherited, {name: (value, recipe) for name, value in fields.items() if not name.startswith("run.")})


def _layered(below: _Fields, above: _Fields) -> _Fields:
    """Who asks for epochs alone does not want an inherited number of steps to cut them short."""
    epochs, source = above.get("training.epochs", (0, None))
    return below | ({"training.steps": (0, source)} if str(epochs) != "0" else {}) | above


def field_name(field: str) -> str:
    return field.casefold().replace("-", "_")


def _line(recipe: Path, field: str) -> int | None:
    """The line that sets a field. tomllib keeps no positions."""
    table = ""
    for number, line in enumerate(read_text(recipe).split("\n"), 1):
        if heading := re.match(r"\s*\[\s*([\w.-]+)\s*\]", line):
            table = heading[1] + "."
        elif (key := re.match(r"\s*([\w.-]+)\s*=", line)) and field_name(table + key[1]) == field:
            return number
    return None
