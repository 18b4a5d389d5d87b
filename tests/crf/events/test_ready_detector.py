"""The ready detector on the demo's simulated gaze, which is not the simulator that it was trained on."""

import dataclasses
import functools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import cohen_kappa_score, f1_score

from crf import events
from crf.cli import apply_scrf
from crf.events.ready.weights import WEIGHTS
from crf.events.simulator import CODER, simulate_events
from qlayers import InputError, InputWarning, gaze
from qlayers.gaze.labels import EVENTS

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("error::qlayers.InputWarning")]


@functools.cache
def people(rate, noise=0.0):
    rng, recordings = np.random.default_rng(0), simulate_events(8, 8, rate, seed=3).recordings
    return [dataclasses.replace(e, samples=e.samples + rng.normal(0, noise, e.samples.shape)) for e in recordings]


def true_names(recordings):
    return np.array(EVENTS)[np.concatenate([each.events[CODER] for each in recordings])]


def staircase(rate=250, noise=0.02):
    """Eight fixations of a second, 5° apart and to the right, with saccades of 40 ms between them."""
    seconds = np.arange(8 * rate) / rate
    flights = np.clip((seconds[:, None] - np.arange(1, 8)) / 0.04, 0, 1)
    position = np.column_stack([5 * (flights**2 * (3 - 2 * flights)).sum(1) - 17.5, np.full(len(seconds), 2.0)])
    return position + np.random.default_rng(0).normal(0, noise, position.shape)


def recording(position, rate=250, **about):
    return gaze.Recording(position.astype(np.float32), ("x", "y"), rate, "a", "", **{"in_degrees": True} | about)


def write_csv(file, position, rate=250, **columns):
    pd.DataFrame({"t": np.arange(len(position)) / rate, "x": position[:, 0], "y": position[:, 1]} | columns).to_csv(
        file, index=False
    )
    return ["--data", file, "--columns.time=t", "--columns.time-unit=s", "--columns.x=x", "--columns.y=y"]


def test_the_weights_are_under_two_megabytes():
    assert WEIGHTS.stat().st_size < 2e6


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("rate", [60, 250, 1000])
def test_it_agrees_with_simulated_events_at_any_rate_and_noise(rate, noise):
    """The floors are those of substantial agreement by Landis and Koch, and for clean saccades almost perfect."""
    recordings = people(rate, noise)
    found, truth = events.detect(recordings, per_sample=True)["trial_type"].to_numpy(str), true_names(recordings)
    assert cohen_kappa_score(truth == "fixation", found == "fixation") > 0.6
    assert cohen_kappa_score(truth == "saccade", found == "saccade") > (0.6 if noise or rate == 60 else 0.8)
    assert f1_score(truth == "pursuit", found == "pursuit") > 0.6
    assert f1_score(truth == "blink", found == "blink") > 0.7


@pytest.mark.parametrize(("rate", "noise"), [(30, 0.05), (120, 0.4), (300, 0.4), (2000, 0.05)])
def test_it_counts_the_steps_of_a_staircase(rate, noise):
    table = events.detect(recording(staircase(rate, noise), rate))
    fixations, saccades = (table[table["trial_type"] == name] for name in ("fixation", "saccade"))
    assert_allclose(fixations["x_deg"], np.arange(8) * 5 - 17.5, atol=0.2)
    assert_allclose(saccades["onset"], np.arange(1, 8), atol=0.01 + 1 / rate)
    assert saccades["amplitude"].mean() == pytest.approx(5, rel=0.1)


def test_the_directions_of_the_axes_and_a_second_eye_change_nothing():
    position = people(250)[0].samples
    labels = events.detect(recording(position), per_sample=True)["trial_type"].to_numpy(str)
    assert (
        events.detect(recording(position * [1, -1] + 3), per_sample=True)["trial_type"].to_numpy(str) == labels
    ).mean() > 0.995
    eyes = np.column_stack([position + 0.5, position - 0.5])
    eyes[300:900, :2] = np.nan
    both = dataclasses.replace(recording(eyes), channels=("left_x", "left_y", "right_x", "right_y"))
    assert (events.detect(both, per_sample=True)["trial_type"].to_numpy(str) == labels).mean() > 0.995


