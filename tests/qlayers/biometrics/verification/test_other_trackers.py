"""Strangers who share a tracker's quirk are refused or rejected, and `calibrate` fits a model to that tracker.

All people are simulated, and the changes to their gaze are written here anew.
"""

import dataclasses
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import uniform_filter1d

from qlayers import InputError, InputWarning, biometrics
from qlayers.biometrics import Gallery
from qlayers.biometrics.cli import apply_biometrics
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.simulator import as_visits, simulate_dataset
from tests import stored
from tests.gazebase_files import write_gaze
from tests.stored.asking import recording

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]
SMALL = {"network.filters": 16, "training.steps": 20, "training.batch_size": 16, "training.evaluations": 2}
SMALL |= {"verification.members": 2}
# Two standard errors, if each of the 630 pairs of 36 people is one trial.
ASKED, SAMPLING_ERROR = 0.05, 2 * (0.05 * 0.95 / 630) ** 0.5
RNG = np.random.default_rng(0)
CHANGES = {
    "gain": lambda gaze: 0.4 * gaze,
    "high gain": lambda gaze: 1.6 * gaze,
    "mild gain": lambda gaze: 0.85 * gaze,
    "filter": lambda gaze: uniform_filter1d(np.nan_to_num(gaze), 5, axis=0) + 0 * gaze,
    "noise": lambda gaze: gaze + RNG.normal(0, 0.6, gaze.shape),
    "rounding": lambda gaze: gaze.round(),
    "rate": lambda gaze: np.repeat(gaze[::2], 2, 0)[: len(gaze)],
    "axes": lambda gaze: gaze[:, ::-1],
    "time": lambda gaze: gaze[::-1],
    "no gaze": lambda gaze: RNG.normal(0, 0.1, gaze.shape).cumsum(0),
}


@pytest.fixture(scope="module")
def people():
    """Each one's two recordings of the first day."""
    own = {}
    for each in as_visits(simulate_dataset(84, 4, 16, seed=1, rate=100)).recordings:
        if each.day == "1":
            gaze = in_degrees(each)
            own.setdefault(each.subject, []).append(
                dataclasses.replace(gaze, samples=mean_gaze(gaze), channels=("x", "y"))
            )
    return list(own.values())


@pytest.fixture(scope="module")
def run(people, tmp_path_factory):
    parts = ["train"] * 36 + ["validation"] * 8 + ["test"] * 4
    splits = pd.DataFrame({"subject": [own[0].subject for own in people[:48]], "split": parts})
    data = [each for own in people[:48] for each in own]
    return biometrics.train("verify", data, splits=splits, settings=SMALL, out=tmp_path_factory.mktemp("run"))


def changed(people, change):
    return [dataclasses.replace(each, samples=change(each.samples).astype("f4")) for own in people for each in own]


def rates(model, recordings, far):
    """The shares of recordings refused, of strangers accepted, and of people accepted as themselves."""
    sample = model.sample(recordings)
    encoded = Encoded(sample, model.encoder(sample.gaze))
    unlike = model.unlike(encoded)
    passed = np.array([bool(own) and each not in unlike for each, own in sample.owned.items()])
    templates = encoded.templates(model.scorer, [own or [0] for own in sample.owned.values()])
    thresholds = [[model.thresholds(a, b, far) for b in templates.seconds] for a in templates.seconds]
    accepted = ((model.scorer(templates, templates) > thresholds) & np.outer(passed, passed))[::2, 1::2]
    same = np.eye(len(accepted), dtype=bool)
    return 1 - passed.mean(), accepted[~same].mean(), accepted[same].mean()


def test_clean_gaze_passes_and_gets_the_rate_that_was_asked(run, people):
    refused, strangers, themselves = rates(run.model, changed(people[48:], np.copy), ASKED)
    assert refused < 0.05 and 0.01 < strangers <= ASKED + SAMPLING_ERROR and themselves > 0.4
    assert run.model.thresholds.people == 44


def test_lost_samples_are_not_taken_for_a_filter(run, people):
    lossy = changed(people[48:], lambda gaze: np.where(RNG.random((len(gaze), 1)) < 0.08, np.nan, gaze))
    assert rates(run.model, lossy, ASKED)[0] < 0.1


