"""Reads a table of the user's own, by the `[columns]` section."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError, some_of
from qlayers.files.headers import Header, find_header, guess_header
from qlayers.files.long_tables import LongTable
from qlayers.files.messages import warn
from qlayers.files.numbers import NO_NUMBER, seconds_of_dates
from qlayers.files.text import composed, read_head
from qlayers.gaze.names import CHANNELS, EYES
from qlayers.gaze.readers.layouts import read_roles
from qlayers.gaze.readers.roles import (
    ADDED,
    among,
    code_of,
    column_called,
    mask_missing,
    named_columns,
    translated,
    with_event_codes,
)
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.screen import DEGREES, UNKNOWN_UNITS
from qlayers.gaze.settings import ColumnsConfig

TEXT_ROLES = (*ADDED, "eye", *(f"{eye}valid" for eye in EYES))
_ROLES = ("time", *CHANNELS, *(f"{eye}z" for eye in EYES), *TEXT_ROLES)
_VALID, _INVALID = ("1", "true", "yes", "valid"), ("0", "false", "no", "invalid", *NO_NUMBER)
_SIDES = {"l": "left", "left": "left", "r": "right", "right": "right"}
_PLACE = re.compile(r"#\d+")


def read_mapped(file: Path, name: str, config: ColumnsConfig) -> Rows:
    head = read_head(file)
    header = _header(file, head, config)
    titles = mapped_titles(config, header.names, file, header.line or None)
    place = header.names.index(titles["time"]) if "time" in titles else len(header.names)
    is_dated = any(":" in "".join(line.split(header.separator)[place : place + 1]) for line in head[header.line :][:20])
    texts = (*TEXT_ROLES, "time") if is_dated else TEXT_ROLES
    return mapped_rows(read_roles(LongTable(file, header, []), titles, texts, name), titles, config, file, name)


def mapped_share(file: Path, head: list[str], config: ColumnsConfig) -> float:
    """1 if the header has a time and the positions of the user's mapping, and 0 if it has next to nothing of it."""
    if not config.describes_a_table:
        return 0
    titles = _found(config, _header(file, head, config).names)
    needed = {role for role in _wanted(config) if role == "time" or (role[-1] in "xy" and getattr(config, role))}
    if needed - {"day"} <= titles.keys() and any(role.endswith("x") for role in titles):
        return 1
    return 0.5 if len(titles) > 1 else 0


def mapped_titles(config: ColumnsConfig, names: list[str], source: Path | str, line: int | None) -> dict[str, str]:
    titles = _found(config, names) | named_columns(config, _ROLES, names, source, line)
    has = f"The columns are {some_of(names, 12)}."
    for eye in EYES:
        if (f"{eye}x" in titles) != (f"{eye}y" in titles):
            raise InputError(f"found only one of {eye}x and {eye}y. {has} Name both in [columns].", source, line)
        if f"{eye}x" not in titles and (f"{eye}z" in titles or (eye and f"{eye}valid" in titles)):
            raise InputError(f"{eye}z and {eye}valid need {eye}x and {eye}y. {has} Name them too.", source, line)
    if not any(role.endswith("x") for role in titles):
        raise InputError(f"found no positions. {has} Name them as --columns.x and --columns.y.", source, line)
    if "time" not in titles and not config.rate:
        raise InputError(f"found no times. {has} Give --columns.time, or else --columns.rate.", source, line)
    return titles


