"""Which channels a recording has, and those that follow from them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording

LARGEST = 1e9  # no position or pupil is larger, in any unit


def measured(recording: Recording) -> set[str]:
    """The channels with at least one sample. Either eye gives the mean gaze position."""
    names = {name for name, has in zip(recording.channels, np.isfinite(recording.samples).any(0), strict=True) if has}
    return names | {axis for axis in MEAN_GAZE if {f"left_{axis}", f"right_{axis}"} & names}


def column(recording: Recording, name: str) -> Float[np.ndarray, " T"]:
    """One channel, all NaN if the recording lacks it."""
    if name in recording.channels:
        return recording.samples[:, recording.channels.index(name)]
    if name in MEAN_GAZE:
        return _mean_of_eyes(column(recording, f"left_{name}"), column(recording, f"right_{name}"))
    return np.full(len(recording.samples), np.nan, np.float32)


def mean_gaze(recording: Recording) -> Float[np.ndarray, "T 2"]:
    return np.column_stack([column(recording, axis) for axis in MEAN_GAZE])


def mean_pupil(recording: Recording) -> Float[np.ndarray, " T"]:
    if "pupil" in recording.channels:
        return column(recording, "pupil")
    return _mean_of_eyes(column(recording, "left_pupil"), column(recording, "right_pupil"))


def in_degrees(recording: Recording) -> Recording:
    """Converts pixels, if the geometry is known."""
    if recording.in_degrees or recording.screen is None:
        return recording
    samples = recording.samples.copy()
    for x in (index for index, name in enumerate(recording.channels) if name.endswith("x")):
        samples[:, x : x + 2] = recording.screen.degrees(samples[:, x : x + 2])
    return dataclasses.replace(recording, samples=samples, in_degrees=True)


def mask_lost(samples: Float[np.ndarray, "T channels"], channels: Sequence[str]) -> None:
    """In place: half a position is none, and a pupil counts only if it is positive and its eye was tracked."""
    lost = {}
    for x, name in enumerate(channels):
        if name.endswith("x"):
            lost[name[:-1]] = np.isnan(samples[:, x]) | np.isnan(samples[:, x + 1])
            samples[lost[name[:-1]], x : x + 2] = np.nan
    for pupil, name in enumerate(channels):
        if name.endswith("pupil"):
            eye = name.removesuffix("pupil")
            untracked = lost[eye] if eye in lost else np.all(list(lost.values()), 0)
            samples[untracked | (samples[:, pupil] <= 0), pupil] = np.nan


def _mean_of_eyes(left: Float[np.ndarray, " T"], right: Float[np.ndarray, " T"]) -> Float[np.ndarray, " T"]:
    """Where one eye is lost, the other is moved by half their usual distance, so that the mean does not jump."""
    both = np.isfinite(left - right)
    half = np.median((left - right)[both]) / 2 if both.any() else 0
    return np.where(both, (left + right) / 2, np.fmax(left - half, right + half))
