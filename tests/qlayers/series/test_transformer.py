import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from qlayers import InputError, InputWarning, RandomFilterQuantiles
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.wide import WideNetwork
from qlayers.series import features

pytestmark = pytest.mark.filterwarnings("error::qlayers.InputWarning")


def small(**settings):
    return RandomFilterQuantiles(**{"filters": 7, "width": 3, "max_dilation": 4, "quantiles": 8} | settings)


def walks(*lengths, channels=2, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, channels)).cumsum(0) for length in lengths]


def reference(series, training, kernel, dilations):
    """For 8 quantiles in bands of 2, and series that begin and end with a value in some channel."""
    stacked, (width, channels, filters) = np.concatenate(training), kernel.shape
    scaled = pd.DataFrame((series - np.nanmean(stacked, 0)) / np.nanstd(stacked, 0))
    signals = list(scaled.interpolate(limit_direction="both").fillna(0).to_numpy().T)
    for k in range(filters):
        taps = np.zeros(((width - 1) * dilations[k % len(dilations)] + 1, channels))
        taps[:: dilations[k % len(dilations)]] = kernel[..., k]
        padding = (len(taps) - 1) // 2, len(taps) // 2
        signals.append(sum(np.correlate(np.pad(signals[c], padding), taps[:, c]) for c in range(channels)))
    counted = np.array(signals)[:, scaled.notna().any(axis=1)]
    return np.quantile(counted, np.arange(1, 16, 2) / 16, axis=1).T.reshape(-1, 2).mean(1)


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=False)


@pytest.fixture(scope="module")
def training():
    return walks(40, 25, 64, 33)


@pytest.fixture(scope="module")
def fitted(training):
    return small().fit(training)


@pytest.mark.both_paths
@pytest.mark.parametrize("width", [3, 4])
def test_features_are_numpys_at_any_length(training, width):
    transformer, series = small(width=width).fit(training), walks(1, 65, 2, 7, 64, 100, seed=1)
    found = transformer.transform(series)
    assert found.dtype == np.float32
    assert_close(found, [reference(each, training, transformer.kernel_, (1, 2, 4)) for each in series])


def test_gaps_are_bridged_and_not_counted():
    series = walks(40, 50, 60)
    series[0][10:20] = series[1][:5, 0] = series[1][30:33, 1] = series[2][:, 1] = np.nan
    before, transformer = [each.copy() for each in series], small()
    assert_close(
        transformer.fit_transform(series), [reference(x, series, transformer.kernel_, (1, 2, 4)) for x in series]
    )
    assert_array_equal(np.concatenate(series), np.concatenate(before))


def test_with_its_settings_the_features_are_those_of_the_biometrics_default(training):
    transformer = small(max_dilation=1, zero_sum=0, quantiles=32, band=8).fit(training)
    network = WideNetwork(2, 3, NetworkConfig(filters=7, quantiles=32, band=8), rngs=nnx.Rngs(0))
    network.conv.kernel[...] = transformer.kernel_
    x, everywhere = StandardScaler().fit(np.concatenate(training)).transform(training[0]), np.ones((1, 40), bool)
    assert_close(
        transformer.transform(training[:1]), nnx.jit(WideNetwork.features)(network, x[None], *[everywhere] * 2)
    )


def test_filters_have_length_one_three_channels_and_their_share_of_zero_sums():
    kernel = small(filters=20, zero_sum=0.25).fit(walks(30, channels=5)).kernel_
    assert_close(np.square(kernel).sum((0, 1)), 1)
    assert_array_equal(kernel.any(0).sum(0), 3)
    assert (np.abs(kernel.sum(0)).max(0) < 1e-6).sum() == 5


@pytest.mark.parametrize(
    ("median", "limit", "expected"),
    [(2, None, (1,)), (16, None, (1, 2, 4)), (17, None, (1, 2, 4, 8)), (17, 3, (1, 2)), (5, 64, (1, 2))],
)
def test_the_widest_filter_fits_into_the_median_series(median, limit, expected):
    assert small(max_dilation=limit).fit(walks(2, median, 900)).dilations_ == expected


def test_the_seed_decides_the_filters(training, fitted):
    assert_array_equal(small(random_state=np.random.RandomState(0)).fit(training).kernel_, fitted.kernel_)
    assert not np.allclose(small(random_state=1).fit(training).kernel_, fitted.kernel_)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1e-2, 1e7), ([1e6, 1e-6], [0, 5])])
def test_units_change_nothing(training, fitted, scale, offset):
    assert_close(small().fit_transform([x * scale + offset for x in training]), fitted.transform(training))


def test_scaling_by_series_discards_each_ones_level_and_size(training):
    transformer = small(scaling="series").fit(training)
    found = transformer.transform([x * 10.0**power + 1e4 for power, x in enumerate(training)])
    assert_close(found, [reference(x, [x], transformer.kernel_, (1, 2, 4)) for x in training])


@pytest.mark.parametrize("constant", [0, 0.1, 1e30, np.nan])
def test_a_channel_that_never_changes_reads_as_zero(training, constant):
    found = small().fit_transform([np.column_stack([x[:, 0], np.full(len(x), constant)]) for x in training])
    assert np.isfinite(found).all() and found[:, :4].all() and not found[:, 4:8].any()


