"""Decodes sequences of any length in overlapping windows, and joins them where they agree."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from crf.segmenting.sequences import UNKNOWN

_WIDEST = 2**17  # frames


class Decoded(NamedTuple):
    labels: Int[np.ndarray, " T"]
    starts: Bool[np.ndarray, " T"]
    probabilities: Float[np.ndarray, "T labels"]

    @classmethod
    def by_runs(cls, labels: Int[np.ndarray, " T"], probabilities: Float[np.ndarray, "T labels"]) -> Self:
        """Each run of one label is a segment."""
        return cls(labels, np.diff(labels, prepend=UNKNOWN) != 0, probabilities)


class _Piece(NamedTuple):
    first: int
    decoded: Decoded

    @property
    def last(self) -> int:
        return self.first + len(self.decoded.labels)

    def between(self, first: int, last: int) -> Decoded:
        return Decoded(*(field[first - self.first : last - self.first] for field in self.decoded))


Decode = Callable[[Sequence[Float[np.ndarray, "T V"]]], list[Decoded]]


def decode_in_windows(
    decode: Decode, sequences: Sequence[Float[np.ndarray, "T V"]], window: int, margin: int
) -> list[Decoded]:
    """Neighbours overlap by three margins, and a window is not trusted within one margin of its edge."""
    firsts = [range(0, max(1, len(values) - 3 * margin), window - 3 * margin) for values in sequences]
    decoded = iter(
        decode([values[first:][:window] for values, own in zip(sequences, firsts, strict=True) for first in own])
    )
    return [
        _joined([_Piece(first, next(decoded)) for first in own], values, decode, margin)
        for values, own in zip(sequences, firsts, strict=True)
    ]


def _joined(pieces: list[_Piece], values: Float[np.ndarray, "T V"], decode: Decode, margin: int) -> Decoded:
    """Two windows that disagree all through their overlap are decoded again as one, so no seam makes a boundary."""
    kept, seams = pieces[:1], [0]
    for piece in pieces[1:]:
        while kept:
            first, last = piece.first + margin, kept[-1].last - margin
            left, right = kept[-1].between(first, last), piece.between(first, last)
            agree = (left.labels == right.labels) & (left.starts == right.starts) | np.isnan(values[first:last]).all(1)
            if agree.any() or piece.last - kept[-1].first > _WIDEST:
                from_middle = np.abs(np.arange(margin) - margin // 2)
                seams.append(first + int(np.argmin(np.where(agree, from_middle, from_middle + margin))))
                break
            earlier, _ = kept.pop(), seams.pop()
            piece = _Piece(earlier.first, decode([values[earlier.first : piece.last]])[0])
        kept.append(piece)
        seams = seams or [0]
    spans = [piece.between(*span) for piece, *span in zip(kept, seams, [*seams[1:], len(values)], strict=True)]
    return Decoded(*map(np.concatenate, zip(*spans, strict=True)))
