import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, norm
from sklearn.metrics import roc_curve

from qlayers.biometrics.verification.protocol.rates import Curve, Trials, d_prime, measure, shown
from qlayers.biometrics.verification.protocol.thresholds import Impostors, Thresholds, far_of_one

TIED = st.lists(st.integers(0, 6), min_size=1, max_size=25)


def trials(genuine, impostor):
    scores = np.array([*genuine, *impostor], float)
    probing = np.repeat([0, 1], [len(genuine), len(impostor)])
    return Trials(scores, np.zeros(len(scores), int), probing, np.arange(len(scores)))


def all_against_all(scores):
    probing, enrolled = np.indices(scores.shape).reshape(2, -1)
    return Trials(scores.ravel(), enrolled, probing, probing)


def without_margin(lengths, scores):
    """As older runs stored them. Where all pairs are of the same two people, no person stands out."""
    return dataclasses.replace(Impostors.of(lengths, scores, np.indices((2, len(scores)))[0]), pairs_of_people=0)


def exact_eer(genuine, impostor):
    """Counts at every threshold, and crosses the diagonal in fractions."""
    far, frr = Fraction(0), Fraction(1)
    for threshold in sorted({*genuine, *impostor}, reverse=True):
        next_far = Fraction(sum(score >= threshold for score in impostor), len(impostor))
        next_frr = Fraction(sum(score < threshold for score in genuine), len(genuine))
        if next_far >= next_frr:
            return far + (next_far - far) * (frr - far) / (frr - far + next_far - next_frr)
        far, frr = next_far, next_frr


@given(TIED, TIED)
def test_rates_agree_with_counting_and_with_scikit_learn_where_scores_tie(genuine, impostor):
    own = trials(genuine, impostor)
    curve, (far, accepted, _) = Curve.of(own), roc_curve(own.genuine, own.scores, drop_intermediate=False)
    assert curve.eer == pytest.approx(float(exact_eer(genuine, impostor)))
    assert curve.far == pytest.approx(far) and curve.frr == pytest.approx(1 - accepted)
    assert curve.frr_at(0.2) == pytest.approx(1 - accepted[far <= 0.2].max())


@given(TIED, TIED)
def test_scores_that_differ_only_at_1e_minus_7_give_the_same_eer(genuine, impostor):
    own = trials(genuine, impostor)
    assert Curve.of(own._replace(scores=1 + own.scores * 1e-7)).eer == Curve.of(own).eer


@pytest.mark.parametrize("genuine, impostor, eer", [([1], [0], 0), ([0], [1], 1), ([3, 3], [3, 3, 3], 0.5)])
def test_the_ends(genuine, impostor, eer):
    assert Curve.of(trials(genuine, impostor)).eer == eer


def test_gaussian_scores_give_their_known_rates():
    rng = np.random.default_rng(0)
    own = trials(rng.normal(2, 1, 40_000), rng.normal(0, 1, 40_000))
    assert Curve.of(own).eer == pytest.approx(norm.cdf(-1), abs=0.005) and d_prime(own) == pytest.approx(2, abs=0.03)


def test_a_weight_counts_as_copies():
    rng = np.random.default_rng(0)
    own, copies = trials(rng.integers(3, 9, 30), rng.integers(6, size=30)), rng.integers(4, size=60)
    copied = Trials(*(np.repeat(column, copies) for column in own))
    assert Curve.of(own, copies).eer == pytest.approx(Curve.of(copied).eer)
    assert d_prime(own, copies) == pytest.approx(d_prime(copied))


def test_a_tie_is_not_ranked_first():
    scores = np.array([[5.0, 1, 2], [4, 4, 0], [3, 0, 1]])
    assert measure(all_against_all(scores), 0)["rank_1"]["value"] == pytest.approx(1 / 3)


