import dataclasses

import numpy as np
import pandas as pd
import pytest

from qlayers.biometrics.common.saccades import saccades_of
from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.verification.protocol.checks import note_protocol
from qlayers.biometrics.verification.protocol.pairing import Sample, genuine_pairs, roles_of
from qlayers.biometrics.verification.protocol.windows import clear_of_gaps, refuse_unusable, windows_of
from qlayers.biometrics.verification.splitting import split_by_person
from qlayers.files.errors import InputError, InputWarning, NotTrainableError
from qlayers.gaze.recording import Dataset, Recording

RATE = 20


def gaze(subject="a", day="", session="", stimulus="", seconds=10.0):
    path = f"{subject}/{day}/{session}/{stimulus}"
    samples = np.random.default_rng(list(path.encode())).normal(size=(round(seconds * RATE), 2)).astype(np.float32)
    return Recording(samples, ("x", "y"), RATE, path, subject, stimulus, session, day)


def paths(recordings):
    return [each.path for each in recordings]


@pytest.mark.parametrize(
    "days", [("2", "9", "10"), ("2023-12-31", "2024-1-5", "2024-01-20"), ("day2", "Day9", "day10")]
)
def test_the_earliest_day_enrols_and_the_latest_probes(days):
    roles = roles_of([gaze("a", day, session) for day in days[::-1] for session in "321"])
    assert [paths(roles[role]) for role in ("enrol", "same_day", "later_day")] == [
        [f"a/{days[0]}/1/"],
        [f"a/{days[0]}/2/"],
        [f"a/{days[2]}/2/"],
    ]


@pytest.mark.parametrize(
    "days", [("monday", "friday"), ("01/02/2024", "02/01/2024"), ("", "2"), ("2024-01-01 11:00", "2024-01-01 12:00")]
)
def test_days_of_unclear_order_are_refused(days):
    with pytest.raises(NotTrainableError, match="order of the days"):
        roles_of([gaze(day=day) for day in days])


def test_without_days_there_is_no_later_day():
    rounds = Sample.of([gaze(person, session=session) for person in "ab" for session in "12"]).rounds
    assert list(rounds) == [("same_day", 5), ("same_day", 10)]


@pytest.mark.parametrize(
    "seconds, counts", [(60.2, [12, 6, 2, 1]), (59.6, [12, 6, 2, 1]), (56, [11, 5, 1, 1]), (53, [10, 5, 1, 0])]
)
def test_a_recording_that_is_a_little_shorter_counts_as_60(seconds, counts):
    recording = gaze(seconds=seconds)
    sample = Sample.of([recording])
    assert [len(sample.spans(recording, length)) for length in (5, 10, 30, 60)] == counts
    assert sum(window.seconds for window in sample.windows) == pytest.approx(min(seconds, 60))


def test_a_span_meets_the_same_place_of_the_same_stimulus():
    recordings = [gaze(person, "1", session, task) for person in "abc" for session in "12" for task in ("read", "film")]
    recordings[0].samples[: 3 * RATE] = np.nan
    rounds = Sample.of(recordings).rounds["same_day", 5]
    assert all(len({(s.place, s.recording.stimulus) for side in each for s in side}) == 1 for each in rounds)
    assert sorted(len(each.enrolments) * len(each.probes) for each in rounds) == [6, 9, 9, 9]
    assert genuine_pairs(rounds) == 11


def test_sessions_may_show_different_stimuli():
    recordings = [gaze("a", "", "1", "x"), gaze("a", "", "2", "y"), gaze("b", "", "1", "y"), gaze("b", "", "2", "x")]
    assert genuine_pairs(Sample.of(recordings).rounds["same_day", 10]) == 2
    assert genuine_pairs(Sample.of([*recordings, gaze("a", "", "1", "z")]).rounds["same_day", 10]) == 2


def test_enrolment_and_probe_must_not_share_gaze():
    def sessions(second):
        whole = [gaze(person, seconds=20) for person in "abcdefgh"]
        spans = (("1", (0, 10)), ("2", second))
        return [dataclasses.replace(each.cut(*span), session=name) for each in whole for name, span in spans]

    with pytest.raises(NotTrainableError, match="share gaze"):
        split(sessions((8, 20)))
    with pytest.warns(InputWarning, match="one file, and so in one session"):
        note_protocol(sessions((10, 20)))


