import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from crf import signals
from crf.cli import apply_scrf, train_scrf
from crf.signals.columns import read_label_table
from crf.signals.config import SignalConfig
from crf.signals.orders import orders_in
from crf.signals.reading import read_sequences
from qlayers import InputError
from qlayers.runs.planning import plan_job

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SMALL = {"encoder.width": 8, "model.max_duration": 6, "training.batch_frames": 512}
LEVELS = {"007": (2, 0), "=up": (0, 2), "<b>": (-2, -2)}


def strokes(count, seed, repeats=False):
    """Each segment has its label's level, and the pen presses harder in its first row."""
    rng, rows, orders = np.random.default_rng(seed), [], []
    for number in range(count):
        order = np.array(list(LEVELS))[np.cumsum(rng.integers(not repeats, 3, 3)) % 3]
        for label in order:
            orders.append((f"0{number}", label))
            for row in range(rng.integers(6, 11)):
                rows.append((f"0{number}", *rng.normal([*LEVELS[label], 3 * (row == 0)], 0.4), label, row == 0))
    table = pd.DataFrame(rows, columns=["sequence", "dx", "dy", "force", "label", "first"])
    return table.drop(columns="first"), pd.DataFrame(orders, columns=["sequence", "label"]), table["first"]


def saved(table, name="table.csv"):
    table.to_csv(name, index=False)
    return str(name)


@pytest.fixture(scope="module")
def weak_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weak")
    table, orders, _ = strokes(60, 0, repeats=True)
    orders = pd.concat([orders, *[orders[orders["sequence"] == "07"]] * 12])
    settings = SMALL | {"labels.order": saved(orders, folder / "orders.csv"), "features.max": "Force"}
    return signals.train(
        data=saved(table.drop(columns="label"), folder / "t.csv"), settings=settings, out=folder / "run"
    )


def test_orders_alone_teach_boundaries_and_repeated_labels(weak_run):
    assert weak_run.metrics["unfit_sequences"] == ["07"] and "1 sequence cannot fit" in weak_run.report.read_text()
    assert weak_run.metrics["order_error"] < 0.1 and weak_run.model.front.reductions == ["mean", "mean", "max"]
    table, orders, _ = strokes(8, 1, repeats=True)
    assert (signals.apply(weak_run, saved(table), per_sample=True)["label"] == table["label"]).mean() > 0.85
    assert signals.apply(weak_run, "table.csv")["label"].tolist() == orders["label"].tolist()


def test_aligning_follows_the_given_order_and_names_what_cannot_fit(weak_run, capsys, refusal):
    table, _, _ = strokes(3, 2)
    Path("orders.csv").write_text(f"sequence,labels\n00,<b> 007 007 =up <b>\n01,{'007 ' * 40}\n")
    arguments = ["--model", str(weak_run.path), "--data", saved(table), "--order", "orders.csv", "--out", "o.csv"]
    apply_scrf(arguments)
    said, found = capsys.readouterr().err, pd.read_csv("o.csv", dtype={"sequence": str})
    assert "without an order: 02" in said and "(more labels than rows). Left out: 01" in said
    assert found["label"].tolist() == ["<b>", "007", "007", "'=up", "<b>"] and set(found["sequence"]) == {"00"}
    assert [*found["start"], (table["sequence"] == "00").sum()] == [0, *found["end"]]
    Path("orders.csv").write_text("sequence,label\n00,down\n")
    assert "no label down, as in sequence 00" in refusal(apply_scrf, *arguments)
    saved(table.drop(columns="dy"))
    assert "needs the column dy" in refusal(apply_scrf, *arguments)


def test_labels_with_gaps_train_in_folds_and_a_resumed_run_is_the_same(refusal):
    table, _, _ = strokes(20, 3)
    table["time"] = 1.76e9 + table.groupby("sequence").cumcount() / 4
    table["subject"] = table["sequence"].str[-1]
    gappy = table.assign(label=table["label"].where(np.random.default_rng(0).random(len(table)) < 0.3))
    gappy.loc[::17, "dx"] = np.nan
    flags = [f"--{name}={value}" for name, value in (SMALL | {"split.folds": 2, "training.steps": 200}).items()]
    train_scrf(["--data", saved(gappy), "--out", "run", *flags])
    run = signals.load("run")
    assert min(run.metrics["f1"].values()) > 0.9 and sum(run.metrics["samples"].values()) == gappy["label"].count()
    assert pd.read_csv("run/split.csv").groupby("subject")["fold"].nunique().max() == 1
    assert "<b>" not in run.report.read_text() and set(run.predictions["label"]) == set(LEVELS)

    assert set(run.predictions) >= {"sequence", "start", "end", "label", "confidence", "onset", "duration"}

    empty = table[:3].assign(sequence="lost", dx=np.nan, dy=np.nan, force=np.nan)
    with pytest.warns(UserWarning, match="without any value: lost"):
        signals.apply(run, saved(pd.concat([table, empty]).assign(remark="text").iloc[:, ::-1], "new.csv"), out="o.csv")
    found = pd.read_csv("o.csv", dtype={"label": str}).replace("'=up", "=up")
    assert_array_equal(
        found[["onset", "duration"]].T, [1.76e9 + found["start"] / 4, (found["end"] - found["start"]) / 4]
    )
    assert (np.repeat(found["label"], found["end"] - found["start"]).to_numpy() == table["label"]).mean() > 0.95

    Path("run/metrics.json").unlink()
    train_scrf(["--resume", "--out", "run"])
    assert signals.load("run").metrics["f1"] == run.metrics["f1"]
    saved(table)
    assert "not the one that this run was started on" in refusal(train_scrf, "--resume", "--out", "run")


