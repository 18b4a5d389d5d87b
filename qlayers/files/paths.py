"""Paths as users give them."""

import os
from pathlib import Path

from qlayers.files.errors import InputError

PathLike = str | Path


def given_path(path: PathLike, flag: str) -> Path:
    """An unset shell variable gives an empty path, which must not stand for the working folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"needs a path, not a {type(path).__name__}.", flag)
    if path == "":
        raise InputError("the path is empty. Give one.", flag)
    if "\0" in str(path):
        raise InputError("a path cannot hold a NUL character. Correct it.", flag)
    return Path(os.path.expanduser(path))  # noqa: PTH111, since Path raises for an unknown ~user


def path_if_given(path: PathLike | None, flag: str) -> Path | None:
    return None if path is None else given_path(path, flag)