def test_brief_gaps_are_bridged_and_longer_ones_kept():
    recording = gaze(seconds=5)
    recording.samples[[0, 10, 30, 31]] = np.nan
    (window,) = windows_of(recording)
    assert window.gaze.samples[10] == pytest.approx(recording.samples[[9, 11]].mean(0))
    assert np.flatnonzero(~clear_of_gaps(window.gaze)).tolist() == [0, 1, 29, 30, 31, 32]


def test_a_window_holds_its_own_samples_alone():
    recording = gaze(seconds=12)
    assert [(w.gaze.start, w.gaze.end, w.seconds) for w in windows_of(recording)] == [(0, 5, 5), (5, 10, 5), (7, 12, 2)]
    assert np.array_equal(windows_of(recording)[1].gaze.samples, recording.samples[100:200])


@pytest.mark.parametrize(
    "where, value, cause",
    [
        (np.s_[3], np.inf, "not finite"),
        (np.s_[:110], np.nan, "mostly missing"),
        (np.s_[:], 2.5, "constant"),
        (np.s_[20:], 0.0, "constant"),
        (np.s_[:, 1], 1.0, "constant"),
        (np.s_[:], np.linspace((-3, 1), (9, 2), 200), "constant"),
        (np.s_[:], np.where(np.arange(200)[:, None] % 7, 1.0, np.nan), "constant"),
    ],
)
def test_gaze_that_no_eye_made_is_refused(where, value, cause):
    recording = gaze()
    refuse_unusable(recording)
    recording.samples[where] = value
    with pytest.raises(InputError, match=cause):
        refuse_unusable(recording)


@pytest.mark.parametrize("rate, unit", [(1000, 1), (250, 35)])
def test_saccades_are_found_at_any_rate_and_in_any_unit(rate, unit):
    time = np.arange(5 * rate) / rate
    jumps = np.array([(4, 0), (-2, 1), (1, 3), (5, 5)])
    position = (1 + np.tanh((time[:, None] - [1, 2, 3, 4]) / 0.01)) / 2 @ jumps
    position += np.random.default_rng(0).normal(0, 0.005, position.shape)
    position[(time > 4.03) & (time < 4.2)] = np.nan
    found = saccades_of(Recording(position * unit, ("x", "y"), rate, "", ""))
    assert found.sum(1) / unit == pytest.approx(jumps[:3], abs=0.03)


def split(recordings, file=None, seed=0):
    return split_by_person(Dataset(recordings, None), file, InputsConfig(), seed)


def people_of(result):
    return {part: sorted({each.subject for each in own}) for part, own in result.stored.parts.items()}


def test_nobody_is_in_two_parts_and_the_saved_split_comes_back(tmp_path):
    recordings = [gaze(person, session=session) for person in "abcdefghij" for session in "12"] + [
        gaze("k", session="1")
    ]
    made = split(recordings)
    people = people_of(made)
    assert sorted(name for own in people.values() for name in own) == [*"abcdefghijk"] and "k" in people["train"]
    assert [len(people[part]) for part in ("validation", "test")] == [2, 3]
    made.table.to_csv(tmp_path / "split.csv")
    assert (
        people_of(split(recordings, tmp_path / "split.csv", seed=1)) == people != people_of(split(recordings, seed=1))
    )


def test_a_split_that_shares_people_is_refused(tmp_path):
    pd.DataFrame({"session": [1, 2], "split": ["train", "test"]}).to_csv(tmp_path / "split.csv")
    with pytest.raises(NotTrainableError, match="a is in both the train and the test part"):
        split([gaze(person, session=session) for person in "abcdef" for session in "12"], tmp_path / "split.csv")


@pytest.mark.parametrize(
    "people, sessions, seconds, cause",
    [
        ("abcdefgh", "1", 10, "two sessions"),
        ("abcde", "12", 10, "left to train"),
        ("abcdefgh", "12", 3, "at least 5 s"),
    ],
)
def test_too_little_data_is_refused(people, sessions, seconds, cause):
    with pytest.raises(NotTrainableError, match=cause):
        split([gaze(person, session=session, seconds=seconds) for person in people for session in sessions])
