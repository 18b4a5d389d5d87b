"""Scoring against a user's labels, and tuning the ready detector on them."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import cohen_kappa_score, f1_score

from crf import events
from crf.cli import apply_scrf, train_scrf
from crf.events.intervals import CODER, with_intervals
from qlayers import InputError, InputWarning
from qlayers.gaze.recording import Dataset
from qlayers.runs.config import IN_MEMORY
from tests.crf.events.test_ready_detector import people, recording, staircase, true_names, write_csv

pytestmark = pytest.mark.usefixtures("in_tmp_path")
FIXATIONS = pd.DataFrame({"start": np.arange(8) + 0.04, "end": np.arange(8) + 1.0})


def test_scores_are_those_of_scikit_learn():
    recordings = people(250)
    found, truth = events.detect(recordings, per_sample=True)["trial_type"].to_numpy(str), true_names(recordings)
    seen = np.isfinite(np.concatenate([each.samples[:, 0] for each in recordings]))
    scores = events.score(recordings)
    assert len(scores) == 5
    for row in scores.itertuples():
        pair = truth[seen] == row.trial_type, found[seen] == row.trial_type
        assert (row.kappa, row.f1) == pytest.approx((cohen_kappa_score(*pair), f1_score(*pair)), abs=1e-4)


def test_a_result_is_a_table_of_labels_that_agrees_with_itself():
    events.detect(people(250), out="events.tsv")
    scores = events.score(people(250), intervals="events.tsv")
    assert len(scores) == 5 and (scores[["kappa", "event_f1"]] == 1).all(axis=None)


def test_intervals_label_the_samples_from_their_onset_until_their_end():
    files = [dataclasses.replace(recording(np.zeros((6, 2)), 10), path=f"lab/{name}.csv") for name in "ab"]
    table = pd.DataFrame(
        {"Path": ["A.csv", "a.csv", "lab\\b.csv"], "onset": [0.1, 0.3, 0], "duration": [0.2, 0.1, 0.6]}
    ).assign(Label=["Fixation", "saccade", "smooth pursuit"])
    first, second = with_intervals(Dataset(files, None), table).recordings
    assert_array_equal(first.events[CODER], [-1, 0, 0, 1, -1, -1])
    assert_array_equal(second.events[CODER], [2] * 6)
    for wrong, said in [
        (table.drop(columns="Path"), "the row fits several files"),
        (table.assign(onset=[100, 300, 0]), "row 0: the event from 100 to 100.2 s lies outside.*not milliseconds"),
        (table.assign(duration=[0.2, 0.1, 600]), "row 2: .* lies outside"),
        (table.assign(onset=0, duration=0.5), "row 1: the event overlaps one of another kind"),
        (table.assign(duration=-1), "ends before it begins"),
        (table.assign(Path="c.csv"), "no row names a recording"),
        (table.drop(columns="duration"), "need the columns onset, and duration or offset"),
    ]:
        with pytest.raises(InputError, match=said):
            with_intervals(Dataset(files, None), wrong)


def test_labels_from_memory_are_read_and_a_stored_config_asks_for_them_again():
    gaze = recording(staircase())
    assert "8 events of the DataFrame" in events.check(data=gaze, settings={"labels.intervals": FIXATIONS})
    with pytest.raises(InputError, match=r"--labels\.intervals: these labels were a DataFrame"):
        events.check(data=gaze, settings={"labels.intervals": IN_MEMORY})


def test_the_command_scores_a_coding_of_fixations_alone(capsys):
    FIXATIONS.to_csv("mine.csv", index=False, sep=";", decimal=",")
    data = [*write_csv("a.csv", staircase()), "--columns.units=degrees"]
    apply_scrf([*data, "--score", "--labels.intervals=mine.csv", "--out=scores.csv"])
    scores = pd.read_csv("scores.csv", index_col="trial_type")
    assert scores["samples"].to_dict() == {"fixation": 8 * 240, "other": 7 * 10}
    assert scores["kappa"]["fixation"] > 0.8 and scores["event_f1"].tolist() == [1, 1]
    assert "event_f1" in capsys.readouterr().out


def test_sparse_codings_are_scored_where_they_are():
    gaze = recording(staircase())
    saccades = pd.DataFrame({"onset": np.arange(1, 8), "duration": 0.04, "Trial Type": "saccade"})
    blink = pd.DataFrame({"start": [0.0], "end": [0.004], "label": "blink"})
    for coding, count in (
        (saccades, 7),
        (pd.concat([FIXATIONS.assign(label="fixation"), blink]), 8),
        (FIXATIONS.drop([3, 4]), 6),
    ):
        first = events.score(gaze, intervals=coding).iloc[0]
        assert first["kappa"] > 0.75 and first["true_events"] == first["predicted_events"] == count
    with pytest.warns(InputWarning, match="no column trial_type or path. If that is one of kind, rename it"):
        events.score(gaze, intervals=FIXATIONS.assign(kind="F"))


def test_a_label_that_the_coder_never_uses_is_pointed_out():
    unsure = [
        dataclasses.replace(e, events={"me": np.where(own == 2, 0, own)})
        for e in people(250)
        for own in e.events.values()
    ]
    with pytest.warns(InputWarning, match="--leave-out pursuit"):
        events.score(unsure)


@pytest.mark.usefixtures("undrawn_plots")
def test_tuning_begins_where_the_ready_detector_is_and_learns_a_coders_habit():
    """This coder marks fixations alone, and begins each 20 ms late."""
    Path("lab").mkdir()
    for number in range(3):
        flags = write_csv(f"lab/{number}.csv", staircase(noise=0.02 + 0.01 * number))[2:]
    late = pd.concat(FIXATIONS.assign(start=FIXATIONS["start"] + 0.02, path=f"{number}.csv") for number in range(3))
    late.to_csv("mine.csv", index=False)
    flags += ["--columns.units=degrees", "--labels.intervals=mine.csv", "--training.batch-frames=1024"]
    train_scrf(["--config=events-tuned", "--data=lab", "--out=run", "--training.steps=100", *flags])
    run = events.load(shutil.move("run", "moved"))
    assert run.model.names == ("fixation", "other")
    tuned = events.score("lab", run=run, intervals=late)
    ready = events.score("lab", intervals=late, config=run.path / "config.toml")
    assert ready["onset_error"][0] > 0.012 and tuned["onset_error"][0] < 0.006 and tuned["event_f1"][0] == 1


def test_tuning_refuses_another_shape_of_network():
    with pytest.raises(InputError, match="width: the ready detector's weights need 32, not 8"):
        events.check("events-tuned", settings={"encoder.width": 8})
