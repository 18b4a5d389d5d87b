"""What another tracker or a wrong setting does to gaze. People who share such a quirk look alike.

A model learns from copies of its own windows to allow for the mild ones, and to notice the strong ones.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d

from qlayers.biometrics.verification.protocol.windows import flickered
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.names import eyes_among
from qlayers.gaze.recording import Recording

Positions = Float[np.ndarray, "T eyes 2"]


class Quirk(NamedTuple):
    """
    Attributes:
        sign: what a refusal says of gaze that has it.
        change: takes positions, a strength from 0 to 1, the training data's typical step, and a generator.
        least_limit: how many deviations its measure may always lie from the usual.
    """

    sign: str
    change: Callable[[Positions, float, float, np.random.Generator], Positions]
    least_limit: float = 3.5


def _typical_step(windows: Sequence[Recording]) -> float:
    """The median change of an axis from one sample to the next, which is mostly the tracker's noise."""
    steps = np.abs(np.concatenate([np.diff(mean_gaze(each), axis=0) for each in windows]))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _with_quirk(gaze: Recording, quirk: Quirk, strength: float, step: float, rng: np.random.Generator) -> Recording:
    eyes = eyes_among(gaze.channels)
    columns = [[gaze.channels.index(f"{eye}{axis}") for axis in "xy"] for eye in eyes]
    samples = gaze.samples.copy()
    samples[:, columns] = quirk.change(samples[:, columns], strength, step, rng)
    return dataclasses.replace(gaze, samples=samples)


def _at(positions: Positions, places: Float[np.ndarray, " T"]) -> Positions:
    """Between samples. Past the end it is missing."""
    known, axes = np.arange(len(positions)), positions.reshape(len(positions), -1).T
    return np.column_stack([np.interp(places, known, axis, right=np.nan) for axis in axes]).reshape(
        -1, *positions.shape[1:]
    )


def _smoothed(positions: Positions, strength: float, *_: object) -> Positions:
    return gaussian_filter1d(positions, 0.3 + 2.2 * strength, axis=0, mode="nearest", truncate=3)


def _lagging(positions: Positions, strength: float, *_: object) -> Positions:
    """A filter that looks only back, as one in a tracker does."""
    weights = (0.75 * strength) ** np.arange(12)
    earlier = np.pad(positions, ((len(weights) - 1, 0), (0, 0), (0, 0)), "edge")
    return np.lib.stride_tricks.sliding_window_view(earlier, len(weights), 0) @ (weights[::-1] / weights.sum())


def _noisy(positions: Positions, strength: float, step: float, rng: np.random.Generator) -> Positions:
    return positions + rng.normal(0, 2 * strength * step, positions.shape)


def _wandering(positions: Positions, strength: float, step: float, rng: np.random.Generator) -> Positions:
    return positions + gaussian_filter1d(rng.normal(0, 12 * strength * step, positions.shape), 3, axis=0)


def _rounded(positions: Positions, strength: float, step: float, _: object) -> Positions:
    unit = step * (0.1 + 5 * strength)
    return np.round(positions / unit) * unit


def _interpolated(positions: Positions, strength: float, *_: object) -> Positions:
    every, places = 1 + 3 * strength, np.arange(len(positions), dtype=float)
    return _at(_at(positions, np.minimum(places * every, places[-1])), places / every)