def test_a_series_does_not_depend_on_the_others(training, fitted):
    alone = np.concatenate([fitted.transform([x]) for x in training])
    assert_array_equal(fitted.transform([*walks(100, 3, 60, seed=2), *training[::-1]])[3:], alone[::-1])


def test_many_lengths_compile_a_few_shapes_that_other_fits_share(monkeypatch):
    traced, pooled_bands = [], features.pooled_bands
    monkeypatch.setattr(features, "pooled_bands", lambda x, *rest: traced.append(x.shape[1]) or pooled_bands(x, *rest))
    for seed, lengths in enumerate([range(1, 257, 5), range(30, 200, 9)]):
        small(filters=2, random_state=seed).fit_transform(walks(*lengths))
    assert traced == [64, 128, 256]


def test_long_series_take_a_few_filters_at_a_time_and_short_ones_several_batches(training, fitted, monkeypatch):
    sizes, batch_features = [], features._batch_features

    def recording(x, real, counted, kernel, *settings):
        sizes.append(real.size * kernel.shape[-1])
        return batch_features(x, real, counted, kernel, *settings)

    monkeypatch.setattr(features, "_VALUES_PER_BATCH", 1600)
    monkeypatch.setattr(features, "_VALUES_PER_SERIES", 1600)
    monkeypatch.setattr(features, "_batch_features", recording)
    series = walks(20, 500, 30, 40, 200, 50, 60)
    assert_close(fitted.transform(series), [reference(x, training, fitted.kernel_, (1, 2, 4)) for x in series])
    assert max(sizes) <= 1600


def test_jaxs_global_settings_change_nothing(training, fitted):
    expected = fitted.transform(training)
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        assert_close(small().fit_transform(training), expected)


def test_doubtful_series_are_named(training, fitted):
    with pytest.warns(InputWarning, match="series 1: every value is NaN"):
        found = fitted.transform([training[0], np.full((9, 2), np.nan)])
    assert found[0].all() and not found[1].any()
    with pytest.warns(InputWarning, match="series 1, 2: .* Check the units"):
        assert np.isfinite(fitted.transform([training[0], training[1] * 1e3, training[2] * 1e300])).all()
    with pytest.warns(InputWarning, match="only one step"):
        small().fit(np.arange(50.0)[:, None])
    with pytest.raises(InputError, match="nothing to fit"):
        small().fit(np.full((3, 9), np.nan))


@pytest.mark.parametrize(
    "setting",
    [
        {"filters": 0},
        {"filters": 2.5},
        {"width": 1},
        {"max_dilation": 0},
        {"band": 3},
        {"zero_sum": 2},
        {"scaling": "robust"},
        {"channels_first": "yes"},
    ],
)
def test_a_wrong_setting_is_named(training, setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} "):
        small(**setting).fit(training)


def test_frames_name_the_features_and_must_keep_their_columns(training, fitted):
    frames = pd.Series([pd.DataFrame(x, columns=["ax", "ay"]) for x in training], index=list("pqrs"))
    transformer = small().set_output(transform="pandas").fit(frames)
    table = transformer.transform(frames)
    assert list(table.index) == list("pqrs") and table.columns.is_unique
    assert list(table.columns[[0, 7, 8, 19, -1]]) == [
        "ax_q0.125",
        "ay_q0.875",
        "filter0_d1_q0.125",
        "filter2_d4_q0.875",
        "filter6_d1_q0.875",
    ]
    assert_array_equal(table, fitted.transform(training))
    assert fitted.get_feature_names_out()[4] == "channel1_q0.125"
    with pytest.raises(InputError, match="columns ay, ax where those of fit had ax, ay"):
        transformer.transform([frames["p"][["ay", "ax"]]])


def test_a_pickle_holds_no_jax_and_answers_the_same(training, fitted):
    stored = pickle.dumps(fitted)
    assert b"jax" not in stored and b"flax" not in stored
    assert_array_equal(pickle.loads(stored).transform(training), fitted.transform(training))
    assert not hasattr(clone(fitted), "kernel_")


def test_a_grid_search_finds_that_only_the_size_tells_these_classes_apart():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    series = [rng.normal(0, 1 + 2 * label, (rng.integers(30, 64), 2)) for label in labels]
    grid = {"randomfilterquantiles__scaling": ["series", "training"]}
    search = GridSearchCV(make_pipeline(small(), RidgeClassifier()), grid, cv=3, error_score="raise").fit(
        series, labels
    )
    by_series, by_training = search.cv_results_["mean_test_score"]
    assert by_series < 0.75 and by_training == 1


@pytest.mark.filterwarnings("ignore::qlayers.InputWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass_but_for_those_that_want_one_length():
    results = check_estimator(small(max_dilation=1), on_fail=None)
    failed = {each["check_name"]: str(each["exception"]) for each in results if each["status"] == "failed"}
    assert "number of features in transform is different" in failed.pop("check_transformer_general")  # its last step
    assert set(failed) == {"check_n_features_in", "check_n_features_in_after_fitting"}


def test_importing_the_package_does_not_load_scikit_learn():
    script = "import sys, qlayers; sys.exit('RandomFilterQuantiles' not in dir(qlayers) or 'sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
