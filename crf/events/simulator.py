"""Simulated gaze with known events, for users who have no labels. Each person has a tracker of another quality."""

from collections.abc import Iterator

import numpy as np
import scipy  # loads scipy.signal on first use, which spares apply_scrf two seconds
from jaxtyping import Complex

from qlayers.gaze.labels import EVENTS
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Dataset, Recording

CODER = "simulator"
# An event, and each of its samples' steps in degrees, as x + iy.
_Event = tuple[str, Complex[np.ndarray, " samples"]]


def simulate_events(people: int, seconds: float, rate: float, seed: int) -> Dataset:
    rng = np.random.default_rng(seed)
    return Dataset([_recording(f"person{n + 1:02}", round(seconds * rate), rate, rng) for n in range(people)], None)


def _recording(subject: str, count: int, rate: float, rng: np.random.Generator) -> Recording:
    path, total = [], 0
    for event in _events(rate, rng):
        path.append(event)
        if (total := total + len(event[1])) >= count:
            break
    steps = np.concatenate([own for _, own in path])[:count]
    labels = np.concatenate([np.full(len(own), EVENTS.index(name), np.int8) for name, own in path])[:count]
    memory = rng.uniform(0, 0.8) ** (250 / rate)  # trackers filter, which colours their noise
    noise = scipy.signal.lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=count) + 1j * rng.normal(size=count)
    )
    gaze = np.cumsum(np.nan_to_num(steps)) + 0.03 * rng.lognormal(0, 0.7) * noise
    samples = np.where(np.isnan(steps)[:, None], np.nan, np.column_stack([gaze.real, gaze.imag])).astype(np.float32)
    return Recording(samples, MEAN_GAZE, rate, f"simulated/{subject}", subject, in_degrees=True, events={CODER: labels})


def _events(rate: float, rng: np.random.Generator) -> Iterator[_Event]:
    slowness, drift, wobble = rng.lognormal(0, (0.2, 0.4, 0.5)) * (1, 0.4, 0.06)
    place, target = 0j, 0j  # the velocity of what is pursued

    def time(seconds: float) -> np.ndarray:
        """From 0 to 1, at the edges of the samples."""
        return np.linspace(0, 1, max(1, round(seconds * rate)) + 1)

    while True:
        if not target or rng.random() < 0.4:
            pursues, velocity = rng.random() < 0.15, rng.lognormal(np.log(6), 0.6) * np.exp(2j * np.pi * rng.random())
            target = velocity if pursues else 0j
        rest = time(0.05 + rng.gamma(2.5, 0.13 if target else 0.1))[1:]
        velocity = target * np.exp(complex(*rng.normal(0, 0.2, 2)) * rest) + complex(*rng.normal(0, drift, 2))
        place += velocity.sum() / rate
        yield "pursuit" if target else "fixation", velocity / rate

        if rng.random() < 0.06:  # the lid drags the measured position down, hides the pupil, and lets go
            depth = rng.uniform(2, 15) * np.exp(1j * rng.normal(np.pi / 2, 0.3))
            closing, opening = (
                np.diff(time(rng.uniform(0.02, 0.05)) ** 2),
                np.diff((1 - time(rng.uniform(0.04, 0.12))) ** 2),
            )
            yield "blink", np.concatenate([depth * closing, time(rng.uniform(0.05, 0.2))[1:] * np.nan, depth * opening])
            continue
        size = min(0.3 + rng.gamma(1.6, 0.8 if target else 2.6), 30)
        jump = size * np.exp(1j * np.angle(complex(*rng.normal(0, 8, 2)) - place))
        flight = time(slowness * rng.lognormal(0, 0.12) * (0.021 + 0.0022 * size)) ** rng.uniform(0.75, 1)
        place += jump
        yield (
            "saccade",
            jump * np.diff(flight**2 * (3 - 2 * flight) + 1j * rng.normal(0, 0.04) * np.sin(np.pi * flight)),
        )
        if (overshoot := wobble * rng.lognormal(0, 0.6) * np.sqrt(size)) > 0.07:
            ringing = time(rng.uniform(0.012, 0.04))
            swing = np.cos(np.pi * rng.uniform(1, 3) * ringing) * (1 - ringing) ** 1.5
            yield "pso", 2 * overshoot * np.exp(1j * rng.normal(np.angle(jump), 0.4)) * np.diff(swing)
