"""`train_biometrics`, from files to the report."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qlayers import InputError, InputWarning, biometrics
from qlayers.biometrics.cli import train_biometrics
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.networks.batches import TrainingBatches
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.runs.planning import plan_job
from tests.diem_files import write_diem

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NAMES = ["007", "NA", "=1+1", "<b>x</b>", "../x", "$\\bad$"]
QUICK = {"training.steps": 6, "training.batch_size": 4, "training.crop": 32, "training.evaluations": 2}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    rows = [f"{file},{NAMES[index % 6]}\n" for index, file in enumerate(write_diem(folder, people=6))]
    (folder / "manifest.csv").write_text("path,subject\n" + "".join(rows))
    return folder / "manifest.csv"


@pytest.fixture(scope="module")
def run(manifest):
    return biometrics.train("paper-cpu", manifest, settings=QUICK, out=manifest.parent / "a run")


@pytest.mark.filterwarnings("error:.*bfloat16")
def test_positions_in_bfloat16_are_warned_of_before_training(manifest, undrawn_plots):
    with pytest.raises(InputWarning, match="small steps vanish"):
        biometrics.train("paper-cpu", manifest, settings=QUICK | {"precision": "bfloat16"})
    biometrics.train("default", manifest, settings={"precision": "bfloat16", "network.filters": 4})


def test_names_stay_exact_and_inert(run):
    assert run.model.subjects == sorted(NAMES) == sorted(run.predictions["subject"])
    page = run.report.read_text("utf-8")
    assert "<b>x" not in page and "simulated data" not in page and 'src="http' not in page and page.count("<img") == 5
    assert ",=1+1" not in (run.path / "predictions.csv").read_text()
    assert "<h1>Identifying people by their eye movements: paper-cpu</h1>" in page
    wrong = run.predictions["subject"] != run.predictions["predicted_subject"]
    assert run.metrics["identification_error"] == {"1": pytest.approx(wrong.mean())}


def test_the_levels_start_centred_and_move_no_further_than_adam_can_take_them(run):
    """A step changes alpha by about the learning rate at most, and a sigmoid's slope is at most 1 / 4."""
    levels = biometrics.quantile_levels(run)
    assert levels.shape == (128, 16) and 1e-5 < np.abs(levels - (np.arange(16) + 0.5) / 16).max() < 6 * 1e-3 / 4


def test_a_moved_run_gives_the_same_predictions(run, manifest):
    shutil.copytree(run.path, "moved", ignore=shutil.ignore_patterns("checkpoints"))
    by_path = {each.path: each for each in read_dataset(manifest).recordings}
    scores = biometrics.load("moved").model.log_probabilities([by_path[path] for path in run.predictions["path"]])
    assert_allclose(np.exp(scores.max(1)), run.predictions["probability"], rtol=1e-5)


def test_a_stopped_run_resumes_to_the_same_result(run, manifest, monkeypatch, refusal, undrawn_plots):
    batch_at = TrainingBatches.__call__

    def interrupted(batches, step):
        if step == 4:
            raise KeyboardInterrupt
        return batch_at(batches, step)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingBatches, "__call__", interrupted)
        biometrics.train("paper-cpu", manifest, settings=QUICK | {"training.checkpoint_seconds": 0})
    with pytest.raises(InputError, match="--resume"):
        biometrics.load("runs/paper-cpu")
    assert "seed = 0, not 1" in refusal(train_biometrics, "--out", "runs/paper-cpu", "--resume", "--seed", 1)
    assert "the data is not" in refusal(
        train_biometrics, "--resume", "--out", "runs/paper-cpu", "--data", manifest.parent
    )
    train_biometrics(["--resume", "--out", "runs/paper-cpu"])
    resumed = biometrics.load("runs/paper-cpu")
    assert resumed.history.equals(run.history) and resumed.predictions.equals(run.predictions)


