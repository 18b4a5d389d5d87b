"""The numbers of sample lines just as edf2asc writes them, faster than by parsing each.

A value is at most seven characters between tabs. So it fits in one 64-bit word, and an hour has few distinct ones.
"""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt8

_VALUE = re.compile(rb"(?s).*\t *(?:(-?\d+\.?\d*)|\.)")
_MOST_DIGITS, _MOST_WORDS = 12, 300_000


class KnownFields:
    """Remembers the value of each word that it has met."""

    def __init__(self) -> None:
        self._words, self._values = pd.Index([], dtype=np.uint64), np.zeros(0)

    def numbers(self, text: bytes, rows: int, width: int) -> Float[np.ndarray, "rows width"] | None:
        """The first fields of each line, or None if any is unusual. `text` begins and ends with a line break."""
        characters = np.frombuffer(bytes(_MOST_DIGITS) + text, np.uint8)
        breaks = np.flatnonzero(characters[_MOST_DIGITS:] <= ord("\n")) + _MOST_DIGITS
        if (len(breaks) - 1) % rows or len(breaks) - 1 < rows * width or len(self._words) > _MOST_WORDS:
            return None
        ends = breaks[1:].reshape(rows, -1)
        if (characters[ends[:, -1]] != ord("\n")).any():
            return None
        numbers = np.empty((rows, width))
        numbers[:, 0] = _whole_numbers(characters, breaks[: -1 : ends.shape[1]] + 1, ends[:, 0])
        words = np.ndarray(len(characters) - 7, np.uint64, characters, strides=1)[ends[:, 1:width].ravel() - 8]
        places = self._words.get_indexer(words)
        if (is_new := places < 0).any():
            codes, new = pd.factorize(words[is_new])
            found = [_VALUE.fullmatch(word) for word in new.view("V8").tolist()]
            if not all(found):
                return None
            places[is_new] = len(self._words) + codes
            self._words = self._words.append(pd.Index(new))
            self._values = np.append(self._values, [float(each[1] or "nan") for each in found if each])
        numbers[:, 1:] = self._values[places].reshape(rows, -1)
        return None if np.isnan(numbers[:, 0]).any() else numbers


def _whole_numbers(
    characters: UInt8[np.ndarray, " size"], starts: Int[np.ndarray, " rows"], ends: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """NaN where a field is none."""
    lengths = ends - starts
    numbers = np.where((lengths > 0) & (lengths <= _MOST_DIGITS), 0.0, np.nan)
    for place in range(min(lengths.max(), _MOST_DIGITS), 0, -1):
        digits = np.where(lengths >= place, characters[ends - place] - ord("0"), 0)
        numbers = np.where(digits > 9, np.nan, 10 * numbers + digits)
    return numbers
