import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crf import signals
from crf.signals.config import SignalConfig
from crf.signals.labels import with_labels
from crf.signals.reading import read_sequences
from qlayers import InputError

pytestmark = pytest.mark.usefixtures("in_tmp_path")
HALVES = np.arange(10) / 2
DATES = [f"2024-01-31 10:00:{second:04.1f}" for second in HALVES]


def labelled(text, times=None, *, rate=0, as_order=False, **labels):
    """Each row's label by its first letter, for the sequences p and q of ten rows. `o` is the background."""
    table = pd.DataFrame({"sequence": np.repeat(["p", "q"], 10), "a": range(20)})
    table = table if times is None else table.assign(time=[*times, *times])
    Path("marks.csv").write_bytes(text.encode())
    config, sources = SignalConfig(labels=labels, table={"rate": rate}), (Path("marks.csv"), None)
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        read, orders = with_labels(read_sequences(table, config), *sources[:: -1 if as_order else 1], config)
    return *spelt(read), orders, " ".join(str(each.message) for each in doubts)


def spelt(read):
    return ["".join([*read.names, "?"][label][0] for label in each.truth) for each in read.signals]


@pytest.mark.parametrize(
    ("text", "times", "settings"),
    [
        ("sequence,start,end,label\np,2,5,x\np,5,8,y\n", None, {}),
        ("sequence,start,end,label\np,5,7,y\np,2,4,x\n", None, {}),
        ("\ufeffMy marks\r\n\r\nID;Class;From;To\r\nP;x;2;5\r\n;;;\r\nP;y;5,0;8\r\n", None, {}),
        ("sequence,first_row,last_row,activity\np,2,4,x\np,5,7,y\n", HALVES, {}),
        ("sequence,start_sample,length,label\np,2,3,x\np,5,3,y\n", HALVES, {}),
        ("sequence,start,end,label\np,3,5,x\np,6,8,y\n", None, {"unit": "rows_from_1"}),
        ("sequence,start,end,label\np,2,5,x\np,5,8,y\n", HALVES / 10, {}),
        ("sequence,start,end,label\np,2,5,x\np,5,8,y\n", range(10), {}),
        ("sequence,start,end,label\np,1,2.5,x\np,2.5,4,y\n", HALVES, {}),
        ("sequence,start,end,label\np,1,2,x\np,2.5,3.5,y\n", HALVES, {}),
        ("sequence,start,end,label\np,0.9,2.2,x\np,2.3,3.8,y\n", HALVES, {}),
        ("sequence\tonset\tduration\ttrial_type\np\t1\t1.5\tx\np\t2.5\t1.5\ty\n", HALVES, {}),
        ("sequence,onset,offset,label\np,4,10,x\np,10,16,y\n", range(0, 20, 2), {}),
        ("sequence,Begin Time (s),End Time (s),label\np,1,2.5,x\np,2.5,4,y\n", None, {"rate": 2}),
        ("sequence,start,end,label\np,101,102.5,x\np,102.5,104,y\n", HALVES + 100, {}),
        ("sequence,start,end,label\np,1,2.5,x\np,2.5,4,y\n", DATES, {}),
        ("sequence,start,end,label\np,1,2.5,x\np,2.5,4,y\n", [date.replace(".", ",") for date in DATES], {}),
        ("sequence,start,end,label\np,0:00:01,0:00:02.5,x\np,0:00:02.5,0:00:04,y\n", DATES, {}),
        (f"sequence,start,end,label\np,{DATES[2]},{DATES[5]},x\np,{DATES[5]},2024-01-31T11:00:04+01:00,y\n", DATES, {}),
        (f"sequence,start,duration,label\np,{DATES[2]},1.5,x\np,{DATES[5]},1.5,y\n", DATES, {}),
        ("sequence,start,label\np,0,other\np,2,x\np,5,y\np,8,other\n", None, {}),
        ("sequence,end,label\np,2,other\np,5,x\np,8,y\np,10,other\n", None, {}),
        ("sequence,duration,label\np,2,other\np,3,x\np,3,y\n", None, {}),
        ("sequence,start,end,label,confidence,onset,duration\np,2,5,x,1,1,1.5\np,5,8,y,1,2.5,1.5\n", HALVES, {}),
        ("sequence,start,end,label,onset,duration\np,0,1,x,1,1.5\np,5,8,y,2.5,1.5\n", HALVES, {"unit": "time"}),
        ("sequence,starts,ends,labels\np,2,5,x\np,5,8,y\n", None, {}),
        ("sequence,start,end,label\np,2,6,x\np,5,8,y\n", None, {}),
    ],
)
@pytest.mark.parametrize("as_order", [False, True])
def test_the_same_intervals_in_every_form(text, times, settings, as_order):
    assert labelled(text, times, as_order=as_order, **settings) == ("ooxxxyyyoo", "?" * 10, {}, "")


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        ("p,2,4,x", {}, "ooxxoooooo"),
        ("p,2,4,x", {"end": "included"}, "ooxxxooooo"),
        ("p,2,4,x\np,5,7,y", {"end": "excluded"}, "ooxxoyyooo"),
        ("p,2,2,x\np,6,7,x", {}, "ooxoooxxoo"),
        ("p,1,4,x\np,5,10,y", {}, "xxxxyyyyyy"),
        ("p,2,4,x", {"background": "rest"}, "rrxxrrrrrr"),
        ("p,2,4,x", {"background": 0}, "00xx000000"),
        ("p,2,4,x", {"background": "Unknown"}, "??xx??????"),
        ("p,2,4,x", {"background": "?"}, "??xx??????"),
        ("p,6,8,x\np,5,10,?", {}, "ooooo?xx??"),
    ],
)
def test_ends_and_what_lies_outside(rows, settings, expected):
    assert labelled(f"sequence,start,end,label\n{rows}\n", **settings)[0] == expected


