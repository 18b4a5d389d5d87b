"""Whatever any format version stored must open, and answer as it did then. These archives never change."""

import contextlib
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from crf import signals
from crf.events.config import EventsConfig
from qlayers import biometrics
from qlayers.files.sections import flatten
from qlayers.runs.folder import FORMAT_VERSION
from qlayers.runs.planning import plan_job
from tests.stored.asking import answer, load, recording

pytestmark = pytest.mark.filterwarnings("ignore::qlayers.InputWarning")


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def unpacked(request, tmp_path_factory):
    with tarfile.open(Path(__file__).with_name(f"format_{request.param}.tar.xz")) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("archive"), filter="data")
    return folder


@pytest.fixture(autouse=True)
def in_the_archive(unpacked):
    """Its tests share it, so each changes only a copy, or what no other reads."""
    with contextlib.chdir(unpacked):
        yield


def assert_same(table, file):
    """Columns may have been added since."""
    table.to_csv("found.csv", index=False)
    expected = pd.read_csv(file)
    assert len(expected) > 1
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[expected.columns], expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("kind", ["default", "study", "verify", "ekyt", "table1", "events", "signal"])
def test_a_stored_run_opens_whole_and_answers_as_it_did(kind):
    run = load(Path("runs", kind))
    assert run.metrics["simulated"] and len(run.predictions) and len(run.history) and run.report.is_file()
    for folder in (run.path, *run.path.glob("methods/*")):
        assert_same(answer(folder), folder / "answer.csv")


def test_a_stored_calibration_answers_as_it_did():
    if not (folder := Path("runs/calibrated")).exists():
        pytest.skip("this version had none")
    assert_same(answer(folder), folder / "answer.csv")


def test_a_stored_gallery_still_enrols_and_forgets(tmp_path):
    gallery = biometrics.Gallery(shutil.copy("verify.db", tmp_path), "runs/verify")
    before = gallery.verify(recording("grace"), subject="ada", far=0.3).score
    gallery.enrol(recording("probe"))
    gallery.forget("grace")
    assert gallery.subjects == ["ada", "probe"]
    assert gallery.verify(recording("grace"), subject="ada", far=0.3).score == before


def test_a_stored_checkpoint_resumes(monkeypatch):
    monkeypatch.setattr("qlayers.runs.loop._step", None)  # it was stopped after its last step
    assert_same(signals.train(out="stopped", resume=True).predictions, "stopped.csv")


def test_a_run_resumes_under_its_recipe_though_that_has_gained_a_field():
    stored = load(Path("runs/events")).config
    settings = {
        field: value
        for field, value in flatten(stored.model_dump()).items()
        if field not in ("task", "inputs.any_tracker")
    }
    job = plan_job(EventsConfig, "events", None, splits=None, settings=settings, out="runs/events", resume=True)
    assert job.config == stored
