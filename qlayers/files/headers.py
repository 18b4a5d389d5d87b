"""Where a table's rows begin, what separates their cells, and what its columns are called."""

import csv
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from qlayers.files.errors import InputError

MOST_COLUMNS = 10_000
_SEPARATORS = "\t,;| "
_MOST_TITLE_LINES = 100
_NUMBER = re.compile(r'\s*"?[-+]?[\d.,]+([eE][-+]?\d+)?"?\s*')
_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:(['"])(.+?)\1|(\S+))""", re.IGNORECASE)


class Header(NamedTuple):
    """`line` is the last line above the rows, counted from 1."""

    line: int
    separator: str
    names: list[str]


def name_key(name: str) -> str:
    """Letter case and spaces make no difference to a column's name."""
    return "".join(name.casefold().split())


def is_among(names: Sequence[str]) -> Callable[[str], bool]:
    keys = set(map(name_key, names))
    return lambda name: name_key(name) in keys


def find_header(path: Path, lines: Sequence[str], is_known: Callable[[str], object]) -> Header:
    """The line and the separator that give most known names. Anything above is a title."""

    def likeness(header: Header) -> tuple[float, bool]:
        known = sum(bool(is_known(name)) for name in {name.casefold() for name in header.names})
        # A title may hold the names as words, but the rows are not as wide as it.
        below = itertools.islice(filter(str.strip, lines[header.line : header.line + 20] if known else ()), 5)
        widths = {len(_filled_part(_cells([line], header.separator)[0])) for line in below}
        is_title = widths and len(header.names) not in widths and (max(widths) == 1 or header.separator == " ")
        return known / 10 if is_title else known, header.separator != " "

    indices = range(len(lines[:_MOST_TITLE_LINES]))
    header = max((_header_at(lines, index, separator) for index in indices for separator in _SEPARATORS), key=likeness)
    if len(header.names) > MOST_COLUMNS or len(lines[header.line - 1]) > csv.field_size_limit():
        raise InputError(f"the header is too long; {MOST_COLUMNS:,} columns are the limit.", path, header.line)
    return header._replace(names=_filled_part(header.names))


def guess_header(lines: Sequence[str]) -> Header | None:
    """Of a table whose names are not known: the line above the first row of numbers. Without one, names are empty."""
    last = [line for line in lines if line.strip()][-6:]
    for separator in "\t;|, ":
        if not last or (width := sorted(len(_cells([line], separator)[0]) for line in last)[len(last) // 2]) < 2:
            continue
        header = Header(0, separator, [""] * width)
        for index, line in enumerate(lines[:_MOST_TITLE_LINES]):
            cells = _cells([line], separator)[0]
            if len(cells) >= width and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 1:
                return header._replace(line=index) if not any(header.names) else header
            if len(cells) >= width and sum(map(bool, cells)) >= max(2, sum(map(bool, header.names))):
                header = Header(index + 1, separator, _filled_part(cells))
    return None


def column_names(path: Path, lines: Sequence[str], is_known: Callable[[str], object]) -> list[str]:
    """Of a table that may have no known name, from its first lines. Empty for prose, and for numbers alone."""
    if arff := arff_header(path, lines, kind="a table"):
        return arff.names
    found, guessed = find_header(path, lines, is_known), _header_above_numbers(lines)
    is_title = guessed and guessed.line > found.line and len(guessed.names) != len(found.names)
    is_prose = found.separator == " " and not _has_numbers(lines, found)
    if any(map(is_known, found.names)) and not is_title and not is_prose:
        return found.names
    return guessed.names if guessed else []


def _header_above_numbers(lines: Sequence[str]) -> Header | None:
    """The first line of words that is right above rows of numbers as wide as it. One column is enough."""
    filled = [index for index, line in enumerate(lines[:_MOST_TITLE_LINES]) if line.strip(_SEPARATORS)]
    for (index, below), separator in itertools.product(itertools.pairwise(filled), "\t;|, "):
        names, row = (_cells([lines[each]], separator)[0] for each in (index, below))
        header = Header(index + 1, separator, _filled_part(names))
        are_words = not any(map(_NUMBER.fullmatch, names)) and {*map(str.casefold, names)} - {"", "na", "nan"}
        is_one_of_many = not names[1:] and re.search(r"[,;|]", lines[index])
        if are_words and not is_one_of_many and any(map(_NUMBER.fullmatch, row)) and _has_numbers(lines, header):
            return header
    return None


def _has_numbers(lines: Sequence[str], header: Header) -> bool:
    """Whether the first rows are mostly of the header's width, with a number in them."""
    below = itertools.islice((line for line in lines[header.line :] if line.strip(_SEPARATORS)), 5)
    rows = [_cells([line], header.separator)[0] for line in below]
    fitting = [
        len(row) >= len(header.names) >= len(_filled_part(row)) and any(map(_NUMBER.fullmatch, row)) for row in rows
    ]
    return 2 * sum(fitting) > len(rows)


def _header_at(lines: Sequence[str], index: int, separator: str) -> Header:
    """A name in quotation marks may hold a line break."""
    names, count = _cells(lines[index : index + 4], separator) if '"' in lines[index] else ([], 4)
    if count == 4:
        names, count = _cells([lines[index]], separator)
    return Header(index + count, separator, [name.replace("\n", " ") for name in names])


def _cells(lines: Sequence[str], separator: str) -> tuple[list[str], int]:
    """Those of the first row, and how many lines it takes."""
    room = csv.field_size_limit() // len(lines) - 1
    reader = csv.reader((line[:room].strip(" ") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)], reader.line_num


def _filled_part(cells: list[str]) -> list[str]:
    return cells[: max((place for place, cell in enumerate(cells, 1) if cell), default=0)]


def find_rows(path: Path, lines: Sequence[str], *, kind: str, columns: Sequence[str]) -> Header:
    """For rows of numbers in a fixed order of columns. Text above them is taken for a title."""
    for index, line in enumerate(lines):
        fields = {separator: [cell for cell in line.split(separator) if cell.strip()] for separator in _SEPARATORS}
        numeric = {mark: sum(bool(_NUMBER.fullmatch(cell)) for cell in row) for mark, row in fields.items()}
        separator = min(_SEPARATORS, key=lambda mark: abs(numeric[mark] - len(columns)))
        whole = [mark for mark, row in fields.items() if len(row) == len(columns) and _NUMBER.fullmatch(row[0])]
        separator = separator if numeric[separator] > 1 or not whole else whole[0]
        if separator in whole or numeric[separator] > len(fields[separator]) / 2:
            return Header(index, separator, list(columns))
    raise InputError(f"found no rows of numbers, so this is not {kind}. Replace or remove the file.", path)


def arff_header(path: Path, lines: Sequence[str], *, kind: str) -> Header | None:
    """None without a @DATA line. SciPy's reader drops the comments, and names no line in its errors."""
    data = next((number for number, line in enumerate(lines, 1) if line.strip()[:5].casefold() == "@data"), None)
    names = [match[2] or match[3] for match in map(_ATTRIBUTE.match, lines[: data or 0]) if match]
    if data is None or not names:
        return None
    if len(names) > MOST_COLUMNS:
        raise InputError(f"the header is too long; {MOST_COLUMNS:,} columns are the limit.", path, data)
    return find_rows(path, [""] * data + [arff_rows(line) for line in lines[data:]], kind=kind, columns=names)


def arff_rows(text: str) -> str:
    """Without comments and the quotes of nominal values, and with NaN for what is missing."""
    return (re.sub("%.*", "", text) if "%" in text else text).replace("?", "NaN").replace("'", "")
