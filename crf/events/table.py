"""A recording's labels as the rows of a BIDS events file, or by sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from crf.events.front import as_signal
from crf.segmenting.labelling import Labelling
from crf.segmenting.sequences import Signal
from qlayers.gaze.channels import in_degrees, mean_gaze, mean_pupil
from qlayers.gaze.events import derivative, stencil_reach
from qlayers.gaze.recording import Recording, run_start
from qlayers.gaze.screen import PIXELS

WHOSE = ("path", "subject", "stimulus", "session", "trial")
_POINTS = ("x", "y", "start_x", "start_y", "end_x", "end_y")
# The first release wrote these alone.
FIRST_EVENT_COLUMNS = (
    "onset",
    "duration",
    "trial_type",
    "confidence",
    "amplitude",
    "peak_velocity",
    *WHOSE[:3],
    "trial_onset",
)
FIRST_SAMPLE_COLUMNS = ("onset", "trial_type", "confidence", *WHOSE[:3], "trial_onset")
EVENT_COLUMNS = (
    *(*FIRST_EVENT_COLUMNS, *WHOSE[3:], "units", *_POINTS, "dispersion", "pupil", "direction"),
    *(f"{point}_deg" for point in _POINTS),
)
SAMPLE_COLUMNS = (*FIRST_SAMPLE_COLUMNS, *WHOSE[3:])
_Rows = Int[np.ndarray, " events"]


def event_table(
    recording: Recording, signal: Signal, labelling: Labelling, names: Sequence[str], *, lead_in: bool = False
) -> pd.DataFrame:
    """Sizes and speeds are in degrees if the geometry is known, and else in the file's units.

    An event moves from its first sample to the one after its last, unless that one is lost. With `lead_in` a saccade
    moves from the sample before its first, which at a low rate is already far on its way.
    """
    events, converted = labelling.segments(signal, names), in_degrees(recording)
    first, end = (events[edge].to_numpy(int) for edge in ("start", "end"))
    rests, moves = events["label"] == "fixation", events["label"].isin(("saccade", "pursuit"))
    joined = np.append(signal.present[:-1] & signal.present[1:] & (signal.offsets[:-1] == signal.onsets[1:]), False)
    first = np.where(lead_in & (events["label"] == "saccade") & joined[first - 1], first - 1, first)
    reached = np.where(joined[end - 1], end, end - 1)
    position = mean_gaze(converted).astype(float)
    points, own = (_points(each, first, end, reached) for each in (position, mean_gaze(recording).astype(float)))
    shift = points[["end_x", "end_y"]].to_numpy() - points[["start_x", "start_y"]].to_numpy()
    applies = np.column_stack([rests] * 2 + [moves] * 4)
    extent = _reduced(np.fmax, position, first, end) - _reduced(np.fmin, position, first, end)
    return events.assign(
        onset=_on_the_runs_clock(events["onset"], recording),
        trial_type=events["label"],
        amplitude=np.hypot(*shift.T).round(4),
        peak_velocity=_peak_velocity(converted, first, end).round(2),
        **_whose(recording, events.index),
        units=pd.Series(recording.units, events.index, "category"),
        **own.where(applies).round(3 if recording.units == PIXELS else 6),
        dispersion=np.where(rests, extent.sum(1).round(4), np.nan),
        pupil=np.where(rests, _mean(mean_pupil(recording).astype(float), first, end).round(4), np.nan),
        direction=np.where(moves, np.degrees(np.arctan2(shift[:, 1], shift[:, 0])).round(1), np.nan),
        **points.where(applies & converted.in_degrees).round(4).add_suffix("_deg"),
    )[list(EVENT_COLUMNS)]


def sample_table(recording: Recording, signal: Signal, labelling: Labelling, names: Sequence[str]) -> pd.DataFrame:
    rows = labelling.rows(signal, names).rename(columns={"label": "trial_type"})
    rows = rows.assign(onset=_on_the_runs_clock(rows["onset"], recording), **_whose(recording, rows.index))
    return rows[list(SAMPLE_COLUMNS)]


def _points(position: Float[np.ndarray, "T 2"], first: _Rows, end: _Rows, reached: _Rows) -> pd.DataFrame:
    points = [_mean(position, first, end), position[first], position[reached]]
    return pd.DataFrame(np.column_stack(points), columns=_POINTS)


def _peak_velocity(recording: Recording, first: _Rows, end: _Rows) -> Float[np.ndarray, " events"]:
    own = as_signal(recording, recording.rate, lateness=0)
    speed = np.append(np.hypot(*derivative(own.values[:, :2].astype(float), recording.rate).T), np.nan)
    first, last = own.frames[first], own.frames[end - 1]
    inset = np.minimum(stencil_reach(recording.rate), (last - first) // 2)  # keeps a saccade out of its neighbours
    return _reduced(np.fmax, speed, first + inset, last + 1 - inset)


def _reduced(how: np.ufunc, values: np.ndarray, first: _Rows, end: _Rows) -> np.ndarray:
    return how.reduceat(np.concatenate([values, values[:1]]), np.column_stack([first, end]).ravel())[::2]


def _mean(values: np.ndarray, first: _Rows, end: _Rows) -> np.ndarray:
    total, count = (_reduced(np.add, each, first, end) for each in (np.nan_to_num(values), np.isfinite(values) * 1.0))
    return total / np.where(count, count, np.nan)


def _on_the_runs_clock(seconds: Any, recording: Recording) -> Any:
    return np.round(seconds + run_start(recording), 6) if run_start(recording) else seconds


def _whose(recording: Recording, rows: pd.Index) -> dict[str, pd.Series]:
    names = {key: pd.Series(getattr(recording, key) or None, rows, "category") for key in WHOSE}
    return names | {"trial_onset": pd.Series(_on_the_runs_clock(round(recording.start, 6), recording), rows, float)}
