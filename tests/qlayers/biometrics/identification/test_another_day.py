"""Saccades, the discount for sittings, and the notice of a shared sitting. All people are simulated."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import erf

from qlayers import InputError, biometrics
from qlayers.biometrics.common.discriminant import Discriminant
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.saccades import saccades_of
from qlayers.biometrics.identification.networks import saccade_model
from qlayers.biometrics.identification.networks.fusion import weigh_saccades
from qlayers.biometrics.identification.networks.saccade_model import SaccadeModel
from qlayers.biometrics.identification.sittings import notice, why_shared
from qlayers.gaze.recording import Recording

pytestmark = pytest.mark.usefixtures("in_tmp_path", "undrawn_plots")
PEOPLE = 6
SMALL = {"network.filters": 32}
SPLITS = pd.DataFrame({"stimulus": ["0", "1", "2"], "split": ["train", "validation", "test"]})


def gaze(person, visit, *, noise=0.02, rate=250.0, jump=4.0):
    """People differ only in how long their saccades take. Visits 0 and 1 are on one day."""
    rng, time = np.random.default_rng([person, visit]), np.arange(round(24 * rate)) / rate
    onsets = np.arange(0.3, 23.7, 0.3) + rng.uniform(0, 0.05, 78)
    progress = erf((time[:, None] - onsets) / (0.006 * 1.25**person)) / 2
    samples = progress @ rng.normal(0, (jump, jump / 4), (78, 2)) + rng.normal(0, noise, (len(time), 2))
    labels = {"stimulus": str(visit), "session": str(visit % 2), "day": str(visit // 2)}
    return Recording(samples.astype(np.float32), ("x", "y"), rate, f"simulated/{person}-{visit}", str(person), **labels)


def learned(recordings):
    model = SaccadeModel(128, len(recordings))
    model.learn(Labelled(recordings, np.arange(len(recordings))), seed=0)
    return model


@pytest.fixture(scope="module")
def visits():
    return [gaze(person, visit) for visit in range(3) for person in range(PEOPLE)]


@pytest.fixture(scope="module")
def run(visits, tmp_path_factory):
    return biometrics.train("default", visits, splits=SPLITS, settings=SMALL, out=tmp_path_factory.mktemp("run"))


def test_the_default_names_people_on_another_day_and_gives_no_notice(run):
    assert run.metrics["share_right"] == 1 and run.history["saccade_share"].iloc[0] > 0
    assert "share recording conditions" not in run.report.read_text("utf-8")


def test_a_stored_run_keeps_its_saccades_and_knows_its_days(run, visits):
    stored = biometrics.load(run.path)
    assert_allclose(np.exp(stored.model.log_probabilities(visits[-PEOPLE:]).max(1)), run.predictions["probability"])
    assert stored.model.method.saccades(visits[0]).any()
    same_day = [dataclasses.replace(each, day="0") for each in visits[-PEOPLE:]]
    notes = biometrics.evaluate(stored, same_day, out="same")["notes"]
    assert any("may share recording conditions" in each and "same day" in each for each in notes)
    assert Path("same/report.html").read_text("utf-8").count("may share recording conditions") == 2
    shutil.copytree(run.path, "partial", ignore=shutil.ignore_patterns("saccades"))
    with pytest.raises(InputError, match="saccades: the stored weights are missing"):
        biometrics.load("partial")


def test_gaze_without_saccades_is_left_to_the_network():
    still = [gaze(person, visit, noise=0.02 * 2**person, jump=0) for visit in range(3) for person in range(PEOPLE)]
    run = biometrics.train("default", [dataclasses.replace(e, day="") for e in still], splits=SPLITS, settings=SMALL)
    assert run.metrics["share_right"] == 1 and not run.history["saccade_share"].any()
    assert any("may share recording conditions" in each for each in run.metrics["notes"])


@pytest.mark.parametrize("rate", [60.0, 250.0, 1000.0])
def test_saccades_name_people_at_any_rate_and_in_any_unit(rate):
    training, probes = ([gaze(person, visit, rate=rate) for person in (0, 3, 6)] for visit in (0, 2))
    scores = np.stack([*map(learned(training), probes)])
    assert_array_equal(scores.argmax(1), range(3))
    training, probes = ([dataclasses.replace(e, samples=32 * e.samples) for e in own] for own in (training, probes))
    assert_allclose(np.stack([*map(learned(training), probes)]), scores, atol=1e-3)


def test_saccades_name_people_who_swap_their_noise():
    model = learned([gaze(0, 0, noise=0.02), gaze(3, 0, noise=0.025), gaze(6, 0, noise=0.03)])
    probes = gaze(0, 2, noise=0.03), gaze(3, 2, noise=0.02), gaze(6, 2, noise=0.025)
    assert [model(each).argmax() for each in probes] == [0, 1, 2]


def test_no_saccades_are_no_evidence():
    model = learned([gaze(0, 0), gaze(1, 0, jump=0), gaze(2, 0)])
    lost = dataclasses.replace(gaze(0, 1), samples=np.full((99, 2), np.nan, np.float32))
    for probe in (gaze(0, 1, jump=0), gaze(0, 1).take(slice(1)), lost):
        assert_array_equal(model(probe), 0)
    assert_array_equal(np.sign(model(gaze(2, 1))), [-1, 0, 1])


def test_blocks_of_saccades_change_nothing(monkeypatch):
    training = [gaze(person, 0) for person in range(3)]
    at_once = learned(training)(gaze(0, 1))
    monkeypatch.setattr(saccade_model, "_BLOCK", 7)
    assert_allclose(learned(training)(gaze(0, 1)), at_once, rtol=1e-3)


@pytest.mark.parametrize("peak", [1.0, 1.001, 1.0019, 1.003])
def test_a_saccade_is_centred_between_samples(peak):
    time = np.arange(500) / 250
    samples = np.column_stack([erf((time - peak) / 0.015), time / 1000]).astype(np.float32)
    (steps,) = saccades_of(Recording(samples, ("x", "y"), 250, "", ""), steps=32, threshold=99, between_samples=True)
    assert steps[:10, 0].sum() == pytest.approx(1, abs=0.01)  # half of the jump, in the 40 ms before the peak


def test_a_discount_is_a_cosine_under_the_widened_covariance():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(5, 40, 7)) @ rng.normal(size=(7, 7)) + rng.normal(3, 2, (5, 1, 7))
    within, means = np.mean([np.cov(own.T, bias=True) for own in people], 0), people.mean(1) - people.mean((0, 1))
    between = means.T @ means
    precision = np.linalg.inv(within + 3 * between * 4 / np.trace(np.linalg.solve(within, between)))
    probes = people[:, 0]
    expected = (probes - people.mean((0, 1))) @ precision @ means.T / np.sqrt(np.diag(means @ precision @ means.T))
    kernel, bias = Discriminant.fit(people).layer(0, 3)
    assert_allclose(probes @ kernel + bias, expected, rtol=1e-4, atol=1e-4)


def test_saccades_get_the_weight_of_their_evidence():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(20), 100)
    # With unit noise, the log-likelihoods are the scores times their margin.
    of_network, of_saccades = (margin * np.eye(20)[people] + rng.normal(size=(2000, 20)) for margin in (2, 1))
    weight, tried = weigh_saccades(of_network, 10 * of_saccades, people)
    assert weight == pytest.approx(1 / 2 / 10, rel=0.15) and tried["saccade_share"].iloc[0] == 0.5


def test_a_few_right_answers_do_not_hand_the_decision_to_uneven_saccades():
    margins = np.tile([[1.0, 1.0], [0.9, 0.1], [1.2, 2.0]], (2, 1)).T[..., None] * np.eye(2)[np.arange(6) % 2]
    assert weigh_saccades(*margins, np.arange(6) % 2)[0] == 0


@pytest.mark.parametrize(("videos", "discounts"), [(4, None), (5, {0, 3})])
def test_a_discount_is_tried_on_30_validation_recordings_or_more(visits, videos, discounts):
    pieces = [each.cut(4 * n, 4 * n + 4) for each in visits[PEOPLE:-PEOPLE] for n in range(videos)]
    run = biometrics.train("default", [*visits[:PEOPLE], *pieces, *visits[-PEOPLE:]], splits=SPLITS, settings=SMALL)
    assert (set(run.history["discount"]) if "discount" in run.history else None) == discounts


@pytest.mark.parametrize(
    ("tested", "learned", "same_file", "expected"),
    [
        (("2", "1"), [("1", "1"), ("3", "2")], True, None),
        (("2", "1"), [("1", "1"), ("2", "2")], False, "same day"),
        (("", "1"), [("", "1")], False, "same session"),
        (("", ""), [("", "")], True, "same file"),
        (("", "2"), [("", "1")], False, "not all days are known"),
        (("2", ""), [("1", ""), ("", "")], False, "not all days are known"),
        (("2", "1"), [], False, "not all days are known"),
    ],
)
def test_when_a_sitting_may_be_shared(tested, learned, same_file, expected):
    recording = Recording(np.zeros((1, 2)), ("x", "y"), 30, "", "", day=tested[0], session=tested[1])
    said = notice([why_shared(recording, learned, same_file=same_file)])
    assert expected in said if expected else not said
