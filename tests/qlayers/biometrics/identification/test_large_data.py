"""What keeps large data out of memory, with its limits set low, against doing everything at once."""

import dataclasses
import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from crf.events.config import EventsConfig
from crf.events.corpus import gaze_corpus
from crf.events.simulator import simulate_events
from qlayers.biometrics.common import scaling
from qlayers.biometrics.common.discriminant import Discriminant
from qlayers.biometrics.common.motion import motion
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.evaluation import Evaluation
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.networks import batches
from qlayers.biometrics.identification.splitting import split_dataset
from qlayers.biometrics.verification.protocol.pairing import Sample
from qlayers.files.errors import InputError
from qlayers.gaze.loading import leaks, overflow
from qlayers.gaze.recording import Dataset
from qlayers.gaze.simulator import simulate_dataset
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config


@pytest.fixture
def little_memory(tmp_path, monkeypatch):
    def lower_the_limits():
        monkeypatch.setenv("QLAYERS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(overflow, "IN_MEMORY", 0)
        monkeypatch.setattr(batches, "_SAMPLES_PER_GROUP", 6000)

    return lower_the_limits


def test_the_default_needs_less_memory_than_its_data_and_gives_the_same(tmp_path, little_memory, monkeypatch):
    settings = {"network.filters": 2, "inputs.channels": "mean-gaze"}
    config = resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "default"), settings)
    (one,), rng = simulate_dataset(1, 1, 100, seed=0).recordings, np.random.default_rng(0)
    noisy = (one.samples + rng.normal(0, 1 + n % 2, one.samples.shape).astype(np.float32) for n in range(60))
    recordings = [
        dataclasses.replace(one, samples=samples, origin="", path=str(n), subject=str(n % 2), stimulus=str(n // 2))
        for n, samples in enumerate(noisy)
    ]
    fold = split_dataset(Dataset(recordings, None), None, config.inputs, 0).stored
    monkeypatch.setattr(scaling, "_MOST_FOR_A_MEDIAN", 5000)
    monkeypatch.setattr(batches, "_SAMPLES_PER_SCORING_BATCH", 3072)

    def predictions():
        model, _ = Identifier.fit(fold, config, Fitting(tmp_path, ""))
        return model.method.network.dense.kernel[...], Evaluation.of(model, fold.test, 0).predictions

    kernel, at_once = predictions()
    little_memory()
    tracemalloc.start()
    try:
        same_kernel, in_groups = predictions()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < sum(each.samples.nbytes for each in recordings) / 2
    assert_allclose(same_kernel, kernel, rtol=1e-5, atol=1e-9)
    assert_allclose(in_groups["probability"], at_once["probability"], rtol=1e-5)
    assert_array_equal(in_groups["rank_of_subject"], 1)


def test_a_discriminant_from_uneven_blocks_has_numpys_covariance():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(3, 40, 4)).cumsum(1) + 1e4
    fitted = Discriminant.fit_in_blocks(np.split(own, [1, 8]) for own in people)
    correlations = fitted.directions * fitted.spreads @ fitted.directions.T
    covariance = np.mean([np.cov(own.T, bias=True) for own in people], 0)
    assert_allclose(correlations * np.outer(fitted.deviations, fitted.deviations), covariance, rtol=1e-9)
    assert_allclose(fitted.means, people.mean(1), rtol=1e-12)


@pytest.mark.parametrize(("most", "tolerance"), [(10**6, 0), (4000, 0.1)])
def test_knees_are_half_the_median_even_from_a_part(monkeypatch, most, tolerance):
    recordings = simulate_dataset(4, 2, 60, seed=0).recordings
    monkeypatch.setattr(scaling, "_MOST_FOR_A_MEDIAN", most)
    channels = [motion(each).heavy_tailed for each in recordings]
    for name, knee in scaling.Scaling.fit(recordings, "motion", True).knees.items():
        sizes = np.abs(np.concatenate([each[name] for each in channels]))
        assert_allclose(knee, np.median(sizes[sizes > 0]) / 2, rtol=tolerance)


def test_leaks_are_those_that_all_pairs_show():
    files, rng, outcomes = simulate_dataset(1, 2, 10, seed=0).recordings, np.random.default_rng(0), set()
    for _ in range(100):
        spans = [files[rng.integers(2)].cut(start, start + rng.integers(1, 4)) for start in rng.integers(7, size=5)]
        spans[0] = dataclasses.replace(spans[0], origin="a copy of a span")
        train, test = spans[:3], spans[3:]
        outcomes.add(leaking := any(itertools.starmap(leaks.overlap, itertools.product(train, test))))
        if leaking:
            with pytest.raises(InputError, match="same gaze"):
                leaks.without_repeats({"train": train, "test": test}, None)
        else:
            assert leaks.without_repeats({"train": train, "test": test}, None)["test"]
    assert outcomes == {True, False}


def test_the_trials_of_a_long_file_are_not_compared_in_pairs(monkeypatch):
    (whole,), compared = simulate_dataset(1, 1, 300, seed=0).recordings, []
    trials = [span for start in range(200) if (span := whole.cut(start, start + 1)).has_gaze]
    monkeypatch.setattr(leaks, "overlap", lambda *pair: compared.append(pair))
    kept = leaks.without_repeats({"train": trials[::2], "test": trials[1::2]}, None)
    assert len(compared) <= len(trials) == len(kept["train"]) + len(kept["test"])


def test_windows_and_signals_are_the_same_when_mapped(little_memory):
    recordings, labelled = simulate_dataset(2, 1, 12, seed=0).recordings, simulate_events(12, 1, 100, seed=0)

    def arrays():
        signals = [each for part in gaze_corpus(labelled, None, EventsConfig()).parts.values() for each in part]
        of_signals = [value for each in signals for value in vars(each).values() if isinstance(value, np.ndarray)]
        return [*of_signals, *(window.samples for window in Sample.of(recordings).gaze)]

    in_memory = arrays()
    little_memory()
    assert_equal(mapped := arrays(), in_memory)
    assert not any(each.flags.writeable for each in mapped)
