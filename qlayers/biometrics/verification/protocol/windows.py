"""Gaze is embedded five seconds at a time. This says which windows hold enough of it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from qlayers.files.errors import InputError
from qlayers.gaze.channels import column, mean_gaze
from qlayers.gaze.clock import same_rate
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import resample

WINDOW = 5  # seconds
NEARLY = 0.9  # gaze that lasts this share of a length counts as that long
_FROZEN = 1.0  # seconds; no living eye keeps exactly one position or velocity for so long
# A flickering tracker would make everybody look alike. So its briefest gaps are bridged, if they are few.
_BRIDGED, _MOST_BRIDGED = 0.004, 0.1  # seconds; share of a window
_BY_CHANCE = 2  # standard errors by which a count of lost samples may exceed that share
_FLICKER = 20  # training loses one sample in so many
_BESIDE_A_GAP = 0.05  # seconds in which a velocity, or a filter over it, still spans the gap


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
    found, bridged = [], []
    for place, first in enumerate(range(0, length - round((1 - NEARLY) * size), size)):
        start = min(first, len(samples) - size)
        cut = dataclasses.replace(recording, samples=samples[start : start + size], first=recording.first + start)
        gaze = _bridged(cut)
        if clear_of_gaps(gaze).mean() >= 0.5:
            found.append(Window(gaze, place, min(size, length - first) / recording.rate))
            bridged.append((_missing(cut) != _missing(gaze)).mean())
    is_chance = bool(found) and np.mean(bridged) <= _most_by_chance(size * len(found))
    most = _most_by_chance(size) if is_chance else _MOST_BRIDGED
    return [window for window, share in zip(found, bridged, strict=True) if share <= most]


def ready_for(recording: Recording, rate: float) -> Recording:
    """Bridges the gaps of those usable windows that lowering the rate would make unusable.

    Losses may keep step with the samples that are taken: every twelfth at 1000 Hz can be every third at 250 Hz.
    """
    if rate > recording.rate or same_rate(rate, recording.rate) or not _missing(recording).any():
        return recording
    kept = {window.place for window in windows_of(resample(recording, rate))}
    return bridged_within(recording, [window for window in windows_of(recording) if window.place not in kept])


def bridged_within(recording: Recording, windows: Sequence[Window]) -> Recording:
    """With the samples that some of its own windows have bridged."""
    if not windows:
        return recording
    samples = recording.samples.copy()
    for gaze, *_ in windows:
        own = samples[gaze.first - recording.first :][: len(gaze.samples)]
        np.copyto(own, gaze.samples[: len(own)], where=np.isnan(own))
    return dataclasses.replace(recording, samples=samples)


def clear_of_gaps(gaze: Recording) -> Bool[np.ndarray, " T"]:
    return ~maximum_filter1d(_missing(gaze), 2 * round(_BESIDE_A_GAP * gaze.rate) + 1)


def flickered(gaze: Recording, lost: Bool[np.ndarray, " T"] | slice = slice(1, None, _FLICKER)) -> Recording:
    """The window as it would be with single samples lost and bridged."""
    samples = gaze.samples.copy()
    samples[lost] = np.nan
    return _bridged(dataclasses.replace(gaze, samples=samples))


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
        cause = f"in every {WINDOW} s the gaze is mostly missing, constant or broken up by gaps"
    else:
        return
    raise InputError(f"{cause}. Record it again.", recording.path)


def _most_by_chance(samples: int) -> float:
    return _MOST_BRIDGED + _BY_CHANCE * (_MOST_BRIDGED * (1 - _MOST_BRIDGED) / samples) ** 0.5


def _missing(recording: Recording) -> Bool[np.ndarray, " T"]:
    x, y = (column(recording, axis) for axis in MEAN_GAZE)
    return ~(np.isfinite(x) & np.isfinite(y))


def _bridged(gaze: Recording) -> Recording:
    known = np.flatnonzero(~_missing(gaze))
    steps = np.diff(known)
    brief = np.flatnonzero(np.repeat(steps <= 1 + max(1, round(_BRIDGED * gaze.rate)), steps)) + known[:1].sum()
    if not len(filled := np.setdiff1d(brief, known, assume_unique=True)):
        return gaze
    samples = gaze.samples.copy()
    samples[filled] = np.column_stack([np.interp(filled, known, channel[known]) for channel in samples.T])
    return dataclasses.replace(gaze, samples=samples)


def _frozen(recording: Recording) -> Bool[np.ndarray, " T"]:
    """Missing samples do not interrupt a frozen stretch."""
    present, frozen = ~_missing(recording), np.zeros(len(recording.samples), bool)
    position, span = mean_gaze(recording)[present], round(_FROZEN * recording.rate) | 1
    for axis in position.T if len(position) > span else ():
        bends = np.abs(np.diff(axis, 2))
        steady = bends <= 4 * np.spacing(np.abs(axis[1:-1]))
        # An axis that never bends by more than its last digit has been rounded, and has not moved.
        steady |= bends.max() <= 2.5 * bends[~steady].min(initial=np.inf)
        frozen[present] |= maximum_filter1d(minimum_filter1d(np.pad(steady, 1, "edge"), span, mode="constant"), span)
    return frozen
