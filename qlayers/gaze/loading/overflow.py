"""A place on disk for the arrays that a run derives from its recordings, once they would crowd the memory."""

import dataclasses
import os
import tempfile
import weakref
from pathlib import Path
from typing import TypeVar

import numpy as np

from qlayers.files.cache_folder import cache_folder, made_private, warn_of_going_without
from qlayers.gaze.loading.cache import append, mapped
from qlayers.gaze.loading.packing import ALIGNMENT

IN_MEMORY = 2**28  # bytes
_SHEET = 2**28  # bytes that share a file, and so a mapping

Holder = TypeVar("Holder")


class Overflow:
    """Returns the first arrays as they are, and the rest as read-only views of files in the cache's folder.

    Those files have no name, and go with their arrays or with the process.
    """

    def __init__(self) -> None:
        self._folder, self._room = cache_folder("recordings"), IN_MEMORY
        self._sheet: _Sheet | None = None

    def __call__(self, array: np.ndarray) -> np.ndarray:
        if not array.flags.writeable or not array.size:  # it is mapped already, or takes no room
            return array
        self._room -= array.nbytes
        if self._room >= 0 or self._folder is None:
            return array
        try:
            if self._sheet is None or self._sheet.room < array.nbytes:
                self._sheet = _Sheet(self._folder, max(_SHEET, array.nbytes))
            return self._sheet.add(array)
        except OSError as error:
            warn_of_going_without(self._folder, error.strerror)
            self._folder = None
            return array

    def fields_of(self, holder: Holder) -> Holder:
        """The same for each array of a dataclass."""
        arrays = {name: value for name, value in vars(holder).items() if isinstance(value, np.ndarray)}
        moved = {name: kept for name, array in arrays.items() if (kept := self(array)) is not array}
        return dataclasses.replace(holder, **moved) if moved else holder  # type: ignore[type-var]


class _Sheet:
    def __init__(self, folder: Path, size: int) -> None:
        self._stream = tempfile.TemporaryFile(buffering=0, dir=made_private(folder))  # noqa: SIM115
        weakref.finalize(self, self._stream.close)
        self._stream.truncate(size)
        self._buffer, self.room = mapped(self._stream), size

    def add(self, array: np.ndarray) -> np.ndarray:
        # Written through the mapping, a full disk would kill the process.
        offset = append(self._stream, array.tobytes())
        self.room = len(self._buffer) - self._stream.seek(-array.nbytes % ALIGNMENT, os.SEEK_CUR)
        return np.ndarray(array.shape, array.dtype, self._buffer, offset)
