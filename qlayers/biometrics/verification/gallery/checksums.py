"""Tells whether the rows read from a gallery are those that were written, and all of them.

A row's checksum is the CRC-32 of its key, followed by that of all its values. Its first bits put the row in a bucket,
and the gallery keeps a sum for each. So reading one bucket proves a key present or absent, whatever became of the
indexes. This finds accidents. Whoever may write the file can also forge it.
"""

import sqlite3
import struct
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import UInt32

BUCKETS = 1024
_PER_BUCKET = 2**64 // BUCKETS
_LOWEST = -(2**63)  # SQLite's integers are signed


class DamageError(sqlite3.DatabaseError):
    """What was read is not what was written."""


def of_person(subject: Any, seconds: Any, mean: Any, deviation: Any, template: Any) -> int:
    return _checksum(subject, (seconds, mean, deviation), template)


def of_recording(origin: Any, since: Any, until: Any, subject: Any) -> int:
    return _checksum(origin, (since, until), _encoded(subject))


def of_model(fingerprint: Any, revision: Any, sums: Any, schema: Iterable[Any]) -> int:
    if not isinstance(revision, bytes) or not isinstance(sums, bytes):
        raise DamageError
    return _checksum(fingerprint, (), b"\0".join([revision, sums, *sorted(map(_encoded, schema))]))


def is_of_key(checksum: Any, key: Any) -> bool:
    return isinstance(checksum, int) and checksum >> 32 == _of_key(key) >> 32


def bucket_of(key: str) -> tuple[int, int, int]:
    """Its number, and the lowest and the highest checksum in it."""
    number = (_of_key(key) - _LOWEST) // _PER_BUCKET
    return number, _LOWEST + number * _PER_BUCKET, _LOWEST + (number + 1) * _PER_BUCKET - 1


def sums_of(checksums: Iterable[int]) -> UInt32[np.ndarray, " BUCKETS"]:
    values, sums = np.fromiter(checksums, np.int64), np.zeros(BUCKETS, "<u4")
    np.add.at(sums, values // _PER_BUCKET + BUCKETS // 2, values.astype(np.uint32))
    return sums


def _of_key(key: Any) -> int:
    return _LOWEST + (zlib.crc32(_encoded(key)) << 32)


def _checksum(key: Any, numbers: tuple[Any, ...], rest: Any) -> int:
    try:
        packed = struct.pack(f"<{len(numbers)}d", *[each + 0.0 for each in numbers])  # SQLite drops the sign of -0.0
        of_key = zlib.crc32(_encoded(key))
        return _LOWEST + (of_key << 32) + zlib.crc32(rest, zlib.crc32(packed, of_key))
    except TypeError as error:  # one bit tells a value's type
        raise DamageError from error


def _encoded(text: Any) -> bytes:
    if not isinstance(text, str):
        raise DamageError
    return text.encode()
