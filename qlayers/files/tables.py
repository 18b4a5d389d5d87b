"""The one way to read and write a table.

Rows are split with the `csv` module rather than pandas, because every message must name a line of the file.
"""

import csv
import dataclasses
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import SupportsIndex, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from pandas.api.types import is_any_real_numeric_dtype, is_float_dtype

from qlayers.files.errors import FRAME, InputError, counted, only_if
from qlayers.files.headers import Header, arff_header, arff_rows, find_header, is_among, name_key
from qlayers.files.messages import left_out, warn
from qlayers.files.numbers import NO_NUMBER, DecimalMarks
from qlayers.files.paths import PathLike, given_path
from qlayers.files.text import read_text
from qlayers.files.writing import replacing

TableLike: TypeAlias = PathLike | pd.DataFrame
NO_ROWS = "there are no rows below the header. Add some, or give another file."
_TOTALS = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average", re.IGNORECASE)
# A spreadsheet would run such text as a formula. It is written behind an apostrophe, and read without.
_LIKE_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class NoHeaderError(InputError):
    """No line names a known column."""


class NoRowsError(InputError):
    """The header is all that a table holds."""


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns of text or of numbers, indexed by their line in the file, or by their row in a `FRAME`.

    `passed_over` are the columns that were not read.
    """

    path: Path | str
    cells: pd.DataFrame
    separator: str = ""
    passed_over: Sequence[str] = ()

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    @property
    def name(self) -> str:
        return self.path.name if isinstance(self.path, Path) else f"the {self.path}"

    @property
    def unit(self) -> str:
        return "line" if isinstance(self.path, Path) else "row"

    @property
    def folder(self) -> Path:
        """Where the paths in its cells start from."""
        return Path(self.path).parent

    @property
    def lines(self) -> list[int]:
        return self.cells.index.tolist()

    def error(self, row: SupportsIndex, message: str) -> InputError:
        return InputError(message, self.path, int(self.cells.index[row]))

    def text(self, column: str, *, required: bool = False) -> list[str]:
        """A column's cells. A column that the file lacks is empty."""
        cells = as_text(self.cells[column]).tolist() if column in self else [""] * len(self.cells)
        if required and "" in cells:
            raise self.error(cells.index(""), f"{column} is empty. Fill it in, or remove the row.")
        return list(map(as_typed, cells))

    def numbers(self, columns: Sequence[str], *, blank: float | None = None) -> Float[np.ndarray, "rows columns"]:
        """Finite numbers, with decimal points or decimal commas. Empty cells and NaN become `blank`, if given."""
        if all(is_any_real_numeric_dtype(self.cells[name]) for name in columns if name in self):
            numbers = self.cells.reindex(columns=columns).to_numpy(float, na_value=np.nan)
            for row, column in np.argwhere(np.isinf(numbers)):
                raise self.error(row, f"{columns[column]} is infinite. Correct it, or remove the row.")
            if blank is not None:
                return np.where(np.isnan(numbers), blank, numbers)
            for row, column in np.argwhere(np.isnan(numbers)):
                raise self.error(row, f"{columns[column]} is 'NaN' or empty. Give a number, or remove the row.")
            return numbers
        cells = self.cells.reindex(columns=columns, fill_value="").apply(as_text)
        marks = DecimalMarks(self.path, self.separator)
        numbers = np.column_stack([marks.numbers(own, () if blank is None else NO_NUMBER) for _, own in cells.items()])
        marks.settle()
        return numbers if blank is None else np.where(np.isnan(numbers), blank, numbers)

    def whole_numbers(self, column: str) -> Int[np.ndarray, " rows"]:
        numbers = self.numbers([column])[:, 0]
        for row in np.flatnonzero((numbers != numbers.round()) | (np.abs(numbers) > 2**53)):
            raise self.error(row, f"{column} is {self.text(column)[row]!r}, not a whole number. Correct it.")
        return numbers.astype(np.int64)

    def without_totals(self) -> "Table":
        """A spreadsheet's last row may sum up the others."""
        for column, cells in self.cells.items() if len(self.cells) > 1 else ():
            if _TOTALS.fullmatch(word := str(cells.iloc[-1]).rstrip(":")) and (cells == cells.iloc[-1]).sum() == 1:
                left_out(f"{self.unit} {self.lines[-1]} of {self.name}, whose {column} is {word}, as a row of totals.")
                return dataclasses.replace(self, cells=self.cells[:-1])
        return self

    def warn_of_misspelt(self, known: Sequence[str]) -> None:
        """Other columns are the user's own business, unless one looks like a known one that is absent."""
        absent = {name.casefold(): name for name in known if name not in self}
        for name in self.passed_over:
            words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
            if close := [*filter(absent.get, words), *difflib.get_close_matches(name.casefold(), absent, 1, 0.75)]:
                warn(f"{name} in {self.name} is no known column, and was ignored. Did you mean {absent[close[0]]}?")


def as_text(cells: pd.Series) -> pd.Series:
    """pandas holds whole numbers as floats in a column with gaps."""
    if is_float_dtype(cells) and (known := cells.dropna()).mod(1).eq(0).all() and known.abs().lt(2**53).all():
        cells = cells.astype("Int64")
    return cells.astype(str).where(cells.notna(), "")


def given_table(source: TableLike, flag: str) -> Path | pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return given_path(os.fspath(source), flag)
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"needs a path or a DataFrame, not a {type(source).__name__}.", flag)
    return source


