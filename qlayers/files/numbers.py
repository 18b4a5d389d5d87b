"""Numbers from text. Each column has its own decimal mark, and a mark that may separate thousands is refused."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.files.errors import InputError

NO_NUMBER = ("", "NaN", "nan", "NAN", "NA", "#N/A", "n/a", "N/A", ".")
_GROUPS = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+$"
_MARKED = r"(?!{1})[-+]?\d*{0}\d+(?:[eE][-+]?\d+)?$"
# A column's cells are searched together, a line each.
_KINDS = {
    kind: (mark, re.compile(f"^{expression}", re.MULTILINE))
    for kind, mark, expression in (
        ("whole", "", r"[-+]?\d+$"),
        ("long", "", r"[-+]?\d{4,}$"),
        ("point", ".", _MARKED.format(r"\.", _GROUPS.format(r"\."))),
        ("comma", ",", _MARKED.format(",", _GROUPS.format(","))),
        ("point or thousands", ".", _GROUPS.format(r"\.")),
        ("comma or thousands", ",", _GROUPS.format(",")),
    )
}


@dataclasses.dataclass
class DecimalMarks:
    """What a table's cells show of their marks. The doubt can only be settled once all rows have been read.

    Attributes:
        decimal_commas: the program that wrote the table is known to write them.
        seen: by column, the line and the text of the first number of each kind.
    """

    path: Path | str
    separator: str
    decimal_commas: bool = False
    seen: dict[str, dict[str, tuple[int, str]]] = dataclasses.field(default_factory=dict)

    def numbers(self, cells: pd.Series, blanks: Sequence[str]) -> Float[np.ndarray, " rows"]:
        """From a named column of text that is indexed by line. `blanks` become NaN."""
        places, distinct = pd.factorize(cells.to_numpy(object))
        words = [word.strip().replace("\n", " ") for word in distinct]
        text, seen = "\n".join(words), self.seen.setdefault(str(cells.name), {})
        for kind, (mark, expression) in _KINDS.items():
            if kind not in seen and mark in text and (found := expression.search(text)):
                row = np.argmax(places == text.count("\n", 0, found.start()))
                seen[kind] = int(cells.index[row]), found[0]
        pointed = np.array(text.replace(",", ".").split("\n") if words else [], object)
        numbers = pd.to_numeric(pointed, errors="coerce").astype(float)
        for place in np.flatnonzero(~np.isfinite(numbers)):
            if (word := words[place]) not in blanks:
                cure = "Correct it, or remove the row."
                if re.fullmatch(r"[-+]?\d{1,3}([.,' \xa0\u202f]\d{3})+([.,]\d+)?", word):
                    cure = "Save all numbers with no thousands separator."
                fault = f"{cells.name} is {repr(word) if word else 'empty'}, not a number. {cure}"
                raise InputError(fault, self.path, int(cells.index[np.argmax(places == place)]))
        return numbers[places]

    def settle(self) -> None:
        everywhere = set().union(*self.seen.values())
        has_commas = "comma" in everywhere and self.separator != ","
        for column, seen in self.seen.items():
            commas = [kind for kind in ("comma", "comma or thousands") if kind in seen]
            if commas and seen.keys() & {"point", "point or thousands"}:
                raise self._doubt(column, commas[0], "comma", "among numbers with a point")
            if commas == ["comma or thousands"] and "long" not in seen:
                is_local = "comma" in everywhere and (self.decimal_commas or "point" not in everywhere)
                if not is_local and ("whole" in seen or not (self.decimal_commas or self.separator == ";")):
                    raise self._doubt(column, commas[0], "comma")
            if "point or thousands" in seen and not seen.keys() & {"point", "long"}:
                if self.separator == ";" and "whole" in seen:
                    beside = f"beside {seen['whole'][1]} in a file with semicolons"
                    raise self._doubt(column, "point or thousands", "point", beside)
                if has_commas and "point" not in everywhere:
                    raise self._doubt(column, "point or thousands", "point", "in a file with decimal commas")

    def _doubt(self, column: str, kind: str, mark: str, why: str = "") -> InputError:
        line, cell = self.seen[column][kind]
        return InputError(
            f"{column} is {f'{cell!r} {why}'.strip()}, where the {mark} could mark decimals or thousands. "
            "Save all numbers with a decimal point and no thousands separator, and with commas between the cells.",
            self.path,
            line,
        )


def since_1970(text: pd.Series) -> pd.Series:
    """Of ISO dates, as spans. A comma may mark the fraction of a second, and anything else is NaT."""
    dates = pd.to_datetime(text.str.replace(",", "."), format="ISO8601", utc=True, errors="coerce")
    return dates - pd.Timestamp(0, tz="UTC")


def seconds_of_dates(cells: pd.Series) -> Float[np.ndarray, " rows"]:
    """From the first. They are ISO dates with a time, or times of day or spans such as 10:00:00.02. Others are NaN."""
    if cells.dtype.kind not in "mM":
        text = cells.astype(str).str.strip().str.replace(",", ".")
        text = text.where(text.str.contains(":"))
        cells = since_1970(text)
        if cells.isna().all():
            cells = pd.to_timedelta(text, errors="coerce")
    return ((cells - cells.min()) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
