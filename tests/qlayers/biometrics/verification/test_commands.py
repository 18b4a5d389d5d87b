"""The recipe `verify` and a gallery, through the commands. All people are simulated."""

import dataclasses
import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from qlayers import InputError, biometrics
from qlayers.biometrics import Gallery
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from qlayers.biometrics.verification.gallery.database import transaction
from qlayers.biometrics.verification.protocol.scoring import Templates
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.recording import Recording
from tests.gazebase_files import write_gaze, write_gazebase

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SMALL = {"network.filters": 64, "training.steps": 20, "training.batch_size": 16, "training.evaluations": 2}
SMALL |= {"verification.members": 2}
NEW = [f"0{number}" for number in range(29, 37)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gazebase")
    write_gazebase(folder, people=36, seconds=20)
    parts = ["train"] * 16 + ["validation"] * 12 + ["test"] * 8
    pd.DataFrame({"subject": [f"{n:03}" for n in range(1, 37)], "split": parts}).to_csv(folder / "splits.csv")
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return biometrics.train("verify", data, splits=data / "splits.csv", settings=SMALL, out=out)


@pytest.fixture(scope="module")
def file(data):
    return lambda person, session=1, day=1: data / f"S_{day}{person}_S{session}_TEX.csv"


@pytest.fixture(scope="module")
def enrolled(run, file, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("gallery") / "people.db", run)
    gallery.enrol([file(person) for person in NEW[:3]])
    return gallery.path


@pytest.fixture
def gallery(run, enrolled):
    return Gallery(shutil.copy(enrolled, "people.db"), run)


def position_of(file):
    return pd.read_csv(file)[["x", "y"]].to_numpy()


def test_it_learns_and_its_eer_is_that_of_its_scores(run):
    assert {name: list(own) for name, own in run.metrics["eer"].items()} == {
        "same_day": ["5", "10"],
        "later_day": ["5", "10"],
    }
    assert set(run.predictions["subject"]) == set(NEW)
    for (condition, seconds), pairs in run.predictions.groupby(["condition", "seconds"]):
        far, accepted, _ = roc_curve(pairs["subject"] == pairs["enrolled_subject"], pairs["score"])
        assert run.metrics["eer"][condition][str(seconds)] == pytest.approx(np.interp(1, far + accepted, far))
        assert run.metrics["eer"][condition][str(seconds)] < 0.3
    page = run.report.read_text("utf-8")
    assert all(part in page for part in ("DET curves", "Scores, later day", "EER by seconds", "too few pairs"))


def test_the_false_acceptances_of_the_test_people_are_counted(run):
    pairs = run.predictions.query("condition == 'same_day' and seconds == 5 and subject != enrolled_subject")
    decided = run.metrics["measures"]["same_day"]["5"]["at_threshold"]["0.1"]
    assert decided["false_acceptances"] == (pairs["score"] > decided["threshold"]).sum()
    assert 0.01 < decided["false_acceptances"] / len(pairs) < 0.25


def test_enrol_verify_reject_identify_and_forget(run, file, capsys, refusal):
    def command(action, *more):
        apply_biometrics([action, "--model", str(run.path), "--gallery", "my people.db", *map(str, more)])
        return capsys.readouterr().out

    for person, name in zip(NEW, ["Grace", "Ada"], strict=False):
        assert f"{name} is enrolled" in command("enrol", "--subject", name, "--data", file(person), file(person, 2))
    grace, ada, stranger = (["--far", 0.2, "--data", file(person, day=2)] for person in NEW[:3])
    said = command("verify", "--subject", "Ada", *ada)
    assert "Score: " in said and "Threshold: " in said and "Decision: accepted" in said
    with pytest.raises(SystemExit) as stop:
        command("verify", "--subject", "Ada", *grace)
    assert stop.value.code == 1 and "Decision: rejected" in capsys.readouterr().out
    assert "identified as Grace" in command("identify", *grace) and "unknown" in command("identify", *stranger)
    said = command("identify", *grace, "--far", 1e-5)
    assert "1. Grace" in said and "only ranks" in said and "Decision" not in said

    apply_biometrics(["forget", "--gallery", "my people.db", "--subject", "Grace"])
    assert "Decision: unknown" in command("identify", *grace)
    at = ["--model", run.path, "--gallery", "my people.db"]
    assert "Grace is not enrolled" in refusal(apply_biometrics, "verify", *at, "--subject", "Grace", *grace)


def test_a_gallery_scores_as_the_test_did(run, file):
    gallery, first = Gallery("people.db", run), {}
    for person, session in ((NEW[0], 1), (NEW[1], 2)):
        first[person] = write_gaze(Path(f"{person}.csv"), position_of(file(person, session))[:1000])
    gallery.enrol(first[NEW[0]], subject="Ada")
    pair = f"condition == 'same_day' and seconds == 10 and span == 1 and subject == '{NEW[1]}'"
    (expected,) = run.predictions.query(f"{pair} and enrolled_subject == '{NEW[0]}'")["score"]
    assert gallery.verify(first[NEW[1]], subject="Ada").score == pytest.approx(expected, abs=1e-3)


def test_identify_sees_what_others_changed_since_its_last_call(run, gallery, file):
    def ranked():
        return dict(gallery.identify(file(NEW[0], 2)).ranking)

    other, first = Gallery(gallery.path, run), ranked()
    shutil.copy(gallery.path, "backup.db")
    other.forget(NEW[0])
    assert set(ranked()) == set(NEW[1:3])
    shutil.copy("backup.db", gallery.path)
    other.enrol(file(NEW[0], day=2))
    assert set(ranked()) == set(first) and ranked()[NEW[0]] != first[NEW[0]]


def test_windows_without_saccades_get_nothing_from_that_branch(run):
    drift = np.random.default_rng(0).uniform(0.01, 0.02, (500, 2)).cumsum(0).astype(np.float32)
    encoder = dataclasses.replace(run.model.encoder, saccade_share=0.5)
    window = Recording(drift, ("x", "y"), run.model.inputs.rate, "", "")
    filters, saccades = np.split(encoder([window]).embeddings[0], [-run.config.verification.dimensions])
    assert not saccades.any() and np.square(filters).sum() == pytest.approx(0.5, rel=1e-4)


def test_position_on_the_screen_makes_no_difference(gallery, file):
    moved = write_gaze(Path("moved.csv"), position_of(file(NEW[0], 2)) + np.array([3, -2]))
    expected = gallery.verify(file(NEW[0], 2), subject=NEW[0], far=0.1).score
    assert gallery.verify(moved, subject=NEW[0], far=0.1).score == pytest.approx(expected, abs=0.01)


def test_enrolling_in_turn_or_twice_is_as_enrolling_at_once(run, file):
    first, second, probe = file(NEW[0]), file(NEW[0], 2), file(NEW[0], day=2)
    at_once, in_turn = Gallery("a.db", run), Gallery("b.db", run)
    seconds = at_once.enrol([first, second, first])
    assert [in_turn.enrol(each) for each in (second, first, first)][-1] == pytest.approx(seconds)
    assert in_turn.identify(probe).ranking[0][1] == pytest.approx(
        at_once.identify([probe, probe]).ranking[0][1], abs=1e-4
    )
    assert any("proves nothing" in note for note in at_once.identify(first).notes)


def test_the_threshold_follows_the_rate_the_length_and_the_gallery(gallery, file):
    probe = file(NEW[0], 2)
    short = write_gaze(Path("short.csv"), position_of(probe)[:500])
    lenient, strict, brief = (
        gallery.verify(e, subject=NEW[0], far=f) for e, f in ((probe, 0.2), (probe, 0.02), (short, 0.2))
    )
    assert lenient.threshold < strict.threshold and brief.threshold != lenient.threshold and brief.seconds == 5
    assert gallery.identify(probe, far=0.2).threshold > lenient.threshold
    with pytest.raises(InputError, match=r"Give --far (\S+) or more") as refused:
        gallery.verify(probe, subject=NEW[0], far=1e-6)
    lowest = float(str(refused.value).split("Give --far ")[1].split()[0])
    assert gallery.verify(probe, subject=NEW[0], far=lowest).threshold > strict.threshold


@pytest.mark.parametrize(
    "spoil, rate, cause",
    [
        (lambda gaze: gaze[:300], 100, "too short"),
        (lambda gaze: np.where(np.arange(len(gaze))[:, None] > 600, np.nan, gaze), 100, "mostly missing"),
        (lambda gaze: gaze * np.nan, 100, "missing"),
        (np.ones_like, 100, "constant"),
        (lambda gaze: np.linspace((-3, 1), (9.1, 2.2), len(gaze)), 100, "constant"),
        (lambda gaze: 4 + 0.001 * (gaze * 1000 % 2 > 1), 100, "constant"),
        (lambda gaze: np.where(np.arange(len(gaze))[:, None] % 5, gaze, np.nan), 100, "broken up by gaps"),
        (lambda gaze: gaze[np.arange(len(gaze)) // 4 * 4], 100, "unlike all the gaze"),
        (lambda gaze: np.where(np.arange(len(gaze))[:, None] == 9, np.inf, gaze), 100, "inf"),
        (lambda gaze: gaze[::2], 50, "50 Hz"),
    ],
)
def test_a_bad_probe_is_refused_by_every_action(run, gallery, file, refusal, spoil, rate, cause):
    bad, before = write_gaze(Path("bad.csv"), spoil(position_of(file(NEW[0]))), rate), gallery.path.read_bytes()
    at = ["--model", run.path, "--gallery", gallery.path, "--data", bad]
    assert cause in refusal(apply_biometrics, "verify", *at, "--subject", NEW[0], "--far", 0.999)
    for action in (gallery.identify, lambda data: gallery.enrol(data, subject=NEW[0])):
        with pytest.raises(InputError, match=cause):
            action([file(NEW[0], 2), bad])
    assert gallery.path.read_bytes() == before


def test_wrong_requests_are_refused(run, gallery, file):
    probe, before = file(NEW[0], 2), gallery.path.read_bytes()
    Path("tab.csv").write_text(f'path,subject\n{probe},"Ann\tLee"\n')
    Path("time.csv").write_text("time,x,y\n0,1,1\n")
    for cause, request in {
        "no tab": lambda: gallery.enrol("tab.csv"),
        "name its columns: --columns.time": lambda: gallery.identify("time.csv"),
        "not a rate": lambda: gallery.verify(probe, subject=NEW[0], far=float("nan")),
        "several people": lambda: gallery.verify([probe, file(NEW[1], 2)], subject=NEW[0]),
        "no name": lambda: gallery.enrol(probe, subject=" "),
        "Give --subject": lambda: gallery.enrol(shutil.copy(probe, "nameless.csv")),
        "is enrolled with this gaze": lambda: gallery.enrol([probe, file(NEW[0])], subject="Eve"),
        "not enrolled": lambda: gallery.forget("Eve"),
        "no gallery here": lambda: Gallery("typo.db", run).identify(probe),
        "needs the gallery's model": lambda: Gallery(gallery.path).identify(probe),
        "part of the run": lambda: Gallery(run.path / "model" / "people.db", run),
        "use identify": lambda: biometrics.predict(run, probe),
    }.items():
        with pytest.raises(InputError, match=cause):
            request()
        assert gallery.subjects == NEW[:3]
    assert len(gallery.path.read_bytes()) == len(before) and not Path("typo.db").exists()


@pytest.mark.parametrize("content", [b"x", b"my notes\n" * 99, None])
def test_another_file_is_left_alone(run, file, content):
    if content is None:
        with closing(sqlite3.connect("mine")) as database:
            database.execute("CREATE TABLE people (name)")
    else:
        Path("mine").write_bytes(content)
    before = Path("mine").read_bytes(), Path("mine").stat().st_mode
    with pytest.raises(InputError, match="no gallery"):
        Gallery("mine", run).enrol(file(NEW[0]))
    assert (Path("mine").read_bytes(), Path("mine").stat().st_mode) == before


@pytest.mark.parametrize(
    "damage", ["template = x'0000'", "cohort_deviation = 0", "cohort_mean = -9e999", "seconds = 'x'"]
)
def test_a_damaged_row_is_refused(gallery, file, damage):
    with transaction(gallery.path, None, write=True) as store:
        store.database.execute(f"UPDATE people SET {damage}")
    with pytest.raises(InputError, match="damaged"):
        gallery.verify(file(NEW[1], 2), subject=NEW[0])


def test_a_flickering_tracker_does_not_make_people_alike(run, file):
    def flickering(person):
        gaze = position_of(file(person))
        gaze[::40] = np.nan
        return write_gaze(Path(f"{person}.csv"), gaze)

    scores = []
    for name, gaze in (("clean.db", file), ("flickering.db", flickering)):
        gallery = Gallery(name, run)
        for person in NEW[:3]:
            gallery.enrol(gaze(person), subject=person)
        scores.append([score for person in NEW[3:] for _, score in sorted(gallery.identify(gaze(person)).ranking)])
    assert scores[1] == pytest.approx(scores[0], abs=0.4)


def test_a_changed_model_file_is_refused(run):
    stored = json.loads(Path(shutil.copytree(run.path, "copy"), "model.json").read_text())
    stored["encoder"]["saccade_share"] = 0.123
    Path("copy/model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="does not belong"):
        biometrics.load("copy")


def test_a_newer_format_is_refused(gallery):
    with closing(sqlite3.connect(gallery.path)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="newer version"):
        gallery.forget(NEW[0])


def test_a_resumed_run_is_the_same_model_and_another_is_refused(run, gallery, data, file, undrawn_plots):
    shutil.copytree(run.path, "again")
    for name in ("metrics.json", "model.json"):
        Path("again", name).unlink()
    train_biometrics(["--out", "again", "--resume"])
    assert Gallery(gallery.path, "again").identify(file(NEW[0], 2)).ranking == gallery.identify(file(NEW[0], 2)).ranking
    few = pd.read_csv(data / "splits.csv", dtype=str).groupby("split").head(4)
    files = [file(person, session) for person in few["subject"] for session in (1, 2)]
    other = biometrics.train("verify", files, splits=few, settings=SMALL)
    for action in (Gallery(gallery.path, other).enrol, Gallery(gallery.path, other).identify):
        with pytest.raises(InputError, match="another model"):
            action(file(NEW[0], 2))


def test_names_stay_text(run, file):
    names, gallery = ["007", "7", "NA", "=1+1", "<b>x</b>", "../x", "a'); --", "Zoë"], Gallery("a?b#c%20.db", run)
    for person, name in zip(NEW, names, strict=True):
        gallery.enrol(file(person), subject=name)
    gallery.forget("Zoe\u0308")
    assert gallery.subjects == sorted(names[:-1]) and [each.name for each in Path().iterdir()] == ["a?b#c%20.db"]


def test_only_the_owner_reads_it_and_it_holds_no_gaze(gallery, file):
    assert gallery.path.stat().st_mode & 0o777 == 0o600
    gallery.path.chmod(0o644)
    gallery.enrol(file(NEW[0], 2))
    assert gallery.path.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(gallery.path)) as database:
        assert database.execute("SELECT COUNT(DISTINCT LENGTH(template)) FROM people").fetchone() == (1,)
    assert b"_TEX" not in gallery.path.read_bytes()


def test_forgetting_leaves_no_trace(run, gallery, file, monkeypatch):
    monkeypatch.setenv("QLAYERS_CACHE", "cache")
    traces = [b"Lovelace"]
    for session in (1, 2):
        gallery.enrol(file(NEW[5], session), subject="Lovelace")
        with transaction(gallery.path, None, write=True) as store:  # others after her, so that pages split
            ((_, own),) = store.templates(run.model.scorer.cohort.shape[1], "Lovelace")
            others = Templates(np.ones((900, own.vectors.shape[1])), *np.ones((3, 900)))
            store.put([f"{'KM'[number % 2]} {session} {number}" for number in range(900)], others)
            traces += [own.vectors.tobytes()[:32]]
            traces += [read_dataset(file(NEW[5], session), cached=False).recordings[0].origin.encode()]
    assert all(trace in gallery.path.read_bytes() for trace in traces[:1] + traces[-2:] + traces[2:3])
    gallery.forget("Lovelace")
    assert list(Path().iterdir()) == [gallery.path] and not any(trace in gallery.path.read_bytes() for trace in traces)
    assert len(gallery.subjects) == 1803 and gallery.path.stat().st_mode & 0o777 == 0o600


KILLED = """
import os, sys
from qlayers.biometrics import Gallery
from qlayers.biometrics.verification.gallery.database import Store

def die(store, *_):
    store.database.execute("INSERT INTO people VALUES ('half', 1, 1, 1, ZEROBLOB(30000000), 0)")  # too much to buffer
    os.kill(os.getpid(), 9)

Store.put = die
Gallery(sys.argv[1], sys.argv[2]).enrol(sys.argv[3])
"""


@pytest.mark.parametrize("path, before", [("people.db", NEW[:3]), ("new.db", [])])
def test_a_killed_enrol_leaves_the_gallery_as_it_was(run, gallery, file, path, before):
    assert subprocess.run([sys.executable, "-c", KILLED, path, run.path, file(NEW[3])], check=False).returncode == -9
    assert Path(path).stat().st_size > 10**7 and Path(f"{path}-journal").stat().st_mode & 0o777 == 0o600
    assert Gallery(path, run).subjects == before
    assert Gallery(path, run).enrol(file(NEW[3]))[NEW[3]] > 10


def test_enrolments_at_once_all_count(run, file):
    files = [file(person, session, day) for person in NEW[:2] for session in (1, 2) for day in (1, 2)]
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(lambda each: Gallery("a.db", run).enrol(each), files))
    assert Gallery("a.db", run).enrol(files[::4]) == pytest.approx(Gallery("b.db", run).enrol(files))


def test_evaluate_tests_the_people_who_are_new(run, data, capsys):
    apply_biometrics(["evaluate", "--model", str(run.path), "--data", str(data), "--out", "later"])
    assert "Left out 28 people of training or validation" in capsys.readouterr().out
    assert json.loads(Path("later/metrics.json").read_text())["eer"] == run.metrics["eer"]


def test_a_flag_without_effect_is_pointed_out():
    settings = {"network.band": 2, "network.filters": 4, "simulator.people": 8, "simulator.seconds": 7}
    said = biometrics.check("verify", settings=settings)
    assert "--network.band has no effect" in said and "filters" not in said and "Ready to train" in said
    assert "--training.steps has no effect" in biometrics.check("default", settings={"training.steps": 3})