@pytest.mark.parametrize(("units", "size"), [("pixels", 35), ("fractions", 1 / 40), ("unknown units", 1e3)])
def test_without_geometry_it_runs_in_the_files_units_and_says_so(units, size):
    with pytest.warns(InputWarning, match=f"without the screen's geometry, sizes and speeds are in {units}"):
        table = events.detect(recording(staircase() * size, in_degrees=False, own_units=units))
    assert_allclose(table["x"].dropna() / size, np.arange(8) * 5 - 17.5, atol=0.05)
    assert_allclose(table["amplitude"][table["trial_type"] == "saccade"] / size, 5, atol=0.3)
    assert set(table["units"]) == {units} and table["x_deg"].isna().all()


NONSENSE = {
    "frozen": lambda rng: np.full((2000, 2), 3.0),
    "white": lambda rng: rng.normal(0, 1, (2000, 2)),
    "uniform": lambda rng: rng.uniform(-15, 15, (2000, 2)),
    "heavy-tailed": lambda rng: rng.standard_t(2, (2000, 2)),
    "walk": lambda rng: np.cumsum(rng.normal(0, 0.4, (2000, 2)), 0),
}


@pytest.mark.parametrize("kind", NONSENSE)
def test_what_is_no_gaze_gets_a_warning_and_no_events(kind):
    with pytest.warns(InputWarning, match=r"all of it is (frozen|only noise), and has no events"):
        table = events.detect(recording(NONSENSE[kind](np.random.default_rng(0))), out="none.tsv", report="none.html")
    assert table.empty and Path("none.tsv").read_text().startswith("onset\tduration\t")


def test_slight_noise_is_one_fixation_with_a_warning():
    with pytest.warns(InputWarning, match="nothing in it moves more than its noise"):
        table = events.detect(recording(np.random.default_rng(0).normal(0, 0.1, (2000, 2))))
    assert table["trial_type"].tolist() == ["fixation"]


def test_a_frozen_stretch_is_in_no_event():
    position = staircase()
    position[600:1100] = position[600]
    with pytest.warns(InputWarning, match="part of it is frozen"):
        labels = events.detect(recording(position), per_sample=True)["trial_type"]
    assert_array_equal(np.flatnonzero(labels.isna()), np.arange(600, 1100))


def test_a_gap_is_bridged_or_a_blink_or_no_event_by_its_length():
    position = staircase()
    position[100:108] = position[350:390] = position[545:715] = np.nan
    labels = events.detect(recording(position), per_sample=True)["trial_type"]
    assert set(labels[90:120]) == {"fixation"} and set(labels[350:390]) == {"blink"} and labels[545:715].isna().all()


@pytest.mark.parametrize("rate", [60, 250])
def test_rules_relabel_samples_and_do_not_just_drop_them(rate):
    recordings, shortest = people(rate, 0.1), {"fixation": 0.15, "saccade": 0.03}
    free, ruled = events.detect(recordings), events.detect(recordings, leave_out=["pursuit"], shortest=shortest)
    for name, seconds in shortest.items():
        assert free["duration"][free["trial_type"] == name].min() < seconds
        assert ruled["duration"][ruled["trial_type"] == name].min() >= seconds - 1e-6
    assert "pursuit" in set(free["trial_type"]) - set(ruled["trial_type"])
    assert ruled["duration"].sum() >= free["duration"].sum() - 2 * 0.15 * len(recordings)  # all but pieces at the edges


def test_a_shortest_duration_invents_nothing_at_the_edges():
    limits = {"fixation": 0.1, "saccade": 0.01, "pso": 0.01, "blink": 0.05}
    cut, tiny = recording(staircase()[235:772]), recording(staircase()[:2])
    table = events.detect([cut, dataclasses.replace(tiny, path="b")], leave_out="pursuit", shortest=limits)
    assert table["trial_type"].tolist() == ["saccade", "fixation", "saccade", "fixation", "saccade"]
    assert_allclose(table["duration"][::2], 0.04, atol=0.009)


