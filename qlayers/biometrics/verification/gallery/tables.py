"""The tables of a gallery in each format version, the step from one to the next, and reading them checked."""

import dataclasses
import os
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import UInt32

from qlayers.biometrics.verification.gallery import checksums
from qlayers.biometrics.verification.gallery.checksums import DamageError

APPLICATION = int.from_bytes(b"gaze")
_VERSION_1 = (
    f"PRAGMA application_id = {APPLICATION}",
    "CREATE TABLE model (fingerprint TEXT NOT NULL, revision BLOB)",
    """CREATE TABLE people (
        subject TEXT PRIMARY KEY NOT NULL, seconds REAL NOT NULL, cohort_mean REAL NOT NULL,
        cohort_deviation REAL NOT NULL, template BLOB NOT NULL
    )""",
    "CREATE TABLE recordings (hash TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL, subject TEXT NOT NULL)",
    "CREATE INDEX recordings_by_hash ON recordings (hash)",
)


class Table(NamedTuple):
    """The first of the `columns` is the key that rows are looked up by."""

    name: str
    columns: tuple[str, ...]
    checksum: Callable[..., int]

    @property
    def listed(self) -> str:
        return ", ".join(self.columns)


PEOPLE = Table("people", ("subject", "seconds", "cohort_mean", "cohort_deviation", "template"), checksums.of_person)
RECORDINGS = Table("recordings", ("hash", "since", "until", "subject"), checksums.of_recording)
_TABLES = PEOPLE, RECORDINGS


@dataclasses.dataclass(frozen=True)
class Tables:
    """Version 1, which has nothing to check its rows by."""

    database: sqlite3.Connection
    fingerprint: str
    revision: bytes

    @classmethod
    def opened(cls, database: sqlite3.Connection) -> Self:
        rows = database.execute("SELECT * FROM model").fetchall()
        if [len(row) for row in rows] != [2]:  # so a later version cannot pass for this one
            raise DamageError
        return cls(database, *rows[0])

    @classmethod
    def created(cls, database: sqlite3.Connection, fingerprint: str | None) -> "Tables":
        for statement in _VERSION_1:
            database.execute(statement)
        database.execute("INSERT INTO model (fingerprint) VALUES (?)", [fingerprint])
        return Tables.opened(database)

    def subjects(self) -> list[str]:
        return [subject for (subject,) in self.database.execute("SELECT subject FROM people")]

    def rows(self, table: Table) -> Iterator[tuple[Any, ...]]:
        return self.database.execute(f"SELECT {table.listed} FROM {table.name}")

    def rows_of(self, table: Table, key: str) -> list[tuple[Any, ...]]:
        query = f"SELECT {table.listed} FROM {table.name} WHERE {table.columns[0]} = ?"
        return self.database.execute(query, [key]).fetchall()

    def for_writing(self) -> "CheckedTables":
        """Migrates to version 2, within the transaction that is open."""
        _refuse_broken_structure(self.database)
        self.database.execute("DROP INDEX recordings_by_hash")
        for table in _TABLES:
            self.database.execute(f"ALTER TABLE {table.name} ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0")
            self.database.create_function("checksum_of", len(table.columns), table.checksum)
            self.database.execute(f"UPDATE {table.name} SET checksum = checksum_of({table.listed})")
            self.database.execute(f"CREATE INDEX {table.name}_by_checksum ON {table.name} (checksum, subject)")
        self.database.execute("ALTER TABLE model ADD COLUMN sums BLOB")
        self.database.execute("ALTER TABLE model ADD COLUMN checksum INTEGER")
        self.database.execute("PRAGMA user_version = 2")
        return CheckedTables(self.database, self.fingerprint, self.revision, None)


@dataclasses.dataclass(frozen=True)
class CheckedTables(Tables):
    """Version 2. There are no `sums` while writing, which begins by checking them all and ends by making new ones."""

    sums: UInt32[np.ndarray, "tables BUCKETS"] | None

    @classmethod
    def opened(cls, database: sqlite3.Connection) -> Self:
        rows = database.execute("SELECT fingerprint, revision, sums, checksum FROM model").fetchall()
        if len(rows) != 1:
            raise DamageError
        fingerprint, revision, sums, checksum = rows[0]
        if checksums.of_model(fingerprint, revision, sums, _schema(database)) != checksum:
            raise DamageError
        return cls(database, fingerprint, revision, np.frombuffer(sums, "<u4").reshape(len(_TABLES), -1))

    def subjects(self) -> list[str]:
        rows = self.database.execute("SELECT subject, checksum FROM people").fetchall()
        if not all(checksums.is_of_key(checksum, subject) for subject, checksum in rows):
            raise DamageError
        self._refuse_other_sums(PEOPLE, [checksum for _, checksum in rows], slice(None))
        return [subject for subject, _ in rows]

    def rows(self, table: Table) -> Iterator[tuple[Any, ...]]:
        """Each is checked as it comes. Only the end can show that one is lacking."""
        return self._checked(table, "", slice(None))

    def rows_of(self, table: Table, key: str) -> list[tuple[Any, ...]]:
        bucket, lowest, highest = checksums.bucket_of(key)
        rows = self._checked(table, f"WHERE checksum BETWEEN {lowest} AND {highest}", slice(bucket, bucket + 1))
        return [row for row in rows if row[0] == key]

    def for_writing(self) -> "CheckedTables":
        _refuse_broken_structure(self.database)
        for table in _TABLES:
            self._refuse_other_sums(table, self._checksums(table), slice(None))
        return dataclasses.replace(self, sums=None)

    def seal(self) -> None:
        """Ends a change."""
        revision = os.urandom(16)
        sums = b"".join(checksums.sums_of(self._checksums(table)).tobytes() for table in _TABLES)
        checksum = checksums.of_model(self.fingerprint, revision, sums, _schema(self.database))
        self.database.execute("UPDATE model SET revision = ?, sums = ?, checksum = ?", [revision, sums, checksum])

    def _checked(self, table: Table, where: str, buckets: slice) -> Iterator[tuple[Any, ...]]:
        found = []
        for row in self.database.execute(f"SELECT {table.listed}, checksum FROM {table.name} {where}"):
            if table.checksum(*row[:-1]) != row[-1]:
                raise DamageError
            found.append(row[-1])
            yield row[:-1]
        self._refuse_other_sums(table, found, buckets)

    def _checksums(self, table: Table) -> list[int]:
        return [checksum for (checksum,) in self.database.execute(f"SELECT checksum FROM {table.name}")]

    def _refuse_other_sums(self, table: Table, found: list[int], buckets: slice) -> None:
        if self.sums is not None and (checksums.sums_of(found) != self.sums[_TABLES.index(table)])[buckets].any():
            raise DamageError


def _schema(database: sqlite3.Connection) -> list[str]:
    return [sql for (sql,) in database.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")]


def _refuse_broken_structure(database: sqlite3.Connection) -> None:
    """Writing through a wrong index or list of free pages would destroy rows that are still whole."""
    if database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise DamageError
