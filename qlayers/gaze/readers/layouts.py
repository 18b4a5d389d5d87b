"""Reads a maker's table of samples by its `Layout`, which says what the columns are called and what they mean."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.files.errors import InputError, counted
from qlayers.files.headers import find_header
from qlayers.files.long_tables import LongTable
from qlayers.files.messages import left_out, warn
from qlayers.files.numbers import NO_NUMBER, DecimalMarks
from qlayers.files.text import read_head
from qlayers.gaze.labels import TRACKER
from qlayers.gaze.names import EYES
from qlayers.gaze.readers.roles import ADDED, among, mask_missing, named_columns, with_event_codes
from qlayers.gaze.readers.rows import TEXT_COLUMNS, Rows
from qlayers.gaze.settings import ColumnsConfig

_MOTION = ("gyroscope", "accelerometer")
_TEXTS = (*TEXT_COLUMNS, *_MOTION, "sensor", "detail", *(eye + role for eye in EYES for role in ("valid", "xy")))
_LEAST_CONFIDENCE = 0.6  # Pupil Labs' own advice
Prepare = Callable[[int, str], str]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Names of columns are regular expressions, in any letter case.

    Attributes:
        clocks: the columns of times and their units, the best first. Empty is ms or us, whichever gives a rate.
        columns: by our name. `{eye}` stands for left and right, `{e}` for l and r, and `{axis}` for x and y. There are
            the channels, the labels, `trial`, `message`, `event`, `width_px` and `height_px`, and also `xy`, a
            position as a pair; `valid`; `confidence`; `detail`, the rest of a message; and `sensor`, or else
            `gyroscope` and `accelerometer`, which are filled on their own rows.
        invalid: what `valid` says where gaze was lost.
        missing: the numbers that stand in both x and y there.
        blanks: what else may stand for no number.
        sensors: what `sensor` says on a sample.
        own_rows: a message has a row of its own, and any row without validity is no sample.
        above: finds `subject`, or sizes such as `width_px` and `width_cm`, in the lines above the header.
        tidy: does what the fields above cannot say.
        sparse: rows may end early, and a comma in a number is a decimal comma.
        screen: its positions are on the media, and a column with this in its name shows that there was a screen.
    """

    clocks: Mapping[str, str]
    units: str
    columns: Mapping[str, str]
    invalid: tuple[str, ...] = ("0", "false", "invalid")
    missing: tuple[float, ...] = ()
    blanks: tuple[str, ...] = ()
    sensors: tuple[str, ...] = ()
    own_rows: bool = False
    above: tuple[str, ...] = ()
    tidy: Callable[[pd.DataFrame], pd.DataFrame] = lambda cells: cells
    sparse: bool = False
    screen: str = ""

    @functools.cached_property
    def _expressions(self) -> dict[str, str]:
        places = [{"eye": eye, "e": eye[0], "axis": axis} for eye in ("left", "right") for axis in "xy"]
        return {role.format(**each): name.format(**each) for role, name in self.columns.items() for each in places}

    @property
    def names(self) -> list[str]:
        return [*self.clocks, *self._expressions.values()]

    def titles(self, names: Sequence[str]) -> tuple[dict[str, str], str]:
        """The columns that a header has, by our names, and the unit of its time. Each eye is preferred to the mean."""
        titles, unit = {}, ""
        for role, expression in (*self._expressions.items(), *(("time", clock) for clock in self.clocks)):
            found = [name for name in names if re.fullmatch(expression, name, re.IGNORECASE)]
            if found and role not in titles:
                titles[role], unit = found[0], self.clocks.get(expression, "")
        eyes = [eye for eye in EYES if {f"{eye}x", f"{eye}y"} <= titles.keys() or f"{eye}xy" in titles]
        for eye in set(EYES) - set(eyes[1:] if eyes[:1] == [""] and eyes[1:] else eyes):
            titles = {role: title for role, title in titles.items() if role not in (f"{eye}x", f"{eye}y")}
        return titles, unit


def read_export(
    layouts: Sequence[Layout], file: Path, name: str, config: ColumnsConfig, prepare: Prepare = lambda _, text: text
) -> Rows:
    """By the first of `layouts` whose positions the header has."""
    head = read_head(file)
    known = re.compile("|".join(f"(?:{each})" for layout in layouts for each in layout.names), re.IGNORECASE)
    header = find_header(file, head, known.fullmatch)
    fitting = [each for each in layouts if any(map(_is_position, each.titles(header.names)[0]))]
    titles, unit = fitting[0].titles(header.names) if fitting else ({}, "")
    if "time" not in titles:
        lacking = "times" if fitting else "gaze positions"
        cure = "Export them too, or name the columns in [columns]."
        raise InputError(f"the header has no columns of {lacking}. {cure}", file, header.line)
    layout = fitting[0]
    added = {} if config.describes_a_table else named_columns(config, ADDED, header.names, file, header.line)
    table = LongTable(file, header, [], [], prepare, layout.sparse, layout.sparse, (*NO_NUMBER, *layout.blanks))
    given = read_roles(table, titles | added, _TEXTS, name)
    if given["time"].isna().all() and len(layout.clocks) > 1:  # a clock that this tracker does not have
        others = dataclasses.replace(layout, clocks=dict(list(layout.clocks.items())[1:]))
        return read_export([others], file, name, config, prepare)
    if layout.screen and any(re.search(layout.screen, each, re.IGNORECASE) for each in header.names):
        cure = "For those on the screen, export them under Tobii's own names, or name them in [columns]."
        warn(f"the positions of {name} were read from {titles['x']}, which counts from the media's corner. {cure}")
    cells = layout.tidy(_understood(given, titles, layout, file, name)).assign(**{role: given[role] for role in added})
    stated = _stated(layout, head[: header.line - 1])
    if (subject := stated.pop("subject", "")) and "subject" not in cells:
        cells["subject"] = pd.Series(subject, cells.index, object)
    sizes = {size: float(text.replace(",", ".")) for size, text in stated.items()}
    geometry = {size.replace("_cm", "_mm"): 10 * n if "_cm" in size else n for size, n in sizes.items() if n}
    unit = unit or ("us" if cells["time"].dropna().diff().median() >= 200 else "ms")
    coder = added["event"].casefold() if "event" in added else TRACKER
    titles = {"subject": "Subject"} | titles | added
    return Rows(with_event_codes(cells, config), file, titles, unit, layout.units, 0, geometry, tuple(added), coder)