def _held(positions: Positions, strength: float, *_: object) -> Positions:
    every = 1.2 + 2 * strength
    return positions[(np.arange(len(positions)) // every * every).astype(int)]


def _mapped(matrix: Callable[[float], Sequence[Sequence[float]]]) -> Callable[..., Positions]:
    return lambda positions, strength, *_: positions @ np.transpose(matrix(strength))


def _turned(angle: float) -> list[list[float]]:
    return [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]


def _paced(pace: float) -> Callable[..., Positions]:
    return lambda positions, strength, *_: _at(positions, np.arange(len(positions)) * pace**strength)


def _walk(positions: Positions, strength: float, step: float, rng: np.random.Generator) -> Positions:
    return rng.normal(0, step * 8**strength, positions.shape).cumsum(0)


_SCALE, _AXES, _RATE = "its size, as with a wrong screen or distance", "its axes", "its speed, as with a wrong rate"
_LONG_TAILED = 6  # some people are tracked far more cleanly, or far less, than most
# Stored models know them by their place, so new ones go last.
QUIRKS = (
    Quirk("its smoothness, as after a filter", _smoothed, _LONG_TAILED),
    Quirk("its smoothness, as after a filter", _lagging, _LONG_TAILED),
    Quirk("its noise", _noisy, _LONG_TAILED),
    Quirk("its noise", _wandering, _LONG_TAILED),
    Quirk("its rounding", _rounded, _LONG_TAILED),
    Quirk("its smoothness, as after interpolation", _interpolated, _LONG_TAILED),
    Quirk(_SCALE, _mapped(lambda strength: 0.55**strength * np.eye(2))),
    Quirk(_SCALE, _mapped(lambda strength: 1.8**strength * np.eye(2))),
    Quirk(_SCALE, _mapped(lambda strength: 0.55 * 0.4**strength * np.eye(2))),
    Quirk(_SCALE, _mapped(lambda strength: 1.8 * 2.5**strength * np.eye(2))),
    Quirk(_SCALE, _mapped(lambda strength: [[1, 0], [0, 0.5**strength]])),
    Quirk(_SCALE, _mapped(lambda strength: [[1, 0], [0, 2**strength]])),
    Quirk(_SCALE, _mapped(lambda strength: [[0.6**strength, 0], [0, 1]])),
    Quirk(_SCALE, _mapped(lambda strength: [[1.6**strength, 0], [0, 1]])),
    Quirk(_AXES, _mapped(lambda strength: _turned(0.3 * strength))),
    Quirk(_AXES, _mapped(lambda strength: _turned(-0.3 * strength))),
    Quirk(_RATE, _paced(1.3)),
    Quirk(_RATE, _paced(1 / 1.3)),
    Quirk(_AXES, _mapped(lambda _: [[1, 0], [0, -1]])),
    Quirk(_AXES, _mapped(lambda _: [[-1, 0], [0, 1]])),
    Quirk(_AXES, _mapped(lambda _: [[0, 1], [1, 0]])),
    Quirk("the direction of time", lambda positions, *_: positions[::-1]),
    Quirk("its lack of saccades", _walk),
    Quirk("its repeated samples", _held),
)
HARMLESS = len(QUIRKS)  # the kind of a copy that has lost single samples, which must not be taken for a filter
_SHARE_HARMLESS, _MOST_LOST = 0.15, 0.12
_MOST_COPIES, _FEWEST_OF_A_KIND = 1800, 24


class Copies(NamedTuple):
    """Windows with a quirk. `sources` are the places of their originals, and `kinds` are places in `QUIRKS`."""

    gaze: list[Recording]
    sources: Int[np.ndarray, " copies"]
    kinds: Int[np.ndarray, " copies"]
    strengths: Float[np.ndarray, " copies"]


def copies_of(windows: Sequence[Recording], rng: np.random.Generator) -> Copies:
    count = np.clip(len(windows), _FEWEST_OF_A_KIND * len(QUIRKS), _MOST_COPIES)
    sources, kinds = np.resize(rng.permutation(len(windows)), count), np.arange(count) % len(QUIRKS)
    kinds[round((1 - _SHARE_HARMLESS) * count) :] = HARMLESS
    strengths, step = rng.random(count), _typical_step([windows[index] for index in sources[:200]])
    gaze = [
        flickered(windows[source], rng.random(len(windows[source].samples)) < _MOST_LOST * strength)
        if kind == HARMLESS
        else _with_quirk(windows[source], QUIRKS[kind], strength, step, rng)
        for source, kind, strength in zip(sources, kinds, strengths, strict=True)
    ]
    return Copies(gaze, sources, kinds, strengths)