def test_intervals_resample_people_and_not_pairs():
    once = all_against_all(np.random.default_rng(0).normal(size=(20, 20)) + 2 * np.eye(20))
    eer = Curve.of(once).eer

    def interval(copies):
        return measure(Trials(*(np.tile(column, copies) for column in once)), 0)["eer"]["interval"]

    low, high = interval(20)
    assert low < eer < high and interval(40) == pytest.approx([low, high])
    for copies in (1, 5):  # so few genuine pairs leave more doubt than resampling shows: Clopper and Pearson's
        errors, others = 20 * copies * eer, 20 * copies * (1 - eer)
        least, most = beta.ppf(0.025, errors, others + 1), beta.ppf(0.975, errors + 1, others)
        assert most > high and interval(copies) == pytest.approx([min(low, least), most])


def test_what_the_pairs_cannot_resolve_is_not_zero():
    measures = measure(all_against_all(np.eye(20)), 0)
    assert not measures["eer"]["resolved"] and shown(measures["eer"]["value"], measures["genuine_pairs"]) == "< 5%"
    assert [rate is None for rate in measures["frr_at_far"].values()] == [False, False, True, True]
    assert (shown(0.05, 20), shown(0.0004, 10_000), shown(0, 10**7), shown(0, 1)) == (
        "5.0%",
        "0.04%",
        "< 0.00001%",
        "< 100%",
    )


@given(st.floats(0.001, 0.999), st.sampled_from([1, 10**6]))
def test_a_threshold_lets_in_no_more_than_was_asked(far, distinct):
    scores = np.random.default_rng(0).normal(size=8192).round(distinct // 10**5)  # shares of 2**13 are exact
    accepted = np.mean(scores > without_margin([5, 5], scores).threshold(far))
    assert accepted <= far * (1 + 1e-9) and (distinct == 1 or accepted > 0.97 * far - 1 / 8192)


def test_thresholds_follow_both_lengths():
    levels = {(5, 5): 1, (30, 5): 3, (30, 30): 2}
    thresholds = Thresholds([without_margin([*key], np.full(300, float(level))) for key, level in levels.items()], 9)
    lengths = [(5, 5), (5.2, 4.6), (30, 5), (5, 30), (29, 31), (900, 90), (15, 15), (15, 5)]
    assert [thresholds(*each, 0.01) for each in lengths] == [1, 1, 3, 3, 2, 2, 3, 3]
    assert thresholds(5, 5, 0.009) is None and thresholds.lowest_far == 0.01


def test_a_larger_gallery_needs_a_lower_rate():
    assert far_of_one(0.19, 2) == pytest.approx(0.1) and far_of_one(0.01, 1) == pytest.approx(0.01)


def test_more_gaze_never_makes_a_decision_impossible():
    """Scores are uniform, and the long ones are higher by 1, so their threshold is 2 - far."""
    many, few = np.linspace(0, 1, 30_000), np.linspace(1, 2, 120)
    cells = [without_margin([30, 30], many), without_margin([60, 30], few), without_margin([60, 60], few)]
    for lengths in [(35, 30), (30, 53), (53, 53), (900, 60)]:
        assert Thresholds(cells, 16)(*lengths, 0.001) == pytest.approx(2, abs=0.01)


def test_the_margin_keeps_the_rate_for_other_people():
    """People are points, and two match by their closeness. Without a margin, half of all draws exceed the rate."""
    rng, (a, b) = np.random.default_rng(0), np.triu_indices(30 * 4, 1)
    a, b = (each[a // 4 != b // 4] for each in (a, b))

    def spans(people):
        return np.repeat(rng.normal(size=(people, 8)), 4, 0) + rng.normal(0, 0.4, (4 * people, 8))

    others, got = (spans(20_000) * spans(20_000)).sum(1), []
    for own in (spans(30) for _ in range(100)):
        impostors = Impostors.of([5, 5], (own[a] * own[b]).sum(1), np.stack([a // 4, b // 4]))
        got.append(np.mean(others > impostors.threshold(0.05)))
    assert np.mean(np.array(got) > 0.05) < 0.2 and np.median(got) > 0.02
    assert impostors.pairs_of_people == 30 * 29 // 2
