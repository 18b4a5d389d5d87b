"""The default recipe, and `apply_biometrics` on what it stored. All people are simulated."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qlayers import InputWarning, biometrics
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from tests.diem_files import write_diem
from tests.gazecom_files import write_gazecom

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SMALL = {"network.filters": 32, "training.steps": 4, "training.evaluations": 2}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diem")
    write_diem(folder, people=6, videos=10, seconds=15)
    parts = ["train"] * 5 + ["validation"] * 2 + ["test"] * 3
    pd.DataFrame({"stimulus": [f"video{n:02}" for n in range(1, 11)], "split": parts}).to_csv(folder / "splits.csv")
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return biometrics.train(data=data, splits=data / "splits.csv", settings=SMALL, out=tmp_path_factory.mktemp("run"))


def file_of(data, person, video):
    return next(data.glob(f"video{video:02}/*/person{person:02}*"))


def test_the_default_learns(run):
    assert run.config.network.architecture == "wide" and run.metrics["identification_error"]["1"] < 0.15
    assert "Shrinkage" in run.report.read_text("utf-8")


def test_shuffled_identities_are_at_chance(undrawn_plots):
    files, rng = write_diem(Path("data"), people=6, videos=30, seconds=4), np.random.default_rng(0)
    subjects = np.concatenate([rng.permutation(6) for _ in range(30)])
    pd.DataFrame({"path": files, "subject": subjects}).to_csv("shuffled.csv", index=False)
    parts = ["train"] * 6 + ["validation"] * 12 + ["test"] * 12  # on few videos, calibration takes luck for skill
    pd.DataFrame({"stimulus": [f"video{n:02}" for n in range(1, 31)], "split": parts}).to_csv("splits.csv")
    metrics = biometrics.train(data="shuffled.csv", splits="splits.csv", settings=SMALL).metrics
    assert 1 - metrics["share_right"] == pytest.approx(5 / 6, abs=0.13) and metrics["mean_probability"] < 0.35


def test_a_moved_run_gives_the_same_predictions_in_a_new_process(run, data):
    shutil.copytree(run.path, "else where")
    command = [sys.executable, Path(__file__).parents[4] / "bin" / "apply_biometrics", "predict", "--top", "1"]
    files = [data / path for path in run.predictions["path"]]
    subprocess.run([*command, "--model", "else where", "--out", "new.csv", "--data", *files], check=True)
    new = pd.read_csv("new.csv")
    assert new["predicted_subject"].tolist() == run.predictions["predicted_subject"].tolist()
    assert_allclose(new["probability"], run.predictions["probability"], rtol=1e-4)


def test_predict_takes_any_name_and_joins_one_persons_recordings(run, data, capsys):
    files = [shutil.copy(file_of(data, 3, video), f"unknown {video}.txt") for video in (8, 9, 10)]
    single = biometrics.predict(run, files, top=99)
    assert_allclose(single.groupby("path")["probability"].sum(), [1, 1, 1])
    joint = biometrics.predict(run, files, together=True)
    assert joint["rank"].tolist() == [1, 2, 3] and joint["predicted_subject"][0] == "person03"
    assert joint.equals(biometrics.predict(run, files, together=True))
    twice = biometrics.predict(run, [files[0], shutil.copy(files[0], "copy.txt")], together=True)
    assert_allclose(twice["probability"], single["probability"][:3], rtol=1e-4)
    apply_biometrics(["predict", "--model", str(run.path), "--data", files[0], str(file_of(data, 2, 1))])
    printed, warned = capsys.readouterr()
    assert "unknown 8.txt (0 to " in printed and "s): person03 " in printed and "was trained or calibrated on" in warned


def test_predict_warns_at_its_caller_and_writes_tabs_to_a_tsv(run, data, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("mine.toml").write_text("[screen]\ndistance_mm = 600\n")
    with pytest.warns(InputWarning, match="trained or calibrated on") as caught:
        table = biometrics.predict(run, file_of(data, 2, 1), out="~/people.tsv", config="~/mine.toml")
    assert caught[0].filename == __file__ and capsys.readouterr().out == ""
    assert_allclose(pd.read_csv("people.tsv", sep="\t")["probability"], table["probability"])


def test_evaluate_repeats_the_test_and_leaves_out_what_was_seen(run, data, capsys):
    metrics = biometrics.evaluate(run, data, splits=data / "splits.csv")
    assert metrics["identification_error"] == run.metrics["identification_error"]
    apply_biometrics(["evaluate", "--model", str(run.path), "--data", str(data), "--out", "again"])
    assert "Left out 42 recordings" in capsys.readouterr().out and Path("again/report.html").is_file()
    assert json.loads(Path("again/metrics.json").read_text())["share_right"] == run.metrics["share_right"]


def test_a_missing_channel_is_named(run, data, refusal):
    rows = np.loadtxt(file_of(data, 1, 9))
    rows[:, 5:] = 0
    np.savetxt("person01.asc_1_new.txt", rows, "%g")
    for action in ("predict", "evaluate"):
        message = refusal(apply_biometrics, action, "--model", run.path, "--data", "person01.asc_1_new.txt")
        assert "person01.asc_1_new.txt: the model needs the channels right_x, right_y, right_pupil," in message
    (arff,) = write_gazecom(Path("other"), people=1, videos=1)
    assert "left_pupil" in refusal(apply_biometrics, "predict", "--model", run.path, "--data", arff)


def test_bad_requests_change_nothing(run, data, refusal):
    Path("mine.csv").write_text("a,b\n1,2\n")
    Path("strangers.csv").write_text(f"path,subject\n{file_of(data, 1, 9)},nobody\n")
    predict = ("predict", "--model", run.path, "--data", file_of(data, 1, 9))
    assert "--overwrite" in refusal(apply_biometrics, *predict, "--out", "mine.csv")
    assert "--top" in refusal(apply_biometrics, *predict, "--top", 0)
    assert "nowhere" in refusal(apply_biometrics, "predict", "--model", "nowhere", "--data", data)
    evaluate = ("evaluate", "--model", run.path, "--data")
    assert "knows none of these people" in refusal(apply_biometrics, *evaluate, "strangers.csv")
    assert "belongs to a run" in refusal(apply_biometrics, *evaluate, data, "--out", run.path, "--overwrite")
    assert Path("mine.csv").read_text() == "a,b\n1,2\n" and biometrics.load(run.path).metrics == run.metrics


def test_a_faster_recording_is_brought_to_the_models_rate(undrawn_plots):
    write_gazecom(Path("data"), people=4, videos=6, seconds=8, rate=50)
    run = biometrics.train(data="data", settings=SMALL)
    file, lines = "data/video01/person02_video01.arff", []
    for line in Path(file).read_text().splitlines():
        time, comma, rest = line.partition(",")
        lines += [line, f"{int(time) + 10_000},1,1,1"] if comma and rest else [line]
    Path("fast.arff").write_text("\n".join(lines) + "\n")
    assert_allclose(*(biometrics.predict(run, each)["probability"] for each in (file, "fast.arff")), rtol=1e-4)


def test_a_classical_method_goes_through_the_same_commands(refusal):
    files = write_gazecom(Path("data"), people=4, videos=6, seconds=10)
    train_biometrics(["--config", "landwehr", "--data", "data", "--out", "run"])
    run = biometrics.load("run")
    assert biometrics.evaluate("run", "data")["share_right"] == run.metrics["share_right"] > 0.6
    files[0].write_text(files[0].read_text().replace("%@METADATA", "%"))
    assert "no screen geometry" in refusal(apply_biometrics, "predict", "--model", "run", "--data", files[0])
    assert "no screen geometry" in refusal(train_biometrics, "--config", "study", "--data", "data")
