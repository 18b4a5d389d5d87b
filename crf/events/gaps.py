"""What the gaps between a recording's samples mean for its events."""

from collections.abc import Sequence

import numpy as np

from crf.segmenting.labelling import Labelling
from crf.segmenting.sequences import UNKNOWN, Signal, run_starts, runs_of
from crf.segmenting.windows import Decoded

# Seconds that an event may be lost for, and still go on.
_LONGEST_GAP = 0.075
_LOSE_THE_EYE = {"blink": 1.0, "noise": 1.0}
_LONGEST_BARE_BLINK = 0.5


def across_gaps(labelling: Labelling, signal: Signal, names: Sequence[str]) -> Labelling:
    """Missing samples belong to an event only if it is on both sides of them, and the gap is short."""
    seen = np.flatnonzero(signal.present)
    if not len(seen):
        return labelling._replace(labels=np.full(len(labelling.labels), UNKNOWN))
    labels, gaps = labelling.labels[seen], signal.onsets[seen[1:]] - signal.offsets[seen[:-1]]
    longest = np.array([_LOSE_THE_EYE.get(name, _LONGEST_GAP) for name in names])
    goes_on = (labels[1:] == labels[:-1]) & (gaps <= longest[labels[1:]])
    # Each row takes after the last one seen. Before the first, that is index -1.
    last_seen = np.cumsum(signal.present, dtype=np.int32) - 1
    inside = signal.present | np.append(goes_on, False)[last_seen]
    filled, starts = np.where(inside, labels[last_seen], UNKNOWN), np.zeros(len(inside), bool)
    starts[run_starts(filled)] = starts[seen[1:][~goes_on]] = True
    return Labelling(filled, starts, labelling.confidence)


def with_saccades_between(labelling: Labelling, signal: Signal, decoded: Decoded, saccade: int) -> Labelling:
    """At a low rate a whole saccade may fall between two samples. The nearer of them then stands for it."""
    runs = runs_of(decoded.labels == saccade)
    first, end = np.array([run.start for run in runs], int), np.array([run.stop for run in runs], int)
    after = np.searchsorted(signal.frames, first)
    unseen = (after == np.searchsorted(signal.frames, end)) & (after > 0) & (after < len(signal.frames))
    middle, after = (first + end - 1)[unseen] / 2, after[unseen]
    rows = np.where(middle - signal.frames[after - 1] < signal.frames[after] - middle, after - 1, after)
    labels, confidence = labelling.labels.copy(), labelling.confidence.copy()
    seen = signal.present[after - 1] & (signal.offsets[after - 1] == signal.onsets[after]) & signal.present[after]
    labels[rows[seen]], confidence[rows[seen]] = saccade, decoded.probabilities[middle[seen].astype(int), saccade]
    return labelling._replace(labels=labels, confidence=confidence)


def with_blinks(labelling: Labelling, signal: Signal, blink: int) -> Labelling:
    """Many trackers show the lid on one side of a gap or on neither. A gap as long as a blink is then one."""
    labels, starts = labelling.labels.copy(), labelling.starts.copy()
    for gap in runs_of(~signal.present & (labels == UNKNOWN)):
        first, end = gap.start, gap.stop
        if first and end < len(labels):
            seconds, beside = signal.onsets[end] - signal.offsets[first - 1], labels[[first - 1, end]] == blink
            if seconds <= _LOSE_THE_EYE["blink"] if beside.any() else _LONGEST_GAP < seconds <= _LONGEST_BARE_BLINK:
                labels[first:end], starts[[first, end]] = blink, ~beside
    return Labelling(labels, starts, labelling.confidence)


def without_short(labelling: Labelling, signal: Signal, shortest: Sequence[float]) -> Labelling:
    """The CRF keeps to the limits, but a gap may cut a piece off an event. Such a piece is in no event."""
    starts = labelling.starts.copy()
    starts[run_starts(labelling.labels)] = True
    first = np.flatnonzero(starts)
    lengths, labels = np.diff(first, append=len(starts)), labelling.labels[first]
    seconds = signal.offsets[first + lengths - 1] - signal.onsets[first]
    is_short = seconds < np.array(shortest)[labels] - 1e-6
    return Labelling(np.repeat(np.where(is_short, UNKNOWN, labels), lengths), starts, labelling.confidence)
