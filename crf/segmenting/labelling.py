"""A decoded sequence as a table of segments, or of its own rows."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from crf.segmenting.sequences import UNKNOWN, Signal
from crf.segmenting.windows import Decoded


class Labelling(NamedTuple):
    """By row. A row that is in no segment has the label `UNKNOWN`, and one that is missing no confidence."""

    labels: Int[np.ndarray, " N"]
    starts: Bool[np.ndarray, " N"]
    confidence: Float[np.ndarray, " N"]

    @classmethod
    def of(cls, signal: Signal, decoded: Decoded) -> Self:
        labels, segment = decoded.labels[signal.frames], np.cumsum(decoded.starts, dtype=np.int32)[signal.frames]
        confidence = np.where(signal.present, decoded.probabilities[signal.frames, labels], np.nan)
        return cls(labels, np.diff(segment, prepend=-1) > 0, confidence)

    def segments(self, signal: Signal, names: Sequence[str]) -> pd.DataFrame:
        """`start` is a segment's first row and `end` the one after its last. Confidence is the mean over them."""
        start = np.flatnonzero(self.starts)
        end, known = np.append(start[1:], len(self.labels)), np.isfinite(self.confidence)
        total, count = (np.add.reduceat(each, start, dtype=float) for each in (np.nan_to_num(self.confidence), known))
        table = pd.DataFrame(
            {
                "onset": signal.onsets[start],
                "duration": signal.offsets[end - 1] - signal.onsets[start],
                "label": pd.Categorical.from_codes(self.labels[start], names),
                "confidence": (total / np.where(count, count, np.nan)).round(4),
                "start": start,
                "end": end,
            }
        )
        return table[self.labels[start] != UNKNOWN].round({"onset": 6, "duration": 6}).reset_index(drop=True)

    def rows(self, signal: Signal, names: Sequence[str]) -> pd.DataFrame:
        labels, confidence = pd.Categorical.from_codes(self.labels, names), self.confidence.astype(float).round(4)
        return pd.DataFrame({"onset": signal.onsets.round(6), "label": labels, "confidence": confidence})
