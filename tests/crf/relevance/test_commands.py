"""`train_scrf` and `apply_scrf`, from files to the report."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from crf import events, relevance, signals
from crf.cli import apply_scrf, train_scrf
from crf.relevance.simulator import simulate_challenge
from qlayers import InputError, biometrics
from qlayers.gaze.loading.given import given_sources

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.unoptimised]
QUICK = {"training.steps": 40, "training.evaluations": 2, "training.inner_folds": 2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("challenge"), np.arange(1, 60)
    simulate_challenge(60, seed=1).to_csv(folder / "table.csv", index=False)
    pd.DataFrame({"assgNo": numbers, "question": numbers % 12, "fold": numbers % 3}).to_csv(folder / "folds.csv")
    return folder / "table.csv", folder / "folds.csv"


@pytest.fixture(scope="module")
def study(files):
    settings = QUICK | {"study.models": "3NL,9NL,HMM,vote-HMM-3NL-6NL"}
    return relevance.train("table1", files[0], splits=files[1], settings=settings, out=files[0].parent / "run")


def test_the_demo_learns_and_says_that_it_is_simulated(capsys):
    train_scrf(["--training.steps", "40"])
    assert "simulated titles" in capsys.readouterr().out
    metrics = json.loads(Path("runs/9NL/metrics.json").read_text())
    assert max(metrics["baselines"].values()) + 0.03 < metrics["accuracy"] < 0.9
    assert all("simulated" in file.read_text("utf-8") for file in Path("runs/9NL").glob("[!.]*") if file.is_file())


def test_cross_validation_pools_one_prediction_per_title(study, files):
    titles = pd.read_csv(files[0]).query("assgNo < 60").drop_duplicates(["assgNo", "titleNo"])
    for name, rows in study.predictions.groupby("model"):
        joined = titles.merge(rows, on=["assgNo", "titleNo"], how="outer", validate="1:1")
        assert (joined["fold"].astype(int) == joined["assgNo"] % 3).all()
        assert study.metrics["models"][name]["accuracy"] == pytest.approx(
            (joined["label_x"] == joined["predicted"]).mean()
        )
    assert study.metrics["accuracy"] == study.metrics["models"]["9NL"]["accuracy"]
    assert study.metrics["assignments_not_in_splits"] == 1 and study.metrics["intervals_resample"] == "questions"


def test_the_study_report_sets_the_paper_apart(study):
    page = study.report.read_text("utf-8")
    assert "0.732" in page and "validation set, which is not available" in page and "9NL minus HMM" in page


def test_resuming_finishes_a_run_without_training_again(study, files, monkeypatch, undrawn_plots):
    shutil.copytree(study.path, "cut", ignore=shutil.ignore_patterns("metrics.json", "predictions.csv"))
    monkeypatch.setattr("qlayers.runs.loop._step", None)
    assert relevance.train(out="cut", resume=True).predictions.equals(study.predictions)


def test_apply_needs_no_labels_and_only_the_run_folder(study, files):
    shutil.copytree(study.path, "moved", ignore=shutil.ignore_patterns("checkpoints"))
    rows = pd.read_csv(files[0]).query("assgNo in (7, 60)")
    rows.drop(columns=["label", "nWordsInTitle"]).rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    apply_scrf(["--model", "moved", "--data", "new.csv", "--out", "out/titles.csv", "--use", "vote-HMM-3NL-6NL"])
    expected = relevance.apply(study, files[0], use="vote-HMM-3NL-6NL").query("assgNo in (7, 60)")
    found = pd.read_csv("out/titles.csv")
    assert_allclose(found, expected, atol=1e-4)
    assert_allclose(found.filter(like="p_").sum(axis=1), 1, atol=1e-5)
    assert len(found) == len(rows.drop_duplicates(["assgNo", "titleNo"]))


def test_a_tsv_has_tabs_and_paths_are_taken_as_typed(study, files, refusal):
    titles = relevance.apply(study, files[0], out="titles.tsv")
    assert_allclose(pd.read_csv("titles.tsv", sep="\t"), titles, atol=1e-6)
    given = {"--model": study.path, "--data": files[0], "--out": "o.csv"}
    for flag in given:
        words = [word for pair in (given | {flag: ""}).items() for word in pair]
        assert f"{flag}: the path is empty" in refusal(apply_scrf, *words)
    words = [word for pair in given.items() for word in pair]
    assert "takes one table" in refusal(apply_scrf, *words, "--data", files[1])
    assert "Did you mean --overwrite?" in refusal(apply_scrf, *words, "--overwite")


def test_a_run_of_another_task_is_named(study):
    for apply in (events.apply, signals.apply, biometrics.predict, biometrics.evaluate):
        with pytest.raises(InputError, match="task is 'relevance'"):
            apply(study, "anything")


def test_a_data_frame_is_read_and_an_array_is_told_the_way_in(study, files):
    pd.testing.assert_frame_equal(relevance.apply(study, pd.read_csv(files[0])), relevance.apply(study, files[0]))
    table = pd.DataFrame({"x": [1.0], "y": [2.0]})
    for call in (relevance.check, functools.partial(relevance.apply, study)):
        with pytest.raises(InputError, match=r"^DataFrame: .*columns"):
            call(data=table)
    assert "the DataFrame is one sequence" in signals.check(data=table)
    with pytest.raises(InputError, match="no sequence has labels"):
        signals.train(data=table)
    for call in (relevance.check, signals.check, functools.partial(relevance.apply, study)):
        with pytest.raises(InputError, match="--data: needs a path or a DataFrame, not a ndarray"):
            call(data=table.to_numpy())
    for call in (events.train, biometrics.train):
        with pytest.raises(InputError, match=r"^DataFrame: found no times.*--columns\.time"):
            call(data=table)
    for call in (events.train, biometrics.train, given_sources):
        with pytest.raises(InputError, match=r"--data: needs paths, .* not a ndarray\. gaze\.from_arrays"):
            call(data=table.to_numpy())


def test_apply_refuses_to_destroy_its_inputs(study, files, refusal):
    given = ["--model", study.path, "--data", files[0], "--out"]
    assert "another file" in refusal(apply_scrf, *given, files[0])
    assert "another file" in refusal(apply_scrf, *given, study.path / "predictions.csv")
    Path("mine.csv").write_text("precious")
    assert "--overwrite" in refusal(apply_scrf, *given, "mine.csv")
    assert len(relevance.apply(study, files[0], out="mine.csv", overwrite=True)) == len(pd.read_csv("mine.csv"))
    assert len(relevance.apply(study, files[0], out="mine.csv")) > 0  # an earlier result may be replaced
    assert "no model 6NLT" in refusal(apply_scrf, *given, "x.csv", "--use", "6NLT")
    assert "not a run folder" in refusal(apply_scrf, *given, "x.csv", "--model", ".")


def test_relevance_beats_the_baselines_but_not_on_shuffled_labels(undrawn_plots):
    rows = simulate_challenge(150, seed=2)
    title = rows.groupby(["assgNo", "titleNo"]).ngroup()
    shuffled = np.random.default_rng(0).permutation(rows.groupby(title)["label"].first())[title]
    rows.to_csv("true.csv")
    rows.assign(label=shuffled).to_csv("shuffled.csv")
    true, false = (relevance.train("relevance", name, settings=QUICK).metrics for name in ("true.csv", "shuffled.csv"))
    assert true["accuracy"] > true["baselines"]["last_title"] + 0.05
    assert false["accuracy"] <= false["baselines"]["majority"]
    assert any("whose labels break model.label_counts" in note for note in false["notes"])


@pytest.mark.parametrize(
    ("change", "arguments", "expected"),
    [
        (lambda rows: rows.drop(columns="regressDur"), [], "line 1: the challenge table needs the column regressDur"),
        (lambda rows: rows.drop(columns="label"), [], "no labels"),
        (lambda rows: rows.assign(label=3), [], "line 2: label is 3"),
        (lambda rows: rows.assign(label=rows.index % 2), [], "Give all rows of a title one label"),
        (lambda rows: rows.assign(fixcount=rows["fixcount"].mask(rows.index == 4)), [], "line 6: fixcount is empty"),
        (lambda rows: rows.assign(titleNo=1.5), [], "not a whole number"),
        (lambda rows: rows.assign(lineNo=1), [], "line 3: this assgNo and lineNo came before"),
        (lambda rows: rows.assign(titleNo=rows.index), ["--config", "9NLT"], "ties 12 at most"),
        (lambda rows: rows.assign(titleNo=rows.index), ["--config", "relevance"], "label_counts allows 10"),
        (lambda rows: rows[rows["assgNo"] == 1], [], "no assignment is in the test part"),
        (None, ["--splits", "split.csv"], "split.csv: no assignment is in the test part"),
        (None, ["--splits", "fold.csv"], "fold.csv: cross-validation needs 2 folds"),
        (None, ["--config", "paper"], "paper: no such recipe"),
        (None, ["--features.sum", "fixcont"], "Did you mean fixcount?"),
        (lambda rows: pd.concat([rows.assign(assgNo=rows["assgNo"] + n) for n in range(0, 20, 4)]), [], "are the same"),
        (None, ["--config", "table1", "--model.modes", "2"], "take that from their own recipes"),
        (None, ["--config", "table1", "--study.models", "9NL,12NL"], "12NL, which is no recipe"),
        (None, ["--model.kind", "vote"], "two or more members"),
    ],
)
def test_bad_input_gets_one_message_and_no_run_folder(refusal, change, arguments, expected):
    rows = simulate_challenge(4, seed=0)
    (change(rows) if change else rows).to_csv("table.csv", index=False)
    Path("split.csv").write_text("assgNo,split\n1,train\n2,train\n")
    Path("fold.csv").write_text("assgNo,fold\n1,0\n2,0\n")
    assert expected in refusal(train_scrf, "--data", "table.csv", *arguments)
    assert not Path("runs").exists()
