import dataclasses

import pytest

from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.files.errors import InputError
from qlayers.files.messages import noting
from qlayers.files.tables import write_table
from qlayers.gaze.recording import Dataset
from qlayers.gaze.simulator import simulate_dataset

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def recordings(people=3, videos=10):
    return simulate_dataset(people, videos, 4, seed=0).recordings


def split(recordings, tmp_path=None, text=None, **config):
    file = tmp_path and tmp_path / "splits.csv"
    if text:
        file.write_text(text)
    with noting(quiet=True) as notes:
        return split_dataset(Dataset(recordings, None), file, InputsConfig(**config), 0), " ".join(notes)


def values(made, label):
    return [{getattr(each, label) for each in part} for part in made.stored.parts.values()]


def test_seeded_split_takes_the_papers_shares_of_videos():
    made, notes = split(recordings())
    train, validation, test = values(made, "stimulus")
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (5, 1, 4, 10)
    assert "by stimulus" in notes


def test_the_seeded_split_takes_validation_from_training():
    assert [len(part) for part in values(split(recordings(), validation_share=0.3)[0], "stimulus")] == [3, 3, 4]
    assert [len(part) for part in values(split(recordings(videos=3), validation_share=0.5)[0], "stimulus")] == [1, 1, 1]
    parts = split(recordings(videos=1), validation_share=0.3)[0].stored.parts
    ends = [part[0].end / parts["test"][0].end for part in parts.values()]
    assert ends == pytest.approx([0.3, 0.6, 1], abs=0.01)


def test_falls_back_to_sessions_recordings_and_time():
    made, notes = split([dataclasses.replace(each, stimulus="", session=each.stimulus) for each in recordings()])
    assert "by session" in notes and sum(map(len, values(made, "session"))) == 10
    made, notes = split([dataclasses.replace(each, stimulus="") for each in recordings()])
    assert "by recording" in notes and sum(map(len, values(made, "path"))) == 30
    made, notes = split(recordings(videos=1))
    assert "optimistic" in notes and made.stored.parts["train"][0].end <= made.stored.parts["validation"][0].start
    assert made.stored.parts["validation"][0].end <= made.stored.parts["test"][0].start


@pytest.mark.parametrize("videos", [1, 2, 10])
def test_saved_split_makes_the_same_split(tmp_path, videos):
    made, _ = split(recordings(videos=videos))
    write_table(tmp_path / "splits.csv", made.table)
    assert split(recordings(videos=videos), tmp_path)[0].table.equals(made.table)


def test_people_and_recordings_left_out_are_counted(tmp_path):
    some = [each for each in recordings(videos=3) if (each.subject, each.stimulus) != ("person03", "video02")]
    made, notes = split(some, tmp_path, "Stimulus;Split;remark\nvideo01;Train;\nvideo02;TEST;x\nvideo9;test;\n")
    assert made.left_out == {"people_left_out": 1, "recordings_not_in_splits": 3}
    assert values(made, "subject") == [{"person01", "person02"}] * 3
    assert values(made, "stimulus") == [{"video01"}, {"video01"}, {"video02"}]
    assert made.stored.parts["train"][0].end == made.stored.parts["validation"][0].start
    assert "Left out 1 person" in notes and "Left out 3 recordings" in notes and "line 4" in notes


def test_whole_videos_are_held_out_when_training_has_enough(tmp_path):
    rows = "".join(f"video{video:02},{'train' if video > 1 else 'test'}\n" for video in range(1, 11))
    train, validation, _ = values(split(recordings(), tmp_path, "stimulus,split\n" + rows)[0], "stimulus")
    assert len(validation) == 1 and not validation & train


def test_the_finest_key_decides(tmp_path):
    some = recordings(2, 2)
    rows = [f"{each.path},wrong,{part}\n" for each, part in zip(some, ["train", "test", "test", "train"], strict=True)]
    made, _ = split(some, tmp_path, "path,subject,split\n" + "".join(rows))
    assert [each.path for each in made.stored.parts["test"]] == [some[1].path, some[2].path]


