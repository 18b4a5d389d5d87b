"""The parser that every command uses, and the flags that come from config fields."""

import argparse
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from qlayers.files.errors import InputError, only_if, suggestion
from qlayers.files.sections import Section, fields_of, flag_of, flatten
from qlayers.runs.versions import version_of

# What each section of a config is about, in the order of the help. Those that are not listed stand at the empty name.
_SECTIONS = {
    "screen": "the screen's size and distance, to turn positions into degrees",
    "reading": "people, stimuli and trials in the files",
    "table": "the table's columns",
    "labels": "the labels to learn from",
    "split": "the split into training and test data",
    "inputs": "what the model sees",
    "training": "the gradient steps",
    "": "",
    "simulator": "the simulated data that is used without --data",
    "columns": "the columns of a table in your own format",
}
_PLACEHOLDERS = {bool: "true|false", int: "N", float: "NUMBER", tuple: "A,B"}


class Parser(argparse.ArgumentParser):
    """Reports wrong usage as any other bad input: one line, without the long list of flags.

    `example` is the usual call, and `others` has further calls by their purpose.
    """

    def __init__(
        self, prog: str, description: str, example: str, others: Mapping[str, str] | None = None, **more: Any
    ) -> None:
        self.example = f"{prog} {example}"
        parts = [textwrap.fill(description, 100, break_on_hyphens=False), f"example: {self.example}"]
        parts += [f"{purpose}:\n  {prog} {words}" for purpose, words in (others or {}).items()]
        layout = argparse.RawDescriptionHelpFormatter  # so that an example stays one line, to be copied
        usage = "%(prog)s [options]"
        super().__init__(prog, usage, "\n\n".join(parts), formatter_class=layout, allow_abbrev=False, **more)
        self.add_argument("--version", action="version", version=f"qlayers-crf {version_of('qlayers-crf')}")

    def error(self, message: str) -> NoReturn:
        example = only_if(re.search("are required|^argument ACTION", message), f" Example: {self.example}")
        raise InputError(f"{message}. See {self.prog} --help.{example}")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses the others here, since only an action's own parser knows which flags may have been meant."""
        parsed, unknown = super().parse_known_args(hyphenated(args), namespace)
        if unknown:
            word, flags = unknown[0].partition("=")[0], re.findall(r"(?m)^  (--[\w.-]+)", self.format_help())
            if not word.startswith("-"):
                cure = "Put a flag such as --data before it, or quotes around a path with spaces."
                raise InputError(f"this belongs to no flag. {cure} Example: {self.example}", unknown[0])
            cure = suggestion(word, flags, otherwise=f"See {self.prog} --help.")
            raise InputError(f"there is no such flag or config field. {cure}", word)
        return parsed, []


def add_fields(parser: Parser, config_type: type[Section], preface: str) -> None:
    """A flag for each field, in a group for each section. One that is false by default needs no value."""
    defaults = flatten(config_type.model_construct().model_dump())
    groups = {"": parser.add_argument_group("settings", textwrap.fill(preface, 98, break_on_hyphens=False))}
    for field, description in sorted(fields_of(config_type), key=lambda each: _place_in_help(each[0])):
        if (section := field.rpartition(".")[0]) not in groups:
            topic = only_if(section in _SECTIONS, f", {_SECTIONS.get(section)}")
            groups[section] = parser.add_argument_group(f"settings in [{section}]{topic}")
        switch: dict = {"nargs": "?", "const": "true"} if defaults.get(field) is False else {}
        value, about = _PLACEHOLDERS.get(type(defaults.get(field)), "VALUE"), description.replace("%", "%%")
        groups[section].add_argument(flag_of(field), dest=field, metavar=value, help=about, **switch)


def _place_in_help(field: str) -> int:
    section = field.rpartition(".")[0]
    return list(_SECTIONS).index(section if section in _SECTIONS else "")


def given_fields(parsed: argparse.Namespace, config_type: type[Section]) -> dict[str, str]:
    return {field: value for field, _ in fields_of(config_type) if (value := getattr(parsed, field)) is not None}


def add_reading_flags(parser: Parser, sections: type[Section]) -> None:
    """For a command that applies a model: `--config`, and the fields of `sections`."""
    tables = ", ".join(f"[{name}]" for name in sections.model_fields)
    parser.add_argument("--config", metavar="FILE", help=f"a TOML file that holds the settings below, under {tables}")
    preface = "These say what the recordings themselves do not. A model of your own starts from those of its training."
    add_fields(parser, sections, f"{preface} In TOML, --screen.width-mm 520 is width_mm = 520 under [screen].")


def add_progress_flag(parser: Parser) -> None:
    parser.add_argument("--no-progress", action="store_true", help="show no progress bars")


def hyphenated(arguments: Sequence[str] | None) -> list[str]:
    """Lets a flag be spelt as its field is in TOML."""
    words = (word.partition("=") for word in (sys.argv[1:] if arguments is None else arguments))
    return [
        (flag.replace("_", "-") if flag.startswith("--") else flag) + equals + value for flag, equals, value in words
    ]
