"""The classical methods, on simulated people whose parameters are known."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist
from scipy.special import logsumexp

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.identification.classical import CLASSICAL, Abdelwahab, Holland, Kinnunen, Landwehr, Rigas
from qlayers.biometrics.identification.classical.abdelwahab import mean_pairwise_distance, posterior_mean
from qlayers.biometrics.identification.classical.holland import ks_statistic
from qlayers.biometrics.identification.classical.kinnunen import Mixture, adapt, direction_histograms
from qlayers.biometrics.identification.classical.rigas import fit_main_sequence
from qlayers.gaze.events import find_events
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording

RATE, FLIGHT = 200, 8
DIRECTIONS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


@dataclasses.dataclass
class Person:
    chances: tuple = (0.25, 0.25, 0.25, 0.25)
    amplitude: tuple = (6, 1)  # a gamma's shape and scale
    duration: tuple = (9, 0.03)
    skew: float = 1  # above 1, a saccade speeds up for longer than it slows down
    two_sizes: bool = False

    def looks(self, rng, saccades):
        amplitudes = rng.gamma(*self.amplitude, saccades)
        if self.two_sizes:  # the gamma's mean and variance
            amplitudes = 6 + rng.choice([-2.4, 2.4], saccades) + rng.normal(0, 0.4, saccades)
        jumps = amplitudes[:, None] * DIRECTIONS[rng.choice(4, saccades, p=self.chances)]
        profile = np.diff((1 - np.cos(np.pi * np.linspace(0, 1, FLIGHT + 1) ** self.skew)) / 2)
        rests = np.round(rng.gamma(*self.duration, saccades) * RATE).astype(int)
        steps = [
            np.vstack([np.outer(profile, jump), np.zeros((rest, 2))]) for jump, rest in zip(jumps, rests, strict=True)
        ]
        steps = np.vstack([np.zeros((20, 2)), *steps])
        in_saccade = steps.any(1) & np.roll(steps.any(1), -1)
        return Recording(steps.cumsum(0).astype(np.float32), MEAN_GAZE, RATE, "", "", in_saccade=in_saccade)


def watched(people, videos, seed, saccades=60):
    rng = np.random.default_rng(seed)
    recordings = [person.looks(rng, saccades) for person in people for _ in range(videos)]
    return Labelled(recordings, np.repeat(np.arange(len(people)), videos))


def fit(method, people, videos=6):
    return method.fit(watched(people, videos, 0), watched(people, 5, 1), seed=0)[0]


def error(method, people):
    test = watched(people, 20, 2)
    return np.mean(method.scores(test.recordings).argmax(1) != test.people)


DISTINCT = [
    Person((0.55, 0.15, 0.15, 0.15), (4, 1), (9, 0.02)),
    Person((0.15, 0.55, 0.15, 0.15), (9, 0.7), (5, 0.06)),
    Person((0.1, 0.1, 0.4, 0.4), (6, 1.6), (12, 0.035)),
]


@pytest.mark.parametrize("name", CLASSICAL)
def test_each_tells_people_apart_and_is_stored_whole(name, tmp_path):
    method = fit(CLASSICAL[name], DISTINCT)
    assert error(method, DISTINCT) < 0.05
    method.save(tmp_path)
    still, lost = (Recording(np.full((40, 2), x, np.float32), MEAN_GAZE, RATE, "", "") for x in (1, np.nan))
    probes = [*watched(DISTINCT, 1, 3).recordings, still, lost, still.cut(0, 1 / RATE)]
    assert_allclose(CLASSICAL[name].restore(tmp_path).scores(probes), method.scores(probes), equal_nan=False)


def test_landwehr_recovers_the_parameters():
    method = fit(Landwehr, DISTINCT, videos=100)
    assert_allclose(np.exp(method.log_chances), [each.chances for each in DISTINCT], atol=0.02)
    shapes, scales = np.repeat([[(each.amplitude, each.duration)] for each in DISTINCT], 4, 1).transpose(3, 0, 1, 2)
    assert_allclose(method.shapes, shapes, rtol=0.15)
    assert_allclose(method.shapes * method.scales, shapes * scales, rtol=0.05)


def test_abdelwahab_sees_a_shape_that_a_gamma_cannot():
    people = [Person(), Person(two_sizes=True)]
    method, gamma = fit(Abdelwahab, people, videos=20), fit(Landwehr, people, videos=20)
    assert_allclose(np.exp(method.log_masses).sum(-1), 1, rtol=1e-3)
    in_trough = np.abs(np.exp(method.grids[0]) - 6) < 1
    assert np.exp(method.log_masses[1, :, 0, in_trough]).sum(0).max() < 0.22  # the gamma puts 0.31 there
    assert error(method, people) <= 0.05 < error(gamma, people)


def test_the_chains_reach_the_exact_posterior():
    rng = np.random.default_rng(0)
    gamma, counts, proposals = np.array([0.2, 0.3, 0.5]), np.array([6, 1, 2]), rng.normal(size=(40_000, 3))
    masses = gamma * np.exp(proposals) / (np.exp(proposals) @ gamma)[:, None]
    exact = np.average(masses, axis=0, weights=stats.multinomial.pmf(counts, 9, masses))
    assert_allclose(posterior_mean(gamma, counts, proposals, rng), exact, atol=0.01)
    assert mean_pairwise_distance(proposals[:50, 0]) == pytest.approx(pdist(proposals[:50, :1]).mean())


def test_holland_weighs_the_feature_that_differs():
    method = fit(Holland, [Person(duration=(9, scale)) for scale in (0.02, 0.03, 0.045, 0.07)])
    assert len(method.weights) == 12 and method.weights.sum() == pytest.approx(1)
    assert method.weights[1] == method.weights.max() > 2 * method.weights[5:].mean()


@given(*[st.lists(st.integers(0, 9), min_size=1)] * 2)
def test_the_ks_statistic_is_scipys(probe, template):
    with np.errstate(all="ignore"):
        expected = stats.ks_2samp(probe, template, method="asymp").statistic
    assert ks_statistic(np.sort(np.float64(probe)), np.sort(np.float64(template))) == pytest.approx(expected)


def test_rigas_measures_vigour_and_acceleration():
    amplitudes = np.linspace(1, 20, 30)
    assert fit_main_sequence(amplitudes, 500 * (1 - np.exp(-amplitudes / 7))) == pytest.approx(7, rel=1e-3)
    x = np.cumsum([0.0, 0, 0, 1, 2, 3, 0, 0, 0])  # at 10 Hz: up by 100°/s² three times, and down by 300°/s² once
    saccade = Recording(np.column_stack([x, -x]), MEAN_GAZE, 10, "", "", in_saccade=np.isin(x, [1, 3]))
    nobody = np.zeros(0), np.zeros((0, 0), int), np.zeros(0)
    features = Rigas(*nobody, saturation=np.array([6.0, 3])).features(find_events(saccade))
    vigours = 30 / (1 - np.exp([-1, -2]))
    assert_allclose(np.ravel(features[4:]), [0.2, 0.3, 6, 6, 20, 20, 30, 30, *vigours, 150, 150, 1 / 3, 1 / 3])


def test_rigas_sees_the_skew_of_saccades():
    people = [Person(skew=0.9), Person(skew=1.2)]
    method = fit(Rigas, people)
    assert error(method, people) == 0 and method.weights[-1] == method.weights.max()


def test_kinnunen_finds_the_known_directions():
    person = Person((0.5, 0.1, 0.3, 0.1))
    histograms = direction_histograms(person.looks(np.random.default_rng(0), 3000), bins=8, seconds=7.5)
    assert_allclose(histograms.mean(0), [0.5, 0, 0.3, 0, 0.1, 0, 0.1, 0], atol=0.02)


def test_kinnunens_mixtures():
    rng = np.random.default_rng(0)
    windows, means, variances = rng.random((48, 3)), rng.random((2, 3)), rng.uniform(0.1, 1, (2, 3))
    densities = [stats.multivariate_normal(*each).logpdf(windows) for each in zip(means, variances, strict=True)]
    mixture = Mixture(np.array([0.3, 0.7]), means, variances)
    assert_allclose(logsumexp(mixture.joint(windows), 0), logsumexp(densities, 0, b=mixture.weights[:, None]))
    adapted = adapt(Mixture(np.ones(1), means[:1], variances[:1]), windows, floor=0)
    assert_allclose(adapted.means[0], 0.75 * windows.mean(0) + 0.25 * means[0])  # 48 windows against 16
    assert len(Kinnunen.fit(watched(DISTINCT, 3, 0), watched(DISTINCT, 1, 1), seed=0)[1]) == 27