def test_a_run_is_overwritten_only_on_request_and_only_by_a_valid_one(run, manifest, refusal, undrawn_plots):
    shutil.copytree(run.path, "old")
    Path("old/notes.txt").write_text("mine")
    assert "--overwrite" in refusal(train_biometrics, "--out", "old")
    assert "no such file" in refusal(train_biometrics, "--out", "old", "--overwrite", "--data", "nowhere")
    assert "not a run folder" in refusal(train_biometrics, "--out", manifest.parent, "--overwrite")
    assert "replace this input" in refusal(train_biometrics, "--out", "old", "--overwrite", "--splits", "old/split.csv")
    assert biometrics.load("old").metrics == run.metrics
    new = biometrics.train("old/config.toml", manifest, settings={"seed": 1}, out="old", overwrite=True)
    assert new.config.seed == 1 and not new.history.equals(run.history)
    assert Path("old/notes.txt").read_text() == "mine"


def test_runs_that_start_together_do_not_share_a_folder():
    def plan(**options):
        return plan_job(BiometricsConfig, None, None, splits=None, settings=None, **options)

    first, second, named = plan(), plan(), plan(out="runs/demo")
    for job in (first, second):
        job.start([], pd.DataFrame())
    assert (first.folder.path, second.folder.path) == (Path("runs/demo"), Path("runs/demo-2"))
    with pytest.raises(InputError, match="another run"):
        named.start([], pd.DataFrame())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from reads that Orbax abandons
def test_damaged_weights_are_named(run, refusal):
    shutil.copytree(run.path, "partial", ignore=shutil.ignore_patterns("d", "ocdbt.*"))
    with pytest.raises(InputError, match=r"model: .*damaged"):
        biometrics.load("partial")
    Path("partial/metrics.json").unlink()
    assert "Copy the whole run folder" in refusal(train_biometrics, "--resume", "--out", "partial")
    Path("partial/model.json").unlink()
    assert "Delete this folder" in refusal(train_biometrics, "--resume", "--out", "partial")


def test_check_describes_and_writes_nothing(manifest, capsys):
    train_biometrics(["--check", "--data", str(manifest.parent)])
    assert "12 recordings of 6 people and 2 stimuli" in (printed := capsys.readouterr().out) and "Ready" in printed
    train_biometrics(["--check", "--data", str(next(manifest.parent.glob("video01/*/*.txt")))])
    assert "training would stop" in capsys.readouterr().out
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--data", "nowhere"], "nowhere: no such file or folder"),
        (["--data", "empty"], "empty: found no recordings"),
        (["--splits", "nowhere.csv"], "nowhere.csv: no such file"),
        (["--splits", "train.csv"], "train.csv: no recording is in the test part"),
        (["--config", "papre"], "abdelwahab, default, demo"),
        (
            ["--config", "typo.toml"],
            "typo.toml, line 3: there is no config field training.stepz. Did you mean training.steps?",
        ),
        (["--config", "range.toml"], "range.toml, line 2: network.dropout is 2"),
        (["--config", "train.csv"], "train.csv: this is not valid TOML"),
        (["--steps", "3"], "Did you mean --training.steps?"),
        (["--training.learning_rate", "fast"], "--training.learning-rate: training.learning_rate is 'fast'"),
        (["--training.steps", "0"], "steps and epochs are both 0"),
        (["--seed"], "expected one argument"),
        (["--overwrite"], "Give its folder as --out"),
        (["--resume"], "no run to resume"),
        (["--out", "train.csv/run"], "train.csv"),
    ],
)
def test_bad_input_gets_one_message_and_no_run_folder(refusal, arguments, expected):
    Path("empty").mkdir()
    Path("train.csv").write_text("stimulus,split\nvideo01,train\n")
    Path("typo.toml").write_text("seed = 1\n[training]\nstepz = 3\n")
    Path("range.toml").write_text("[network]\ndropout = 2\n")
    assert expected in refusal(train_biometrics, *arguments)
    assert not Path("runs").exists()


@pytest.mark.parametrize("command", ["train_biometrics", "apply_biometrics", "train_scrf", "apply_scrf"])
def test_launchers(command):
    launcher = Path(__file__).parents[4] / "bin" / command
    done = subprocess.run([sys.executable, launcher, "--data", "nowhere"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.splitlines()[-1].startswith(f"{command}: ")
