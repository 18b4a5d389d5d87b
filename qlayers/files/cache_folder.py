"""Where the caches live, and how they make room. Whatever is in them can be deleted at any time."""

import contextlib
import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from qlayers.files.messages import warn_of_storage


def cache_folder(name: str) -> Path | None:
    """The folder of one cache, which may not exist yet. None if `QLAYERS_CACHE` is empty, which turns caching off."""
    root = os.environ.get("QLAYERS_CACHE")
    if root is None:
        return platformdirs.user_cache_path("qlayers-crf") / name
    return Path(root).expanduser().absolute() / name if root else None


def made_private(folder: Path) -> Path:
    """One cache holds people's gaze, and what the other holds is run as code."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def make_room(files: Iterable[Path], *, most_bytes: float = math.inf, lifetime: float = math.inf) -> None:
    """Removes the files that have lain unused for `lifetime` seconds, and the least recently used until they fit."""
    found = []
    for file in files:
        with contextlib.suppress(OSError):  # another process may be making room too
            status = file.stat()
            found.append((max(status.st_atime, status.st_mtime), status.st_size, file))
    for used, size, file in sorted(found, reverse=True):
        most_bytes -= size
        if most_bytes < 0 or time.time() - used > lifetime:
            with contextlib.suppress(OSError):
                file.unlink()


def warn_of_going_without(folder: Path, cause: str | None) -> None:
    cure = "Free some space, or set QLAYERS_CACHE to another folder or to nothing."
    warn_of_storage(f"cannot write to the cache {folder} ({cause}), so going on without it. {cure}")