def test_the_command_needs_no_model_and_takes_rules(capsys):
    data = [*write_csv("a.csv", people(250)[2].samples, block=np.repeat(["b7", "b2"], 1000)), "--columns.trial=block"]
    rules = ["--leave-out", "Pursuit", "pso", "--shortest", "fixation=150ms"]
    apply_scrf([*data, "--columns.units=degrees", "--out", "events.tsv", *rules])
    table = pd.read_csv("events.tsv", sep="\t")
    assert f"Labelled {len(table)} events of 1 file" in capsys.readouterr().out
    assert set(table["trial_type"]) <= {"fixation", "saccade", "blink"} and list(table["trial"].unique()) == [
        "b7",
        "b2",
    ]
    assert table["duration"][table["trial_type"] == "fixation"].min() >= 0.15


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--leave-out persuit", "Did you mean pursuit?"),
        ("--leave-out fixation,saccade,pso,blink", "two of the model's labels must be left"),
        ("--shortest fixation=60", "Write 60ms"),
        ("--shortest fixation", "is no duration"),
        ("--shortest 60ms", "60ms needs its event"),
        ("--report a.csv", "ends in .html"),
        ("--report mine.html", "this file exists"),
        ("--areas a.csv", "go together"),
        ("--labels.coder RA", "Add --score"),
        ("--score --per-sample", "not for --score"),
    ],
)
def test_wrong_flags_are_refused_before_anything_is_written(flags, said, refusal):
    Path("mine.html").write_text("<title>Mine</title>")
    data = [*write_csv("a.csv", staircase()), "--columns.units=degrees"]
    assert said in refusal(apply_scrf, *data, "--out", "events.tsv", *flags.split())
    assert not Path("events.tsv").exists()


def test_a_result_of_the_first_release_is_replaced_but_no_other_file():
    Path("old.csv").write_text(
        "onset,duration,trial_type,confidence,amplitude,peak_velocity,path,subject,stimulus,trial_onset\n"
    )
    assert len(events.detect(recording(staircase()), out="old.csv")) == len(pd.read_csv("old.csv"))
    Path("mine.csv").write_text("onset,duration,trial_type\n")
    with pytest.raises(InputError, match="this file exists"):
        events.detect(recording(staircase()), out="mine.csv")


def test_the_report_gives_quality_and_says_what_to_distrust(capsys):
    """White noise of 0.05° on each axis makes steps of 0.1°."""
    lossy = staircase(300, 0.05)
    lossy[:720] = np.nan
    data = write_csv("a<b>.csv", staircase(300, 0.05), 300)
    write_csv("lossy.csv", lossy, 300)
    with warnings.catch_warnings():
        warnings.simplefilter("default", InputWarning)
        apply_scrf([*data, "--data=lossy.csv", "--columns.units=degrees", "--out=e.tsv", "--report=new/report.html"])
    page = Path("new/report.html").read_text("utf-8")
    rows = [re.findall(r"<td.*?>(.*?)</td>", row) for row in re.findall(r"<tr>(<td.*)</tr>", page)]
    assert rows[0] == ["lossy.csv", "over 25% of it is lost"] and "problems were found in 1 of 2 recordings" in page
    assert rows[1][:4] == ["a&lt;b&gt;.csv", "8.0", "300.0 Hz", "0.0%"] and rows[2][3] == "30.0%"
    assert float(rows[1][4].rstrip("°")) == pytest.approx(0.1, rel=0.05) and rows[1][5] == "8"
    assert all(f'alt="{plot} of lossy.csv"' in page for plot in ("Trace", "Scanpath", "Main sequence"))
    assert "unreliable in 1 recording (lossy.csv)" in capsys.readouterr().err


def test_it_finds_the_saccades_that_a_real_eyelink_found(real_data):
    with pytest.warns(InputWarning):
        scores = events.score(real_data / "vendor/eyelink/bino500.asc.gz", leave_out="pso").set_index("trial_type")
    assert scores["kappa"]["fixation"] > 0.6 and scores["kappa"]["saccade"] > 0.6
