"""Reads a table of samples by a mapping of its columns: a vendor's, or the user's own."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError, some_of, suggestion
from qlayers.files.headers import Header, find_header
from qlayers.files.long_tables import LongTable
from qlayers.files.sections import flag_of
from qlayers.files.text import composed, read_head
from qlayers.gaze.labels import TRACKER
from qlayers.gaze.names import CHANNELS, LABELS
from qlayers.gaze.readers.rows import TEXT_COLUMNS, Rows
from qlayers.gaze.screen import UNKNOWN_UNITS
from qlayers.gaze.settings import ColumnsConfig

_EYES = ("", "left_", "right_")
_ADDED = ("trial", *LABELS, "message", "event")  # what the user may name in any table


@dataclasses.dataclass(frozen=True)
class Layout:
    """
    Attributes:
        columns: by our name, a regular expression for the column's name. Only time and a position must be there.
        texts: which columns are text, besides the usual ones.
        tidy: turns what else the vendor writes into missing samples, events and messages.
        sparse: rows may end early, and a comma in a number is a decimal comma.
    """

    columns: Mapping[str, str]
    time_unit: str
    units: str
    tidy: Callable[[pd.DataFrame], pd.DataFrame] = lambda cells: cells
    texts: tuple[str, ...] = ()
    sparse: bool = False

    def header(self, file: Path, head: Sequence[str]) -> Header:
        known = re.compile("|".join(f"(?:{each})" for each in self.columns.values()), re.IGNORECASE)
        return find_header(file, head, known.fullmatch)

    def titles(self, names: Sequence[str]) -> dict[str, str]:
        """The columns that a header has, by our names."""
        found = {
            role: [name for name in names if re.fullmatch(expression, name, re.IGNORECASE)]
            for role, expression in self.columns.items()
        }
        return {role: names[0] for role, names in found.items() if names}


def read_export(
    layout: Layout,
    file: Path,
    name: str,
    config: ColumnsConfig,
    prepare: Callable[[int, str], str] = lambda _, text: text,
) -> Rows:
    """A vendor's table. Each eye's own position is preferred to their mean."""
    header = layout.header(file, read_head(file))
    titles = layout.titles(header.names)
    eyes = [eye for eye in _EYES if f"{eye}x" in titles and f"{eye}y" in titles]
    if "time" not in titles or not eyes:
        lacking = "gaze positions" if "time" in titles else "times"
        raise InputError(f"the header has no columns of {lacking}. Export them too.", file, header.line)
    for eye in set(_EYES) - set(eyes[1:] if eyes[0] == "" and eyes[1:] else eyes):
        titles = {role: title for role, title in titles.items() if role not in (f"{eye}x", f"{eye}y")}
    added = {} if config.describes_a_table else _named(config, _ADDED, header.names, file, header.line)
    cells = _read(layout, file, header, titles | added, prepare, name)
    cells = layout.tidy(cells).assign(**{role: cells[role] for role in added})
    coder = added["event"].casefold() if "event" in added else TRACKER
    return Rows(cells, file, titles | added, layout.time_unit, layout.units, chosen=tuple(added), coder=coder)


def read_mapped(file: Path, name: str, config: ColumnsConfig) -> Rows:
    layout = mapped_layout(config)
    header = layout.header(file, read_head(file))
    titles = mapped_titles(config, header.names, file, header.line)
    return mapped_rows(_read(layout, file, header, titles, lambda _, text: text, name), titles, config, file)


@functools.cache
def mapped_layout(config: ColumnsConfig) -> Layout:
    """Time and the channels need no mapping where they have our names."""
    given = {role: getattr(config, role) for role in ("time", *CHANNELS, *_ADDED) if getattr(config, role)}
    own = [*([] if config.rate else ["time"]), *([] if any(role.endswith("x") for role in given) else CHANNELS)]
    taken = {name.casefold() for name in given.values()}
    names = {role: role for role in own if role not in taken} | given
    return Layout({role: re.escape(name) for role, name in names.items()}, config.time_unit, config.units)


def mapped_titles(config: ColumnsConfig, names: list[str], source: Path | str, line: int | None) -> dict[str, str]:
    titles = mapped_layout(config).titles(names) | _named(config, ("time", *CHANNELS, *_ADDED), names, source, line)
    has = f"The columns are {some_of(names, 12)}."
    for eye in _EYES:
        if (f"{eye}x" in titles) != (f"{eye}y" in titles):
            raise InputError(f"found only one of {eye}x and {eye}y. {has} Name both in [columns].", source, line)
    if not any(role.endswith("x") for role in titles):
        raise InputError(f"found no positions. {has} Name them as --columns.x and --columns.y.", source, line)
    if "time" not in titles and not config.rate:
        raise InputError(f"found no times. {has} Give --columns.time, or else --columns.rate.", source, line)
    if "time" in titles and not config.time_unit:
        raise InputError(
            f"nothing says what {titles['time']} counts. Give --columns.time-unit: s, ms, us or ns.", source
        )
    return titles


def mapped_rows(cells: pd.DataFrame, titles: Mapping[str, str], config: ColumnsConfig, source: Path | str) -> Rows:
    positions = [role for role in CHANNELS if role in cells and role.endswith(("x", "y"))]
    if "message" in cells and "time" in cells:  # a row of its own, between the samples
        cells["time"] = cells["time"].mask(_is_new(cells["message"]) & cells[positions].isna().all(axis=1))
    for x, y in zip(positions[::2], positions[1::2], strict=True):
        cells.loc[cells[x].isin(config.missing) & cells[y].isin(config.missing), x] = np.nan
    geometry = {"zero_x": 0.5, "zero_y": 0.5} if config.origin == "centre" else {}
    chosen, coder = tuple(role for role in _ADDED if role in cells), titles.get("event", "").casefold()
    units = config.units or UNKNOWN_UNITS
    return Rows(cells, source, titles, config.time_unit, units, config.rate, geometry, chosen, coder)


def _is_new(messages: pd.Series) -> pd.Series:
    return (messages != "") & (messages != messages.shift())


def _named(
    config: ColumnsConfig, roles: Sequence[str], names: list[str], source: Path | str, line: int | None
) -> dict[str, str]:
    """The columns that the user named, as the header spells them."""
    spelt, titles = {composed(name).casefold(): name for name in names}, {}
    for role in roles:
        if wanted := getattr(config, role):
            if composed(wanted).casefold() not in spelt:
                cure = suggestion(wanted, names, otherwise=f"The columns are {some_of(names, 12)}.")
                raise InputError(f"there is no column {wanted} for {flag_of(f'columns.{role}')}. {cure}", source, line)
            titles[role] = spelt[composed(wanted).casefold()]
    return titles


def _read(
    layout: Layout,
    file: Path,
    header: Header,
    titles: Mapping[str, str],
    prepare: Callable[[int, str], str],
    name: str,
) -> pd.DataFrame:
    is_text = {role: role in (*TEXT_COLUMNS, *layout.texts) for role in titles}
    numbers, texts = ([titles[role] for role in titles if is_text[role] == wanted] for wanted in (False, True))
    table = LongTable(file, header, numbers, texts, prepare, layout.sparse, layout.sparse).read(name)
    if both := sorted(set(numbers) & set(texts)):
        raise InputError(f"{both[0]} holds times or gaze, so it cannot be a label too. Correct [columns].", file)
    return pd.DataFrame({role: table.cells[title] for role, title in titles.items()}, copy=False)
