"""Rows out of order, copies of rows, and clocks that start again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.clock_files import ROWS, read

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("offsets", [[0.3], [0.25, 0.5], [0.9]])
@pytest.mark.parametrize("after", [ROWS[5:-1:30], ROWS[200:400]])
def test_rows_without_gaze_between_samples_are_left_out(offsets, after):
    x = np.where(ROWS // 20 == 15, np.nan, ROWS)  # a blink, whose rows are samples
    steps = np.append(ROWS, np.add.outer(after, offsets))
    order = np.argsort(steps)
    (recording,), said = read(steps[order] / 120, np.append(x, np.full(len(steps) - 1000, np.nan))[order])
    assert recording.rate == 120 and f"Left out {len(steps) - 1000} rows" in said and "skip" not in said
    assert_array_equal(recording.samples[:, 0], x)


def test_a_blink_after_a_late_row_keeps_its_rows():
    x = np.where(ROWS // 20 == 15, np.nan, ROWS)
    (recording,), said = read((ROWS + np.where(ROWS == 299, 0.6, 0)) / 60, x)
    assert_array_equal(recording.samples[:, 0], x)
    assert not said


@pytest.mark.parametrize("rate", [100, 1000])
@pytest.mark.parametrize("every", [1, 10])
def test_copies_are_no_samples_of_a_coarse_clock(rate, every):
    order = np.sort(np.r_[ROWS, ROWS[::every]])
    (recording,), said = read(order / rate, order)
    assert (recording.rate, len(recording.samples)) == (rate, 1000) and f"Left out {1000 // every:,} rows" in said


def test_a_clock_set_back_a_little_is_a_restart():
    recordings, said = read(ROWS / 500 - np.where(ROWS < 600, 0, 0.05))
    assert [(each.rate, each.samples[:, 0].tolist()) for each in recordings] == [
        (500, [*range(600)]),
        (500, [*range(600, 1000)]),
    ]
    assert "starts again 1 time" in said and "out of order" not in said


def test_every_row_of_a_late_packet_is_counted():
    order = np.r_[:500, 510:530, 500:510, 530:1000]
    (recording,), said = read(order / 500, order)
    assert recording.samples[:, 0].tolist() == list(ROWS) and "10 rows out of order" in said


@pytest.mark.parametrize("first", [0, 180])
def test_a_clock_of_whole_seconds(first):
    (recording,), said = read((first + np.arange(2500)) // 250)
    assert recording.rate == 250 and "coarse clock" in said
    assert_array_equal(recording.samples[:, 0], np.arange(2500))


@pytest.mark.parametrize("row", [0, 500, 998])
def test_a_row_out_of_order_is_put_in_order(row):
    order = np.r_[:row, row + 1, row, row + 2 : 1000]
    (recording,), said = read(order / 120, order)
    assert recording.rate == 120 and "1 row out of order" in said
    assert_array_equal(recording.samples[:, 0], ROWS)


@pytest.mark.parametrize("time", [0, 1e6])
def test_a_row_with_a_stray_time_is_left_out(time):
    (recording,), said = read(np.where(ROWS == 500, time, 50 + ROWS / 120))
    assert_array_equal(recording.samples[:, 0], np.where(ROWS == 500, np.nan, ROWS))
    assert "Left out 1 row" in said


@pytest.mark.parametrize(("order", "copies"), [(np.sort(np.r_[ROWS, 7, 300]), "2"), (ROWS.repeat(2), "1,000")])
def test_copies_of_rows_are_left_out(order, copies):
    (recording,), said = read(order / 120, order)
    assert (recording.rate, len(recording.samples)) == (120, 1000) and f"Left out {copies} rows" in said


def test_a_restart_begins_a_new_recording():
    (first, second), said = read(ROWS % 600 / 120)
    assert (len(first.samples), second.samples[0, 0], second.rate) == (600, 600, 120) and second.start > first.end
    assert "starts again 1 time" in said


def test_trials_at_two_rates_keep_their_own():
    trials, _ = read(np.r_[ROWS / 300, 5 + ROWS / 120], columns={"trial": "n"}, n=np.repeat([1, 2], 1000))
    assert [(each.rate, len(each.samples), each.start) for each in trials] == [(300, 1000, 0), (120, 1000, 5)]
