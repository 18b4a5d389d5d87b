"""Resampling, derived channels and events."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qlayers.gaze.channels import column, measured
from qlayers.gaze.events import find_events
from qlayers.gaze.names import BOTH_EYES, MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import resample

NAN = np.nan


def recording(samples, rate=30, **more):
    samples = np.asarray(samples, np.float32)
    return Recording(samples, BOTH_EYES if samples.shape[1] == 6 else MEAN_GAZE, rate, "a", "a", **more)


@pytest.mark.parametrize("rate", [250, 500, 1000])
def test_a_lower_rate_keeps_the_time_and_does_not_tell_the_first_rate(rate):
    time = np.arange(60 * rate) / rate
    lowered = resample(recording(np.column_stack([time, np.random.default_rng(0).normal(size=len(time))]), rate), 30)
    assert_allclose(lowered.samples[:, 0], np.arange(1800) / 30, atol=0.51 / rate)
    assert lowered.samples[:, 1].std() == pytest.approx(1, abs=0.05)


def test_a_higher_rate_interpolates_but_not_across_a_gap():
    raised = resample(recording([[0, 0], [3, 0], [NAN, NAN], [9, 0]]), 90)
    assert_allclose(raised.samples[:, 0], [0, 1, 2, 3, 3, NAN, NAN, NAN, 9, 9])


def test_a_saccade_between_two_kept_samples_is_not_lost():
    lowered = resample(recording(np.zeros((30, 2)), 300, in_saccade=np.arange(30) == 14), 30)
    assert lowered.in_saccade.tolist() == [False, False, True]


def test_the_mean_gaze_does_not_jump_when_one_eye_is_lost():
    eyes = recording([[10, 0, 1, 14, 2, 1], [NAN, NAN, NAN, 14, 2, 1], [NAN] * 6])
    assert_array_equal(column(eyes, "x"), [12, 12, NAN])
    assert measured(recording([[NAN, NAN, NAN, 14, 2, 1]])) == {"right_x", "right_y", "right_pupil", "x", "y"}


@pytest.mark.parametrize("rate", [30, 250, 1000])
def test_events_are_the_same_at_any_rate(rate):
    # Saccades of 6 and 8 degrees, a jump too small to count, and a saccade that ends in a blink.
    times, x = [0, 0.5, 0.55, 1, 1.004, 1.5, 1.55, 2, 2.04, 3], [0, 0, 6, 6, 6.4, 6.4, -1.6, -1.6, 9, 9]
    time = np.arange(3 * rate) / rate
    position = np.column_stack([np.interp(time, times, x), 0 * time])
    events = find_events(recording(np.where((abs(time - 2.2) < 0.16)[:, None], NAN, position), rate))
    assert_allclose(events.jumps(events.saccades), [[6, 0], [-8, 0]], atol=1e-5)
    assert_allclose(events.durations(events.fixations), [0.5, 0.95, 0.45, 0.64], atol=0.02 + 1 / rate)


def test_the_trackers_labels_come_before_the_threshold():
    events = find_events(recording(np.zeros((9, 2)), in_saccade=np.arange(9) == 4))
    assert events.saccades.tolist() == [[3, 5]] and events.fixations.tolist() == [[0, 3], [5, 8]]
