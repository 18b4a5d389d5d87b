"""From TOML files and flags to checked settings, with errors that name the line or the flag."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from qlayers.files.errors import InputError, suggestion
from qlayers.files.sections import Section, field_name, fields_of, flag_of, flatten, nested
from qlayers.files.text import read_text

Settings = TypeVar("Settings", bound=Section)
# By dotted name, a value and the file that set it; None stands for a flag.
Fields = dict[str, tuple[Any, Path | None]]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}. Correct that line.", path) from None


def flag_fields(overrides: Mapping[str, Any]) -> Fields:
    return {field_name(name): (value, None) for name, value in flatten(overrides).items()}


def validated(config_type: type[Settings], given: Fields, recipe: Path | None) -> Settings:
    """`recipe` is blamed for a fault that lies in no single field."""

    def error(field: str, message: str) -> InputError:
        source = given[field][1] if field in given else recipe
        return (
            InputError(message, flag_of(field))
            if source is None
            else InputError(message, source, line_of(source, field))
        )

    known = dict(fields_of(config_type))
    for field in given:
        if field not in known:
            raise error(field, f"there is no config field {field}. {suggestion(field, known)}")
    try:
        return config_type.model_validate(nested({field: value for field, (value, _) in given.items()}))
    except ValidationError as invalid:
        fault = invalid.errors()[0]
        field = ".".join(part for part in fault["loc"][:2] if isinstance(part, str))
        found = f"{field} is {fault['input']!r}. " if field in known else f"in {field or 'the config'}, "
        raise error(field, f"{found}{fault['msg'].removeprefix('Value error, ')}.") from None


def line_of(recipe: Path, field: str) -> int | None:
    """The line that sets a field. tomllib keeps no positions."""
    table = ""
    for number, line in enumerate(read_text(recipe).split("\n"), 1):
        if heading := re.match(r"\s*\[\s*([\w.-]+)\s*\]", line):
            table = heading[1] + "."
        elif (key := re.match(r"\s*([\w.-]+)\s*=", line)) and field_name(table + key[1]) == field:
            return number
    return None
