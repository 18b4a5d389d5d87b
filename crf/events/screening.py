"""Finds the samples that hold no eye movements to detect: a frozen signal, and nothing but noise."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from crf.segmenting.sequences import run_starts

_FROZEN_SECONDS = 0.5
_WILD_STEP = 3.0  # degrees from sample to sample, at the median of a second
_BLOCK_SECONDS, _FEWEST_BLOCKS = 0.1, 10
_STEADY = 1.0  # degrees in a block's time; smaller noise looks just like a steady eye


class Screened(NamedTuple):
    unusable: Bool[np.ndarray, " T"]
    doubts: list[str]


def screened(position: Float[np.ndarray, "T 2"], rate: float, *, has_scale: bool) -> Screened:
    """`position` is in degrees, or without `has_scale` in units of which nothing is known."""
    unusable, doubts = np.zeros(len(position), bool), []
    seen = np.flatnonzero(np.isfinite(position).all(1))
    gaze = position[seen, 0].astype(float) + 1j * position[seen, 1]
    steps = np.abs(np.diff(gaze, prepend=gaze[:1]))
    lengths = np.diff(run_starts(np.cumsum(steps > 0)), append=len(gaze))
    frozen = np.repeat(lengths >= min(_FROZEN_SECONDS * rate, max(2, len(gaze))), lengths)
    wild = pd.Series(steps > _WILD_STEP).rolling(max(5, round(rate)), 1, center=True).mean().to_numpy() > 0.5
    noise = wild & ~frozen
    if (size := _size_if_aimless(gaze[~frozen], rate)) is not None:
        if has_scale and size < _STEADY:
            doubts.append("nothing in it moves more than its noise")
        else:
            noise = ~frozen
    for what, where in (("is frozen", frozen), ("is only noise", noise)):
        if where.any():
            unusable[seen[where]] = True
            doubts.append(f"{'all' if where.all() else 'part'} of it {what}, and has no events")
    return Screened(unusable, doubts)


def _size_if_aimless(gaze: np.ndarray, rate: float) -> float | None:
    """How far it moves in a block's time, if it neither stays where it has jumped to nor keeps a course."""
    lag = max(1, round(_BLOCK_SECONDS * rate))
    if len(gaze) < _FEWEST_BLOCKS * lag:
        return None
    jumps, centred = np.abs(gaze[lag:] - gaze[:-lag]), gaze - gaze.mean()
    size, far_apart = np.median(jumps), np.median(np.abs(gaze - np.roll(gaze, len(gaze) // 2)))
    forgets = (
        np.vdot(centred[lag:], centred[:-lag]).real < 0.2 * np.vdot(centred, centred).real and size > 0.8 * far_apart
    )
    # A random walk remembers, but has no saccades: its largest steps are those of a normal distribution.
    moves = np.diff(gaze[: len(gaze) // lag * lag].reshape(-1, lag).mean(1))
    keeps_course = np.vdot(moves[2:], moves[:-2]).real > 0.3 * np.vdot(moves, moves).real
    short = max(1, lag // 4)
    quick = np.abs(gaze[short:] - gaze[:-short])
    has_saccades = any(np.quantile(each, 0.999) > 4 * np.median(each) for each in (jumps, quick))
    walks = size > 1.4 * np.median(quick) and not keeps_course and not has_saccades
    return float(size) if forgets or walks else None
