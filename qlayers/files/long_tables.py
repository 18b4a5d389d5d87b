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
from qlayers.files.numbers import NO_NUMBER, DecimalMarks
from qlayers.files.tables import NO_ROWS, NoRowsError, Table, text_cells, warn_of_cut_number
from qlayers.files.text import MOST_ROWS, read_chunks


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
        decimal_commas: the program that wrote the table is known to write them.
        blanks: what stands for a missing number.
    """

    path: Path
    header: Header
    numbers: Sequence[str]
    texts: Sequence[str] = ()
    prepare: Callable[[int, str], str] = lambda _, text: text
    short_rows: bool = False
    decimal_commas: bool = False
    blanks: Sequence[str] = NO_NUMBER

    def read(self, name: str) -> Table:
        """`name` is what the user calls the file, in a warning that its last line is cut short."""
        for column in (*self.numbers, *self.texts):
            if [each.casefold() for each in self.header.names].count(column.casefold()) > 1:
                raise InputError(f"two columns are named {column}. Remove or rename one.", self.path, self.header.line)
        parts, rows, marks = [], 0, DecimalMarks(self.path, self.header.separator, self.decimal_commas)
        for first, lines in self._chunks(name):
            if len(part := self._parsed(first, lines, marks)):
                parts.append(part)
            rows += len(part)
            refuse_rows(self.path, rows)
        if not parts:
            raise NoRowsError(NO_ROWS, self.path)
        marks.settle()
        return Table(self.path, pd.concat(parts))

    def _chunks(self, name: str) -> Iterator[tuple[int, list[str]]]:
        heading = None
        for first, text in read_chunks(self.path):
            # pandas would end a cell at a NUL.
            lines = self.prepare(first, text.replace("\0", "\ufffd")).split("\n")
            above = max(0, self.header.line + 1 - first)
            if 0 < above <= len(lines) and any(map(str.isalpha, lines[above - 1])):
                heading = lines[above - 1]
            if heading in lines[above:]:  # exports that were joined, or a header for each recording
                lines = ["" if line == heading else line for line in lines]
            if len(lines) > above and self._filled(last := lines[-1]):
                if self._width(last) < len(self.header.names):
                    warn_of_cut_line(name, first + len(lines) - 1)  # a tracker that was stopped
                    lines.pop()
                elif self.header.names[-1] in self.numbers:
                    warn_of_cut_number(name, first + len(lines) - 1, lines[above:][-6:], self.header.separator)
            yield first + above, lines[above:]

    def _filled(self, line: str) -> bool:
        return bool(line.strip(' \t"' + self.header.separator))

    def _width(self, line: str) -> int:
        return len(line.split()) if self.header.separator == " " else line.count(self.header.separator) + 1

    def _parsed(self, first: int, lines: list[str], marks: DecimalMarks) -> pd.DataFrame:
        numbers = [name for name in dict.fromkeys(self.numbers) if name not in self.texts]
        # pandas can be trusted with a column's numbers, unless they have commas or their points are in doubt.
        seen = {name: marks.seen.setdefault(name, {}) for name in numbers}
        sure = [name for name in numbers if self.header.separator != ";" or seen[name].keys() & {"point", "long"}]
        sure = [name for name in sure if not seen[name].keys() & {"comma", "comma or thousands"}]
        rows = self._alike(first, lines)
        part = None if rows is None else self._quickly(*rows, sure)
        if part is None and rows is not None:
            part = self._quickly(*rows, sure := [])
        if part is None:
            cells = text_cells(self.path, lines, self.header._replace(line=first - 1), short_rows=self.short_rows)
            part, sure = cells[[*numbers, *dict.fromkeys(self.texts)]], []
        for name in sure:
            if "point" not in seen[name] and len(broken := part[name][part[name] % 1 > 0]):
                seen[name]["point"] = broken.index[0], str(broken.iloc[0])
        return part.assign(**{name: marks.numbers(part[name], self.blanks) for name in numbers if name not in sure})

    def _alike(self, first: int, lines: list[str]) -> tuple[str, np.ndarray] | None:
        """The filled rows and their line numbers, if each has all its cells and no more."""
        separator, blank = self.header.separator, ' \t"' + self.header.separator
        filled = [index for index, line in enumerate(lines) if line.strip(blank)]
        text = "\n".join(rows := [lines[index] for index in filled])
        if '"' in text:
            rows = re.sub('"[^"\n]*"', "_", text).split("\n")
        if not rows or (spare := self._width(rows[0]) - len(self.header.names)) < 0:
            return None
        widths = (
            map(len, map(str.split, rows)) if separator == " " else map(str.count, rows, itertools.repeat(separator))
        )
        if len(set(widths)) > 1 or (spare and not all(row.endswith(separator * spare) for row in rows)):
            return None
        return text, first + np.array(filled)

    def _quickly(self, text: str, lines: np.ndarray, floats: Sequence[str]) -> pd.DataFrame | None:
        """The columns that are not among `floats` stay text."""
        separator = self.header.separator
        places = {self.header.names.index(name): name for name in (*self.numbers, *self.texts)}
        try:
            part = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                usecols=list(places),
                dtype={place: "float64" if name in floats else "object" for place, name in places.items()},
                na_values={place: self.blanks for place, name in places.items() if name in floats},
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
            ).rename(columns=places)
        except (ValueError, TypeError):
            return None
        if len(part) != len(lines) or np.isinf(part[floats].to_numpy(float)).any():
            return None
        return part.set_axis(lines)[list(places.values())]
