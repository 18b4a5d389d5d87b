"""JAX's persistent compilation cache, which the commands switch on. Nothing that is wrong with it stops one."""

import glob
import os
import re
import tempfile
from pathlib import Path

import jax

from qlayers.files.cache_folder import cache_folder, made_private, make_room, warn_of_going_without
from qlayers.files.messages import warn_of_storage

_MOST_BYTES = 10**9
JAX_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


def switch_on() -> None:
    if (folder := _our_folder()) is None:
        return
    try:
        tempfile.TemporaryFile(dir=made_private(folder)).close()
    except OSError as error:
        return warn_of_going_without(folder, error.strerror)
    make_room(folder.glob("*-cache"), most_bytes=_MOST_BYTES)  # JAX's own fails for good after one killed write
    jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # small compilations add up to seconds


def repair(warning: str) -> bool:
    """Whether this warning was of a damaged entry. JAX then compiles again, but replaces only an entry that is gone."""
    if not (fault := re.match(JAX_WARNING, warning)) or (folder := _our_folder()) is None:
        return False
    make_room(folder.glob(f"{glob.escape(fault[2])}-*-cache"), most_bytes=-1)
    if fault[1] == "reading":
        warn_of_storage(f"the cache {folder} was damaged. Compiling again.")
    else:
        warn_of_going_without(folder, warning.rpartition("] ")[2])
    return True


def _our_folder() -> Path | None:
    """A folder that the user gave JAX is left to JAX."""
    folder = cache_folder("compiled")
    return folder if jax.config.values["jax_compilation_cache_dir"] in (None, str(folder)) else None
