"""Kinnunen, Sedlak and Bednarik (2010): histograms of step directions, under adapted Gaussian mixtures."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical.method import ClassicalMethod, Settings
from qlayers.gaze.recording import Recording

# The authors' own choice is 27 bins, 7.5 s and 16 components.
BINS = (8, 16, 27)
WINDOW_SECONDS = (0.5, 2.0, 7.5)
COMPONENTS = (1, 4, 16)
_RELEVANCE = 16
_VARIANCE_FLOOR = 0.01  # of the variance over everybody's windows


class Mixture(NamedTuple):
    weights: Float[np.ndarray, " components"]
    means: Float[np.ndarray, "*people components bins"]
    variances: Float[np.ndarray, "*people components bins"]

    def joint(self, x: Float[np.ndarray, "windows bins"]) -> Float[np.ndarray, "*people components windows"]:
        """The log density of each window together with each component."""
        constant = (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(-1, keepdims=True)
        distance = (1 / self.variances) @ x.T**2 - 2 * (self.means / self.variances) @ x.T
        return np.log(self.weights)[:, None] - (constant + distance) / 2


@dataclasses.dataclass(frozen=True)
class Kinnunen(ClassicalMethod):
    """Row 0 of `means` and `variances` is the background model, and the people follow."""

    window_seconds: Float[np.ndarray, ""]
    weights: Float[np.ndarray, " components"]
    means: Float[np.ndarray, "background_and_people components bins"]
    variances: Float[np.ndarray, "background_and_people components bins"]

    @classmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        for bins, seconds in itertools.product(BINS, WINDOW_SECONDS):
            histograms = functools.partial(direction_histograms, bins=bins, seconds=seconds)
            own = [np.vstack(windows) for windows in training.by_person(histograms)]
            everybody = np.vstack(own)
            floor = _VARIANCE_FLOOR * everybody.var(0).mean() + 1e-12
            for components in (count for count in COMPONENTS if count <= len(everybody)):
                background = _background(everybody, components, floor, seed)
                _, means, variances = zip(background, *(adapt(background, each, floor) for each in own), strict=True)
                method = cls(np.array(seconds), background.weights, np.stack(means), np.stack(variances))
                yield {"bins": bins, "window_seconds": seconds, "components": components}, method

    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        """The mean log-likelihood ratio to the background."""
        windows = direction_histograms(recording, self.means.shape[-1], float(self.window_seconds))
        likelihoods = logsumexp(Mixture(self.weights, self.means, self.variances).joint(windows), axis=1).mean(-1)
        return likelihoods[1:] - likelihoods[0]


def direction_histograms(recording: Recording, bins: int, seconds: float) -> Float[np.ndarray, "windows bins"]:
    """The share of steps in each direction, over windows that overlap by half. Gaps are interpolated."""
    known = np.flatnonzero(np.isfinite(recording.samples).all(1))
    if len(known) < 2:
        return np.full((1, bins), 1 / bins)
    dx, dy = (
        np.diff(np.interp(np.arange(known[0], known[-1] + 1), known, axis)) for axis in recording.samples[known].T
    )
    direction = np.round(np.arctan2(dy, dx) * bins / (2 * np.pi)).astype(int) % bins
    running = np.cumsum(
        np.pad(np.where((np.hypot(dx, dy) > 0)[:, None], np.eye(bins)[direction], 0), ((1, 0), (0, 0))), axis=0
    )
    length = min(max(2, round(seconds * recording.rate)), len(dx))
    firsts = np.arange(0, len(dx) - length + 1, max(1, length // 2))
    counts = running[firsts + length] - running[firsts]
    counts = counts[counts.any(1)] if counts.any() else np.ones((1, bins))
    return counts / counts.sum(1, keepdims=True)


def adapt(background: Mixture, windows: Float[np.ndarray, "windows bins"], floor: float) -> Mixture:
    """The maximum a posteriori means and variances: the background counts as 16 windows of each component."""
    responsibilities = softmax(background.joint(windows), axis=0)
    total = responsibilities.sum(1, keepdims=True) + _RELEVANCE
    means = (responsibilities @ windows + _RELEVANCE * background.means) / total
    squares = (responsibilities @ windows**2 + _RELEVANCE * (background.variances + background.means**2)) / total
    return Mixture(background.weights, means, np.maximum(squares - means**2, floor))


def _background(windows: Float[np.ndarray, "windows bins"], components: int, floor: float, seed: int) -> Mixture:
    mixture = GaussianMixture(components, covariance_type="diag", reg_covar=floor, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # validation judges the fit
        mixture.fit(windows)
    return Mixture(mixture.weights_, mixture.means_, mixture.covariances_)
