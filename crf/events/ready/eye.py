"""A simulated eye as a video tracker sees it, with the labels that a coder would give. Its sizes are in degrees."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import scipy
from jaxtyping import Int8

from crf.events.degrading import Trace, complex_normal, log_uniform
from qlayers.gaze.names import EVENTS

RATE = 500
FIXATION, SACCADE, PURSUIT, PSO, BLINK = map(EVENTS.index, ("fixation", "saccade", "pursuit", "pso", "blink"))

_AFTERMATH = round(0.6 * RATE)  # samples in which a saccade still moves the pupil


class Piece(NamedTuple):
    """The steps may go on after the labels, and then add to those of what follows."""

    steps: Trace
    labels: Int8[np.ndarray, " labelled"]


@dataclasses.dataclass(frozen=True)
class Eye:
    """One person's saccades. The pupil hangs in the iris like a mass on a spring, so it lags and then overshoots.

    Attributes:
        slowness: of saccades, against the usual main sequence.
        inertia: how strongly the eyeball's acceleration drives the pupil.
        ringing: the pupil's own frequency, in Hz.
        damping: its damping ratio.
        slide: the size of the slow movement after a saccade.
    """

    slowness: float
    inertia: float
    ringing: float
    damping: float
    slide: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        inertia = rng.choice([rng.uniform(0, 0.3), rng.uniform(0.4, 1.25)], p=[0.3, 0.7])
        return cls(
            rng.lognormal(-0.06, 0.15),
            inertia,
            rng.uniform(26, 48),
            rng.uniform(0.22, 0.55),
            log_uniform(rng, 0.03, 0.14),
        )

    def saccade(self, jump: complex, noise: float, rng: np.random.Generator) -> Piece:
        """`noise` is the speed under which the coder sees no movement."""
        size = abs(jump)
        seconds = self.slowness * rng.lognormal(0, 0.13) * (0.011 + 0.0035 * size**0.5 + 0.0018 * size)
        flight = max(4, round(seconds * RATE))
        time = np.minimum(np.arange(flight + _AFTERMATH) / flight, 1)
        skew = rng.uniform(0, 0.4) + min(size / 25, 0.8) * rng.random()  # long saccades brake slowly
        progress = scipy.special.betainc(rng.uniform(1.6, 2.5), rng.uniform(1.7, 2.4) + skew, time)
        bend = rng.normal(0, 0.06) * np.sin(np.pi * progress) + rng.normal(0, 0.025) * np.sin(2 * np.pi * progress)
        steps = size * np.diff(progress + 1j * bend, prepend=0)
        steps += self._pupil(steps.real, size, rng)
        if rng.random() < 0.2:  # a second impulse bends its course, or prolongs it
            delay, second = round(rng.uniform(0.2, 0.9) * flight), complex(rng.normal(0.1, 0.15), rng.normal(0, 0.25))
            steps[delay:] += second * steps[: len(steps) - delay]
            flight += delay // 2
        after = np.maximum(np.arange(len(steps)) - flight, 0) / RATE
        if rng.random() < 0.25:  # the eye itself overshoots, or falls short and glides on
            glide = complex(rng.normal(0, 0.13), rng.normal(0, 0.07)) * size**0.5
            glided = scipy.special.betainc(2, 3, np.minimum(after / rng.uniform(0.015, 0.04), 1))
            steps += glide * np.diff(glided, prepend=0)
        labels = _coded(steps * RATE, flight, noise)
        for settles in (log_uniform(rng, 0.02, 0.07), log_uniform(rng, 0.07, 0.3)):
            slide = self.slide * size**0.4 * (complex_normal(rng, 1)[0] + 0.3)
            steps += slide * np.diff(-np.exp(-after / settles), prepend=-1)
        return Piece(steps * jump / size, labels)

    def _pupil(self, steps: np.ndarray, size: float, rng: np.random.Generator) -> Trace:
        """Its steps within the iris, along the saccade and across it."""

        def swing() -> np.ndarray:
            turn = 2 * np.pi * self.ringing * rng.lognormal(0, 0.12) / RATE
            damping = self.damping * rng.lognormal(0, 0.15)
            kept = np.exp(-damping * turn)
            spring = np.array([1, -2 * kept * np.cos(turn), kept**2])
            return scipy.signal.lfilter([0, spring.sum()], spring, steps) - steps

        strength = min(self.inertia * rng.lognormal(0, 0.35) * (1 + 0.7 / (1 + size)), 1.8)
        return strength * (swing() + 1j * rng.normal(0, 0.5) * swing() / (1 + size / 6))


def _coded(velocity: Trace, flight: int, noise: float) -> Int8[np.ndarray, " labelled"]:
    """A saccade ends where it stops or turns back. What swings fast enough after that is its oscillation."""
    speed = np.abs(velocity + np.append(velocity[1:], 0)) / 2
    peak = int(speed[: flight + 5].argmax())
    first = int(np.argmax(speed > min(13 + 1.6 * noise, speed[peak] / 2)))
    ahead = np.abs(velocity[1:])  # of the step that follows each sample
    turns = (ahead < np.roll(ahead, -1)) & (ahead < 0.25 * speed[peak])
    stopped = (ahead < 1.2 * noise) | turns | (velocity.real[1:] < -2 * noise)
    stopped &= np.arange(1, len(speed)) > max(peak, 0.7 * flight)
    end = int(stopped.argmax()) + 1
    # The thresholds rise with the noise as those of Lund's and GazeCom's coders do.
    at_rest = max(0.12 * noise**2, 0.033 * noise * speed[end:].max())
    swinging = np.flatnonzero(speed[end : end + round(0.045 * RATE)] > at_rest)
    length = swinging[-1] + 1 if len(swinging) else 0
    if length < 4 or np.abs(np.cumsum(velocity[end : end + length]) / RATE).max() < 0.00012 * noise**3:
        length = 0
    return np.repeat(np.array([-1, SACCADE, PSO], np.int8), [first, end - first, length])
