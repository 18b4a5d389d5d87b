"""Reading text files, plain or compressed, within limits that keep a wrong file from filling the memory."""

import contextlib
import functools
import gzip
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from pathlib import Path

from qlayers.files.errors import InputError
from qlayers.files.sheets import is_sheet, sheet_text

LARGEST_FILE = 8 * 10**9  # characters, of a file that is read in chunks
LARGEST_WHOLE_FILE = 5 * 10**8
LONGEST_LINE = 10**6
MOST_ROWS = 10**8
NOT_UTF8 = 'this is not UTF-8 text. Save it as plain text or CSV in UTF-8, which Excel calls "CSV UTF-8".'
_HIGHEST_COMPRESSION, _SMALL = 200, 3 * 10**7
_HIGH_COMPRESSION, _LARGE = 50, 10**9
_OPENERS: dict[str, Callable] = {".gz": gzip.open, ".xz": lzma.open}
_encoding = ContextVar("encoding", default="")


@contextlib.contextmanager
def decoding(encoding: str) -> Iterator[None]:
    """What `read_head` and `read_chunks` decode in the block. Empty is UTF-8."""
    token = _encoding.set(encoding)
    try:
        yield
    finally:
        _encoding.reset(token)


def wrong_encoding() -> str:
    return (
        f"this is not {_encoding.get() or 'UTF-8'} text. Save it in UTF-8, or name a recording's encoding, as in "
        "--reading.encoding utf-16 or cp1252."
    )


def plain_name(path: Path) -> str:
    """The file's name in lower case, without the ending of its compression."""
    return (path.stem if path.suffix.casefold() in _OPENERS else path.name).casefold()


def read_text(path: Path) -> str:
    with decoding(""):
        text = "".join(chunk for _, chunk in read_chunks(path, errors="surrogateescape", most=LARGEST_WHOLE_FILE))
    if not text.isascii() and (undecoded := re.search("[\udc80-\udcff]", text)):
        raise InputError(NOT_UTF8, path, text.count("\n", 0, undecoded.start()) + 1)
    return text


def read_head(path: Path) -> list[str]:
    """Enough lines to hold any header."""
    with contextlib.closing(read_chunks(path, size=2**16)) as chunks:
        _, text = next(chunks, (1, ""))
    if "\0" in text[:100]:
        raise InputError(wrong_encoding(), path, 1)
    return text.split("\n")


def read_chunks(
    path: Path, *, errors: str = "replace", most: int = LARGEST_FILE, size: int = LONGEST_LINE
) -> Generator[tuple[int, str], None, None]:
    """Runs of whole lines, each with the number of its first. A tracker's stray bytes need not stop the reading."""
    try:
        line = 1
        refuse = functools.partial(refuse_size, path, path.stat().st_size, most=most)
        for text in sheet_text(path, refuse) if is_sheet(path) else _decoded(path, errors, most, size):
            if len(text) - (last := text.rfind("\n", 0, -1)) > LONGEST_LINE + 2:
                fault = f"the line is longer than {LONGEST_LINE:,} characters. Give a text file with a row a line."
                raise InputError(fault, path, line + text.count("\n", 0, last + 1))
            yield line, text
            line += text.count("\n")
    except UnicodeError:
        raise InputError(wrong_encoding(), path, 1) from None
    except (lzma.LZMAError, gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"this {path.suffix[1:]} file is damaged or cut short. Copy it again.", path) from None
    except FileNotFoundError:
        raise InputError("no such file. Check the path.", path) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Give the path of a readable file.", path) from None


def _decoded(path: Path, errors: str, most: int, size: int) -> Iterator[str]:
    unpack, stored, total = _OPENERS.get(path.suffix.casefold()), path.stat().st_size, 0
    with (unpack or open)(path, "rt", encoding=_encoding.get() or "utf-8-sig", errors=errors) as file:
        while text := file.read(size):
            text += file.readline(LONGEST_LINE + 1)
            if unpack and total <= _SMALL // 4 < total + len(text):
                with unpack(path) as packed:
                    _refuse_bomb(path, packed, most)
            total += len(text)
            refuse_size(path, stored, total, most)
            yield text


def _refuse_bomb(path: Path, packed: io.BufferedIOBase, most: int) -> None:
    """Unpacks without keeping anything, since parsing up to a limit would fill the memory before it is reached."""
    stored, total, lines = path.stat().st_size, 0, 0
    while block := packed.read(2**22):
        total, lines = total + len(block), lines + block.count(b"\n")
        refuse_size(path, stored, total, most)
        if lines > min(MOST_ROWS, max(stored, _SMALL // 10)):
            fault = f"this unpacks to more lines than it has bytes, or than {MOST_ROWS:,}, as no recording does."
            raise InputError(f"{fault} Check what it holds.", path)


def refuse_size(path: Path, stored: int, unpacked: int, most: int) -> None:
    if max(stored, unpacked) > most:
        raise InputError(f"this file holds more than {most / 1e9:g} GB, which is the limit. Split it.", path)
    for size, times in ((_SMALL, _HIGHEST_COMPRESSION), (_LARGE, _HIGH_COMPRESSION)):
        if unpacked > max(size, times * stored):
            fault = f"this unpacks to over {times} times its size, as no recording does. If it is one, unpack it."
            raise InputError(fault, path)


def composed(name: str) -> str:
    """macOS stores an accent as a character of its own. It must not make one person two."""
    return unicodedata.normalize("NFC", name)
