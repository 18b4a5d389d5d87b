"""A split that cannot serve verification names who lacks what."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.verification.splitting import split_by_person
from qlayers.files.errors import NotTrainableError
from qlayers.files.messages import noting
from qlayers.gaze.recording import Dataset, Recording


def gaze(subject, session="1", day="1", lost=np.s_[:0], stimulus=""):
    path = f"{subject}/{day}/{session}/{stimulus}"
    samples = np.random.default_rng(list(path.encode())).normal(size=(200, 2)).astype(np.float32)
    samples[lost] = np.nan
    return Recording(samples, ("x", "y"), 20, path, subject, stimulus, session, day)


def twice(people):
    return [gaze(person, session) for person in people for session in "12"]


def said(recordings, column="split", config=None, **parts):
    table = pd.DataFrame([{"subject": person, column: part} for part, people in parts.items() for person in people])
    with noting(quiet=True) as notes:
        split_by_person(Dataset(recordings, None), table if parts else None, config or InputsConfig(), 0)
    return " ".join(notes)


NEARLY_ALL = np.s_[10:]
LACKS = {
    "a second session": [gaze("x", stimulus="film"), gaze("x", stimulus="text")],
    "a second recording": [gaze("x", session="")],
    "5 s of usable gaze": [gaze("x", session, lost=NEARLY_ALL) for session in "12"],
    "5 s of usable gaze in a second session": [gaze("x"), gaze("x", "2", lost=NEARLY_ALL)],
    "a second session that is no copy of the first": [gaze("x"), dataclasses.replace(gaze("x"), session="2")],
    "usable gaze in the same 5 s of both sessions": [gaze("x", lost=np.s_[:100]), gaze("x", "2", lost=np.s_[100:])],
}


@pytest.mark.parametrize("lack", LACKS)
@pytest.mark.parametrize("part, other", [("test", "validation"), ("validation", "test")])
def test_a_lack_is_named_in_a_refusal_or_else_in_a_note(lack, part, other):
    recordings, parts = twice("abcdef") + LACKS[lack], {"train": "ab", other: "cd"}
    with pytest.raises(NotTrainableError, match=rf"the {part} part has .*: x lacks {lack}\. Add"):
        said(recordings, **parts, **{part: "ex"})
    notes = said(recordings, **parts, **{part: "efx"})
    assert f"In the {part} part, 1 person cannot be verified: x lacks {lack}." in notes


def test_those_who_only_train_need_no_second_session():
    assert "lack" not in said([*twice("abcdefg"), gaze("x")])


def test_a_part_that_is_held_out_names_those_who_could_not_join_it():
    once = [gaze(person) for person in "stuvwx"] + [gaze("y", lost=NEARLY_ALL)]
    lacks = r"s, t, u, v, \.\.\. \(6 people\) lack a second session; y lacks 5 s of usable gaze\."
    with pytest.raises(NotTrainableError, match=rf"the test part has 1 person \(a\).*{lacks}"):
        said(twice("a") + once)
    with pytest.raises(NotTrainableError, match=f"the validation part has 0 people.*{lacks}"):
        said(twice("ab") + once)


def test_a_fold_names_its_own_people():
    with pytest.raises(NotTrainableError, match=r"fold two has 2 people \(c, y\).*: y lacks a second session\. Add"):
        said([*twice("abc"), gaze("x"), gaze("y")], "fold", one="abx", two="cy")


def test_people_who_probe_on_different_days_do_not_meet():
    recordings = [*twice("abcde"), gaze("x"), gaze("x", day="2")]
    with pytest.raises(NotTrainableError, match="e, x lack another person who probes on the same visit"):
        said(recordings, train="ab", validation="cd", test="ex")


def test_too_few_videos_are_a_lack():
    recordings, config = [*twice("abcde"), gaze("x")], InputsConfig(min_stimuli=2)
    with pytest.raises(NotTrainableError, match=r"x lacks the videos that --inputs\.min-stimuli"):
        said(recordings, config=config, train="ab", validation="cd", test="ex")


@pytest.mark.parametrize("train, left", [("ax", "only a is"), ("x", "nobody is")])
def test_too_few_to_train_on(train, left):
    with pytest.raises(NotTrainableError, match=f"{left} left to train on.*x lacks 5 s of usable gaze"):
        said([*twice("acdef"), gaze("x", lost=NEARLY_ALL)], train=train, validation="cd", test="ef")