def read_roles(table: LongTable, titles: Mapping[str, str], text_roles: Sequence[str], name: str) -> pd.DataFrame:
    """The columns in `titles`, under our names for them."""
    numbers, texts = ([titles[role] for role in titles if (role in text_roles) == wanted] for wanted in (False, True))
    if both := sorted(set(numbers) & set(texts)):
        raise InputError(f"{both[0]} holds times or gaze, so it cannot be a label too. Correct [columns].", table.path)
    cells = dataclasses.replace(table, numbers=numbers, texts=texts).read(name).cells
    return pd.DataFrame({role: cells[title] for role, title in titles.items()}, copy=False)


def _is_position(role: str) -> bool:
    return role.rpartition("_")[2] in ("x", "xy")


def _understood(given: pd.DataFrame, titles: Mapping[str, str], layout: Layout, file: Path, name: str) -> pd.DataFrame:
    cells = given.copy(deep=False)
    for eye in (eye for eye in EYES if f"{eye}xy" in cells):
        cells[f"{eye}x"], cells[f"{eye}y"] = _halves(cells.pop(f"{eye}xy").rename(titles[f"{eye}xy"]), file)
    is_sample = among(cells["sensor"], layout.sensors) if "sensor" in cells else pd.Series(True, cells.index)
    has_gaze = cells[list(filter(_is_position, cells))].notna().any(axis=1)
    if others := int((has_gaze & ~is_sample).sum()):
        left_out(f"{counted(others, 'row')} of {name} with gaze, but from another sensor than the eye tracker.")
    if "message" in cells:
        cells["message"] = cells["message"].mask(among(cells["message"], ("", ".", "-")), "")
        if "detail" in cells:
            said = cells[cells["message"] != ""]
            cells["message"] = (said["message"] + " " + said["detail"]).reindex(cells.index, fill_value="")
    if layout.own_rows:
        idle = cells["message"] != "" if "message" in cells else ~is_sample
        for role in (role for role in _MOTION if role in cells and "sensor" not in cells):
            idle |= ~among(cells[role], ("",))
        if validities := [role for role in cells if role.endswith("valid")]:
            idle |= np.all([among(cells[role], ("",)) for role in validities], 0)
        is_sample &= ~idle | has_gaze
    if not is_sample.all():
        cells["message_time"] = cells["time"]
        cells.loc[~is_sample, [role for role in cells if re.search("(^|_)([xy]|pupil)$|^time$", role)]] = np.nan
    for eye, channel in itertools.product(EYES, ("x", "pupil")):
        if f"{eye}valid" in cells and eye + channel in cells:
            cells[eye + channel] = cells[eye + channel].mask(among(cells[f"{eye}valid"], layout.invalid))
    if {"x", "left_valid", "right_valid"} <= set(cells) and layout.own_rows:  # the mean of no eye
        lost = among(cells["left_valid"], layout.invalid) & among(cells["right_valid"], layout.invalid)
        cells["x"] = cells["x"].mask(lost)
    if "confidence" in cells:
        cells["x"] = cells["x"].mask(cells["confidence"] < _LEAST_CONFIDENCE)
    return mask_missing(cells, layout.missing)


def _halves(pairs: pd.Series, file: Path) -> list[np.ndarray]:
    """From Python's (0.25, 0.5), or a list, or NumPy's [0.25 0.5]."""
    halves = pairs.str.extract(r"^\s*[(\[]\s*(\S+?)[,;]?(?:\s+|(?<=[,;]))([^\s,]+(?:,\d+)?)\s*[)\]]\s*$")
    return [DecimalMarks(file, "", True).numbers(halves[k].fillna(pairs).rename(pairs.name), NO_NUMBER) for k in (0, 1)]


def _stated(layout: Layout, lines: Sequence[str]) -> dict[str, str]:
    matches = (re.match(rf'[ "#]*{each}', line, re.IGNORECASE) for each in layout.above for line in lines)
    return {field: text.strip('\t ,;|"') for found in matches if found for field, text in found.groupdict().items()}
