"""Recordings at a chosen rate.

Lowering the rate takes the nearest sample and does not filter. A filter would average more samples of a faster
recording, and the lower noise would give its rate away, and with it the person.
"""

import dataclasses

import numpy as np
from jaxtyping import Int

from qlayers.files.errors import InputError
from qlayers.files.text import MOST_ROWS
from qlayers.gaze.clock import same_rate
from qlayers.gaze.recording import Recording


def resample(recording: Recording, rate: float, *, repeating: bool = False) -> Recording:
    """Raising the rate interpolates linearly, but never across a missing sample, or else is done by `repeating`.

    A rate that differs by a hair is the same tracker's, and its samples stay as they are.
    """
    if rate == recording.rate:
        return recording
    if same_rate(rate, recording.rate):
        return dataclasses.replace(recording, rate=rate, first=round(recording.start * rate))
    last = len(recording.samples) - 1
    if last * rate / recording.rate > MOST_ROWS:
        fault = f"at {rate:g} Hz this would be over {MOST_ROWS:,} samples, which is the limit. Cut it into trials."
        raise InputError(fault, recording.path)
    places = np.arange(int(last * rate / recording.rate + 1e-9) + 1) * recording.rate / rate
    nearest = np.minimum(np.round(places).astype(int), last)
    taken = recording.take(nearest)
    samples = taken.samples
    if rate > recording.rate and not repeating:
        between = np.column_stack([np.interp(places, np.arange(last + 1), each) for each in recording.samples.T])
        samples = np.where(np.isnan(between), samples, between).astype(np.float32)
    in_saccade = None if recording.in_saccade is None else _any_since_last(recording.in_saccade, nearest)
    first = round(recording.start * rate)
    return dataclasses.replace(taken, samples=samples, in_saccade=in_saccade, rate=rate, first=first)


def _any_since_last(flags: np.ndarray, kept: Int[np.ndarray, " T"]) -> np.ndarray:
    """A saccade that falls between two kept samples is not lost."""
    return flags[kept] | (np.diff(np.cumsum(flags)[kept], prepend=0) > 0)
