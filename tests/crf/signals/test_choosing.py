"""What the recipe chooses from labels by row, and what it leaves as the user set it. All tables are simulated."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from crf import signals
from crf.segmenting.baseline import baseline
from crf.segmenting.batches import Batches
from crf.segmenting.config import SegmentTrainingConfig
from crf.segmenting.evaluation import shortfall
from crf.segmenting.sequences import durations_by_label, evenly_sampled, folded
from crf.signals import search
from crf.signals.config import FeaturesConfig, SignalConfig
from crf.signals.scales import ScalesFront
from crf.signals.zscores import TableFront
from qlayers import InputError
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]
RNG = np.random.default_rng(0)


def table(rows, sequences=6, segments=6):
    """Two labels in turn, of which one is noisier, and each lasts exactly so many rows."""
    labels = np.tile(np.repeat(np.resize(["calm", "rough"], segments), rows), sequences)
    values = RNG.normal(size=len(labels)) * np.where(labels == "rough", 3, 1)
    return pd.DataFrame({"sequence": np.repeat(range(sequences), rows * segments), "x": values, "label": labels})


def choices(data, **settings):
    """The context in rows, and the flags that `check` shows."""
    (line,) = re.findall("First choices.*", signals.check(data=data, settings=settings))
    context = int(re.search("context of ([0-9,]+) rows", line)[1].replace(",", ""))
    return context, dict(re.findall(r"--(\S+) (\S+?)\.?(?= |$)", line))


@pytest.mark.parametrize("rows", [3, 30, 300, 3000])
def test_the_context_spans_a_segment_and_frames_stay_short_beside_it(rows):
    context, flags = choices(table(rows, segments=6 + 1000 // rows))
    assert rows <= context <= 5 * rows and int(flags["features.stride"]) <= max(1, rows / 20)


def test_more_data_gets_more_training():
    few, many = (choices(table(10, sequences, 80))[1] for sequences in (6, 200))
    frames = [int(own["training.steps"]) * int(own["training.batch-frames"]) for own in (few, many)]
    assert frames[1] > 4 * frames[0]


def test_few_labels_get_noise_but_no_more_than_a_smooth_column_has():
    few, many = table(30), table(300)
    smooth = few.assign(wave=np.sin(np.arange(len(few)) / 50))  # steps of about 0.02 deviations
    noises = [float(choices(each)[1]["features.noise"]) for each in (few, smooth, many)]
    assert noises[0] >= 0.3 and 0.01 <= noises[1] <= 0.03 and noises[2] == 0
    assert [choices(each)[1]["features.scaling"] for each in (few, smooth, many)] == ["zscore", *["multiscale"] * 2]


def test_a_setting_of_the_user_is_kept_and_keeps_counting_in_rows():
    Path("mine.toml").write_text('extends = "signal"\n[model]\nmax_duration = 5\n')
    said = signals.check("mine.toml", table(300), settings={"features.noise": 0.3, "training.epochs": 2})
    assert (
        not re.search("max-duration|features.noise|training.steps|features.stride", said) and "encoder.levels" in said
    )
    assert choices(table(300), **{"encoder.levels": 1, "encoder.depth": 2})[0] == 3


def test_a_small_rough_table_keeps_a_stride_that_it_would_not_have_chosen():
    assert choices(table(30), **{"features.stride": 2})[1]["features.scaling"] == "multiscale"


def test_a_value_that_its_own_file_leaves_to_the_data_is_pointed_out():
    recipe = find_recipe(SignalConfig, "signal").read_text()
    Path("copy.toml").write_text(recipe.replace("steps = 400", "steps = 77"))
    assert "choose lists training.steps" in signals.check("copy.toml", table(30))
    assert "choose lists" not in signals.check(data=table(30), settings={"training.steps": 77})


def test_a_mistyped_label_changes_no_choice():
    clean = table(300)
    slipped = clean.assign(label=clean["label"].mask(clean.index.isin([450, 2250]), "Rough"))
    assert choices(slipped)[1]["features.stride"] == choices(clean)[1]["features.stride"] == "8"


def test_a_frame_keeps_the_label_of_any_of_its_rows():
    truth = np.array([0, -1, -1, -1, 0, 1, -1, 0, -1, -1, -1, -1, 1])
    assert folded(evenly_sampled({}, np.zeros((13, 1)), truth), 4).frame_labels().tolist() == [0, 1, -1, 1]


def test_an_order_of_labels_and_a_linear_model_keep_the_recipes_values():
    orders = pd.DataFrame({"sequence": range(6), "labels": "calm rough calm rough calm rough"})
    for settings in ({"labels.order": orders}, {"training.order_only_frames": 64}, {"encoder.levels": 0}):
        assert "No setting is chosen" in signals.check(data=table(30), settings=settings)
    assert "hoice" not in signals.check(data=table(30), settings={"choose": ""})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"features.scaling": "zscore", "features.stride": 2}, "needs --features.scaling"),
        ({"features.scaling": "changes", "features.max": "x"}, "of a column's level"),
        ({"choose": "encoder.width"}, "cannot be chosen"),
    ],
)
def test_settings_that_do_not_fit_each_other_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        signals.check(data=table(30), settings=settings)


def test_a_run_in_frames_of_several_rows_answers_by_row_beside_its_baseline():
    data = table(100, 12, 4).iloc[:-3]  # the last frame is not full
    run = signals.train(data=data, settings={"training.steps": 40, "encoder.width": 8}, out="run")
    assert run.metrics["chosen"]["features.stride"] == 4 and run.history["step"].max() == 40
    assert min(run.metrics["f1"].values()) > 0.9 and min(run.metrics["baseline"]["f1"].values()) > 0.9
    assert "boosted trees" in run.report.read_text("utf-8")
    rows = signals.apply("run", data, per_sample=True)
    assert (rows["label"].to_numpy() == data["label"].to_numpy()).mean() > 0.9

    orders = pd.DataFrame({"sequence": [11, 0], "labels": ["calm rough calm rough", "calm rough " * 60]})
    with pytest.warns(UserWarning, match="more labels than rows, in frames of 4"):
        aligned = signals.apply("run", data[data["sequence"].isin([0, 11])], order=orders)
    assert_allclose(aligned["end"], [100, 200, 300, 397], atol=16)
    assert aligned["end"].iloc[-1] == 397

    stored = json.loads(Path("run/model.json").read_text())
    Path("run/model.json").write_text(json.dumps(stored | {"chosen": {"encoder.levels": 99}}))
    with pytest.raises(InputError, match=r"model\.json"):
        signals.load("run")


@pytest.mark.parametrize(
    ("gains", "validates", "scaling", "is_short"),
    [
        ({}, True, "multiscale", False),
        ({"changes": 0.001}, True, "multiscale", False),
        ({"changes": 0.1}, True, "changes", False),
        ({"changes": 0.1, "long": -0.3}, True, "changes", True),
        ({"changes": 0.1, "long": -0.3}, False, "changes", False),
    ],
)
def test_validation_changes_a_choice_only_for_a_clear_gain(monkeypatch, gains, validates, scaling, is_short):
    """Training is left out: a model here is its settings, and its score is looked up."""
    own = [
        evenly_sampled({"sequence": "a"}, RNG.normal(size=(20_000, 1)), np.arange(20_000) // 50 % 2) for _ in range(9)
    ]
    model_type, trained = dataclasses.make_dataclass("Model", ["chosen"]), []

    def fit(training, *_):
        trained.append(len(training))
        return model_type({}), pd.DataFrame()

    def score(_, model, __):
        is_long = model.chosen["training.steps"] > 2000
        return 0.5 + gains.get(model.chosen["features.scaling"], 0) + is_long * gains.get("long", 0)

    monkeypatch.setattr(search, "fit_segmenter", fit)
    monkeypatch.setattr(search.TableFit, "_score", score)
    config = resolve_config(SignalConfig, find_recipe(SignalConfig, "signal"), {})
    fitter = search.TableFit(lambda *_, **__: None, "ab", config, Fitting(Path("fit"), ""))
    model, _ = fitter(own[:8], own[8:] if validates else [])
    assert model.chosen["features.scaling"] == scaling and (model.chosen["training.steps"] < 2000) == is_short
    assert trained[0] == (8 if validates else 7) and trained[-1] == 8


@pytest.mark.parametrize("stride", [1, 4])
def test_the_changes_are_differences_of_means_in_any_units(stride):
    values = RNG.normal(size=(64, 2)).cumsum(0)
    config = FeaturesConfig(scaling="multiscale", stride=stride)

    def features(values):
        front = ScalesFront.fit([signal := evenly_sampled({}, values)], "ab", (), config)
        return front, front.features(folded(signal, stride).values[None])[0]

    front, found = features(values)
    for octave, width in enumerate([1, 2, 4, 8, 16]):
        changes = np.array([values[t : t + width, 0].mean() - values[t - width : t, 0].mean() for t in range(16, 48)])
        means = changes.reshape(-1, stride).mean(1) / front.deviation[0] / front.changes[octave][0]
        assert_allclose(
            found[16 // stride : 48 // stride, 2 + 4 * octave], np.sign(means) * np.log1p(abs(means)), atol=1e-4
        )
    assert_allclose(features(values * [1e-9, 1e6] + [0, 1e12])[1], found, atol=1e-3)


def test_gaps_wild_values_and_idle_columns_leave_the_features_finite_and_the_rest_unchanged():
    clean = np.column_stack([RNG.normal(size=4000), np.ones(4000), np.full(4000, np.nan)])
    dirty = clean.copy()
    dirty[10, 0], dirty[20:60:3, 0] = 1e30, np.nan
    config = FeaturesConfig(scaling="multiscale", noise=0.1, jitter=0.1)
    fronts = [ScalesFront.fit([evenly_sampled({}, each)], "abc", (), config) for each in (clean, dirty)]
    assert np.isfinite(fronts[1].features(fronts[1].augment(np.stack([dirty] * 4), RNG))).all()
    assert_allclose(fronts[1].features(dirty[None])[0, 100:], fronts[0].features(clean[None])[0, 100:], atol=0.05)


def test_balanced_crops_show_a_rare_label_as_often_as_a_common_one():
    truth = (np.arange(10_000) < 100).astype(int)
    signal = evenly_sampled({}, truth[:, None].astype(float), truth)
    front = TableFront.fit([signal], ["x"], ["mean"], 0)
    for balance, share in ((0, 0.01), (1, 0.5)):
        config = SegmentTrainingConfig(crop=16, batch_frames=16_000, balance=balance)
        assert Batches([signal], front, config, 1).draw(RNG).labels.any(1).mean() == pytest.approx(share, abs=0.06)


def test_unknown_rows_do_not_cut_a_segment_short():
    found = durations_by_label([np.array([-1, 0, -1, 0, 1, 1, -1]), np.array([-1]), np.array([1])])
    assert {label: own.tolist() for label, own in found.items()} == {0: [3], 1: [2, 1]}


def test_with_orders_alone_the_baseline_spreads_the_commonest_evenly():
    empty = evenly_sampled({}, np.zeros((6, 1)))
    training = [dataclasses.replace(empty, order=np.array(order)) for order in ([1], [2, 0, 1], [2, 0, 1])]
    assert baseline(training, [empty], 3, 0)[1][0].labels.tolist() == [2, 2, 0, 0, 1, 1]


def test_a_model_that_loses_to_the_baseline_is_called_out():
    plain = {"name": "boosted trees", "f1": {"a": 0.9, "b": 0.7}}
    assert "worse than the baseline" in shortfall({"f1": {"a": 0.9, "b": 0.1}, "baseline": plain})
    assert not shortfall({"f1": {"a": 0.8, "b": 0.79}, "baseline": plain})
