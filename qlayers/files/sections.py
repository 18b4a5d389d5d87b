"""Settings come in sections. Each is a table of a TOML file, and each of its fields is a flag."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


def as_list(value: Any) -> Any:
    """A flag gives a list as `a,b`, and a recipe may give one value without brackets."""
    if isinstance(value, str):
        return [item.strip(" '\"") for item in value.strip("[]").split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
    # A file with only these sections describes the data, and leaves the choice of a recipe open.
    about_the_data: ClassVar[frozenset[str]] = frozenset()

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        is_keyword = Literal in map(get_origin, (annotation, *get_args(annotation)))
        return value.strip().casefold() if is_keyword and isinstance(value, str) else value

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        """A checked copy. The fields have dotted names, such as `training.steps`."""
        return self.model_validate(nested(flatten(self.model_dump()) | dict(fields)))


def fields_of(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The dotted name and the description of every field."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from fields_of(field.annotation, f"{prefix}{name}.")
        elif name != "task":
            yield prefix + name, field.description or ""


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Down to `section.field`, whose value may be a table itself."""
    flat: dict[str, Any] = {}
    for name, value in tables.items():
        is_section = isinstance(value, Mapping) and "." not in prefix + name
        flat |= flatten(value, f"{name}.") if is_section else {prefix + name: value}
    return flat


def nested(fields: Mapping[str, Any]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for field, value in fields.items():
        *section, name = field.split(".")
        (tables.setdefault(section[0], {}) if section else tables)[name] = value
    return tables


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


def field_name(field: str) -> str:
    return field.casefold().replace("-", "_")
