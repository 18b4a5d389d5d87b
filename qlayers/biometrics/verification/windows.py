"""Gaze is embedded five seconds at a time. This says which windows hold enough of it."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from qlayers.files.errors import InputError
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.recording import Recording

WINDOW = 5  # seconds
NEARLY = 0.9  # gaze that lasts this share of a length counts as that long
_FROZEN = 1.0  # seconds; no living eye keeps exactly one position or velocity for so long


class Window(NamedTuple):
    """`place` counts windows from the start of the recording, and `seconds` is what no earlier one holds."""

    gaze: Recording
    place: int
    seconds: float


def windows_of(recording: Recording) -> list[Window]:
    """Consecutive windows, but for those over half missing. The last reaches back, to be as long as the rest."""
    size, length = round(WINDOW * recording.rate), len(recording.samples)
    if length < NEARLY * size:
        return []
    samples = np.where(_frozen(recording)[:, None], np.nan, recording.samples)
    samples = np.pad(samples, ((0, max(size - length, 0)), (0, 0)), constant_values=np.nan)
    found = []
    for place, first in enumerate(range(0, length - round((1 - NEARLY) * size), size)):
        start = min(first, len(samples) - size)
        gaze = dataclasses.replace(recording, samples=samples[start : start + size], first=recording.first + start)
        if _missing(gaze).mean() <= 0.5:
            found.append(Window(gaze, place, min(size, length - first) / recording.rate))
    return found


def refuse_unusable(recording: Recording) -> None:
    """What is enrolled or probed must be a living eye's gaze, or its score would mean nothing."""
    seconds, missing = recording.end - recording.start, _missing(recording)
    if np.isinf(recording.samples).any():
        cause = "some samples are not finite"
    elif len(recording.samples) < NEARLY * round(WINDOW * recording.rate):
        cause = f"the recording is too short: it lasts {seconds:.1f} s, and {WINDOW} s are needed"
    elif missing.mean() > 0.5:
        cause = f"the gaze is mostly missing ({missing.mean():.0%} of the samples)"
    elif (missing | _frozen(recording)).mean() > 0.5:
        cause = "the gaze is constant in position or velocity, as no living eye's is"
    elif not windows_of(recording):
        cause = f"the gaze is mostly missing or constant in every {WINDOW} s"
    else:
        return
    raise InputError(f"{cause}. Record it again.", recording.path)


def _missing(recording: Recording) -> Bool[np.ndarray, " T"]:
    return ~np.isfinite(mean_gaze(recording)).all(1)


def _frozen(recording: Recording) -> Bool[np.ndarray, " T"]:
    """Missing samples do not interrupt a frozen stretch."""
    present, frozen = ~_missing(recording), np.zeros(len(recording.samples), bool)
    position, span = mean_gaze(recording)[present], round(_FROZEN * recording.rate) | 1
    if len(position) > span:
        rounding = 4 * np.spacing(np.abs(position[1:-1]))
        steady = np.pad(np.abs(np.diff(position, 2, axis=0)) <= rounding, ((1, 1), (0, 0)), "edge")
        frozen[present] = maximum_filter1d(minimum_filter1d(steady, span, 0, mode="constant"), span, 0).any(1)
    return frozen
