"""A user's table of areas of interest, and which fixations lie in them."""

import dataclasses
from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import warn
from qlayers.files.tables import TableLike, given_table, read_table
from qlayers.files.text import composed
from qlayers.gaze.screen import FRACTIONS

_FORMS = (
    ("left", "top", "right", "bottom"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "width", "height"),
    ("x", "y", "width", "height"),
)
_NAMES = ("area", "name", "aoi", "label")
_LARGEST_FRACTION = 10  # an area may reach past the screen, but an edge beyond this is in other units


@dataclasses.dataclass(frozen=True)
class Areas:
    """Rectangles in the order of reading. One whose stimulus is empty belongs to all."""

    stimuli: np.ndarray
    names: np.ndarray
    low: Float[np.ndarray, "areas 2"]
    high: Float[np.ndarray, "areas 2"]

    @classmethod
    def read(cls, source: TableLike) -> Self:
        known = ("stimulus", *_NAMES, *dict.fromkeys(name for form in _FORMS for name in form))
        table = read_table(given_table(source, "--areas"), kind="a table of areas", optional=known)
        column = next((name for name in _NAMES if name in table), None)
        form = next((names for names in _FORMS if all(name in table for name in names)), None)
        if column is None or form is None:
            needed = "area, left and top, and right and bottom or width and height"
            raise InputError(f"areas need the columns {needed}. Add or rename them.", table.path)
        corners = table.numbers(form).reshape(-1, 2, 2)
        corners = np.sort(np.cumsum(corners, 1) if "width" in form else corners, 1)  # y may point up or down
        for row in np.flatnonzero((corners[:, 0] == corners[:, 1]).any(1)):
            raise table.error(row, "the rectangle has no width or no height. Correct it.")
        stimuli, names = list(map(_key, table.text("stimulus"))), pd.Series(table.text(column, required=True))
        if "stimulus" not in table and (others := some_of(filter(None, table.passed_over))):
            warn(f"{table.name} has no column stimulus, so each area counts for every trial. It ignores {others}.")
        if "" in stimuli and any(stimuli):
            warn(f"{counted(stimuli.count(''), 'area')} of {table.name} without a stimulus will count for every trial.")
        number = names.groupby([np.array(stimuli), names]).cumcount() + 1
        if (number > 1).any():
            warn(f"areas of one stimulus that share a name are numbered: {some_of(names[number > 1])}.")
        names = names.where(number == 1, names + " (" + number.astype(str) + ")")
        return cls(np.array(stimuli), names.to_numpy(object), corners[:, 0], corners[:, 1])

    def of(self, stimulus: str) -> Self:
        own = np.isin(self.stimuli, ("", _key(stimulus)))
        return type(self)(self.stimuli[own], self.names[own], self.low[own], self.high[own])

    def hold(self, points: Float[np.ndarray, "points 2"]) -> Bool[np.ndarray, "points areas"]:
        """An edge that two share belongs to the one with the greater coordinates."""
        return np.logical_and.reduce((self.low <= points[:, None]) & (points[:, None] < self.high), -1)

    def peers(self) -> Bool[np.ndarray, "areas areas"]:
        """Which have an order. Words have one, and so have the sentences that hold them, but not with each other."""
        holds = np.logical_and.reduce((self.low[:, None] <= self.low) & (self.high <= self.high[:, None]), -1)
        is_outer = (holds & ~holds.T).any(1)
        return (is_outer[:, None] == is_outer) & ~holds & ~holds.T


def require_areas(areas: Areas, stimuli: list[str]) -> None:
    """Warns of the trials that have none, and raises if that is all."""
    bare = [stimulus or "no stimulus" for stimulus in stimuli if not len(areas.of(stimulus).names)]
    if bare and len(bare) == len(stimuli):
        cure = "Write them as the data does." if any(stimuli) else "Give --reading.trial-start or --columns.stimulus."
        raise InputError(
            f"the areas are of {some_of(areas.stimuli)}, but the trials of {some_of(bare)}. {cure}", "--areas"
        )
    if bare:
        warn(f"there are no areas for {counted(len(bare), 'trial')}, of {some_of(bare)}.")


def doubt_of_units(areas: Areas, units: Collection[str]) -> str:
    """Empty, unless the areas cannot be in the gaze's `units`."""
    if FRACTIONS not in units or (edge := areas.high.max()) <= _LARGEST_FRACTION:
        return ""
    cure = "Divide the areas' edges by the screen's width and height."
    return f"the gaze is in fractions of the screen, from 0 to 1, but the areas reach {edge:g}. {cure}"


def _key(stimulus: str) -> str:
    """A spreadsheet drops the zeros from 007."""
    return str(int(stimulus)) if stimulus.isdecimal() else composed(stimulus).casefold()