def mapped_rows(
    cells: pd.DataFrame, titles: Mapping[str, str], config: ColumnsConfig, source: Path | str, name: str
) -> Rows:
    """`time` may hold numbers or dates."""
    geometry = {"zero_x": 0.5, "zero_y": 0.5} if config.origin == "centre" else {}
    chosen, coder = tuple(role for role in ADDED if role in cells), titles.get("event", "").casefold()
    is_dated = "time" in cells and cells["time"].dtype.kind != "f"
    if "time" in cells and not is_dated and not config.time_unit:
        cure = "Give --columns.time-unit: s, ms, us or ns."
        raise InputError(f"the unit of the time column {titles['time']} is not known. {cure}", source)
    units = DEGREES if any(f"{eye}z" in cells for eye in EYES) else config.units or UNKNOWN_UNITS
    cells, time_unit = with_event_codes(cells, config), "s" if is_dated else config.time_unit
    rows = Rows(cells, source, titles, time_unit, units, config.rate, geometry, chosen, coder)
    if is_dated:
        cells["time"] = _seconds(rows)
    if "message" in cells and "time" in cells:  # a row of its own, between the samples
        has_gaze = cells[[eye + axis for eye in EYES for axis in "xy" if eye + axis in cells]].notna().any(axis=1)
        is_new = (cells["message"] != "") & (cells["message"] != cells["message"].shift())
        cells["message_time"], cells["time"] = cells["time"], cells["time"].mask(is_new & ~has_gaze)
    mask_missing(cells, config.missing)
    for eye in EYES:
        if f"{eye}valid" in cells:
            is_valid = _is_valid(rows, f"{eye}valid", config, name)
            for x in (f"{each}x" for each in ([eye] if eye else EYES) if f"{each}x" in cells):
                cells[x] = cells[x].where(is_valid)
        if f"{eye}z" in cells:
            cells[f"{eye}x"], cells[f"{eye}y"] = _angles(*(cells[eye + axis] for axis in "xyz"))
    if "eye" in cells:
        cells["eye"] = _sides(rows, config)
    return rows


def _wanted(config: ColumnsConfig) -> dict[str, str]:
    """Time and the channels need no mapping where they have our names."""
    given = {role: getattr(config, role) for role in _ROLES if getattr(config, role)}
    own = [*([] if config.rate else ["time"]), *([] if any(role.endswith("x") for role in given) else CHANNELS)]
    taken = {name.casefold() for name in given.values()}
    return {role: role for role in own if role not in taken} | given


def _found(config: ColumnsConfig, names: list[str]) -> dict[str, str]:
    titles = {role: column_called(name, names) for role, name in _wanted(config).items()}
    return {role: title for role, title in titles.items() if title is not None}


def _header(file: Path, head: list[str], config: ColumnsConfig) -> Header:
    """A column without a name goes by its place."""
    wanted = {composed(name).casefold() for name in _wanted(config).values()}
    guessed = guess_header(head) if any(map(_PLACE.fullmatch, wanted)) else None
    header = guessed or find_header(file, head, lambda name: composed(name).casefold() in wanted)
    return header._replace(names=[name or f"#{place}" for place, name in enumerate(header.names, 1)])


def _seconds(rows: Rows) -> np.ndarray:
    dates = rows.cells["time"]
    seconds = seconds_of_dates(dates)
    for row in np.flatnonzero(np.isnan(seconds) & dates.notna() & ~dates.isin(NO_NUMBER)):
        cure = "Write all times as numbers, or like 2024-01-31T10:00:00.02."
        raise rows.error(row, f"{rows.titles['time']} is {dates.iloc[row]!r}, not a time. {cure}")
    return seconds


def _is_valid(rows: Rows, role: str, config: ColumnsConfig, name: str) -> pd.Series:
    cells, title = rows.cells[role], rows.titles[role]
    is_valid, cure = among(cells, config.valid_codes or _VALID), "Say what stands for valid as --columns.valid-codes."
    for row in np.flatnonzero(~is_valid & ~among(cells, _INVALID)) if not config.valid_codes else ():
        raise rows.error(row, f"{title} is {cells.iloc[row]!r}, which may or may not mean valid gaze. {cure}")
    if is_valid.mean() < 0.5 and not config.valid_codes:
        warn(f"by {title}, {1 - is_valid.mean():.0%} of the gaze in {name} is invalid. Does 0 mean valid? {cure}")
    return is_valid


def _sides(rows: Rows, config: ColumnsConfig) -> pd.Series:
    meanings = dict(zip(map(code_of, config.eye_codes), ("left", "right"), strict=False)) or _SIDES
    sides = translated(rows.cells["eye"], lambda code: meanings.get(code, ""))
    if (sides == "").all():
        cure = "Give the left eye's code and the right eye's as --columns.eye-codes."
        raise rows.error(0, f"{rows.titles['eye']} is {rows.cells['eye'].iloc[0]!r}, which names no eye. {cure}")
    return sides


def _angles(x: pd.Series, y: pd.Series, z: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Azimuth and elevation. Ahead is where the eye mostly looks, since headsets differ on the sign of z."""
    seen = z[x.notna() & (z != 0)]
    ahead = (-z if len(seen) and seen.median() < 0 else z).mask((x == 0) & (y == 0) & (z == 0))
    return np.degrees(np.arctan2(x, ahead)), np.degrees(np.arctan2(y, np.hypot(x, ahead)))
