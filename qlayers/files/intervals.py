"""Tables with a row for each labelled interval: which columns bound it, and the labels that it gives to samples."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

_SIDES = {
    "start": "start|begin|from|first|onset",
    "end": "end|stop|finish|to|until|last|offset",
    "duration": "duration|dur|length",
}
_WORDS = "|".join(_SIDES.values()).split("|")
_ROWS = "rows?|samples?|frames?|index|idx"
_TIME = "time(?:stamp)?|datetime|date|t|s|secs?|seconds|ms"
_UNIT = f"(?:(?P<rows{{0}}>{_ROWS})|(?P<time{{0}}>(?:{_TIME})(?:s|ms|sec)?))?"
_HEADERS = {side: re.compile(f"{_UNIT.format(1)}(?P<word>{words}){_UNIT.format(2)}") for side, words in _SIDES.items()}


class Bound(NamedTuple):
    """A column such as `Start time (s)`: its `side` and `word` are start, and its `unit` is time, not rows or empty."""

    column: str
    side: str
    word: str
    unit: str


def bound_named(column: str) -> Bound | None:
    singular = re.sub(r"^([a-z]+)s$", r"\1", column.casefold())  # starts are not in seconds, as start_s is
    letters = re.sub(r"[\W_]", "", singular if singular in _WORDS else column.casefold())
    for side, header in _HEADERS.items():
        if found := header.fullmatch(letters):
            unit = next((unit for unit in ("rows", "time") if found[f"{unit}1"] or found[f"{unit}2"]), "")
            return Bound(column, side, found["word"], unit)
    return None


def bounds_among(columns: Iterable[str]) -> list[Bound]:
    return [bound for bound in map(bound_named, columns) if bound]


def painted(
    blank: Int[np.ndarray, " T"],
    edges: Int[np.ndarray, "intervals 2"],
    labels: Int[np.ndarray, " intervals"],
    overlap: Callable[[int, int], Exception],
) -> Int[np.ndarray, " T"]:
    """`blank` with each label from its first edge until before its second. A negative one may be painted over.

    Intervals may share a sample at their edges, as they do where an end is the time of the last sample, and the later
    one in `edges` gets it. For more, `overlap` makes the error from the places of the two intervals.
    """
    samples, owners = blank.copy(), np.full(len(blank), -1, np.int32)
    for place, ((first, end), label) in enumerate(zip(edges, labels, strict=True)):
        inner = slice(first + 1, max(first, end - 1))
        if (clash := (owners[inner] >= 0) & (samples[inner] != label)).any():
            raise overlap(place, int(owners[inner][clash][0]))
        samples[first:end], owners[first:end] = label, place if label >= 0 else -1
    return samples
