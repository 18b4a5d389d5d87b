"""Real clocks. Each row's x is its true number, so a sample that is dropped, repeated or moved shows."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from crf.events.front import as_signal
from qlayers import gaze
from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.verification.protocol.windows import refuse_unusable
from qlayers.biometrics.verification.verifier import refuse_slower
from qlayers.files.errors import InputError
from qlayers.files.messages import noting
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.loading.description import describe
from qlayers.gaze.recording import Dataset
from qlayers.gaze.settings import GazeSettings

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ROWS = np.arange(1000)
INVISIBLE = np.cumsum(np.resize([8, 4, 4, 4], 1000)) / 1e3


def read(seconds, x=None, columns=(), **more):
    """The recordings of a file, which its DataFrame must give too, and all that was said of it."""
    frame = pd.DataFrame({"time": seconds, "x": np.arange(len(seconds)) if x is None else x, "y": 1.0} | more)
    frame.to_csv("a.csv", index=False)
    options = {"columns": {"time_unit": "s", **dict(columns)}}
    with noting(quiet=True) as said:
        recordings = gaze.read("a.csv", settings=options)
    with noting(quiet=True) as also:
        in_memory = gaze.read(frame, settings=options)
    assert [(each.digest, each.rate) for each in in_memory] == [(each.digest, each.rate) for each in recordings]
    assert [each.replace("DataFrame", "a.csv") for each in also] == list(said)
    return recordings, " ".join(said)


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


@pytest.mark.parametrize("rate", [100, 250, 1000])
def test_two_rows_for_each_time_need_the_eyes_column(rate):
    seconds, x, eye = ROWS // 2 / rate, ROWS // 2 + ROWS % 2 * 30, np.resize(["L", "R"], 1000)
    with pytest.raises(InputError, match=r"repeated times.*--columns\.eye"):
        read(seconds, x, eye=eye)
    (recording,), said = read(seconds, x, {"eye": "eye"}, eye=eye)
    assert (recording.rate, recording.channels[::2], said) == (rate, ("left_x", "right_x"), "")
    assert_array_equal(recording.samples[:, ::2], np.c_[:500, 30:530])


def test_eyes_in_turn_at_times_of_their_own_get_a_warning():
    assert "--columns.eye" in read(ROWS / 240, ROWS // 2 + ROWS % 2 * 30)[1]


@pytest.mark.parametrize("lag", [0, 0.3, 0.5])
@pytest.mark.parametrize("one_after_the_other", [False, True])
def test_eyes_are_paired_across_losses_and_trials(lag, one_after_the_other):
    rows = [(trial, tick, eye) for trial in (1, 2) for tick in range(40) for eye in (0, 1)]
    rows = [row for row in rows if row[1:] not in ((10, 0), (20, 1))]
    trial, tick, eye = np.transpose(sorted(rows, key=lambda row: row[2]) if one_after_the_other else rows)
    columns = {"eye": "eye", "eye_codes": "0,1", "trial": "n"}
    trials, _ = read((tick + lag * eye) / 120, tick + 100 * trial, columns, eye=eye, n=trial)
    for number, each in zip((1, 2), trials, strict=True):
        expected = np.c_[:40.0, :40.0] + 100 * number
        expected[10, 0] = expected[20, 1] = np.nan
        assert_array_equal(each.samples[:, ::2], expected)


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


def test_rates_that_differ_by_a_hair_are_one_rate():
    (slower,), (faster,) = read(ROWS / 60.4)[0], read(ROWS / 60.9)[0]
    for rate in (60.0, 60.4, 60.9):
        inputs = Inputs(rate, ["x", "y"], [], units="unknown units", has_true_rate=True)
        with noting() as said:
            inputs.note_resampling([slower, faster])
        refuse_slower([slower, faster], rate)
        for each in (slower, faster):
            assert (inputs(each).rate, inputs(each).samples[:, 0].tolist()) == (rate, list(ROWS)) and not said
            assert_array_equal(as_signal(each, rate).frames, ROWS)
    assert "at 60.4 to 60.9 Hz" in describe(Dataset([slower, faster], None))


def test_a_model_that_stored_250_hz_for_uneven_steps_gets_rows_repeated():
    (uneven,), (even,) = read(INVISIBLE)[0], read(ROWS / 200)[0]
    stored = Inputs(250, ["x", "y"], [], units="unknown units")
    for recording in (uneven, gaze.from_frame(gaze.to_frame(uneven))):
        x = stored(recording).samples[:, 0]
        assert not stored.is_too_slow(recording) and set(x) == set(ROWS[:-1]) and len(x) == 1249
    assert stored.is_too_slow(even) and dataclasses.replace(stored, has_true_rate=True).is_too_slow(uneven)


def test_others_files_in_gazebases_format_have_their_own_rate():
    pd.DataFrame({"n": np.round(ROWS / 0.12), "x": ROWS, "y": 1}).to_csv("a.csv")
    (recording,) = gaze.read("a.csv")
    assert (recording.rate, recording.samples[:, 0].tolist()) == (120, list(ROWS))
    assert not Inputs(125, ["x", "y"], []).is_too_slow(recording)  # the rate of its steps of 8 ms


@pytest.mark.parametrize("rate", [60, 120, 1000])
def test_single_lost_samples_leave_gaze_usable(rate):
    (recording,) = gaze.simulate(people=1, videos=1, seconds=10, rate=rate)
    rng = np.random.default_rng(0)
    x = np.nan_to_num(recording.samples[:, 0], nan=500) + rng.normal(size=len(recording.samples))
    refuse_unusable(gaze.from_arrays(np.where(np.arange(len(x)) % 12 == 5, np.nan, x), x, rate=rate))
    with pytest.raises(InputError, match="broken up by gaps"):
        refuse_unusable(gaze.from_arrays(np.where(np.arange(len(x)) % 5 == 1, np.nan, x), x, rate=rate))


def test_real_trackers_keep_every_row(real_data):
    for file in sorted((real_data / "trackers" / "tx300").rglob("1.tsv.xz")):
        table, (recording,) = pd.read_csv(file, sep="\t"), gaze.read(file)
        assert (recording.rate, recording.units) == (300, "fractions")
        assert_allclose(recording.samples[:, 3], table["RGazePos2dx"].where(table["RValidity"] < 2), rtol=1e-6)
    (cloud,) = gaze.read(real_data / "vendor" / "pupil_labs" / "cloud_gaze.csv")
    assert (cloud.rate, len(cloud.samples)) == (200, 1499)