CLEAN = "sequence,a,b,label\n01,0.5,1,1\nNA,2,3,x\n01,,4,\n01,1.5,5,2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy strokes\r\n\r\n"
        + CLEAN.replace("sequence", " ID ").replace("label", "Label").replace("\n", "\r\n\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",1\n", ",1.0\n").replace(",2\n", ",2.0\n").replace(",4,", ",4,NA").replace(",,", ",NaN,"),
        "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_people_save_it(text):
    Path("t.csv").write_bytes(text.encode())
    (one, other), columns, names, _ = read_sequences(Path("t.csv"), SignalConfig())
    assert (one.name, other.name, columns, names) == ("01", "NA", ("a", "b"), ("1", "2", "x"))
    assert_array_equal(one.values, [[0.5, 1], [np.nan, 4], [1.5, 5]])
    assert one.truth.tolist() == [0, -1, 1]


def test_one_row_without_a_label_is_not_rounded_away():
    table, _, _ = strokes(40, seed=0)
    table.loc[0, "label"] = None
    assert f"in {len(table) - 1:,} of their {len(table):,} rows" in signals.check(data=saved(table))


def test_orders_by_row_and_by_sequence_are_the_same():
    def read_orders(name):
        return orders_in(read_label_table(Path(name), SignalConfig(), kind="a table of orders"), SignalConfig())

    Path("long.csv").write_text("sequence,label\na,x\nb,y\na,x\na,z\n")
    Path("wide.csv").write_text("ID;Labels\na;x, x  z\nb;y\n")
    for name in ("long.csv", "wide.csv"):
        assert read_orders(name) == {"a": ["x", "x", "z"], "b": ["y"]}
    Path("wide.csv").write_text("sequence,label\na,x x z\nb,y\n")
    with pytest.raises(InputError, match="name the column labels"):
        read_orders("wide.csv")


def test_dates_are_unix_seconds_and_a_row_does_not_last_through_a_pause():
    times = ["00:00:01", "00:00:01.5", "00:00:02", "01:00:00"]
    Path("t.csv").write_text("id,time,a,label\n" + "".join(f"s,1970-01-01 {time},1,na\n" for time in times))
    (signal,), _, names, _ = read_sequences(Path("t.csv"), SignalConfig())
    assert (signal.offsets.tolist(), names) == ([1.5, 2, 2.5, 3600.5], ("na",))


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (CLEAN.replace(",3,", ",fast,"), [], "line 3: b is 'fast', not a number"),
        (CLEAN.replace("sequence", "trial"), [], "no column sequence"),
        (CLEAN.replace(",b,", ",time,").replace(",5,", ",2,"), [], "line 5: time falls from 4 to 2 in sequence 01"),
        (CLEAN.replace(",b,", ",subject,"), [], "line 4: sequence 01 has two subjects"),
        (CLEAN.replace("\nNA,", "\n,"), [], "line 3: sequence is empty"),
        (CLEAN, ["--features.max", "c"], "--features.max: there is no feature c"),
        (CLEAN, ["--table.features", "a,c"], "needs the column c"),
        (CLEAN, ["--table.time", "t"], "no column t."),
        (CLEAN, ["--table.label", "lable", "--labels.order", "o.csv"], "no column lable."),
        (CLEAN.replace("sequence,a", "id,seq"), [], "seq and id could each name"),
        (CLEAN.replace(",b,", ",A,"), [], "differ only in letter case"),
        (CLEAN.replace(",b,", ",time,").replace(",5,", ",noon,"), [], "remove the column to do without"),
        (CLEAN, ["--table.ignore", "label"], "no sequence has labels"),
        (CLEAN, ["--labels.order", "o.csv", "--model.kind", "chain"], "only semi-markov"),
        (CLEAN, ["--labels.order", "o.csv", "--model.long-segments=0", "--model.max-duration=2"], "more rows than"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(refusal, text, flags, expected):
    Path("t.csv").write_text(text)
    Path("o.csv").write_text("sequence,labels\n01,x\nNA,x y\n")
    assert expected in refusal(train_scrf, "--config", "signal", "--data", "t.csv", "--out", "run", *flags)
    assert not Path("run").exists()


def test_a_config_that_only_describes_the_table_extends_the_recipe(capsys, refusal, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    saved(strokes(6, 4)[0].rename(columns={"sequence": "stroke"}))
    Path("mine.toml").write_text('[table]\nsequence = "stroke"\n')
    train_scrf(["--config", "~/mine.toml", "--data", "table.csv", "--check"])
    assert "Features: dx, dy, force" in capsys.readouterr().out
    plan = functools.partial(plan_job, SignalConfig, data=None, splits=None, settings=None)
    mine, usual = plan("mine.toml").config, plan("signal").config
    assert mine.training == usual.training != SignalConfig().training
    Path("mine.toml").write_text('task = "signals"\n')
    assert "Did you mean signal?" in refusal(train_scrf, "--config", "mine.toml")


def test_one_long_sequence_is_split_by_time_and_a_split_file_is_followed():
    table, _, _ = strokes(6, 4)
    assert "split by time" in signals.check(data=saved(table.assign(sequence="all")))
    assert "Split by subject" in signals.check(data=saved(table.assign(subject=table["sequence"].replace("00", ""))))
    Path("splits.csv").write_text("sequence,split\n00,train\n01,train\n02,validation\n03,test\n")
    said = signals.check(data=saved(table), splits="splits.csv")
    assert "2 train, 1 validation, 1 test" in said and "Left out 2 sequences" in said
