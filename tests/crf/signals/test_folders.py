import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from crf import signals
from crf.cli import apply_scrf, train_scrf
from crf.signals.config import SignalConfig
from crf.signals.reading import read_sequences
from crf.sniffing import task_of_data
from qlayers import InputError

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ONE = "a,b,label\n1,2,x\n3,4,y\n"


def write(files):
    for name, text in files.items():
        (file := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())


def read(source="d", **table):
    return read_sequences(Path(source), SignalConfig(table=table))


def names_in(source="d"):
    return [each.name for each in read(source).signals]


def test_a_folder_as_people_keep_it():
    write(
        {
            "d/mon.csv": ONE,
            "d/ann/tue.v2.TSV": "Label\tB\tA\nz\t6\t5\n",
            "d/ann/wed.csv.gz": gzip.compress(b"Subject 3, on Wednesday\r\n\r\nb;a\r\n8,5;7\r\n\r\n10;9\r\n"),
            "d/README.txt": "The label is in the column label.\n",
            "d/photo.png": b"\x89PNG\0",
            "d/._mon.csv": b"\0\5",
            "d/.ipynb_checkpoints/mon-checkpoint.csv": ONE,
            "d/splits.csv": "sequence,split\nmon,train\n",
            "d/orders.csv": "sequence,labels\nmon,x y\n",
            "d/marks.csv": "file,start,end,label,comment\nmon,0,1,x,fine\n",
            "d/rows.csv": "sequence,row,label,confidence,onset\nmon,0,x,0.5,0\n",
            "d/run/config.toml": "",
            "d/run/split.csv": "",
            "d/run/history.csv": "a,loss\n1,2\n",
        }
    )
    (tuesday, wednesday, monday), columns, names, timed = read()
    assert [tuesday.name, wednesday.name, monday.name] == ["ann/tue.v2", "ann/wed", "mon"]
    assert (sorted(map(str.casefold, columns)), names, timed) == (["a", "b"], ("x", "y", "z"), False)
    values = np.concatenate([monday.values, tuesday.values, wednesday.values])
    assert_array_equal(values[:, np.argsort(columns)], [[1, 2], [3, 4], [5, 6], [7, 8.5], [9, 10]])
    assert [each.truth.tolist() for each in (monday, tuesday, wednesday)] == [[0, 1], [2], [-1, -1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("people\nsubject,age\nann,31\n", "no column such as a: more.csv"),
        ("1,2\n3,4\n", "no column such as a: more.csv"),
        ("", "no column such as a: more.csv"),
        ("a,b,label\n", "1 file without rows: more.csv"),
        ("a,b,c\n1,2,3\n", "columns that most files lack: c"),
        ("a,b,time\n1,2,3\n", "time is missing from one.csv, two.csv"),
    ],
)
def test_what_is_passed_over_is_named(text, expected):
    write({"d/one.csv": ONE, "d/two.csv": ONE, "d/more.csv": text})
    with pytest.warns(UserWarning, match=expected):
        found = read()
    assert (found.columns, found.timed, found.signals[-1].onsets.tolist()) == (("a", "b"), False, [0, 1])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"d/one.csv": ONE, "d/two.csv": "a,label\n1,x\n"}, "two.csv: there is no column b, which other files have"),
        ({"d/one.csv": ONE, "d/two.csv": ONE.replace("4", "high")}, "two.csv, line 3: b is 'high'"),
        ({"d/one.csv": ONE, "d/one.tsv": ONE}, "one.tsv: this and one.csv would give their sequences one name"),
        ({"d/one.csv": "1,2\n3,4\n"}, "no file has a header"),
        ({"d/one.wav": b"RIFF"}, "found no tables"),
        ({"d/one.csv": "a,b\n1,\n", "d/two.csv": "a,b\n2,\n"}, "the column b has no numbers"),
    ],
)
def test_a_bad_folder_is_refused(files, expected):
    write(files)
    with pytest.raises(InputError, match=expected):
        read()


def test_a_channel_may_be_empty_in_one_file():
    write({"d/one.csv": ONE, "d/two.csv": "a,b,label\n5,,x\n"})
    assert_array_equal(read().signals[1].values, [[5, np.nan]])


def test_own_sequence_names_are_kept_unless_files_share_them():
    write({"d/one.csv": "seq_id,a\np,1\nq,2\n", "d/two.csv": "a\n3\n"})
    assert names_in() == ["p", "q", "two"]
    write({"d/two.csv": "a,Sequence\n3,p\n"})
    assert names_in() == ["one/p", "one/q", "two/p"]


@pytest.mark.parametrize(
    "text",
    [
        "ecg\n" + "".join(f"{row}.5\n" for row in range(12)),
        "Lead II, at rest\n\necg\n" + "".join(f"{row},5\n" for row in range(12)),
        "ecg,label\n" + "".join(f"{row}.5,x\n" for row in range(12)),
        "id,ecg\n" + "".join(f"{row},{row}.5\n" for row in range(12)),
        ",ecg\n" + "".join(f"{row},{row}.5\n" for row in range(12)),
    ],
)
def test_a_table_without_a_sequence_column_is_one_sequence(text):
    write({"night.csv": text})
    (signal,), columns, _, _ = read("night.csv")
    assert (signal.name, columns, signal.values[:, 0].tolist()) == ("night", ("ecg",), [e + 0.5 for e in range(12)])