def place_of(source: object) -> Path | None:
    """The file to blame in a message, if there is one."""
    return source if isinstance(source, Path) else None


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """With names as text, rows counted from 0, and a named index as columns, as it would be saved."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    flat = frame.reset_index(levels) if levels else frame
    return flat.reset_index(drop=True).rename(columns=lambda name: str(name).strip())


def as_typed(cell: str) -> str:
    return cell[1:] if cell[0:1] == "'" and _LIKE_FORMULA.match(cell) else cell


def read_table(
    source: Path | pd.DataFrame,
    *,
    kind: str,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    others: bool = False,
) -> Table:
    """Reads the named columns, in any letter case, from below the line that names most of them.

    With `others`, all other columns that have a name are read too.
    """
    known = (*required, *optional)
    path: Path | str
    if isinstance(source, pd.DataFrame):
        path, frame = FRAME, flat_frame(source)
        header = Header(0, "", list(frame.columns))
    else:
        path, lines = source, read_text(source).split("\n")
        if arff := arff_header(source, lines, kind=kind):
            lines = list(map(arff_rows, lines))
        header = arff or find_header(source, lines, is_among(known))
    header = named_as_known(path, header, kind, required=required, optional=optional)
    present = [name for name in (header.names if others else dict.fromkeys(known)) if name and name in header.names]
    if twice := [name for name in present if header.names.count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]}. Remove or rename one.", path, header.line or None)
    if isinstance(source, pd.DataFrame):
        cells = frame.set_axis(header.names, axis="columns").dropna(how="all")[present]
        cells = cells.apply(lambda own: own.astype(object).infer_objects() if own.dtype == "category" else own)
        cells = cells.apply(lambda own: own if is_any_real_numeric_dtype(own) else as_text(own).str.strip())
    else:
        cells = text_cells(source, lines[header.line :], header)
        if header.names[-1] in present:
            warn_of_cut_number(source.name, len(lines), lines[header.line :][-6:], header.separator)
    if cells.empty:
        raise NoRowsError(NO_ROWS, path)
    return Table(path, cells[present], header.separator, [name for name in header.names if name not in present])


def warn_of_cut_number(name: str, line: int, last_lines: Sequence[str], separator: str) -> None:
    """A last line without a line break may have lost digits, if it ends in a shorter number than those above."""
    cells = [each.rstrip().rpartition(separator)[2].strip() for each in last_lines]
    above = [len(cell) for cell in cells[:-1] if re.fullmatch(r"-?[\d.,]+", cell)]
    if above and re.fullmatch(r"-?[\d.,]+", cells[-1]) and len(cells[-1]) < min(above):
        warn(f"{name} ends in {cells[-1]} on line {line}, with no line break. It may be cut inside its last number.")


def named_as_known(
    path: Path | str, header: Header, kind: str, *, required: Sequence[str], optional: Sequence[str]
) -> Header:
    """The header in our own spelling, once it is sure to have what is required."""
    known = {name_key(name): name for name in (*required, *optional)}
    names = [known.get(name_key(name), name) for name in header.names]
    if not set(names) & set(known.values()):
        wanted, cure = ", ".join(required or optional), "Name" if path == FRAME else "Add a first line that names"
        raise NoHeaderError(f"found no header of {kind}. {cure} its columns: {wanted}.", path)
    if missing := [name for name in required if name not in names]:
        needed = f"column{only_if(missing[1:], 's')} {', '.join(missing)}"
        cure = "Add what is missing, or correct the header."
        raise InputError(f"{kind} needs the {needed}. {cure}", path, header.line or None)
    return header._replace(names=names)


def text_cells(path: Path, lines: list[str], header: Header, *, short_rows: bool = False) -> pd.DataFrame:
    """The rows in `lines`, which follow the header's line. With `short_rows`, empty cells at the end may be absent."""
    rows, width = {}, len(header.names)
    for line, row in _rows(path, lines, header.line, header.separator):
        if (len(row) < width and not short_rows) or any(row[width:]):
            raise InputError(
                f"the row has {counted(len(row), 'field')}, but needs {width}. Correct it, or remove it.", path, line
            )
        rows[line] = row[:width] + [""] * (width - len(row))
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header.names, dtype=object)


def _rows(path: Path, lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Only a quotation mark that is never closed can draw the empty line added here into a row.
    ended = (line + "\n" for line in (*lines, ""))
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    line = first + 1
    try:
        for row in reader:
            if row and reader.line_num > len(lines):
                raise csv.Error("a quotation mark is never closed")
            if any(row := [cell.strip() for cell in row]):
                yield line, row
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the row cannot be read ({error}). Check its quotation marks.", path, line) from None


def write_table(
    path: Path, table: pd.DataFrame, *, separator: str = ",", missing: str = "", exact: bool = False
) -> None:
    """With `exact`, numbers keep all their digits, and a label such as -1 is left a number."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str) or (exact and re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell)):
            return cell
        return "'" + cell if _LIKE_FORMULA.match(cell) else cell

    cells = table.assign(**{name: table[name].map(inert) for name in table.select_dtypes(exclude="number")})
    with replacing(path) as file:
        options = {
            "sep": separator,
            "na_rep": missing,
            "lineterminator": "\n",
            "float_format": None if exact else "%.9g",
        }
        cells.to_csv(file, index=False, header=list(map(inert, table.columns)), **options)


def read_written_table(path: Path, *, text_columns: Sequence[str]) -> pd.DataFrame:
    """Reads back what `write_table` wrote."""
    try:
        table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""])
    except (ValueError, FileNotFoundError, IsADirectoryError):
        raise InputError("the file is missing or damaged. Restore it from a copy.", path) from None
    texts = Table(path, table.filter(text_columns).fillna(""))
    return table.assign(**{name: texts.text(name) for name in text_columns if name in table})