def test_names_match_in_any_letter_case_and_unicode_form(tmp_path):
    some = [dataclasses.replace(each, stimulus=each.stimulus.replace("e", "e\u0301")) for each in recordings(2, 2)]
    (tmp_path / "splits.csv").write_text("stimulus,split\nVIDÉO01,train\nvide\u0301o02,test\n", "utf-8")
    assert values(split(some, tmp_path)[0], "stimulus") == [{"vidéo01"}, {"vidéo01"}, {"vidéo02"}]


def test_copies_within_a_part_count_once_and_never_as_two_people(tmp_path):
    some, text = recordings(2, 2), "stimulus,split\nvideo01,train\nvideo02,test\n"
    made, notes = split([*some, dataclasses.replace(some[3], path="copy")], tmp_path, text)
    assert len(made.stored.parts["test"]) == 2 and "1 copy" in notes
    with pytest.raises(InputError, match="same gaze"):
        split([*some, dataclasses.replace(some[3], path="copy", subject="person01")], tmp_path, text)


def test_trials_cut_from_one_file(tmp_path):
    spans = {"a": (0, 1), "b": (1, 2.5), "c": (1.5, 3)}
    trials = [dataclasses.replace(each, stimulus=name).cut(*spans[name]) for each in recordings(2, 1) for name in spans]
    rows = "".join(f"{each.path},{each.stimulus},{'train' if each.stimulus == 'a' else 'test'}\n" for each in trials)
    made, notes = split(trials, tmp_path, "path,stimulus,split\n" + rows)
    assert len(made.stored.parts["test"]) == 4 and "optimistic" in notes
    write_table(tmp_path / "splits.csv", made.table.drop(columns="stimulus"))
    assert split(trials, tmp_path)[0].table.equals(made.table)


def test_a_span_that_holds_nothing_is_refused(tmp_path):
    path = recordings()[0].path
    with pytest.raises(InputError, match=r"line 3: .*in seconds"):
        split(recordings(), tmp_path, f"path,start,end,split\n{path},0,1,train\n{path},3000,6000,test\n")


def test_min_stimuli():
    made, _ = split(recordings()[:-1], min_stimuli=10)
    assert made.left_out["people_left_out"] == 1 and values(made, "subject") == [{"person01", "person02"}] * 3
    with pytest.raises(InputError, match=r"--inputs\.min-stimuli"):
        split(recordings(), min_stimuli=25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stimulus,split\nvideo01,train\n", "no recording is in the test part"),
        ("stimulus,split\nvideo01,test\n", "no recording is in the train part"),
        ("stimulus,split\nvideo01,train\nvideo02,tset\n", "line 3: split is 'tset'"),
        ("stimulus,split\nvideo01,train\nvideo01,test\n", "line 3: .*line 2 says train"),
        ("subject,split\nperson01,train\nperson02,test\n", "rather than by subject"),
        ("video,split\nvideo01,train\n", "Add one of: path, subject, stimulus"),
    ],
)
def test_bad_split_files(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"splits\.csv.*{message}"):
        split(recordings(), tmp_path, text)


def test_the_same_gaze_in_training_and_test_is_refused(tmp_path):
    some = recordings(2, 2)
    copied = [*some[:3], dataclasses.replace(some[3], samples=some[1].samples, origin="").cut(0, 2)]
    with pytest.raises(InputError, match=r"person02_video01.*person02_video02.*same gaze"):
        split(copied, tmp_path, "stimulus,split\nvideo01,train\nvideo02,test\n")
    rows = "".join(f"{each.path},0,2,train\n{each.path},1,3,test\n" for each in some)
    with pytest.raises(InputError, match="same gaze"):
        split(some, tmp_path, "path,start,end,split\n" + rows)
