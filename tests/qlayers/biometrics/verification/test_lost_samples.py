"""Gaze that has lost 8% of its samples one at a time is usable, however a file shows the loss."""

import dataclasses
import functools
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qlayers import InputError, gaze
from qlayers.biometrics.cli import apply_biometrics
from qlayers.biometrics.verification.protocol.windows import ready_for, refuse_unusable, windows_of
from qlayers.files.messages import noting
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import resample
from tests import stored

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]
RATES, SECONDS = (60, 120, 250, 1000), 20
LOSSES = {
    "every 12th": lambda rows: rows % 12 == 4,
    "2 in 25": lambda rows: np.isin(rows % 25, (4, 16)),
    "at random": lambda rows: (np.random.default_rng(0).random(len(rows)) < 0.08) & (rows % rows[-1] > 0),
}


@functools.cache
def simulated(rate):
    (recording,) = gaze.simulate(people=1, videos=1, seconds=SECONDS / 0.8, rate=rate)
    return recording.cut(0, SECONDS)


def position_at(rate):
    return pd.DataFrame(mean_gaze(in_degrees(simulated(rate)))).bfill().ffill().to_numpy()  # with no blinks


def with_loss(rate, loss):
    position = position_at(rate)
    return Recording(np.where(loss(np.arange(len(position)))[:, None], np.nan, position), ("x", "y"), rate, "", "")


def read(rate, position, kept, form):
    rows = np.arange(len(position))
    times = {"n": rows * 1000 // rate} if form == "gazebase" else {"time": np.round(rows / rate, form)}
    pd.DataFrame(times | {"x": position[:, 0], "y": position[:, 1]})[kept].to_csv("a.csv", index=False)
    (recording,) = gaze.read("a.csv", settings={} if form == "gazebase" else {"columns": {"time_unit": "s"}})
    return recording


@pytest.mark.parametrize("form", [3, 6, "gazebase"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate", RATES)
def test_absent_rows_are_read_as_missing_samples(rate, loss, form):
    expected = with_loss(rate, LOSSES[loss]).samples
    recording = read(rate, position_at(rate), ~np.isnan(expected[:, 0]), form)
    assert recording.rate == rate and len(windows_of(recording)) == SECONDS // 5
    assert_array_equal(recording.samples[:, :2], expected)


@pytest.mark.parametrize("form", [3, "gazebase"])
def test_the_same_times_from_a_slower_tracker_are_no_losses(form):
    position = position_at(920)
    recording = read(920, position, np.ones(len(position), bool), form)
    assert recording.rate == 920
    assert_array_equal(recording.samples[:, :2], position)


def test_each_trial_of_a_file_gets_the_rate_that_its_gaze_shows():
    rows, (x, y) = np.arange(1000 * SECONDS), position_at(1000).T
    table = pd.DataFrame({"time": rows, "x": x, "y": y, "n": rows // 5000})[rows % 12 != 4]
    with noting(quiet=True) as said:
        trials = gaze.read(table, settings={"columns": {"time_unit": "ms", "trial": "n"}})
    assert [each.rate for each in trials] == [1000] * 4 and "rounded" not in " ".join(said)


def test_real_gaze_tells_losses_from_rounding(real_data):
    for file in sorted((real_data / "gazebase").glob("S_*"))[:3]:
        x, y, _ = gaze.read(file)[0].samples[:5000].T
        kept = np.flatnonzero(np.arange(5000) % 10 != 4)
        assert gaze.from_arrays(x[kept], y[kept], seconds=kept / 1e3).rate == 1000
        assert gaze.from_arrays(x[:4500], y[:4500], seconds=kept / 1e3).rate == 900


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate, lower", [(120, 60), (120, 100), (250, 60), (1000, 250), (1000, 500), (1200, 100)])
def test_no_window_is_lost_at_a_lower_rate(rate, lower, loss):
    recording = with_loss(rate, LOSSES[loss])
    assert len(windows_of(resample(ready_for(recording, lower), lower))) == SECONDS // 5


def test_only_windows_that_a_lower_rate_would_spoil_are_bridged_before():
    def loss(rows):
        return np.choose(rows // 5000, [rows % 100 == 4, rows % 12 == 4, rows % 4 == 0, rows < 0])

    recording = with_loss(1000, loss)
    before, after = (each.samples.reshape(4, 5000, 2) for each in (recording, ready_for(recording, 250)))
    assert_array_equal(after[[0, 2, 3]], before[[0, 2, 3]])
    assert after[1] == pytest.approx(pd.DataFrame(before[1]).interpolate().to_numpy(), abs=1e-5)


@pytest.mark.parametrize("rate", RATES)
def test_chance_costs_hardly_a_window(rate):
    rng, clean = np.random.default_rng(0), with_loss(rate, lambda rows: rows < 0).cut(0, 5)
    lossy = [np.where(rng.random((5 * rate, 1)) < 0.08, np.nan, clean.samples) for _ in range(200)]
    assert all(windows_of(dataclasses.replace(clean, samples=each)) for each in lossy)


def test_a_window_may_exceed_a_tenth_by_chance_alone():
    def windows(*every):
        return [each.place for each in windows_of(with_loss(60, lambda rows: rows % np.repeat(every, 300) == 1))]

    assert windows(12, 8, 12, 12) == [0, 1, 2, 3] and windows(12, 6, 12, 12) == [0, 2, 3] and not windows(8, 8, 8, 8)


@pytest.mark.parametrize("seconds", [5, SECONDS])
@pytest.mark.parametrize("rate", RATES)
def test_the_loss_of_every_fifth_is_refused(rate, seconds):
    with pytest.raises(InputError, match="broken up by gaps"):
        refuse_unusable(with_loss(rate, lambda rows: rows % 5 == 1).cut(0, seconds))


@pytest.mark.parametrize("rate", [100, 120, 250, 1000])
def test_the_commands_enrol_and_verify_it(rate, capsys):
    with tarfile.open(Path(stored.__path__[0], "format_1.tar.xz")) as archive:
        archive.extractall(members=[each for each in archive if "runs/verify" in each.name], filter="data")
    Path("columns.toml").write_text('[columns]\ntime_unit = "s"\nunits = "pixels"\n')
    table = gaze.to_frame(simulated(rate))[["time", *simulated(rate).channels]]
    steady, by_chance = (LOSSES[each](np.arange(len(table))) for each in ("every 12th", "at random"))
    table[~steady].to_csv("absent.csv", index=False)
    table.loc[by_chance, table.columns[1:]] = np.nan
    table.to_csv("empty.csv", index=False)
    at = ["--model", "runs/verify", "--gallery", "people.db", "--config", "columns.toml", "--subject", "Ada"]
    apply_biometrics(["enrol", *at, "--data", "absent.csv"])
    apply_biometrics(["verify", *at, "--data", "empty.csv", "--far", "0.1"])
    assert "Decision: accepted" in capsys.readouterr().out
