"""Abdelwahab, Kliegl and Landwehr (2016): Landwehr's model, with each gamma reshaped by a Gaussian process."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy import stats
from scipy.special import softmax

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical.landwehr import Moves, cells, fit_gammas, log_chances, moves_by_person
from qlayers.biometrics.identification.classical.method import ClassicalMethod, Settings
from qlayers.gaze.recording import Recording

KERNEL_VARIANCES = (1.0, 10.0, 100.0)
_GRID_POINTS = 1001
_STEPS = 10_000
_FEWEST_EVENTS = 20


@dataclasses.dataclass(frozen=True)
class Abdelwahab(ClassicalMethod):
    """There are two grids: of the logarithm of the amplitude, and of the duration."""

    log_chances: Float[np.ndarray, "people types"]
    grids: Float[np.ndarray, "2 points"]
    log_masses: Float[np.ndarray, "people types 2 points"]

    @classmethod
    def candidates(cls, training: Labelled, validation: Labelled, seed: int) -> Iterator[tuple[Settings, Self]]:
        people, rng = moves_by_person(training), np.random.default_rng(seed)
        values = cells(people, _FEWEST_EVENTS)
        pooled = _on_grid_scale(Moves.joined(people).values)
        (smallest, shortest), (largest, longest) = pooled.min(0), pooled.max(0)
        grids = np.linspace((smallest - 1, shortest / 2), (largest + 1, longest * 1.5), _GRID_POINTS, axis=1)
        counts = np.array([[_counts(grids, cell) for cell in own] for own in values])

        shapes, scales = (each[..., None] for each in fit_gammas(values))
        gammas = stats.gamma.logpdf([np.exp(grids[0]), grids[1]], shapes, scale=scales)
        gammas[..., 0, :] += grids[0]  # the density of a logarithm
        reaches = [mean_pairwise_distance(each) or 1.0 for each in pooled.T]
        for variance in KERNEL_VARIANCES:
            masses = [
                posterior_mean(softmax(gammas[..., axis, :], -1), counts[..., axis, :], draws, rng)
                for axis in range(2)
                for draws in [draw_from_prior(grids[axis], variance, reaches[axis], rng)]
            ]
            log_masses = np.log(np.maximum(np.stack(masses, axis=2), 1e-300)).astype(np.float32)
            yield {"kernel_variance": variance}, cls(log_chances(people), grids, log_masses)

    def score(self, recording: Recording) -> Float[np.ndarray, " people"]:
        types, values = Moves.of(recording)
        masses = self.log_masses[:, types[:, None], np.arange(2), _nearest_points(self.grids, values)]
        return self.log_chances[:, types].sum(1) + masses.sum((1, 2), dtype=float)


def mean_pairwise_distance(values: Float[np.ndarray, " n"]) -> float:
    count = len(values)
    return float(np.sort(values) @ (2 * np.arange(count) - count + 1) * 2 / max(count * (count - 1), 1))


def draw_from_prior(
    grid: Float[np.ndarray, " points"], variance: float, reach: float, rng: np.random.Generator
) -> Float[np.ndarray, "steps points"]:
    """Functions g of the Gaussian process. The kernel is too smooth for a Cholesky factor, and has a low rank."""
    sizes, directions = np.linalg.eigh(variance * np.exp(-(np.subtract.outer(grid, grid) ** 2) / (2 * reach**2)))
    kept = sizes > 1e-10 * sizes.max()
    return rng.standard_normal((_STEPS, kept.sum())) @ (directions[:, kept] * np.sqrt(sizes[kept])).T


def posterior_mean(
    gammas: Float[np.ndarray, "*cells points"],
    counts: Int[np.ndarray, "*cells points"],
    proposals: Float[np.ndarray, "steps points"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "*cells points"]:
    """Metropolis-Hastings from g = 0, with the masses `gamma * exp(g)` of its second half averaged.

    Proposals from the prior do not depend on a chain's state. So all chains can share them, and every likelihood
    is known beforehand from two matrix products.
    """
    shape, g = gammas.shape, np.vstack([np.zeros(proposals.shape[1]), proposals])
    gammas, counts, bends = gammas.reshape(-1, shape[-1]), counts.reshape(-1, shape[-1]), np.exp(g)
    totals = bends @ gammas.T
    likelihoods = g @ counts.T - counts.sum(1) * np.log(totals)
    current, states = likelihoods[0].copy(), np.zeros(totals.shape, np.int32)
    for step, least in enumerate(-rng.standard_exponential((len(proposals), len(gammas))), 1):
        accepted = likelihoods[step] - current > least
        np.copyto(current, likelihoods[step], where=accepted)
        states[step] = step * accepted
    late = np.maximum.accumulate(states)[len(proposals) // 2 + 1 :]
    visits = np.column_stack([np.bincount(chain, minlength=len(g)) for chain in late.T])
    return (gammas * ((visits / totals / visits.sum(0)).T @ bends)).reshape(shape)


def _on_grid_scale(values: Float[np.ndarray, "saccades 2"]) -> Float[np.ndarray, "saccades 2"]:
    return np.column_stack([np.log(values[:, 0]), values[:, 1]])


def _nearest_points(
    grids: Float[np.ndarray, "2 points"], values: Float[np.ndarray, "saccades 2"]
) -> Int[np.ndarray, "saccades 2"]:
    places = (_on_grid_scale(values) - grids[:, 0]) / (grids[:, 1] - grids[:, 0])
    return np.clip(np.round(places), 0, grids.shape[1] - 1).astype(int)


def _counts(grids: Float[np.ndarray, "2 points"], values: Float[np.ndarray, "saccades 2"]) -> list[np.ndarray]:
    return [np.bincount(points, minlength=grids.shape[1]) for points in _nearest_points(grids, values).T]
