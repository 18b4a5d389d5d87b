"""Real clocks. Each row's x is its true number, so a sample that is dropped, repeated or moved shows."""

import dataclasses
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
FEW_STEPS = 6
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


def test_pupil_cores_rows_for_both_eyes_go_to_each():
    rows = np.arange(1200)
    seconds, is_shared = 500 + rows / 240, rows % 600 >= 400
    eyes = [f"{t}-0 {t}-1" if both else f"{t}-{row % 2}" for row, t, both in zip(rows, seconds, is_shared, strict=True)]
    columns = {"gaze_timestamp": seconds, "confidence": 1, "norm_pos_x": seconds - 500, "norm_pos_y": 0.5}
    pd.DataFrame(columns | {"base_data": eyes}).to_csv("gaze_positions.csv", index=False)
    with noting(quiet=True) as said:
        (recording,) = gaze.read("gaze_positions.csv")
    assert recording.rate == pytest.approx(120, rel=0.001) and len(said) == 1 and "for both eyes" in next(iter(said))
    x = recording.samples[:, ::2]
    assert np.isnan(x).sum() <= 4  # pairs begin and end with one eye
    assert np.nanmax(np.abs(x - recording.seconds[:, None])) < 1.1 / 120


@pytest.mark.parametrize(
    ("header", "warns"),
    [
        ("RecordingTimestamp,GazePoint X (ADCS px),GazePointX (MCSpx),GazePointY (MCSpx)", True),
        ("Recording timestamp,Gaze Point X (ADCSpx),Gaze Point X (MCSpx),Gaze Point Y (MCSpx)", True),
        ("Recording timestamp,Other,Gaze point X [MCS px],Gaze point Y [MCS px]", False),  # glasses
    ],
)
def test_falling_back_on_the_medias_positions_gets_a_warning(header, warns):
    Path("a.csv").write_text(header + "\n" + "".join(f"{10 * row},900,{row},5\n" for row in range(30)))
    with noting(quiet=True) as said:
        gaze.read("a.csv")
    assert ["media's corner" in each for each in said] == [True] * warns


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
