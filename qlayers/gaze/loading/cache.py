"""Parsed recordings on disk, so that a second run parses nothing and no run holds them in memory.

A data set has one cache file, and so needs one mapping and one descriptor however many recordings it has. That file
never changes: a new one takes its name. So processes share it without a lock.
"""

import contextlib
import mmap
import os
import tempfile
from pathlib import Path
from typing import IO

from qlayers.files.cache_folder import cache_folder, made_private, make_room, warn_of_going_without
from qlayers.files.messages import warn_of_storage
from qlayers.gaze.loading.packing import Buffer, Parsed, packed, unpacked, whole_entries

MOST_BYTES = 20 * 10**9
_DAY = 24 * 3600


def cache_file(source: Path, key: str) -> Path | None:
    """None if the data at `source` is not to be cached."""
    if (folder := cache_folder("recordings")) is None:
        return None
    if Path(os.path.realpath(folder)).is_relative_to(source.resolve()):  # Path.resolve raises on a loop of links
        cure = "Set QLAYERS_CACHE to another folder."
        warn_of_storage(f"the cache in {folder} is inside the data, so it is not used. {cure}")
        return None
    return folder / f"{key}.gaze"


class RecordingCache:
    """Gathers what the files of one data set give. Without a `file` it only holds them in memory."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self._old, self._old_entries, self._is_damaged = (b"", {}, False) if file is None else _opened(file)
        self._new: IO[bytes] | None = None
        self._gathered: list[Parsed | int] = []  # a number is a place in the new file
        self._reused: dict[int, slice] = {}

    @property
    def is_on(self) -> bool:
        return self._file is not None or bool(self._old_entries)

    def reuse(self, key: bytes | None) -> Parsed | None:
        """Gathers what an earlier run parsed under this key, if anything."""
        if key is None or (entry := self._old_entries.get(key)) is None:
            return None
        self._reused[len(self._gathered)] = entry
        self._gathered.append(parsed := unpacked(self._old, entry.start))
        return parsed

    def add(self, key: bytes | None, parsed: Parsed) -> None:
        """Without a key it is not stored."""
        self._gathered.append(parsed)
        if key is not None and self._file is not None:
            try:
                self._gathered[-1] = self._append(self._file, packed(key, parsed))
            except OSError as error:
                self._go_without(self._file, error)

    def finish(self) -> list[Parsed]:
        """All that was gathered, in order. The cache then holds that, and nothing of files that changed or went."""
        if (file := self._file) is not None:
            try:
                if self._new is not None or self._is_damaged or len(self._reused) < len(self._old_entries):
                    self._replace(file)
            except OSError as error:
                self._go_without(file, error)
            _tidy(file)
        return [each for each in self._gathered if isinstance(each, Parsed)]

    def close(self) -> None:
        if self._new is not None:
            with contextlib.suppress(OSError), self._new:
                Path(self._new.name).unlink()
        self._new = None

    def _append(self, file: Path, entry: bytes) -> int:
        """Only its owner can read the new file, and no other process sees it before it is whole."""
        if self._new is None:
            options: dict = {"suffix": ".partial", "dir": made_private(file.parent), "delete": False}
            self._new = tempfile.NamedTemporaryFile(buffering=0, **options)  # noqa: SIM115
        return append(self._new, entry)

    def _replace(self, file: Path) -> None:
        for index, entry in self._reused.items():
            self._gathered[index] = self._append(file, self._old[entry])
        if self._new is None:
            return file.unlink(missing_ok=True)
        self._unpack(mapped(self._new))
        with contextlib.suppress(FileNotFoundError):  # somebody has cleared the cache, which the mapping outlives
            Path(self._new.name).replace(file)

    def _go_without(self, file: Path, error: OSError) -> None:
        """Takes back what was written, so that the run itself finds room on the disk."""
        warn_of_going_without(file.parent, error.strerror)
        if self._new is not None:
            self._new.seek(0)
            self._unpack(self._new.read())
        self._file = None
        self.close()

    def _unpack(self, buffer: Buffer) -> None:
        self._gathered = [each if isinstance(each, Parsed) else unpacked(buffer, each) for each in self._gathered]


def append(stream: IO[bytes], content: bytes) -> int:
    """Returns where it starts. `stream` is unbuffered, so a full disk fails the very content that it cuts short."""
    start, rest = stream.tell(), memoryview(content)
    while rest:
        rest = rest[stream.write(rest) :]
    return start


def mapped(stream: IO[bytes]) -> mmap.mmap:
    return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def _opened(file: Path) -> tuple[Buffer, dict[bytes, slice], bool]:
    """The file's content, the place of each entry that can be used, and whether any is damaged."""
    buffer: Buffer = b""
    try:
        with contextlib.suppress(ValueError), file.open("rb") as stream:  # an empty file cannot be mapped
            buffer = mapped(stream)
    except OSError:
        return b"", {}, False  # if it cannot be written either, that gets a warning
    entries = list(whole_entries(buffer))
    if is_damaged := not entries or entries[-1][1].stop != len(buffer):
        warn_of_storage(f"the cache file {file} is damaged, so what it has lost is parsed again.")
    return buffer, dict(entries), is_damaged


def _tidy(used: Path) -> None:
    with contextlib.suppress(OSError):
        make_room(used.parent.glob("*.partial"), lifetime=_DAY / 24)  # what a killed process has left
        os.utime(used)
        others = (file for file in used.parent.glob("*.gaze") if file != used)
        staying = sum(file.stat().st_size for file in (used, *used.parent.glob("*.partial")))
        make_room(others, most_bytes=MOST_BYTES - staying, lifetime=30 * _DAY)
