import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crf.relevance.metrics import Scores
from crf.segmenting.metrics import Agreement
from crf.segmenting.sequences import evenly_sampled
from qlayers.biometrics.identification.errors import Estimate
from qlayers.biometrics.study.claims import Difference
from qlayers.biometrics.verification.protocol.rates import Trials, measure
from qlayers.runs import intervals


def exact(hits, tests):
    return pytest.approx(tuple(stats.binomtest(hits, tests).proportion_ci()))


@pytest.mark.parametrize(("hits", "tests"), [(0, 18), (1, 18), (9, 81), (18, 18), (0, 1)])
def test_the_floor_is_clopper_and_pearsons(hits, tests):
    assert intervals.of_rate(hits / tests, tests) == exact(hits, tests)


def test_many_units_that_differ_give_scipys_bootstrap():
    values = np.random.default_rng(0).beta(0.2, 0.2, 200)
    draws = intervals.resampled(200, 0, 4000) @ values / 200
    theirs = stats.bootstrap((values,), np.mean, method="percentile", random_state=0).confidence_interval
    assert intervals.of_draws(draws, intervals.of_rate(values.mean(), 10**4)) == pytest.approx(theirs, abs=0.004)


@pytest.mark.parametrize("rate", [0.005, 0.05, 0.3])
def test_the_identification_error_is_covered_also_where_errors_are_rare(rate):
    rng = np.random.default_rng(0)
    found = [Estimate.over(rng.binomial(3, rate, 6) / 3, tests=18).interval for _ in range(400)]
    assert np.mean([low <= rate <= high for low, high in found]) >= 0.95


def test_no_error_in_18_tests():
    assert str(Estimate.over([0.0] * 6, tests=18)) == "0.000 (0.000 to 0.185)"


def test_perfect_verification():
    enrolled, probing = (each.ravel() for each in np.mgrid[:2, :2])
    found = measure(Trials(np.array([0.9, 0.1, 0.2, 0.8]), enrolled, probing, probing), seed=0)
    assert tuple(found["eer"]["interval"]) == exact(0, 2) and tuple(found["rank_1"]["interval"]) == exact(2, 2)
    assert found["d_prime"]["interval"][0] < found["d_prime"]["value"] < found["d_prime"]["interval"][1]


def test_perfect_segments():
    truth = np.repeat([0, 1, 0], 50)
    sequences = [evenly_sampled({"sequence": str(n)}, np.zeros((150, 1)), truth) for n in range(5)]
    found = Agreement.of(sequences, [truth] * 5, 2).f1_intervals(list("abcde"), seed=0)
    assert found == [exact(10, 10), exact(5, 5)]


def test_perfect_titles_and_models_that_never_disagree():
    scores = Scores(pd.DataFrame({"a": [True] * 20, "b": True}), pd.Series(range(20)), pd.Series([""] * 20), seed=0)
    _, unseen = stats.binomtest(0, 20).proportion_ci()
    assert scores.accuracy("a")[1:] == exact(20, 20)
    assert scores.difference("a", "b") == pytest.approx((0, -unseen, unseen))
    assert Difference.over("", np.zeros(5), tests=20)[1:] == pytest.approx((0, -unseen, unseen))


def test_ends_that_would_look_alike_get_more_digits():
    assert str(intervals.Interval(0.99985, 1)) == "0.9999 to 1.0000"
    assert intervals.Interval(0.9998, 1).shown(".1%") == "99.98% to 100.00%"
