"""Recordings at a chosen rate.

Lowering the rate takes the nearest sample and does not filter. A filter would average more samples of a faster
recording, and the lower noise would give its rate away, and with it the person.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from qlayers.gaze.recording import Recording

_JITTER = 0.01  # seconds by which a tracker's sample may be early or late


def evenly_spaced(
    seconds: Float[np.ndarray, " rows"], samples: Float[np.ndarray, "rows channels"], rate: float
) -> Float[np.ndarray, "T channels"]:
    """The nearest sample at each tick of `rate`, and NaN in the gaps. `seconds` does not fall."""
    ticks = seconds[0] + np.arange(round((seconds[-1] - seconds[0]) * rate) + 1) / rate
    nearest = np.searchsorted((seconds[:-1] + seconds[1:]) / 2, ticks)
    in_gap = np.abs(seconds[nearest] - ticks) > max(_JITTER, 0.75 / rate)
    return np.where(in_gap[:, None], np.nan, samples[nearest]).astype(np.float32)


def resample(recording: Recording, rate: float) -> Recording:
    """Raising the rate interpolates linearly, but never across a missing sample."""
    if rate == recording.rate:
        return recording
    last = len(recording.samples) - 1
    places = np.arange(int(last * rate / recording.rate + 1e-9) + 1) * recording.rate / rate
    nearest = np.minimum(np.round(places).astype(int), last)
    samples = recording.samples[nearest]
    if rate > recording.rate:
        between = np.column_stack([np.interp(places, np.arange(last + 1), each) for each in recording.samples.T])
        samples = np.where(np.isnan(between), samples, between).astype(np.float32)
    in_saccade = None if recording.in_saccade is None else _any_since_last(recording.in_saccade, nearest)
    first = round(recording.start * rate)
    return dataclasses.replace(recording, samples=samples, in_saccade=in_saccade, rate=rate, first=first)


def _any_since_last(flags: np.ndarray, kept: Int[np.ndarray, " T"]) -> np.ndarray:
    """A saccade that falls between two kept samples is not lost."""
    return flags[kept] | (np.diff(np.cumsum(flags)[kept], prepend=0) > 0)