@pytest.mark.parametrize("quirk", CHANGES)
def test_a_shared_quirk_lets_in_no_more_strangers_than_was_asked(run, people, quirk):
    assert rates(run.model, changed(people[48:], CHANGES[quirk]), ASKED)[1] <= ASKED + SAMPLING_ERROR


@pytest.mark.parametrize(("step", "change"), [(1, CHANGES["filter"]), (2, np.copy)], ids=["filter", "half the rate"])
def test_the_refusal_points_to_calibrate_which_cures_it(run, people, refusal, capsys, step, change):
    Path("ours").mkdir()
    files = [
        write_gaze(Path(f"ours/S_10{each.subject[-2:]}_S{each.session}_TEX.csv"), each.samples[::step], 100 // step)
        for each in changed(people[48:], change)
    ]
    at = ["--gallery", "people.db", "--data", files[-1]]
    assert "apply_biometrics calibrate" in refusal(apply_biometrics, "enrol", "--model", run.path, *at)

    apply_biometrics(["calibrate", "--model", str(run.path), "--data", *map(str, files[:32]), "--out", "new"])
    said = capsys.readouterr().out
    assert "with 16 people" in said and "95%: up to" in said and "false rejections" in said
    new = biometrics.load("new")
    assert "How sure" in new.report.read_text("utf-8") and len(new.predictions) and len(new.history)
    others = biometrics.new_data.read_given(files[32:], new.config).recordings
    others = sorted(others, key=lambda each: (each.subject, each.session))
    refused, strangers, themselves = rates(new.model, others, 0.1)
    assert refused <= 0.05 and strangers <= 0.2 and themselves > 0.4

    gallery = Gallery("people.db", new)
    gallery.enrol(files[-2], subject="Ada")
    assert gallery.verify(files[-1], subject="Ada", far=0.01).threshold > 0
    with pytest.raises(InputError, match="another model"):
        Gallery("people.db", run).subjects  # noqa: B018


def test_every_window_of_slower_gaze_starts_on_a_real_sample(run, people):
    slow = dataclasses.replace(people[-1][0], samples=people[-1][0].samples[:1300:4], rate=25)
    windows = dataclasses.replace(run.model, tracker_rate=25).sample([slow]).gaze
    assert len(windows) == 3 and all(each.first % 4 == 0 for each in windows)


def test_a_slower_tracker_may_lose_samples(run, people):
    gaze = np.tile(people[-1][0].samples[:500:2], (3, 1))
    gaze[6::13] = np.nan
    slow = dataclasses.replace(people[-1][0], samples=gaze, rate=50)
    assert len(dataclasses.replace(run.model, tracker_rate=50).sample([slow]).gaze) == 3


def test_calibrating_needs_people_and_a_folder_of_its_own(run, people):
    firsts = [own[0] for own in people[48:56]]
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("keep")
    for cause, data, out in [
        ("4 people new to the model", [*firsts[:4], people[0][0]], "new"),
        ("the model itself", firsts, run.path),
        ("not a run folder", firsts, "notes"),
    ]:
        with pytest.raises(InputError, match=cause):
            biometrics.calibrate(run, data, out=out, overwrite=True)
    assert not Path("new").exists()
    with pytest.warns(InputWarning, match="rest on 8 people"):
        new = biometrics.calibrate(run, firsts, out="new")
    assert all(rate["false_rejection"] is None for rate in new.metrics["calibration"])
    with pytest.raises(InputError, match="calibrated already"):
        biometrics.calibrate(new, firsts, out="newer")


def test_an_old_run_warns_and_can_be_calibrated():
    with tarfile.open(Path(stored.__path__[0], "format_1.tar.xz")) as archive:
        archive.extractall(filter="data")
    with pytest.warns(InputWarning, match="earlier version.*calibrate"):
        Gallery("verify.db", "runs/verify").verify(recording("probe"), subject="ada", far=0.3)
    new = biometrics.calibrate("runs/verify", simulate_dataset(6, 2, 12, seed=5, rate=100).recordings, out="new")
    assert new.model.screening is not None
