"""Cross-validation: of stimuli or sessions for identification, and of people for verification."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from qlayers import InputError, biometrics, gaze
from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.biometrics.verification.splitting import split_by_person
from qlayers.gaze.recording import Dataset

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]

WATCHED = gaze.simulate(people=4, videos=4, seconds=6)
VIDEOS = pd.DataFrame({"stimulus": [f"video0{n}" for n in range(1, 5)], "fold": ["a", "a", "b", "b"]})
VISITS = [dataclasses.replace(e, session=e.stimulus) for e in gaze.simulate(people=8, videos=2, seconds=7, rate=60)]
PEOPLE = pd.DataFrame({"subject": [f"person0{n}" for n in range(1, 9)], "fold": ["a", "b"] * 4})
NARROW = {"network.filters": 4}


def test_each_fold_of_videos_is_tested_as_by_a_run_of_its_own():
    run = biometrics.train(data=WATCHED, splits=VIDEOS, settings=NARROW)
    errors = []
    for fold in "ab":
        parts = VIDEOS.assign(split=np.where(VIDEOS["fold"] == fold, "test", "train"))
        alone = biometrics.train(data=WATCHED, splits=parts, settings=NARROW)
        own = run.predictions[run.predictions["fold"] == fold].drop(columns="fold").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone.predictions)
        errors.append(alone.metrics["identification_error"])
    assert run.metrics["identification_error"] == pytest.approx(pd.DataFrame(errors).mean().to_dict())
    assert run.metrics.keys() == alone.metrics.keys() and run.metrics["recordings"]["test"] == 16
    assert all(map(run.model.has_seen, WATCHED)) and set(run.history["fold"]) == {"a", "b", ""}
    assert "Cross-validating over 2 folds" in biometrics.check(data=WATCHED, splits=run.path / "split.csv")


def test_whoever_is_in_one_fold_alone_is_left_out():
    some = [each for each in WATCHED if each.subject != "person01" or each.stimulus == "video01"]
    split = split_dataset(Dataset(some, None), VIDEOS, InputsConfig(), 0)
    assert all({each.subject for each in fold.train} == {"person02", "person03", "person04"} for fold in split.folds)
    assert split.left_out["people_left_out"] == 1


def test_nobody_is_in_two_parts_of_a_fold_of_people():
    split = split_by_person(Dataset(VISITS, None), PEOPLE, InputsConfig(), 0)
    for fold in split.folds:
        people = [{each.subject for each in part} for part in fold.parts.values()]
        assert sum(map(len, people)) == len(set().union(*people)) == 8
        assert people[2] == set(PEOPLE["subject"][PEOPLE["fold"] == fold.name])


def test_folds_of_people_are_pooled_and_the_stored_model_has_seen_all():
    tiny = {"training.steps": 1, "training.evaluations": 1, "training.batch_size": 2, "verification.members": 1}
    run = biometrics.train("verify", VISITS, splits=PEOPLE, settings=NARROW | tiny)
    pairs, fold_of = run.predictions, PEOPLE.set_index("subject")["fold"]
    assert (pairs["subject"].map(fold_of) == pairs["fold"]).all()
    assert (pairs["enrolled_subject"].map(fold_of) == pairs["fold"]).all()
    far, accepted, _ = roc_curve(pairs["subject"] == pairs["enrolled_subject"], pairs["score"], drop_intermediate=False)
    found = run.metrics["measures"]["same_day"]["5"]
    assert found["eer"]["value"] == pytest.approx(np.interp(0, far + accepted - 1, far))
    best = pairs.loc[pairs.groupby(["path", "span"])["score"].idxmax()]
    assert found["rank_1"]["value"] == (best["subject"] == best["enrolled_subject"]).mean()
    assert (found["genuine_pairs"], found["impostor_pairs"]) == (8, 24)
    assert set(run.model.seen.values()) == set(PEOPLE["subject"])


@pytest.mark.parametrize(
    ("recipe", "data", "folds", "expected"),
    [
        ("default", WATCHED, PEOPLE, "0 people with recordings in two folds.*rather than by subject"),
        ("study", WATCHED, VIDEOS, "the study .* takes no folds"),
        ("verify", VISITS, VIDEOS.assign(fold=list("abab")), "person01 is in both fold a and fold b"),
        ("verify", VISITS, PEOPLE.assign(fold=list("abbbbbbb")), "fold a has 1 person"),
        ("verify", VISITS, PEOPLE.assign(fold="a"), "2 folds or more"),
    ],
)
def test_folds_that_cannot_be_tested_are_refused(recipe, data, folds, expected):
    with pytest.raises(InputError, match=expected):
        biometrics.train(recipe, data, splits=folds)
