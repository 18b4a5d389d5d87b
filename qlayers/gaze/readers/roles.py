"""What a maker's table and a user's own have in common: the user names columns, and codes in them have meanings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError, only_if, some_of, suggestion
from qlayers.files.sections import flag_of
from qlayers.files.text import composed
from qlayers.gaze.names import EYES, LABELS
from qlayers.gaze.settings import ColumnsConfig

ADDED = ("trial", *LABELS, "message", "event")  # what the user may name in any table


def column_called(wanted: str, names: Sequence[str]) -> str | None:
    """By its name in any letter case, or by its place. The exact name wins, since a DataFrame may have x and X."""
    if wanted in names:
        return wanted
    spelt = {f"#{place}": name for place, name in enumerate(names, 1)}
    spelt |= {composed(name).casefold(): name for name in reversed(names)}
    return spelt.get(composed(wanted).casefold())


def named_columns(
    config: ColumnsConfig, roles: Sequence[str], names: list[str], source: Path | str, line: int | None
) -> dict[str, str]:
    """The columns that the user named or numbered, as the header spells them."""
    titles = {}
    for role in roles:
        if wanted := getattr(config, role):
            if (title := column_called(wanted, names)) is None:
                cure = suggestion(wanted, names, otherwise=f"The columns are {some_of(names, 12)}.")
                cure += only_if(wanted.lstrip("#").isdigit(), f" By their places, they are '#1' to '#{len(names)}'.")
                raise InputError(f"there is no column {wanted} for {flag_of(f'columns.{role}')}. {cure}", source, line)
            titles[role] = title
    return titles


def code_of(cell: object) -> str:
    """In any letter case, and 1.0 is 1."""
    word = " ".join(str(cell).casefold().split())
    whole, mark, zeros = word.replace(",", ".").partition(".")
    return whole if mark and whole.lstrip("-").isdigit() and not zeros.strip("0") else word


def translated(cells: pd.Series, meaning: Callable[[str], object], kind: type = object) -> pd.Series:
    """A long column has few codes, and each is looked at once."""
    places, distinct = pd.factorize(cells.fillna(""))
    return pd.Series(np.array([meaning(code_of(cell)) for cell in distinct], kind)[places], cells.index, kind)


def among(cells: pd.Series, codes: Sequence[str]) -> pd.Series:
    return translated(cells, set(map(code_of, codes)).__contains__, bool)


def mask_missing(cells: pd.DataFrame, numbers: Sequence[float]) -> pd.DataFrame:
    for eye in (eye for eye in EYES if f"{eye}x" in cells and numbers):
        cells[f"{eye}x"] = cells[f"{eye}x"].mask(cells[f"{eye}x"].isin(numbers) & cells[f"{eye}y"].isin(numbers))
    return cells


def with_event_codes(cells: pd.DataFrame, config: ColumnsConfig) -> pd.DataFrame:
    if not config.event_codes or "event" not in cells:
        return cells
    meanings = {code_of(code): name for code, _, name in (pair.rpartition("=") for pair in config.event_codes)}
    return cells.assign(event=translated(cells["event"], lambda code: meanings.get(code, code)))
