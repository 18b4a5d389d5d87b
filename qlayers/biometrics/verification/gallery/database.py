"""A gallery's file: templates in SQLite, whose transactions make a change whole or absent."""

import contextlib
import dataclasses
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from qlayers.biometrics.verification.protocol.scoring import Templates
from qlayers.files.errors import InputError
from qlayers.gaze.recording import Recording

FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"gaze")
_PATIENCE = 120.0  # seconds to wait for another process
_ROWS_AT_ONCE = 1024
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE model (fingerprint TEXT NOT NULL, revision BLOB)",
    """CREATE TABLE people (
        subject TEXT PRIMARY KEY NOT NULL, seconds REAL NOT NULL, cohort_mean REAL NOT NULL,
        cohort_deviation REAL NOT NULL, template BLOB NOT NULL
    )""",
    "CREATE TABLE recordings (hash TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL, subject TEXT NOT NULL)",
    "CREATE INDEX recordings_by_hash ON recordings (hash)",
)


class NoGalleryError(InputError):
    """No enrolment has been completed there."""


@dataclasses.dataclass(frozen=True)
class Store:
    """One transaction on a gallery."""

    database: sqlite3.Connection

    def revision(self) -> bytes:
        """Random after each change, so that copies of one file which have changed since differ too."""
        return self.database.execute("SELECT revision FROM model").fetchone()[0]

    def subjects(self) -> list[str]:
        return [subject for (subject,) in self.database.execute("SELECT subject FROM people ORDER BY subject")]

    def templates(self, size: int, subject: str | None = None) -> Iterator[tuple[Sequence[str], Templates]]:
        """One person's, or everybody's, a thousand at a time. Any but `size` finite numbers is damage."""
        query = "SELECT subject, seconds, cohort_mean, cohort_deviation, template FROM people"
        found = self.database.execute(*((query,) if subject is None else (f"{query} WHERE subject = ?", [subject])))
        while rows := found.fetchmany(_ROWS_AT_ONCE):
            subjects, *columns, blobs = zip(*rows, strict=True)
            try:
                templates = Templates(
                    np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), size), *np.array(columns, float)
                )
            except (TypeError, ValueError) as error:
                raise sqlite3.DatabaseError from error
            if not all(np.isfinite(each).all() for each in templates) or min(*columns[0], *columns[2]) <= 0:
                raise sqlite3.DatabaseError
            yield subjects, templates

    def put(self, subjects: Sequence[str], templates: Templates) -> None:
        rows = (
            (subject, *map(float, numbers), vector.astype("<f4").tobytes())
            for subject, vector, *numbers in zip(subjects, *templates, strict=True)
        )
        self.database.executemany("INSERT OR REPLACE INTO people VALUES (?, ?, ?, ?, ?)", rows)

    def owner_of(self, recording: Recording) -> str | None:
        """Who has been enrolled with any of this gaze."""
        query = "SELECT subject FROM recordings WHERE hash = ? AND since < ? AND ? < until"
        row = self.database.execute(query, (recording.origin, recording.end, recording.start)).fetchone()
        return row and row[0]

    def record(self, recording: Recording) -> None:
        row = recording.origin, recording.start, recording.end, recording.subject
        self.database.execute("INSERT INTO recordings VALUES (?, ?, ?, ?)", row)

    def remove(self, subject: str) -> bool:
        self.database.execute("DELETE FROM recordings WHERE subject = ?", [subject])
        return self.database.execute("DELETE FROM people WHERE subject = ?", [subject]).rowcount > 0


@contextlib.contextmanager
def transaction(path: Path, fingerprint: str | None, *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """Commits unless the block raises. A gallery of another model is refused, if there is a `fingerprint` to go by."""
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # SQLite gives its journal the same mode
    with _connected(path) as database:
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        database.execute("PRAGMA schema_version")  # the first read undoes what a killed process has left
        is_new = not path.stat().st_size
        if is_new and not create:
            raise NoGalleryError("nobody has been enrolled here. Enrol somebody first.", path)
        if not is_new:
            _refuse_other(database, path, fingerprint)
        if write and path.stat().st_mode & 0o077:
            path.chmod(0o600)
        if is_new:
            for statement in _SCHEMA:
                database.execute(statement)
            database.execute("INSERT INTO model (fingerprint) VALUES (?)", [fingerprint])
        yield Store(database)
        if write:
            database.execute("UPDATE model SET revision = randomblob(16)")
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
        raise InputError(f"{error}. Check the permissions, the free space and who else uses it.", path) from None
    except sqlite3.DatabaseError:
        raise InputError("this is no gallery, or a damaged one. Give another, or restore a copy.", path) from None


def _refuse_other(database: sqlite3.Connection, path: Path, fingerprint: str | None) -> None:
    if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
        raise InputError("this is no gallery. Give another file as --gallery.", path)
    if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
        raise InputError("a newer version of qlayers-crf wrote this gallery. Upgrade to open it.", path)
    if fingerprint is not None and database.execute("SELECT fingerprint FROM model").fetchone() != (fingerprint,):
        raise InputError(
            "this gallery was made with another model, whose templates mean nothing to this one. Give that model as "
            "--model, or enrol everybody again in a new gallery.",
            path,
        )
