"""The parser that every command uses, and the flags that come from config fields."""

import argparse
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import Any, NoReturn

from qlayers.files.errors import InputError, suggestion
from qlayers.files.sections import Section, fields_of, flag_of, flatten
from qlayers.runs.versions import version_of


class Parser(argparse.ArgumentParser):
    """Reports wrong usage as any other bad input: one line, without the long list of flags."""

    def __init__(self, prog: str, description: str, example: str, **more: Any) -> None:
        description = f"{textwrap.fill(description, 100)}\n\nexample: {prog} {example}"
        layout = argparse.RawDescriptionHelpFormatter  # so that the example stays one line, to be copied
        super().__init__(prog, "%(prog)s [options]", description, formatter_class=layout, allow_abbrev=False, **more)
        self.add_argument("--version", action="version", version=f"qlayers-crf {version_of('qlayers-crf')}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses the others here, since only an action's own parser knows which flags may have been meant."""
        parsed, unknown = super().parse_known_args(hyphenated(args), namespace)
        if unknown:
            word, flags = unknown[0].partition("=")[0], re.findall(r"(?m)^  (--[\w.-]+)", self.format_help())
            cure = suggestion(word, flags, otherwise=f"See {self.prog} --help.")
            raise InputError(f"there is no such flag or config field. {cure}", word)
        return parsed, []


def add_fields(parser: Parser, config_type: type[Section], title: str) -> None:
    """A flag for each field. One that is false by default needs no value."""
    group = parser.add_argument_group(title)
    defaults = flatten(config_type.model_construct().model_dump())
    for field, description in fields_of(config_type):
        switch: dict = {"nargs": "?", "const": "true"} if defaults.get(field) is False else {}
        group.add_argument(flag_of(field), dest=field, metavar="VALUE", help=description.replace("%", "%%"), **switch)


def given_fields(parsed: argparse.Namespace, config_type: type[Section]) -> dict[str, str]:
    return {field: value for field, _ in fields_of(config_type) if (value := getattr(parsed, field)) is not None}


def add_reading_flags(parser: Parser, sections: type[Section]) -> None:
    """For a command that applies a model: `--config`, and the fields of `sections`."""
    tables = ", ".join(f"[{name}]" for name in sections.model_fields)
    parser.add_argument("--config", metavar="FILE", help=f"a TOML file with any of {tables}")
    add_fields(parser, sections, "how to read the recordings (default: as in training)")


def add_progress_flag(parser: Parser) -> None:
    parser.add_argument("--no-progress", action="store_true", help="show no progress bars")


def hyphenated(arguments: Sequence[str] | None) -> list[str]:
    """Lets a flag be spelt as its field is in TOML."""
    words = (word.partition("=") for word in (sys.argv[1:] if arguments is None else arguments))
    return [
        (flag.replace("_", "-") if flag.startswith("--") else flag) + equals + value for flag, equals, value in words
    ]
