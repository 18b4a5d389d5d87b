"""Real clocks. Each row's x is its true number, so a sample that is dropped, repeated or moved shows."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from crf.events.front import as_signal
from qlayers import gaze
from qlayers.files.messages import noting
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.settings import GazeSettings
from tests.clock_files import INVISIBLE, ROWS, read

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FEW_STEPS = 6


@settings(max_examples=150)
@given(
    rate=st.floats(6, 4000),
    count=st.integers(200, 1500),
    error=st.floats(0, 0.249),
    rounded=st.floats(0, 1),
    loss=st.floats(0, 0.099),
    seed=st.integers(0, 2**32),
)
def test_the_rate_and_the_lost_samples_come_back(rate, count, error, rounded, loss, seed):
    rng = np.random.default_rng(seed)
    lost = np.sort(rng.choice(np.arange(1, count - 1), int(loss * count), replace=False))
    kept, grain = np.delete(np.arange(count), lost), max(2 * error * rounded, 1e-6)
    steps = kept + error * (1 - rounded) * rng.uniform(-1, 1, len(kept))
    with noting(quiet=True) as said:
        recording = gaze.from_arrays(kept, kept, seconds=1000 + np.round(steps / grain) * grain / rate)
    assert recording.rate == pytest.approx(rate, rel=0.005)
    assert_array_equal(recording.samples[:, 0], np.where(np.isin(np.arange(count), lost), np.nan, np.arange(count)))
    assert [f"skip {len(lost)} sample" in each for each in said] == [True] * bool(len(lost))
    assert np.abs(recording.seconds[kept] - (steps - steps[0]) / rate).max() <= FEW_STEPS / rate


def assert_on_time(recording, seconds):
    """x is the row's number."""
    seen = ~np.isnan(recording.samples[:, 0])
    own = seconds[recording.samples[seen, 0].astype(int)] - seconds[0]
    assert np.abs(recording.seconds[seen] - own).max() <= FEW_STEPS / recording.rate


def assert_all_counted(recording, rows, said):
    x = recording.samples[:, 0]
    filled, taken = np.count_nonzero(np.isnan(x)), len(np.unique(x[~np.isnan(x)]))
    repeated = len(x) - filled - taken
    assert not filled or f"skip {filled:,} sample" in said
    assert taken == rows or f"left out {rows - taken:,} row" in said
    assert not repeated or f"repeated {repeated:,} row" in said


@settings(max_examples=60)
@given(
    rate=st.floats(20, 1000),
    parts=st.lists(st.tuples(st.integers(50, 600), st.floats(0.5, 2)), min_size=1, max_size=4),
    loss=st.floats(0, 0.3),
    seed=st.integers(0, 2**32),
)
def test_no_sample_is_far_from_its_time_on_any_clock(rate, parts, loss, seed):
    rng = np.random.default_rng(seed)
    steps = np.concatenate([np.full(count, slower / rate) for count, slower in parts])
    seconds = (np.cumsum(steps) + rng.uniform(-0.1, 0.1, len(steps)) / rate)[rng.random(len(steps)) >= loss]
    with noting(quiet=True) as said:
        recording = gaze.from_arrays(np.arange(len(seconds)), seconds, seconds=seconds)
    assert_on_time(recording, seconds)
    assert_all_counted(recording, len(seconds), " ".join(said))


@pytest.mark.parametrize(
    "steps",
    [
        np.repeat([1 / 90, 1 / 72], 900),
        np.repeat([1 / 30, 1 / 25], 900),
        (1 + np.sin(np.arange(9000) / 1400) / 100) / 120,
    ],
    ids=["headset", "webcam", "wandering"],
)
def test_a_changing_rate_takes_the_nearest_rows(steps):
    seconds = np.cumsum(steps)
    (recording,), said = read(seconds)
    assert_on_time(recording, seconds)
    assert_all_counted(recording, len(seconds), said)
    (rows,) = read_dataset(Path("a.csv"), settings=GazeSettings(columns={"time_unit": "s"}), even=False).recordings
    assert_allclose(as_signal(rows, 250).onsets, seconds - seconds[0], atol=1e-9)