def test_a_row_with_only_a_name_means_no_events():
    assert labelled("sequence,start,end\np,2,4\nq,,\n")[:2] == ("ooeeoooooo", "o" * 10)


@pytest.mark.parametrize(
    ("rows", "expected", "doubt"),
    [
        ("p,2,4,x\np,7,13,y", "ooxxoooyyy", "cut 1 interval at the edge of the data: marks.csv, line 3"),
        ("p,2,4,x\np,20,30,y", "ooxxoooooo", "1 interval outside the data or between two rows: marks.csv, line 3"),
        ("p,2,4,x\nr,2,4,x", "ooxxoooooo", "no data matches 1 row of marks.csv: r"),
        ("p,2,4,x\np,4,6,x", "ooxxxxoooo", "joined 1 interval to the one before"),
        ("p,,4,x\np,4,,y", "xxxxyyyyyy", "a bound is empty in 2 intervals (marks.csv, line 2)"),
        ("p,0,1,x", "xooooooooo", "first tenth"),
    ],
)
def test_doubts_are_voiced(rows, expected, doubt):
    found, _, _, said = labelled(f"sequence,start,end,label\n{rows}\n")
    assert found == expected and doubt in said


@pytest.mark.parametrize(
    ("text", "times", "expected"),
    [
        ("sequence,start,end\np,1,3\n", HALVES, "could count rows or time"),
        ("sequence,start,end\np,1,3\n", DATES, "could count rows or time since"),
        ("sequence,start,end\np,1.5,3\n", None, "line 2: a bound is no whole number.*--table.rate"),
        ("sequence,start_s,end_s\np,1,3\n", None, "the data has no times"),
        ("sequence,start,end\np,1000,3000\n", HALVES, "line 2: the interval from 1000 to 3000 lies outside"),
        ("sequence,start,end\np,1000,3000\n", None, "goes from 0 to 10 in rows"),
        ("sequence,start,end\np,4,3\n", None, "line 2: the interval ends before"),
        ("sequence,start,end\np,1:30,2:00\n", HALVES, "line 2: start is '1:30'"),
        ("sequence,start,end\np,31/01/2024 10:00:01,31/01/2024 10:00:02\n", DATES, "dates such as 2024-01-31"),
        ("sequence,start,end,label\np,1,6,x\np,3,9,y\n", None, "line 3: this y overlaps the x of marks.csv, line 2"),
        ("sequence,start,end,label\np,1,6,x\np,3,4,y\n", None, "line 3: this y overlaps the x"),
        ("sequence,start,end,label\np,1,,x\np,,4,y\n", None, "line 2: a bound is empty"),
        ("sequence,start,end,onset,duration\np,2,6,1,1.5\n", HALVES, "other rows than onset and duration"),
        ("sequence,start,begin,end\np,1,1,3\n", None, "could each be an interval's start"),
        ("sequence,t0,t1,label\np,1,3,x\n", None, "need the columns start and end"),
        ("start,end,label\n1,3,x\n", None, "no column sequence or file"),
        ("sequence,start,end\nr,1,3\n", None, "no row's sequence names a sequence of the data, such as p"),
        ("p,1,3,x\np,3,5,y\n", None, "found no header"),
    ],
)
def test_bad_intervals_are_refused(text, times, expected):
    with pytest.raises(InputError, match=expected):
        labelled(text, times)


