"""What a poorer tracker would have made of the same gaze: fewer samples, more noise, a filter and lost samples."""

import numpy as np
import scipy  # loads scipy.signal on first use
from jaxtyping import Bool, Complex, Float

from qlayers.gaze.clock import nearest_rows

Trace = Complex[np.ndarray, " _samples"]  # x + iy, in degrees

LOWEST_RATE = 30
_NOISE = (0.01, 0.7)  # degrees


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def complex_normal(rng: np.random.Generator, count: int) -> Trace:
    return rng.normal(size=count) + 1j * rng.normal(size=count)


def wandering(rng: np.random.Generator, count: int, memory: float) -> Trace:
    """Noise of unit variance on each axis, which forgets itself in `memory` samples."""
    kept = np.exp(-1 / memory)
    return scipy.signal.lfilter(
        [np.sqrt(1 - kept**2)], [1, -kept], complex_normal(rng, count), zi=complex_normal(rng, 1)
    )[0]


def degraded(
    gaze: Trace, sampled: Bool[np.ndarray, " T"], rate: float, rng: np.random.Generator
) -> tuple[Trace, Bool[np.ndarray, " T"]]:
    """The frames stay. `sampled` marks those that a sample of the tracker falls on: the rest are interpolated."""
    frames, seen = np.arange(len(gaze)), np.isfinite(gaze)
    places: Float[np.ndarray, " N"] = frames[sampled | ~seen].astype(float)
    if sampled[seen].all() and rate > LOWEST_RATE and rng.random() < 0.6:
        spacing = rate / log_uniform(rng, LOWEST_RATE, rate)
        places, rate = np.arange(rng.uniform(0, spacing), len(gaze) - 1, spacing), rate / spacing
    if len(places) < 2:
        return gaze, sampled
    samples = np.interp(places, frames, gaze)
    if rng.random() < 0.75:
        samples += _noise(len(places), rate, rng)
    if rate > 200 and rng.random() < 0.15:
        samples = scipy.ndimage.convolve1d(samples, np.array([1, 2, 1]) / 4, mode="nearest")
    if rng.random() < 0.1:
        pixel = log_uniform(rng, 0.01, 0.1)
        samples = np.round(samples / pixel) * pixel
    if rng.random() < 0.3:
        samples = _with_loss(samples, rate, rng)
    return between_samples(samples, places, len(gaze)), np.isin(frames, places.round())


def between_samples(samples: Trace, places: Float[np.ndarray, " N"], count: int) -> Trace:
    """Each of `count` frames on the line between two samples, or at the nearer if the other is missing."""
    frames = np.arange(count)
    line = np.interp(frames, places, samples)
    return np.where(np.isfinite(line), line, samples[nearest_rows(places, frames)])


def _noise(count: int, rate: float, rng: np.random.Generator) -> Trace:
    size, kind = log_uniform(rng, *_NOISE), rng.random()
    if kind < 0.3:  # coloured, as behind a tracker's filter
        noise = wandering(rng, count, log_uniform(rng, 0.001, 0.012) * rate) * min(1, np.sqrt(0.08 / size))
    else:
        noise = complex_normal(rng, count)
    if kind > 0.75:  # heavy-tailed
        noise *= 0.7 / np.sqrt(rng.gamma(freedom := rng.uniform(1, 3), 1 / freedom, count))
    if rng.random() < 0.3:  # better in some parts of the screen than in others
        noise *= np.exp(0.5 * wandering(rng, count, 0.4 * rate).real)
    if rng.random() < 0.35:  # slow, as from a moving head
        noise += rng.uniform(0, 0.7) * wandering(rng, count, log_uniform(rng, 0.02, 0.2) * rate)
    if rng.random() < 0.15:
        noise += (rng.random(count) < rng.uniform(0, 3) / rate) * complex_normal(rng, count) * rng.uniform(2, 10)
    stretch = rng.lognormal(0, 0.25)
    return size * (noise.real * stretch + 1j * noise.imag / stretch)


def _with_loss(samples: Trace, rate: float, rng: np.random.Generator) -> Trace:
    """Single samples, and bursts."""
    lost = rng.random(len(samples)) < rng.choice([0, log_uniform(rng, 0.005, 0.25)])
    for first in rng.integers(len(samples), size=rng.poisson(log_uniform(rng, 0.3, 5) * len(samples) / rate)):
        lost[first : first + round(log_uniform(rng, 0.004, 0.15) * rate)] = True
    return np.where(lost, np.nan, samples)