def test_trials_on_a_changing_rate_stay_on_time_and_share_no_tick():
    seconds = np.cumsum(np.repeat([1 / 90, 1 / 72], 600))
    trials, _ = read(seconds, columns={"trial": "n"}, n=np.arange(1200) // 30)
    for trial in trials:
        assert_on_time(trial, seconds)
    assert all(one.first + len(one.samples) <= other.first for one, other in itertools.pairwise(trials))


TICKS = np.arange(4000)
CHANCE = np.random.default_rng(0).random(4000)
RHYTHM, BURSTS = np.cumsum(np.resize([8, 4, 4, 4], 4000)) / 1e3, TICKS // 4 / 60 + TICKS % 4 * 1e-4
INNER = (TICKS > 20) & (TICKS < 3980)


@pytest.mark.parametrize(
    ("seconds", "rate", "lost"),
    [
        (TICKS / 90, 90, (TICKS % 2 == 1) & (TICKS // 1000 == 1)),
        (TICKS / 120, 120, (TICKS % 5 == 1) & (TICKS // 1333 == 1)),
        (RHYTHM, 200, np.isin(TICKS, [500, 1001, 1002, 2003])),
        (RHYTHM, 200, INNER & (CHANCE < 0.03)),
        (RHYTHM, 200, INNER & (CHANCE < 0.09)),
        (RHYTHM, 200, INNER & (CHANCE[TICKS // 2] < 0.03)),
        (BURSTS, 240, INNER & (CHANCE[TICKS // 4] < 0.05)),
    ],
    ids=["dip", "rhythm for a while", "few", "3%", "9%", "pairs", "bursts"],
)
def test_losses_are_told_from_a_rhythm(seconds, rate, lost):
    (recording,), said = read(seconds[~lost], TICKS[~lost])
    assert recording.rate == rate and f"skip {lost.sum():,} samples" in said
    assert_array_equal(recording.samples[:, 0], np.where(lost, np.nan, TICKS))


@pytest.mark.parametrize(
    ("seconds", "rate"),
    [
        *((np.round(TICKS / rate, 3), rate) for rate in (800, 850, 900, 960, 990)),
        ((70000 + TICKS / 120).astype(np.float32).astype(float), 120),
        *((np.round(TICKS * 64 // rate / 64, digits), rate) for rate in (60, 120, 250) for digits in (3, 6)),
    ],
    ids=lambda value: f"{value}" if np.isscalar(value) else "",
)
def test_a_rounded_clock_has_no_gaps(seconds, rate):
    (recording,), said = read(seconds)
    assert recording.rate == pytest.approx(rate, rel=0.001) and "skip" not in said
    assert_array_equal(recording.samples[:, 0], TICKS)


def test_rounding_that_could_be_loss_gets_a_warning():
    assert "40 double steps" in read(TICKS[TICKS % 100 != 50] / 1e3)[1]


@pytest.mark.parametrize("jitter", [0.25, 0.3])
def test_heavy_jitter_is_no_faster_rate(jitter):
    for seed in range(12):
        seconds = np.sort(TICKS + np.random.default_rng(seed).normal(0, jitter, 4000)) / 120
        recording = gaze.from_arrays(TICKS, TICKS, seconds=seconds)
        assert (recording.rate, len(recording.samples)) == (120, 4000)


def test_a_trial_across_two_rates_counts_the_rows_that_it_loses():
    lines = ["MSG 0 A"]
    for start, rate in ((0, 500), (1000, 1000)):
        lines += [f"START {start} LEFT SAMPLES", f"SAMPLES GAZE LEFT RATE {rate}"]
        lines += [f"{time} {time} 1 900 ..." for time in range(start, start + 1000, 1000 // rate)] + [
            f"END {start + 999}"
        ]
    Path("a.asc").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    with noting(quiet=True) as said:
        (trial,) = gaze.read("a.asc", settings={"reading": {"trial_start": "A"}})
    assert trial.rate == 500 and f"left out {1500 - len(set(trial.samples[:, 0]))} rows" in " ".join(said)


@pytest.mark.parametrize(
    ("seconds", "rate"),
    [
        (INVISIBLE, 200),
        (np.cumsum(np.resize([3.35, 3.35, 3.25, 3.35, 3.35, 3.35], 1000)) / 1e3, 300),
        (ROWS / 60.9, 60.9),
        (ROWS / 29.97, 29.97),
        *((np.round(ROWS / rate, 3), rate) for rate in (90, 300, 600, 750, 1200, 2000)),
        (ROWS // 5 * 0.02 + ROWS % 5 * 1e-4, 250),  # five to a packet
        (ROWS / 60 + np.where(ROWS % 97 == 50, 0.012, 0), 60),  # a late row
        (
            np.where(ROWS // 20 == 9, 2 + (ROWS - 200) * 1e-4, ROWS / 100),
            pytest.approx(100, 0.002),
        ),  # a stall, and its rows at once
    ],
    ids=lambda value: f"{value}" if np.isscalar(value) else "",
)
def test_uneven_steps_are_no_losses(seconds, rate):
    (recording,), said = read(seconds)
    assert (recording.rate, said) == (rate, "")
    assert_array_equal(recording.samples[:, 0], ROWS)


def test_a_pause_is_counted_on_an_uneven_clock_too():
    (recording,), said = read(INVISIBLE + np.where(ROWS > 501, 1, 0))
    assert (recording.rate, np.isnan(recording.samples[:, 0]).sum()) == (200, 200) and "skip 200 samples" in said


def test_heavy_loss_is_no_slower_rate():
    kept = ROWS[np.random.default_rng(0).random(1000) > 0.3]
    (recording,), _ = read(kept / 120, kept)
    assert recording.rate == 120 and np.flatnonzero(recording.samples[:, 1] == 1).tolist() == list(kept - kept[0])


def test_a_data_set_gets_one_warning_also_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("QLAYERS_CACHE", str(tmp_path / "cache"))
    Path("data").mkdir()
    for name in "abc":
        Path("data", f"{name}.csv").write_text("time,x,y\n" + "".join(f"{4 * t},1,2\n" for t in range(50) if t != 9))
    for _ in range(2):
        with noting(quiet=True) as said:
            dataset = read_dataset(Path("data"), settings=GazeSettings(columns={"time_unit": "ms"}))
        assert list(said) == [
            "Warning: the times of 3 files (a.csv, b.csv, ...) skip 3 samples, now filled in as missing."
        ]
        assert dataset.recordings[0].median_rate == 250


def test_real_trackers_keep_every_row(real_data):
    for file in sorted((real_data / "trackers" / "tx300").rglob("1.tsv.xz")):
        table, (recording,) = pd.read_csv(file, sep="\t"), gaze.read(file)
        assert (recording.rate, recording.units) == (300, "fractions")
        assert_allclose(recording.samples[:, 3], table["RGazePos2dx"].where(table["RValidity"] < 2), rtol=1e-6)
    (cloud,) = gaze.read(real_data / "vendor" / "pupil_labs" / "cloud_gaze.csv")
    assert (cloud.rate, len(cloud.samples)) == (200, 1499)