def test_times_under_another_name_do_not_become_a_feature_unnoticed():
    write({"t.csv": ONE.replace("a,", "Time (s),", 1)})
    with pytest.warns(UserWarning, match=r"Time \(s\) is taken for a feature"):
        read("t.csv")
    assert read("t.csv", time="time (s)").signals[0].onsets.tolist() == [1, 3]


def test_a_rate_gives_times():
    write({"t.csv": ONE})
    (signal,), _, _, timed = read("t.csv", rate=4)
    assert (timed, signal.onsets.tolist(), signal.offsets.tolist()) == (True, [0, 0.25], [0.25, 0.5])


@pytest.mark.parametrize(
    "splits",
    [
        "sequence,split\nann/one,train\nbob/one,train\nbob/007,test\n",
        "File;Split\nANN\\one.csv;train\n./bob/one.csv;train\n007.csv;test\n",
        "path,split\n/home/me/d/ann/one.csv,train\nd/bob/one.csv,train\n7,test\n",
        "subject,recording,split\nann,one,train\nbob,one,train\nbob,007,test\n",
    ],
)
def test_splits_name_files_in_any_way(splits):
    write({f"d/{name}.csv": ONE.replace("1", str(n)) for n, name in enumerate(["ann/one", "bob/one", "bob/007"])})
    write({"d/parts.csv": splits})
    said = signals.check(data="d", splits="d/parts.csv")
    assert "1 train, 1 validation, 1 test" in said and "Warning" not in said and "Left out" not in said


def test_a_name_in_the_splits_must_fit_one_file():
    write({"d/ann/one.csv": ONE, "d/bob/one.csv": ONE, "s.csv": "file,split\none.csv,train\n"})
    with pytest.raises(InputError, match=r"line 2: the row fits several files \(ann/one.csv, bob/one.csv\)"):
        signals.check(data="d", splits="s.csv")


@pytest.mark.parametrize(
    ("header", "task"),
    [
        ("time,acc_x,acc_y,acc_z", "signal"),
        ("time,ax,ay,az", "signal"),
        ("time,lead_i,lead_ii,lead_iii", "signal"),
        ("time,x,y,size", "events"),
        ("time,GazeLeft,GazeRight,pupil", "events"),
    ],
)
def test_the_task_suits_the_columns(header, task):
    write({"d/one.csv": f"{header},label\n0,1,2,3,x\n1,1,2,3,y\n", "d/labels.csv": "file,start,end\none,0,1\n"})
    assert task_of_data(Path("d")) == task
    assert (task_of_data(Path("d/one.csv")) == "signal") == (task == "signal")


def test_from_a_folder_with_marked_events_to_segments_and_back(capsys):
    rng, marks = np.random.default_rng(0), ["file,onset,duration,label"]
    Path("d/night").mkdir(parents=True)
    for number in range(6):
        level, first = rng.normal(0, 0.2, 60), 10 + 3 * number
        level[first : first + 12] += 3
        pd.DataFrame({"time": np.arange(60) / 4, "level": level}).to_csv(f"d/night/{number}.csv", index=False)
        marks.append(f"{number}.csv,{first / 4},3,burst")
    write({"d/marks.csv": "\n".join(marks) + "\n"})
    small = ["--encoder.levels=0", "--model.max-duration=4", "--training.steps=60", "--training.batch-frames=256"]
    train_scrf(["--data", "d", "--out", "d/run", "--training.learning-rate=0.1", *small])
    scores = signals.load("d/run").metrics["f1"]
    assert set(scores) == {"burst", "other"} and min(scores.values()) > 0.9

    for _ in range(2):  # the second time, the result lies among the recordings
        apply_scrf(["--model", "d/run", "--data", "d", "--out", "d/segments.csv"])
    found = pd.read_csv("d/segments.csv")
    bursts = found.query("label == 'burst'")
    assert bursts["sequence"].tolist() == [f"night/{number}" for number in range(6)]
    assert np.abs(bursts["start"] - np.arange(10, 28, 3)).max() <= 1
    said = signals.check(data="d", settings={"labels.intervals": "d/segments.csv"})
    assert "in 360 of their 360 rows" in said and "Outside all" not in said and "Warning" not in said

    Path("d/run/metrics.json").unlink()
    train_scrf(["--resume", "--out", "d/run"])
    assert signals.load("d/run").metrics["f1"] == scores

    capsys.readouterr()
    some = ["--model", "d/run", "--data", "d/night/1.csv", "d/night/2.csv"]
    apply_scrf([*some, "--order", "d/segments.csv", "--out", "o.csv"])
    assert "segments.csv has boundaries" in capsys.readouterr().err
    assert pd.read_csv("o.csv")["sequence"].tolist() == [1, 1, 1, 2, 2, 2]
    with pytest.raises(InputError, match="one of the recordings"):
        signals.apply("d/run", "d", out="d/night/1.csv", overwrite=True)
