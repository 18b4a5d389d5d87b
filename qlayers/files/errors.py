"""Errors that the user can cure. A command prints them as one message and exits with 2."""

import difflib
from collections.abc import Iterable
from pathlib import Path

FRAME = "DataFrame"  # what messages call a table that is not in a file


class InputError(ValueError):
    """A file or setting is wrong. The message names the file, the line if there is one, and the cure."""

    def __init__(self, message: str, path: Path | str | None = None, line: int | None = None) -> None:
        unit = "row" if path == FRAME else "line"
        place = "" if path is None else f"{path}: " if line is None else f"{path}, {unit} {line}: "
        super().__init__(place + message)


class NotTrainableError(InputError):
    """Every file was read, but there is nothing to train or test on. `--check` only notes it."""


class InputWarning(UserWarning):
    """Something about the input that a user should know. A command prints it as one line."""

    def __str__(self) -> str:
        return super().__str__().removeprefix("Warning: ")  # Python shows the class's name already


def lacks_extra(extra: str, path: Path, otherwise: str) -> InputError:
    cure = f"Run `pip install '.[{extra}]'` in the project's folder, or {otherwise}."
    return InputError(f"reading this file needs the extra {extra}. {cure}", path)


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The cure for a misspelt name, or for a dotted one without its section."""
    known = sorted(known)
    close = [name for name in known if name.split(".")[-1] == word.lstrip("-").split(".")[-1]]
    close += difflib.get_close_matches(word, known, n=1, cutoff=0.75)
    return f"Did you mean {close[0]}?" if close else otherwise or f"Choose from: {', '.join(known)}."


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def some_of(names: Iterable[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def only_if(condition: object, text: str) -> str:
    """A part of a sentence that may be absent."""
    return text if condition else ""
