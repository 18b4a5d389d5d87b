"""The segmenter among scikit-learn's tools, on simulated series."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, GroupKFold

from crf.signals import SemiMarkovSegmenter
from qlayers import InputError

RNG = np.random.default_rng(0)
Y = [np.repeat(np.resize(["low", "high"], 6), RNG.integers(5, 15, 6)) for _ in range(12)]
X = [np.column_stack([own == "high", np.zeros(len(own))]) + RNG.normal(0, 0.3, (len(own), 2)) for own in Y]
SMALL = {"encoder.width": 8, "training.batch_frames": 256, "training.evaluations": 1}
QUICK = SemiMarkovSegmenter(steps=60, settings=SMALL)


@pytest.fixture(scope="module")
def fitted():
    gappy = [np.where(RNG.random(len(own)) < 0.3, None, own) for own in Y[:8]]
    return clone(QUICK).fit(X[:8], gappy)


def test_it_labels_new_series_and_scores_as_scikit_learn_does(fitted):
    predicted, probabilities = fitted.predict(X[8:]), fitted.predict_proba(X[8:])
    assert fitted.classes_.tolist() == ["high", "low"] and list(map(len, predicted)) == list(map(len, X[8:]))
    expected = f1_score(np.concatenate(Y[8:]), np.concatenate(predicted), average="macro")
    assert expected > 0.9 and fitted.score(X[8:], Y[8:]) == pytest.approx(expected)
    assert_allclose(np.concatenate(probabilities).sum(1), 1, atol=1e-4)
    assert (fitted.classes_[np.concatenate(probabilities).argmax(1)] == np.concatenate(Y[8:])).mean() > 0.9


def test_unknown_labels_do_not_count_and_new_ones_count_as_missed(fitted):
    (predicted,) = fitted.predict(X[:1])
    assert fitted.score(X[:1], [[np.nan, *predicted[1:]]]) == 1
    other = ["new", *predicted[1:]]
    assert fitted.score(X[:1], [other]) == pytest.approx(f1_score(other, predicted, average="macro"))


def test_missing_steps_keep_their_place(fitted):
    padded = np.pad(X[8], ((3, 2), (0, 0)), constant_values=np.nan)
    assert (fitted.predict([padded])[0][3:-2] == Y[8]).mean() > 0.85


def test_it_survives_pickling_and_a_clone_is_unfitted(fitted):
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(X[:1])[0], fitted.predict_proba(X[:1])[0])
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    assert "training.steps" not in fitted.chosen_ and fitted.history_["step"].max() == 60


def test_a_grid_search_over_groups_prefers_training_to_none(in_tmp_path, tmp_path, capsys):
    numbers = [(own == "high").astype(int) for own in Y]
    search = GridSearchCV(QUICK, {"steps": [1, 60]}, cv=GroupKFold(2), error_score="raise")
    search.fit(X, numbers, groups=np.arange(12) // 3)
    assert search.best_params_ == {"steps": 60} and search.best_score_ > 0.9
    assert search.predict(X[:1])[0].dtype == int and not any(tmp_path.iterdir()) and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("x", "y", "options", "cause"),
    [
        (X[0], Y[0], {}, r"\[x\] and \[labels\]"),
        (X, Y[:3], {}, "each of the 12 series"),
        (X[:1], [Y[0][1:]], {}, "series 0 has .* steps, but"),
        (X[:1], [["a"] * len(X[0])], {}, "1 known label"),
        ([[0.0, 1.0]], [["a", 1]], {}, "mixes words and numbers"),
        ([np.arange(300.0)], [np.arange(300.0)], {}, "300 different labels"),
        ([[np.nan, np.nan]], [["a", "b"]], {}, "nothing to fit"),
        (X, Y, {"levels": 9}, "encoder.levels is 9"),
        (X, Y, {"settings": {"labels.order": "a.csv"}}, "about files"),
        (X, Y, {"steps": 5, "settings": {"training.steps": 6}}, "also given"),
    ],
)
def test_bad_input_is_named(x, y, options, cause):
    with pytest.raises(InputError, match=cause):
        SemiMarkovSegmenter(**options).fit(x, y)


def test_other_channels_than_those_of_fit_are_refused(fitted):
    with pytest.raises(InputError, match="those of fit had 2 channels"):
        fitted.predict([X[0][:, 0]])
    named = clone(QUICK).set_params(steps=1).fit([pd.DataFrame(each, columns=["a", "b"]) for each in X[:8]], Y[:8])
    with pytest.raises(InputError, match="columns b, a"):
        named.predict([pd.DataFrame(X[0], columns=["b", "a"])])
