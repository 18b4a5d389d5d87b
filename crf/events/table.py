"""A recording's labels as the rows of a BIDS events file, or by sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from crf.events.front import as_signal
from crf.segmenting.labelling import Labelling
from crf.segmenting.sequences import Signal, run_starts
from qlayers.gaze.events import derivative, stencil_reach
from qlayers.gaze.labels import UNKNOWN
from qlayers.gaze.recording import Exported, Recording

_WHOSE = ("path", "subject", "stimulus", "trial_onset")
EVENT_COLUMNS = ("onset", "duration", "trial_type", "confidence", "amplitude", "peak_velocity", *_WHOSE)
SAMPLE_COLUMNS = ("onset", "trial_type", "confidence", *_WHOSE)
# Seconds that an event may be lost for, and still go on.
_LONGEST_GAP = 0.075
_LOSE_THE_EYE = {"blink": 1.0, "noise": 1.0}


def across_gaps(labelling: Labelling, signal: Signal, names: Sequence[str]) -> Labelling:
    """Missing samples belong to an event only if it is on both sides of them, and the gap is short."""
    seen = np.flatnonzero(signal.present)
    labels, gaps = labelling.labels[seen], signal.onsets[seen[1:]] - signal.offsets[seen[:-1]]
    longest = np.array([_LOSE_THE_EYE.get(name, _LONGEST_GAP) for name in names])
    goes_on = (labels[1:] == labels[:-1]) & (gaps <= longest[labels[1:]])
    # Each row takes after the last one seen. Before the first, that is index -1.
    last_seen = np.cumsum(signal.present, dtype=np.int32) - 1
    inside = signal.present | np.append(goes_on, False)[last_seen]
    filled, starts = np.where(inside, labels[last_seen], UNKNOWN), np.zeros(len(inside), bool)
    starts[run_starts(filled)] = starts[seen[1:][~goes_on]] = True
    return Labelling(filled, starts, labelling.confidence)


def event_table(recording: Recording, signal: Signal, labelling: Labelling, names: Sequence[str]) -> pd.DataFrame:
    """An event moves from its first sample to the one after its last, or to its last if that one is lost."""
    events, own = labelling.segments(signal, names), as_signal(recording, recording.rate, lateness=0)
    position = np.pad(own.values[:, :2].astype(float), ((0, 1), (0, 0)), constant_values=np.nan)
    first, last = own.frames[events["start"]], own.frames[events["end"] - 1]
    reached = np.where(np.isnan(position[last + 1]), position[last], position[last + 1])
    speed = np.append(np.hypot(*derivative(position, recording.rate).T), np.nan)
    inset = np.minimum(stencil_reach(recording.rate), (last - first) // 2)  # keeps a saccade out of its neighbours
    return events.assign(
        onset=_on_the_runs_clock(events["onset"], recording),
        trial_type=events["label"],
        amplitude=np.hypot(*(reached - position[first]).T).round(4),
        peak_velocity=np.fmax.reduceat(speed, np.column_stack([first + inset, last + 1 - inset]).ravel())[::2].round(2),
        **_whose(recording, events.index),
    )[list(EVENT_COLUMNS)]


def sample_table(recording: Recording, signal: Signal, labelling: Labelling, names: Sequence[str]) -> pd.DataFrame:
    rows = labelling.rows(signal, names).rename(columns={"label": "trial_type"})
    return rows.assign(onset=_on_the_runs_clock(rows["onset"], recording), **_whose(recording, rows.index))


def _on_the_runs_clock(seconds: Any, recording: Recording) -> Any:
    """BIDS counts from the start of the run, which need not be the first sample."""
    start = recording.run_start if isinstance(recording, Exported) else 0
    return np.round(seconds + start, 6) if start else seconds


def _whose(recording: Recording, rows: pd.Index) -> dict[str, pd.Series]:
    names = (
        pd.Series(name or None, rows, "category") for name in (recording.path, recording.subject, recording.stimulus)
    )
    start = _on_the_runs_clock(round(recording.start, 6), recording)
    return dict(zip(_WHOSE, (*names, pd.Series(start, rows)), strict=True))
