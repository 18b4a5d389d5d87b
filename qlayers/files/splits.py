"""The file that `--splits` names: which data trains, validates and tests, or which fold it is in."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from qlayers.files.errors import InputError, NotTrainableError, counted, some_of
from qlayers.files.messages import left_out, note, warn
from qlayers.files.tables import Table, read_table
from qlayers.files.text import composed

PARTS = ("train", "validation", "test")
_SPELLINGS = {
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "testing": "test",
}
_KEYS = ("path", "assgNo", "sequence", "subject", "stimulus", "session")


@dataclasses.dataclass(frozen=True)
class SplitFile:
    """`values` holds each row's part or fold, from `column`."""

    table: Table
    column: str
    values: list[str]

    def keys_among(self, usable: Sequence[str]) -> list[str]:
        """The finest key: a column that names single items decides alone, and others decide together."""
        keys = [key for key in _KEYS if key in usable and key in self.table]
        if not keys:
            raise InputError(
                f"no column says which data a row is about. Add one of: {', '.join(usable)}.", self.table.path
            )
        return keys[:1] if keys[0] in ("path", "assgNo", "sequence") else keys

    def names_in(self, column: str, known: Iterable[str]) -> list[str]:
        """Spelt as in the data, where only letter case differs, or the zeros that pandas drops from 007."""
        are_numbers = column in self.table and is_any_real_numeric_dtype(self.table.cells[column])

        def key(name: str) -> str:
            return name.lstrip("0") if are_numbers else name.casefold()

        spellings = defaultdict(set)
        for name in known:
            spellings[key(name)].add(name)
        given = map(composed, self.table.text(column))
        return [min(same) if len(same := spellings[key(name)]) == 1 else name for name in given]

    def rows_naming(self, items: Sequence[tuple], row_keys: Sequence[tuple]) -> list[list[int]]:
        """For each item, the rows with its key."""
        rows: Mapping[tuple, list[int]] = defaultdict(list)
        for row, key in enumerate(row_keys):
            rows[key].append(row)
        if idle := sorted(rows[key][0] for key in set(rows) - set(items)):
            lines, unit = some_of(str(self.table.lines[row]) for row in idle), self.table.unit
            warn(f"No data matches {counted(len(idle), 'row')} of {self.table.name} ({unit} {lines}).", lead="")
        return [rows[item] for item in items]

    def rows_of(self, items: Sequence[Any], row_keys: Sequence[Any], key: str, noun: str) -> dict[int, int]:
        """For the place of each item that a row names, the first such row. All of its rows must agree."""
        naming = self.rows_naming([(each,) for each in items], [(each,) for each in row_keys])
        named = {place: rows for place, rows in enumerate(naming) if rows and self.agreed_value(rows, [key])}
        if not named:
            raise NotTrainableError(
                f"no row names any {noun} of the data, such as {items[0]}. Check {key}.", self.table.path
            )
        if len(named) < len(items):
            left_out(f"{counted(len(items) - len(named), noun)} that {self.table.name} does not name.")
        return {place: rows[0] for place, rows in named.items()}

    def agreed_value(self, rows: Sequence[int], keys: Sequence[str]) -> str:
        for row in rows:
            if self.values[row] != self.values[rows[0]]:
                raise self.table.error(
                    row,
                    f"{self.column} is {self.values[row]}, but {self.table.unit} {self.table.lines[rows[0]]} says "
                    f"{self.values[rows[0]]} for the same {' and '.join(keys)}. "
                    "Remove one of the two rows, or add a column that tells them apart and that the data has too.",
                )
        return self.values[rows[0]]


def read_splits(source: Path | pd.DataFrame, *, prefer: str, also: Sequence[str] = ()) -> SplitFile:
    """Reads `split` or `fold`, whichever the file has, and `prefer` if it has both."""
    table = read_table(source, kind="a split file", optional=(*_KEYS, "split", "fold", *also))
    table.warn_of_misspelt((*_KEYS, "split", "fold", *also))
    column = next((name for name in (prefer, "split", "fold") if name in table), None)
    if column is None:
        cure = "Add a split column of train, validation and test."
        raise InputError(f"there is no split or fold column. {cure}", table.path)
    if "split" in table and "fold" in table:
        note(f"{table.name} has both a split and a fold column. Only {column} is used.")
    values = [value.casefold() for value in table.text(column, required=True)]
    if column == "split":
        values = [_SPELLINGS.get(value, value) for value in values]
        for row, value in enumerate(values):
            if value not in PARTS:
                raise table.error(row, f"split is {table.text(column)[row]!r}. Write train, validation or test.")
    else:  # 1.0 is fold 1
        values = [re.sub(r"^(\d+)[.,]0+$", r"\1", value) for value in values]
    return SplitFile(table, column, values)
