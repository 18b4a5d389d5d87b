"""Holland and Komogortsev (2013): twelve distributions, compared by the Kolmogorov-Smirnov statistic."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical.method import ClassicalMethod, Settings
from qlayers.gaze.events import Events, find_events
from qlayers.gaze.recording import Recording

Features = list[Float[np.ndarray, " events"]]


@dataclasses.dataclass(frozen=True)
class Holland(ClassicalMethod):
    """A person's template of a feature is its sorted values over all their training recordings."""

    templates: Float[np.ndarray, " values"]
    sizes: Int[np.ndarray, "people features"]
    weights: Float[np.ndarray, " features"] | Float[np.ndarray, "0"]  # none until the templates have been tried

    @classmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        yield {}, cls(np.zeros(0), np.zeros((0, 0), int), np.zeros(0)).enrolled(training, validation)

    def features(self, events: Events) -> Features:
        """Of fixations: onset, duration, centroid. Of saccades: onset, duration, amplitude, mean and peak velocity."""
        fixations, saccades = events.fixations, events.saccades
        centroids = np.array([events.position[first : last + 1].mean(0) for first, last in fixations]).reshape(-1, 2)
        amplitudes, durations = np.abs(events.jumps(saccades)), events.durations(saccades)
        return [
            fixations[:, 0] / events.rate,
            events.durations(fixations),
            *centroids.T,
            saccades[:, 0] / events.rate,
            durations,
            *amplitudes.T,
            *(amplitudes.T / durations),
            *peak_velocities(events).T,
        ]

    def enrolled(self, training: Labelled, validation: Labelled) -> Self:
        """The authors' weights are not published. Each feature gets its rank-1 rate on validation data."""
        people = training.by_person(lambda recording: self.features(find_events(recording)))
        templates = [[np.sort(np.concatenate(values)) for values in zip(*own, strict=True)] for own in people]
        sizes = np.array([[len(values) for values in own] for own in templates])
        method = dataclasses.replace(self, templates=np.concatenate([*map(np.concatenate, templates)]), sizes=sizes)
        distances = np.stack([method.distances(recording) for recording in validation.recordings])
        nearest = distances == distances.min(1, keepdims=True)
        rates = (nearest[np.arange(len(nearest)), validation.people] / nearest.sum(1)).mean(0)
        return dataclasses.replace(method, weights=rates / rates.sum() if rates.any() else rates + 1 / len(rates))

    def distances(self, recording: Recording) -> Float[np.ndarray, "people features"]:
        probes = [np.sort(values) for values in self.features(find_events(recording))]
        templates = np.split(self.templates, np.cumsum(self.sizes)[:-1])
        return np.reshape([*map(ks_statistic, probes * len(self.sizes), templates)], self.sizes.shape)

    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        return -self.distances(recording) @ self.weights


def peak_velocities(events: Events) -> Float[np.ndarray, "saccades 2"]:
    return np.array([np.abs(events.velocity[first:last]).max(0) for first, last in events.saccades]).reshape(-1, 2)


def ks_statistic(probe: Float[np.ndarray, " n"], template: Float[np.ndarray, " m"]) -> float:
    """The largest gap between the distribution functions of two sorted samples, or 1 if either is empty.

    `scipy.stats.ks_2samp` gives the same, but far too slowly for a call per recording, person and feature.
    """
    if not len(probe) or not len(template):
        return 1.0
    steps = np.arange(len(probe) + 1) / len(probe)
    above = steps[1:] - template.searchsorted(probe, "right") / len(template)
    below = template.searchsorted(probe, "left") / len(template) - steps[:-1]
    return float(max(above.max(), below.max()))
