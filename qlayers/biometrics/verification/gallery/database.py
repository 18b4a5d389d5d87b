"""A gallery's file: templates in SQLite, whose transactions make a change whole or absent."""

import contextlib
import dataclasses
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qlayers.biometrics.verification.gallery.checksums import DamageError
from qlayers.biometrics.verification.gallery.tables import APPLICATION, PEOPLE, RECORDINGS, CheckedTables, Table, Tables
from qlayers.biometrics.verification.protocol.scoring import Templates
from qlayers.files.errors import InputError
from qlayers.gaze.recording import Recording

FORMAT_VERSION = 2
_VERSIONS: dict[int, type[Tables]] = {1: Tables, 2: CheckedTables}
_PATIENCE = 120.0  # seconds to wait for another process
_ROWS_AT_ONCE = 1024
_DAMAGED = "this is no gallery, or a damaged one. Give another, or restore a copy."


class NoGalleryError(InputError):
    """No enrolment has been completed there."""


@dataclasses.dataclass(frozen=True)
class Store:
    """One transaction on a gallery."""

    tables: Tables

    @property
    def database(self) -> sqlite3.Connection:
        return self.tables.database

    def revision(self) -> bytes:
        """Random after each change, so that copies of one file which have changed since differ too."""
        return self.tables.revision

    def subjects(self) -> list[str]:
        return sorted(self.tables.subjects())

    def templates(self, size: int, subject: str | None = None) -> Iterator[tuple[Sequence[str], Templates]]:
        """One person's, or everybody's, a thousand at a time. Any but `size` finite numbers is damage."""
        found = self.tables.rows(PEOPLE) if subject is None else iter(self.tables.rows_of(PEOPLE, subject))
        while rows := list(itertools.islice(found, _ROWS_AT_ONCE)):
            subjects, *columns, blobs = zip(*rows, strict=True)
            try:
                templates = Templates(
                    np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), size), *np.array(columns, float)
                )
            except (TypeError, ValueError) as error:
                raise DamageError from error
            if not all(np.isfinite(each).all() for each in templates) or min(*columns[0], *columns[2]) <= 0:
                raise DamageError
            yield subjects, templates

    def put(self, subjects: Sequence[str], templates: Templates) -> None:
        rows = (
            (subject, *map(float, numbers), vector.astype("<f4").tobytes())
            for subject, vector, *numbers in zip(subjects, *templates, strict=True)
        )
        self._insert(PEOPLE, rows)

    def owner_of(self, recording: Recording) -> str | None:
        """Who has been enrolled with any of this gaze."""
        spans = sorted(self.tables.rows_of(RECORDINGS, recording.origin))
        return next((who for _, since, until, who in spans if since < recording.end and recording.start < until), None)

    def record(self, recording: Recording) -> None:
        self._insert(RECORDINGS, [(recording.origin, recording.start, recording.end, recording.subject)])

    def remove(self, subject: str) -> bool:
        for _ in self.tables.rows(RECORDINGS):  # a row whose name is damaged would stay behind
            pass
        self.database.execute("DELETE FROM recordings WHERE subject = ?", [subject])
        return self.database.execute("DELETE FROM people WHERE subject = ?", [subject]).rowcount > 0

    def _insert(self, table: Table, rows: Iterable[tuple[Any, ...]]) -> None:
        statement = f"INSERT OR REPLACE INTO {table.name} VALUES ({'?, ' * len(table.columns)}?)"
        self.database.executemany(statement, ((*row, table.checksum(*row)) for row in rows))


@contextlib.contextmanager
def transaction(path: Path, fingerprint: str | None, *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """Commits unless the block raises. A gallery of another model is refused, if there is a `fingerprint` to go by.

    An older format is read as it is, and migrated by the first write.
    """
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # SQLite gives its journal the same mode
    with _connected(path) as database:
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        database.execute("PRAGMA schema_version")  # the first read undoes what a killed process has left
        is_new = not path.stat().st_size
        if is_new and not create:
            raise NoGalleryError("nobody has been enrolled here. Enrol somebody first.", path)
        tables = Tables.created(database, fingerprint) if is_new else _opened(database, path, fingerprint)
        if write:
            if path.stat().st_mode & 0o077:
                path.chmod(0o600)
            yield Store(written := tables.for_writing())
            written.seal()
        else:
            yield Store(tables)
        database.execute("COMMIT")


def scrub(path: Path) -> None:
    """Rewrites the file from its rows. Deleting zeroes a row, but not the copies that splitting a page has left."""
    with _connected(path) as database:
        database.execute("VACUUM")


@contextlib.contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    if not path.exists():
        raise NoGalleryError("there is no gallery here. Check the path, or enrol somebody first.", path)
    if not path.is_file():
        raise InputError("a gallery is one file. Give a file's name as --gallery, such as people.db.", path)
    try:
        connection = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode=rw", timeout=_PATIENCE, isolation_level=None, uri=True
        )
        with contextlib.closing(connection) as database:
            for setting in ("secure_delete = ON", "temp_store = MEMORY", "page_size = 16384"):
                database.execute(f"PRAGMA {setting}")
            yield database
    except sqlite3.OperationalError as error:
        cure = "Check the permissions, the free space and who else uses it."
        raise InputError(_DAMAGED if _is_damage(error, path) else f"{error}. {cure}", path) from None
    except (sqlite3.DatabaseError, UnicodeDecodeError):  # SQLite's message may quote the damaged text
        raise InputError(_DAMAGED, path) from None


def _is_damage(error: sqlite3.OperationalError, path: Path) -> bool:
    """Our statements suit every whole gallery. Text that is no UTF-8 has no code, and the header can forbid writing."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
    return code == sqlite3.SQLITE_ERROR or (code == sqlite3.SQLITE_READONLY and os.access(path, os.W_OK))


def _opened(database: sqlite3.Connection, path: Path, fingerprint: str | None) -> Tables:
    application, version = (database.execute(f"PRAGMA {e}").fetchone()[0] for e in ("application_id", "user_version"))
    if application != APPLICATION or version < 1:
        raise DamageError
    if version > FORMAT_VERSION:
        cure = "Upgrade to open it, or restore a copy."
        raise InputError(f"a newer version of qlayers-crf wrote this gallery, or it is damaged. {cure}", path)
    tables = _VERSIONS[version].opened(database)
    if fingerprint is not None and tables.fingerprint != fingerprint:
        raise InputError(
            "this gallery was made with another model, whose templates mean nothing to this one. Give that model as "
            "--model, or enrol everybody again in a new gallery.",
            path,
        )
    return tables
