"""Writing a file whole or not at all."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


@contextlib.contextmanager
def replacing(path: Path, *, binary: bool = False) -> Iterator[IO[Any]]:
    """Replaces the file in one step, so that neither a killed process nor a full disk leaves half of it.

    A link in its place, or in that of the partial file, is replaced and not followed.
    """
    partial = partial_file(path)
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") if binary else partial.open("x", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno:  # a failed write names no file
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def partial_file(path: Path) -> Path:
    return path.with_name(path.name + ".partial")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