def test_an_order_file_may_have_boundaries_for_some_sequences():
    text = "sequence,label,start,end\np,x,0,4\np,y,4,10\nq,y,,\nq,x,,\n"
    assert labelled(text, as_order=True) == ("xxxxyyyyyy", "?" * 10, {"q": ["y", "x"]}, "")


@pytest.mark.parametrize("text", ["sequence,label,t0\np,x,0\np,y,4\n", "sequence,labels,starts\np,x y,0 4\n"])
def test_boundaries_that_cannot_be_read_are_not_lost_silently(text):
    _, _, orders, said = labelled(text, as_order=True)
    assert orders == {"p": ["x", "y"]} and "has columns that are not used" in said


def test_a_run_from_before_boundaries_were_used_resumes_on_its_orders():
    recordings("one.csv", "two.csv", "three.csv")
    Path("o.csv").write_text("file,label,end\n" + "".join(f"{n},x,80\n{n},y,200\n" for n in ("one", "two", "three")))
    small = {"encoder.levels": 0, "model.max_duration": 2, "training.steps": 1, "training.batch_frames": 256}
    before = signals.train(data="d", settings=small | {"labels.order": "o.csv", "labels.boundaries": False}, out="run")
    Path("run/config.toml").write_text(Path("run/config.toml").read_text().replace("boundaries = false\n", ""))
    Path("run/metrics.json").unlink()
    resumed = signals.train(out="run", resume=True)
    assert resumed.config.labels.boundaries and resumed.metrics["order_error"] == before.metrics["order_error"]


def test_each_table_counts_as_its_own_header_says():
    recordings("one.csv", "two.csv")
    Path("d/one_labels.csv").write_text("first_row,last_row,label\n20,59,x\n")
    Path("d/two_labels.csv").write_text("start_time,end_time,label\n10,30,x\n")
    config = SignalConfig(table={"rate": 2})
    read, _ = with_labels(read_sequences(Path("d"), config), Path("d"), None, config)
    assert spelt(read) == ["o" * 20 + "x" * 40 + "o" * 140] * 2


def recordings(*names):
    for number, name in enumerate(names):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"a": np.arange(200) + number}).to_csv(Path("d", name), index=False)


@pytest.mark.parametrize("pattern", ["d/{}_labels.csv", "d/{}.events.tsv", "d/labels/{}.csv", "marks/{}.txt"])
def test_a_table_beside_each_recording(pattern):
    recordings("ann/one.csv", "bob/one.csv", "quiet.csv", "unmarked.csv")
    for name, rows in {"ann/one": "1,0,30,x\n", "bob/one": "1,30,200,y\n", "quiet": ""}.items():
        (file := Path(pattern.format(name))).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("id,start,end,label\n" + rows)
    config = SignalConfig()
    read, _ = with_labels(read_sequences(Path("d"), config), Path(pattern.partition("/")[0]), None, config)
    assert spelt(read) == ["x" * 30 + "o" * 170, "o" * 30 + "y" * 170, "o" * 200, "?" * 200]


def test_check_says_what_was_assumed():
    recordings("one.csv", "two.csv", "three.csv")
    marks = pd.DataFrame({"file": ["one.csv", "two", "THREE"], "start": 50, "end": 90, "label": "x"})
    said = signals.check(data="d", settings={"labels.intervals": marks})
    assert "count rows from 0" in said and "ends are excluded" in said and "Ready to train" in said
    assert "480 of 600 rows, which get the label other" in said

    marks.to_csv("d/marks.csv", index=False)
    assert "The labels are the intervals in marks.csv" in signals.check(data="d")
    by_order = signals.check(data="d", settings={"labels.order": "d/marks.csv", "labels.boundaries": False})
    assert "Only the order of labels trains: 3 sequences" in by_order


def test_slivers_between_intervals_are_no_label():
    recordings("one.csv")
    Path("marks.csv").write_text("start,end,label\n0,100,x\n100,199,y\n")
    said = signals.check(data="d/one.csv", settings={"labels.intervals": "marks.csv"})
    assert "Labels: x, y\n" in said and "1 of 200 rows, whose label is unknown" in said


def test_one_recording_needs_no_name_in_its_orders():
    recordings("one.csv")
    said = signals.check(data="d/one.csv", settings={"labels.order": pd.DataFrame({"label": ["x", "y"]})})
    assert "Only the order of labels trains: 1 sequence" in said
