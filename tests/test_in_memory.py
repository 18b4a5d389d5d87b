"""Every task gives from memory what it gives from files, and prints nothing."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from crf import events, relevance, signals
from crf.events.simulator import simulate_events
from crf.relevance.simulator import simulate_challenge
from crf.signals.simulator import simulate_sequences
from qlayers import InputError, biometrics, gaze

pytestmark = [
    pytest.mark.usefixtures("in_tmp_path", "undrawn_plots"),
    pytest.mark.filterwarnings("ignore::qlayers.InputWarning"),
]

LINEAR = {"encoder.levels": 0, "model.kind": "softmax", "training.steps": 3, "training.evaluations": 1}
LINEAR |= {"training.crop": 64, "training.batch_frames": 256}
COLUMNS = {"columns.time_unit": "s", "columns.subject": "who", "columns.stimulus": "video", "columns.units": "pixels"}


@pytest.fixture(autouse=True)
def nothing_on_stdout(capsys):
    yield
    assert capsys.readouterr().out == ""


def saved(table, name):
    """The file, and what pandas reads from it."""
    table.to_csv(name, index=False, float_format="%.3f")
    return name, pd.read_csv(name)


def samples_of(recordings):
    tables = [gaze.to_frame(each).assign(who=each.subject, video=each.stimulus) for each in recordings]
    return pd.concat(tables, ignore_index=True)


def signal_table():
    read = simulate_sequences(6, seed=0)
    tables = [pd.DataFrame(e.values, columns=read.columns).assign(sequence=e.name, label=e.truth) for e in read.signals]
    return pd.concat(tables)


def assert_same_metrics(one, other):
    assert one | {"notes": None} == other | {"notes": None} and not one["simulated"]


def test_biometrics():
    file, frame = saved(samples_of(gaze.simulate(people=4, videos=3, seconds=6)), "gaze.csv")
    split_file, split = saved(pd.DataFrame({"stimulus": ["video01", "video02"], "split": ["train", "test"]}), "s.csv")
    recordings, settings = gaze.read(file, settings=COLUMNS), COLUMNS | {"network.filters": 4}
    run = biometrics.train(data=file, splits=split_file, settings=settings)
    for data in (frame, recordings, list(map(gaze.to_frame, recordings))):
        assert_same_metrics(run.metrics, biometrics.train(data=data, splits=split, settings=settings).metrics)
        assert_same_metrics(
            biometrics.evaluate(run, file, splits=split_file), biometrics.evaluate(run, data, splits=split)
        )
        assert_frame_equal(*(biometrics.predict(run, each).drop(columns="path") for each in (file, data)))
        assert biometrics.check(data=data, splits=split, settings=settings).endswith("Ready to train.")


def test_events():
    table = samples_of(simulate_events(4, 2, 100, seed=0).recordings).assign(video="film")
    file, frame = saved(table, "gaze.csv")
    reading = COLUMNS | {"columns.event": "event_simulator", "columns.units": "degrees"}
    run = events.train(data=file, settings=LINEAR | reading)
    for data in (frame, gaze.read(file, settings=reading, even=False)):
        assert_same_metrics(run.metrics, events.train(data=data, settings=LINEAR | reading).metrics)
        assert_frame_equal(*(events.apply(run, each).drop(columns="path") for each in (file, data)))


def test_signals():
    file, frame = saved(signal_table(), "signal.csv")
    parts = pd.DataFrame({"sequence": frame["sequence"].unique(), "split": ["train", "test"] * 3})
    split_file, split = saved(parts, "split.csv")
    run = signals.train(data=file, splits=split_file, settings=LINEAR)
    assert_same_metrics(run.metrics, signals.train(data=frame, splits=split, settings=LINEAR).metrics)
    assert_frame_equal(signals.apply(run, file), signals.apply(run, frame.set_index("sequence")))


def test_relevance():
    file, frame = saved(simulate_challenge(8, seed=0), "titles.csv")
    fold_file, folds = saved(pd.DataFrame({"assgNo": range(1, 9), "fold": [1, 2] * 4}), "folds.csv")
    run = relevance.train("HMM", file, splits=fold_file)
    assert_same_metrics(run.metrics, relevance.train("HMM", frame, splits=folds).metrics)
    assert_frame_equal(relevance.apply(run, file), relevance.apply(run, frame))


def test_orders_may_be_a_frame():
    frame = signal_table()
    file, orders = saved(pd.DataFrame({"sequence": frame["sequence"].unique(), "labels": "0 1 2"}), "orders.csv")
    from_file, from_frame = (signals.check(data=frame, settings={"labels.order": each}) for each in (file, orders))
    assert from_file == from_frame and "Only the order of labels trains: 6 sequences." in from_frame


def test_a_manifest_may_be_a_frame():
    for number, each in enumerate(gaze.simulate(people=2, videos=1, seconds=2)):
        saved(gaze.to_frame(each), f"{number}.csv")
    manifest = pd.DataFrame({"path": ["0.csv", "1.csv"], "subject": ["007", "NA"], "end": [1, None]})
    first, second = gaze.read(manifest, settings={"columns.time_unit": "s"})
    assert (first.subject, second.subject, len(first.samples)) == ("007", "NA", 30)


def test_a_split_whose_names_pandas_made_numbers_finds_them():
    some = [dataclasses.replace(e, stimulus="0" + e.stimulus[-2:]) for e in gaze.simulate(people=2, videos=2)]
    split = pd.DataFrame({"stimulus": [1, 2], "split": ["train", "test"]})
    assert "2 train, 2 validation, 2 test" in biometrics.check(data=some, splits=split)


def test_recordings_without_names_are_not_taken_for_one_file():
    rng = np.random.default_rng(0)
    unnamed = [gaze.from_arrays(*rng.normal(size=(2, 300)), rate=30, subject=who) for who in "aabb"]
    assert "Split by recording" in biometrics.check(data=unnamed)


def test_a_run_from_memory_resumes_only_on_its_data():
    frame = signal_table()
    run = signals.train(data=frame, settings=LINEAR, out="run")
    Path("run/metrics.json").unlink()
    with pytest.raises(InputError, match="had its data from memory"):
        signals.train(out="run", resume=True)
    with pytest.raises(InputError, match="the data is not the one"):
        signals.train(data=frame.assign(ax=1 - frame["ax"]), out="run", resume=True)
    assert signals.train(data=frame, out="run", resume=True).metrics == run.metrics


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            lambda rows: rows.assign(ax=rows["ax"].mask(np.arange(len(rows)) == 3, np.inf)),
            "DataFrame, row 3: ax is inf",
        ),
        (lambda rows: rows.assign(ax="fast"), "DataFrame, row 0: ax is 'fast', not a number"),
        (lambda rows: rows.assign(sequence=None), "DataFrame, row 0: sequence is empty"),
        (lambda rows: rows.rename(columns={"ay": "ax"}), "two columns are named ax"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows.to_numpy(), "needs a path or a DataFrame, not a ndarray"),
    ],
)
def test_a_bad_frame_is_refused(change, expected):
    with pytest.raises(InputError, match=expected):
        signals.check(data=change(signal_table()))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([], "nothing to read"),
        (np.zeros((9, 2)), "not a ndarray"),
        (pd.DataFrame({"time": [0, 1], "x": 1.0, "y": 1.0}), "--columns.time-unit"),
        (gaze.Recording(np.zeros((9, 3)), ("x", "y"), 30, "mine", "a"), "mine: .* a column for each channel"),
        (gaze.Recording(np.full((9, 2), np.inf), ("x", "y"), 30, "mine", "a"), "mine: some samples are not finite"),
        (gaze.Recording(np.full((9, 2), np.nan), ("x", "y"), 30, "mine", "a"), "mine: every sample"),
    ],
)
def test_bad_gaze_is_refused(data, expected):
    with pytest.raises(InputError, match=expected):
        biometrics.check(data=data)
