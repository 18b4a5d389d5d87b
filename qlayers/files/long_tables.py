"""Tables of millions of samples, read a chunk at a time.

pandas parses a chunk whose rows are all alike. Any other goes through `tables`, which is slower but names the line.
"""

import dataclasses
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.headers import Header
from qlayers.files.messages import warn
from qlayers.files.tables import NO_NUMBER, NO_ROWS, Table, text_cells
from qlayers.files.text import read_chunks

MOST_ROWS = 10**8


def refuse_rows(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"this file has more than {MOST_ROWS:,} samples, which is the limit. Split it.", path)


def warn_of_cut_line(name: str, line: int) -> None:
    warn(f"the last line of {name}, line {line}, is cut short and was left out.")


@dataclasses.dataclass(frozen=True)
class LongTable:
    """
    Attributes:
        numbers, texts: the columns to read. A number may be missing.
        prepare: rewrites a chunk, given the number of its first line. It must keep the line breaks.
        short_rows: empty cells at the end of a row may be absent.
        decimal_commas: a comma in a number never marks thousands.
    """

    path: Path
    header: Header
    numbers: Sequence[str]
    texts: Sequence[str] = ()
    prepare: Callable[[int, str], str] = lambda _, text: text
    short_rows: bool = False
    decimal_commas: bool = False

    def read(self, name: str) -> Table:
        """`name` is what the user calls the file, in a warning that its last line is cut short."""
        for column in (*self.numbers, *self.texts):
            if [each.casefold() for each in self.header.names].count(column.casefold()) > 1:
                raise InputError(f"two columns are named {column}. Remove or rename one.", self.path, self.header.line)
        parts, rows, commas = [], 0, False
        for first, lines in self._chunks(name):
            part = self._quickly(first, lines, commas)
            if part is None:
                part, commas = self._carefully(first, lines, commas)
            if len(part):
                parts.append(part)
            rows += len(part)
            refuse_rows(self.path, rows)
        if not parts:
            raise InputError(NO_ROWS, self.path)
        return Table(self.path, pd.concat(parts))

    def _chunks(self, name: str) -> Iterator[tuple[int, list[str]]]:
        for first, text in read_chunks(self.path):
            # pandas would end a cell at a NUL.
            lines = self.prepare(first, text.replace("\0", "\ufffd")).split("\n")
            above = max(0, self.header.line + 1 - first)
            if len(lines) > above and self._filled(last := lines[-1]) and self._width(last) < len(self.header.names):
                warn_of_cut_line(name, first + len(lines) - 1)  # a tracker that was stopped
                lines.pop()
            yield first + above, lines[above:]

    def _filled(self, line: str) -> bool:
        return bool(line.strip(' \t"' + self.header.separator))

    def _width(self, line: str) -> int:
        return len(line.split()) if self.header.separator == " " else line.count(self.header.separator) + 1

    def _quickly(self, first: int, lines: list[str], commas: bool) -> pd.DataFrame | None:
        separator, names = self.header.separator, self.header.names
        blank = ' \t"' + separator
        filled = [index for index, line in enumerate(lines) if line.strip(blank)]
        rows = [lines[index] for index in filled]
        if not rows:
            return pd.DataFrame()
        spare = self._width(rows[0]) - len(names)
        widths = (
            map(len, map(str.split, rows)) if separator == " " else map(str.count, rows, itertools.repeat(separator))
        )
        if spare < 0 or len(set(widths)) > 1 or (spare and not all(row.endswith(separator * spare) for row in rows)):
            return None
        kinds = dict.fromkeys(self.numbers, "float64") | dict.fromkeys(self.texts, "object")
        places = {names.index(name): name for name in kinds}
        try:
            part = pd.read_csv(
                io.BytesIO("\n".join(rows).encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                usecols=list(places),
                dtype={place: kinds[name] for place, name in places.items()},
                decimal="," if commas else ".",
                na_values={place: NO_NUMBER for place, name in places.items() if name not in self.texts},
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
            ).rename(columns=places)
        except (ValueError, TypeError):
            return None
        if len(part) != len(rows) or np.isinf(part.select_dtypes("number").to_numpy()).any():
            return None
        return part.set_axis(first + np.array(filled))[list(kinds)]

    def _carefully(self, first: int, lines: list[str], commas: bool) -> tuple[pd.DataFrame, bool]:
        """Also says whether the file has by now shown decimal commas."""
        cells = text_cells(self.path, lines, self.header._replace(line=first - 1), short_rows=self.short_rows)
        numbers = cells[[name for name in dict.fromkeys(self.numbers) if name not in self.texts]]
        written = " ".join(numbers.to_numpy().ravel())
        has_commas = "," in written
        if has_commas and (commas or self.decimal_commas) and not re.search(r"\.\d", written):
            numbers = numbers.map(lambda cell: cell.replace(",", "."))
        values = Table(self.path, numbers).numbers(list(numbers), blank=np.nan)
        part = pd.DataFrame(values, index=cells.index, columns=numbers.columns)
        return part.join(cells[list(dict.fromkeys(self.texts))]), commas or has_commas
