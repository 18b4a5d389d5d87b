"""The recordings of one file as bytes that can be mapped: a checksum, a line of JSON, and the bare arrays."""

import dataclasses
import json
import mmap
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from qlayers.gaze.recording import Exported, Recording
from qlayers.gaze.screen import Screen

ALIGNMENT = 16
_HEAD = 48  # bytes: the key, then the size and the checksum of the rest, in eight each

Buffer = bytes | mmap.mmap


class Parsed(NamedTuple):
    """`groups` has the recordings of each row of a manifest that names the file, or else all of them in one.

    `mended` counts what even spacing did to them.
    """

    groups: list[list[Recording]]
    doubts: list[str]
    mended: Mapping[str, int] = {}


def packed(key: bytes, parsed: Parsed) -> bytes:
    arrays = bytearray()

    def described(value: Any) -> Any:
        if isinstance(value, Recording | Screen):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, np.generic):
            return value.item()
        place = {"shape": value.shape, "dtype": value.dtype.str, "offset": len(arrays)}
        arrays.extend(value.tobytes() + bytes(-value.nbytes % ALIGNMENT))
        return place

    line = json.dumps(parsed, default=described).encode() + b"\n"
    rest = b" " * (-len(line) % ALIGNMENT) + line + arrays
    return key + len(rest).to_bytes(8) + zlib.crc32(rest, zlib.crc32(key)).to_bytes(8) + rest


def unpacked(buffer: Buffer, start: int) -> Parsed:
    """The arrays are read-only views of `buffer`."""
    arrays = buffer.find(b"\n", start + _HEAD) + 1

    def built(fields: dict[str, Any]) -> Any:
        if "dtype" in fields and "offset" in fields:
            return np.ndarray(fields["shape"], fields["dtype"], buffer, arrays + fields["offset"])
        if "samples" in fields and "channels" in fields:
            screen = fields["screen"] and Screen(**fields["screen"])
            fields |= {"channels": tuple(fields["channels"]), "screen": screen}
            return (Exported if "run_start" in fields else Recording)(**fields)
        return fields

    return Parsed(*json.loads(buffer[start + _HEAD : arrays], object_hook=built))


def whole_entries(buffer: Buffer) -> Iterator[tuple[bytes, slice]]:
    """The key and the place of each entry, up to the first that is damaged."""
    start = 0
    while len(head := buffer[start : start + _HEAD]) == _HEAD:
        key, stop = head[:32], start + _HEAD + int.from_bytes(head[32:40])
        if zlib.crc32(memoryview(buffer)[start + _HEAD : stop], zlib.crc32(key)) != int.from_bytes(head[40:]):
            return
        yield key, slice(start, stop)
        start = stop
