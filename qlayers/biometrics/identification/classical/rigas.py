"""Rigas, Komogortsev and Shadmehr (2016): Holland's features, with the vigour and acceleration of saccades."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize_scalar

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical.holland import Features, Holland, peak_velocities
from qlayers.biometrics.identification.classical.method import Settings
from qlayers.gaze.events import Events, derivative, find_events


@dataclasses.dataclass(frozen=True)
class Rigas(Holland):
    saturation: Float[np.ndarray, " 2"]
    """b of the main sequence on each axis."""

    @classmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        events = [find_events(recording) for recording in training.recordings]
        amplitudes = np.abs(np.vstack([each.jumps(each.saccades) for each in events]))
        peaks = np.vstack([peak_velocities(each) for each in events])
        saturation = np.array([*map(fit_main_sequence, amplitudes.T, peaks.T)])
        yield {}, cls(np.zeros(0), np.zeros((0, 0), int), np.zeros(0), saturation).enrolled(training, validation)

    def features(self, events: Events) -> Features:
        """Adds on each axis: vigour, mean acceleration, and peak acceleration over peak deceleration."""
        jumps, acceleration = events.jumps(events.saccades), derivative(events.velocity, events.rate)
        # From the step before to the step after, so that a saccade of one step speeds up and slows down too.
        profiles = [
            acceleration[first - 1 : last] * np.sign(jump)
            for (first, last), jump in zip(events.saccades, jumps, strict=True)
        ]
        summaries = np.reshape([(np.abs(each).mean(0), each.max(0), -each.min(0)) for each in profiles], (-1, 3, 2))
        mean, speeding, braking = np.moveaxis(summaries, 1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):  # an axis that does not move has no such feature
            vigour = peak_velocities(events) / -np.expm1(-np.abs(jumps) / self.saturation)
            added = [*vigour.T, *mean.T, *(speeding / braking).T]
        return super().features(events) + [values[np.isfinite(values)] for values in added]


def fit_main_sequence(amplitudes: Float[np.ndarray, " saccades"], peaks: Float[np.ndarray, " saccades"]) -> float:
    """b in `peak = a * (1 - exp(-amplitude / b))`, by least squares."""
    if not amplitudes.any():
        return 1.0

    def misfit(log_b: float) -> float:
        curve = -np.expm1(-amplitudes / np.exp(log_b))
        return -((curve @ peaks) ** 2) / (curve @ curve)  # with the best a put in

    typical = np.log(amplitudes.mean())
    return float(np.exp(minimize_scalar(misfit, bounds=(typical - 5, typical + 5)).x))
