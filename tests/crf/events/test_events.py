import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score

from crf import events
from crf.cli import apply_scrf, train_scrf
from crf.events.simulator import CODER, simulate_events
from crf.segmenting.segmenter import _voted
from qlayers import InputError, gaze
from qlayers.gaze.labels import EVENTS
from tests.diem_files import write_diem
from tests.eyelink_files import write_eyelink

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SMALL = "--encoder.levels 2 --encoder.width 12 --encoder.depth 2 --model.max-duration 6 --training.crop 128"


def write_gaze(file, recording):
    """As GazeBase, where the tracker knows only fixations, saccades and blinks."""
    table = pd.DataFrame(recording.samples, columns=["x", "y"]).assign(n=1000 * recording.seconds)
    table.assign(lab=np.array([1, 2, 1, 2, -1])[recording.events[CODER]]).to_csv(file, index=False, na_rep="NaN")
    return file


@pytest.fixture(scope="module")
def people():
    return {each.subject[-2:]: each for each in simulate_events(10, 6, 250, seed=1).recordings}


@pytest.fixture(scope="module")
def run(tmp_path_factory, people):
    folder = tmp_path_factory.mktemp("events")
    for number, recording in people.items():
        write_gaze(folder / f"S_10{number}_S1_TEX.csv", recording)
    steps = "--training.steps 300 --training.batch-frames 1024"
    train_scrf(["--data", str(folder), "--out", str(folder / "run"), *f"{SMALL} {steps}".split()])
    return events.load(shutil.move(folder / "run", tmp_path_factory.mktemp("moved")))


def test_it_learns_a_trackers_events_and_its_f1_is_that_of_its_predictions(run, people):
    split = pd.read_csv(run.path / "split.csv", dtype=str)
    assert run.model.names == ("fixation", "saccade") and split.groupby("subject")["split"].nunique().max() == 1
    truth, guess = [], []
    for path, rows in run.predictions.groupby("path"):
        labels = people[path[4:6]].events[CODER]
        known = labels != EVENTS.index("blink")
        truth += list(np.isin(labels, (1, 3))[known])
        guess += list(
            np.repeat((rows["trial_type"] == "saccade").to_numpy(), (rows["duration"] * 250).round().astype(int))[known]
        )
    assert set(run.predictions["path"]) == set(split["path"][split["split"] == "test"])
    assert list(run.metrics["f1"].values()) == pytest.approx(f1_score(truth, guess, average=None))
    assert run.metrics["f1"]["saccade"] > 0.85 and run.metrics["event_f1"]["saccade"] > 0.85
    assert (
        "Trace of S_10" in run.report.read_text() and not json.loads((run.path / "model.json").read_text())["simulated"]
    )


def test_a_long_recording_at_another_rate_gives_a_bids_file(run, capsys):
    (recording,) = simulate_events(1, 40, 1000, seed=5).recordings
    arguments = ["--model", str(run.path), "--data", str(write_gaze("new.csv", recording)), "--out"]
    apply_scrf([*arguments, "events.tsv"])
    apply_scrf([*arguments, "events.tsv"])  # an earlier result is replaced
    apply_scrf([*arguments, "samples.csv", "--per-sample"])
    table, samples = pd.read_csv("events.tsv", sep="\t"), pd.read_csv("samples.csv")
    assert f"Labelled {len(table)} events of 1 file" in capsys.readouterr().out
    assert list(table)[:6] == ["onset", "duration", "trial_type", "confidence", "amplitude", "peak_velocity"]
    seen = recording.events[CODER] != EVENTS.index("blink")
    assert_allclose(samples["onset"], recording.seconds)
    assert f1_score(np.isin(recording.events[CODER], (1, 3))[seen], samples["trial_type"][seen] == "saccade") > 0.8
    assert table["duration"].sum() == pytest.approx(samples["trial_type"].count() / 1000)
    for event in table.itertuples():
        assert set(samples["trial_type"][round(1e3 * event.onset) :][: round(1e3 * event.duration)]) == {
            event.trial_type
        }


def test_several_files_and_recordings_are_labelled_in_one_call(run, people):
    for folder, number in (("a", "01"), ("b", "02")):
        Path(folder).mkdir()
        write_gaze(f"{folder}/gaze.csv", people[number])
    apply_scrf(["--model", str(run.path), "--data", "a", "b/gaze.csv", "--out", "both.csv"])
    assert pd.read_csv("both.csv")["path"].unique().tolist() == ["a/gaze.csv", "b/gaze.csv"]
    both = events.apply(run, [*gaze.read("a"), "b"])
    assert_allclose(both["onset"], pd.concat([events.apply(run, each)["onset"] for each in "ab"]))


def test_windows_give_what_one_pass_over_the_whole_recording_does(run):
    signal = run.model.front.signal(simulate_events(1, 100, 250, seed=6).recordings[0])
    (windowed,) = run.model.segment([signal])
    whole = _voted(*run.model._decode([signal.values]), signal.values, run.model.rules)
    assert_array_equal(windowed.labels[signal.present], whole.labels[signal.present])
    assert_allclose(windowed.probabilities[signal.present], whole.probabilities[signal.present], atol=1e-3)


def test_what_cannot_be_applied_is_refused(run, people, refusal):
    file, model = write_gaze("a.csv", people["01"]), ("--model", run.path)
    before = Path(file).read_text()
    assert "this is the data" in refusal(apply_scrf, *model, "--data", ".", "--out", file, "--overwrite")
    assert "--order: this is not for" in refusal(apply_scrf, *model, "--data", file, "--out", "o.tsv", "--order", file)
    assert "needs degrees" in refusal(apply_scrf, *model, "--data", write_diem(Path("diem"))[0], "--out", "o.tsv")
    with pytest.raises(InputError, match="every sample"):
        events.apply(run, dataclasses.replace(people["01"], samples=people["01"].samples * np.nan))
    assert Path(file).read_text() == before and not Path("o.tsv").exists()


def test_check_says_what_training_would_do_or_need(people, capsys):
    train_scrf(["--config", "events", "--check"])
    said = capsys.readouterr().out
    assert "simulated" in said and all(name in said for name in EVENTS[:5]) and "Ready to train" in said
    assert "split by time" in events.check(data=write_gaze("one.csv", people["01"]))
    pd.read_csv("one.csv").drop(columns="lab").to_csv("one.csv", index=False)
    assert "no recording has labelled events" in events.check(data="one.csv")
    for subject in ("001", "002"):
        write_gaze(f"S_1{subject}_S1_TEX.csv", people["01"])
    Path("one.csv").unlink()
    assert "hold the same gaze" in events.check(data=".")


def test_it_labels_an_eyelink_sitting_once_it_has_the_geometry(run, refusal):
    write_eyelink(Path("lab"), people=1, videos=2)
    arguments = ["--model", str(run.path), "--data", "lab", "--out", "events.csv"]
    assert "Give --screen.width-mm, --screen.height-mm, --screen.distance-mm" in refusal(apply_scrf, *arguments)
    screen = {"screen.width_mm": 400, "screen.height_mm": 300, "screen.distance_mm": 627}
    apply_scrf([*arguments, *(f"--{field}={size}" for field, size in screen.items())])
    table, (first, second) = pd.read_csv("events.csv"), gaze.read("lab", settings=screen)
    ends = table["onset"] + table["duration"]
    assert ((ends < first.end + 1e-6) | (table["onset"] > second.start - 1e-6)).all() and ends.max() > second.start
    np.testing.assert_allclose(events.apply(run, second)["onset"], table["onset"][ends > second.start], atol=1e-6)
