"""The parts that carry a model to other trackers, and the making of the ready detector."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crf
from crf.events.adaptive import adaptive_signal
from crf.events.degrading import between_samples
from crf.events.pursuit import with_own_prior
from crf.events.ready.eye import PSO, RATE, SACCADE, Eye
from crf.events.ready.scenes import CODER, scenes
from crf.events.ready.sets import Sets
from crf.events.ready.weights import FRONT
from crf.segmenting.rules import Rules
from crf.segmenting.windows import Decoded
from qlayers import InputError
from tests.crf.events.test_ready_detector import recording, staircase


def test_a_faster_tracker_is_averaged_and_a_slower_one_marks_its_samples():
    noise = np.random.default_rng(0).normal(size=(20000, 2))
    # The weights of a centred window of four samples are 1/8, 1/4, 1/4, 1/4 and 1/8.
    assert adaptive_signal(recording(noise, 2000), 500).values[:, :2].var() == pytest.approx(14 / 64, rel=0.05)
    assert_array_equal(np.flatnonzero(adaptive_signal(recording(noise[:4], 100), 500).values[:, 3]), [0, 5, 10, 15])


def test_frames_lie_between_samples_but_not_across_a_lost_one():
    frames = between_samples(np.array([0, 3, np.nan, 9], complex), np.array([0.0, 3, 6, 9]), 10)
    assert_array_equal(frames.real, [0, 1, 2, 3, 3, np.nan, np.nan, np.nan, 9, 9])


def test_features_are_finite_and_depend_on_nothing_beyond_their_reach():
    values = FRONT.signal(recording(staircase(500), 500)).values
    other = np.concatenate([values[:3000], values[3000:] * 3])
    features = FRONT.features(np.stack([values, other, values * np.nan, values * 0]))
    assert features.shape[2] == FRONT.num_features and np.isfinite(features).all()
    assert_allclose(features[0, : 3000 - FRONT.reach], features[1, : 3000 - FRONT.reach], atol=1e-3)


def test_augmenting_reaches_low_rates_and_much_noise_and_keeps_saccades_in_place():
    values = np.stack([FRONT.signal(recording(staircase(500, 0)[:1000], 500)).values] * 200)
    found = FRONT.augment(values, np.random.default_rng(0))
    rates, noises = np.nanmean(found[..., 3], 1) * 500, np.nanstd(found[:, :450, 0], 1)
    assert rates.min() < 40 and rates.max() == 500 and noises.max() > 0.4 and noises.min() < 1e-4
    assert np.isnan(found[..., 0]).any()
    before, after = (np.nanmedian(found[:, frames, :2], 1) for frames in (slice(300, 480), slice(540, 720)))
    assert np.nanmedian(np.hypot(*(after - before).T)) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_rules_give_the_best_path_among_those_that_keep_them(seed):
    """The first and the last segment have no limit, and score as if they were long."""
    rng, rules = np.random.default_rng(seed), Rules((1,), (4, 1, 2))
    (frame, boundary), duration, overrun = (
        2 * rng.normal(size=(2, 1, 14, 3)),
        rng.normal(size=(2, 3)),
        rng.normal(size=3),
    )
    potentials = crf.allow_long_segments(crf.Potentials(frame=frame, boundary=boundary, duration=duration), overrun)

    def score(labels):
        runs = [(label, len(list(run))) for label, run in itertools.groupby(labels)]
        if any(length < rules.shortest[label] for label, length in runs[1:-1]):
            return -np.inf
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        own = frame[0, range(12), labels].sum() + boundary[0, starts, np.array(labels)[starts]].sum()
        return own + sum(duration[1, label] + (length - 2) * overrun[label] for label, length in runs)

    found = jax.jit(lambda own: rules.best_labels(rules.without_left_out(own), jax.numpy.array([12])))(potentials)
    assert tuple(found[0, :12].tolist()) == max(itertools.product((0, 2), repeat=12), key=score)


@pytest.mark.parametrize(("clear_pursuits", "label"), [(0, 0), (10, 2)])
def test_a_doubtful_pursuit_stays_only_among_clear_ones(clear_pursuits, label):
    beliefs = [0.7, *[0.99] * clear_pursuits, *[0.001] * (40 - clear_pursuits)]
    runs = [row for belief in beliefs for row in [[1 - belief, 0, belief, 0, 0]] * 30 + [[0, 1, 0, 0, 0]]]
    labels = np.argmax(runs, 1)
    decoded = Decoded(labels, np.diff(labels, prepend=-1) != 0, np.array(runs))
    found = with_own_prior(decoded, np.ones(len(labels), bool), 100, Rules())
    assert_array_equal(found.labels, np.where(np.arange(len(labels)) < 30, label, labels))
    assert_allclose(found.probabilities.sum(1), 1)


def test_simulated_saccades_keep_to_the_main_sequence():
    """Bahill, Clark and Stark (1975) give about 45 ms and 400° a second for 10°."""
    rng = np.random.default_rng(0)
    saccades = [Eye.random(rng).saccade(10j, 10.0, rng) for _ in range(200)]
    assert np.median([(each.labels == SACCADE).sum() / RATE for each in saccades]) == pytest.approx(0.045, rel=0.2)
    assert np.median([np.abs(each.steps).max() * RATE for each in saccades]) == pytest.approx(400, rel=0.2)
    assert np.median([each.steps.sum().imag for each in saccades]) == pytest.approx(10, rel=0.05)
    assert 0.3 < np.mean([PSO in each.labels for each in saccades]) < 0.9


def test_rebuilding_names_the_set_that_is_missing(tmp_path):
    with pytest.raises(InputError, match="nothing here matches gazebase"):
        Sets.read(tmp_path)


def test_scenes_come_from_every_set_and_have_every_label(real_data, monkeypatch):
    monkeypatch.setattr("crf.events.ready.sets._GAZEBASE_FILES", 8)
    drawn = list(scenes(Sets.read(real_data), 60, seed=0))
    assert {each.path.partition("-")[0] for each in drawn} == {"simulated", "irf", "hmr", "gazebase"}
    assert set(np.concatenate([each.events[CODER] for each in drawn])) == set(range(-1, 5))
