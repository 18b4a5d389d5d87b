import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, f1_score

from crf.segmenting.metrics import Agreement, edit_distance, matching_events
from crf.segmenting.sequences import evenly_sampled

NAMES = ["a", "b", "c"]
LABELS = st.lists(st.integers(0, 2), max_size=14)


def signal(truth, missing=()):
    values = np.zeros((len(truth), 1))
    values[list(missing)] = np.nan
    return evenly_sampled({"sequence": "s"}, values, np.array(truth))


def test_sample_scores_pool_the_rows_that_are_present_and_known():
    rng = np.random.default_rng(0)
    truths = [rng.integers(-1, 3, size) for size in (40, 300)]
    guesses = [np.where(rng.random(len(each)) < 0.6, np.maximum(each, 0), 1) for each in truths]
    scores = Agreement.of([signal(each, range(5, 20)) for each in truths], guesses, 3).scores(NAMES)
    truth, guess = (np.concatenate([np.delete(each, range(5, 20)) for each in side]) for side in (truths, guesses))
    truth, guess = truth[truth >= 0], guess[truth >= 0]
    assert list(scores["f1"].values()) == pytest.approx(f1_score(truth, guess, average=None))
    assert scores["overall_kappa"] == pytest.approx(cohen_kappa_score(truth, guess))
    assert list(scores["kappa"].values()) == pytest.approx(
        [cohen_kappa_score(truth == n, guess == n) for n in range(3)]
    )


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), max_size=16))
def test_events_match_as_by_trying_every_pair(pairs):
    truth, guess = np.array(pairs, int).reshape(-1, 2).T

    def events(labels):
        return [(label, set(rows)) for label, rows in itertools.groupby(range(len(labels)), labels.__getitem__)]

    expected = [
        (one, other)
        for one, (label, rows) in enumerate(events(truth))
        for other, (guessed, guessed_rows) in enumerate(events(guess))
        if label == guessed and len(rows & guessed_rows) / len(rows | guessed_rows) >= 0.5
    ]
    assert list(zip(*matching_events(truth, guess), strict=True)) == expected
    assert len(expected) == len(dict(expected)) == len({other for _, other in expected})


def test_event_scores_and_timing_by_hand():
    truth = [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, -1, 0, 0]
    guess = [0, 0, 2, 0, 0, 0, 0, 1, 1, 1, 1, 0, 2, 0, 0]
    scores = Agreement.of([signal(truth)], [np.array(guess)], 3).scores(NAMES)
    assert scores["event_f1"] == {"a": 2 * 1 / (2 + 3), "b": 1}  # c is never true, so it has no score
    assert scores["onset_error"] == {name: {"mean": 1, "mean_absolute": 1} for name in "ab"}
    assert (scores["offset_error"]["a"]["mean"], scores["offset_error"]["b"]["mean"]) == (0, 1)
    assert scores["duration_quartiles"]["a"]["true"][1] == 5.5


@given(LABELS, LABELS)
def test_edit_distance_follows_its_definition(one, other):
    @functools.cache
    def cost(i, j):
        if not i or not j:
            return i + j
        return min(cost(i - 1, j) + 1, cost(i, j - 1) + 1, cost(i - 1, j - 1) + (one[i - 1] != other[j - 1]))

    assert edit_distance(np.array(one, int), np.array(other, int)) == cost(len(one), len(other))
