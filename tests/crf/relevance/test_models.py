"""Visits, features and models, each against something computed another way."""

import itertools

import numpy as np
import pandas as pd
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from crf.relevance.challenge import read_challenge
from crf.relevance.columns import FEATURES
from crf.relevance.config import FeaturesConfig, ModelConfig, RelevanceConfig
from crf.relevance.fitting import fit_labeller
from crf.relevance.labeller import Decisions, Labeller, Standardisation, vote
from crf.relevance.lineup import Member, line_up
from crf.relevance.metrics import Scores
from crf.relevance.model import VisitCRF, fit_hmm
from crf.relevance.simulator import simulate_challenge
from crf.relevance.splitting import independent_units, split_assignments
from crf.relevance.study import PAPER_ACCURACY, findings_of
from crf.relevance.visits import cut_visits
from qlayers import InputWarning
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config

pytestmark = pytest.mark.unoptimised


def by_hand():
    """Visits to titles 5, 2, 5, 5 again in another assignment; the first returns to a word."""
    rows = pd.DataFrame({name: [1.0, 2, 6, 4, 5, 7, 8, 9] for name in FEATURES})
    places = {"assgNo": [3] * 7 + [4], "titleNo": [5, 5, 5, 2, 5, 7, 5, 5], "wordNo": [1, 2, 1, 1, 1, 1, 1, 1]}
    return rows.assign(**places, label=[2, 2, 2, 0, 2, 1, 2, 1])


def test_visits_and_their_roles():
    visits = cut_visits(by_hand(), FeaturesConfig())
    assert_array_equal(visits.groups, [[0, 1, 0, 2, 0], [0, -1, -1, -1, -1]])
    assert_array_equal(visits.titles, [[5, 2, 7], [5, -1, -1]])
    assert_array_equal(visits.visit_labels[0], [2, 0, 2, 1, 2])
    assert [visits.roles(count)[0].tolist() for count in (1, 2, 3)] == [[0] * 5, [0, 0, 1, 0, 1], [0, 2, 1, 2, 2]]


def test_features_are_summed_averaged_or_maximised():
    first_visit = dict(
        zip(FEATURES, cut_visits(by_hand(), FeaturesConfig(max="leavingPos", log=False)).features[0, 0], strict=True)
    )
    expected = {"totalFixDur": 9, "landingPos": 3, "pupilDiamMax": 6, "leavingPos": 6, "firstfixDur": 3}
    assert {name: first_visit[name] for name in expected} == expected
    assert cut_visits(by_hand(), FeaturesConfig()).features[0, 0, 0] == pytest.approx(np.log(2 * 3 * 7))


def test_reading_features_ignore_title_positions_and_labels():
    rows, config = simulate_challenge(5, seed=0), FeaturesConfig(reading=True)
    disguised = rows.assign(titleNo=np.random.default_rng(0).permutation(11)[rows["titleNo"]], label=-1)
    assert_array_equal(cut_visits(rows, config).features, cut_visits(disguised, config).features)
    assert np.isfinite(cut_visits(rows, config).features).all()
    alone = cut_visits(rows[rows["assgNo"] == 3].reset_index(drop=True), config).features[0]
    assert_allclose(alone, cut_visits(rows, config).features[2, : len(alone)], atol=1e-6)


def test_3nl_is_logistic_regression_on_the_training_visits_alone(tmp_path):
    visits = cut_visits(simulate_challenge(30, seed=0), FeaturesConfig())
    split, held_out = split_assignments(visits.assignments, None, 2, 0)
    (fold,) = split.folds
    train = visits.among(fold.train)
    member = Member(FeaturesConfig(), ModelConfig(regularisation=(1e3, 0.1)))
    converged = RelevanceConfig(training={"steps": 300})
    labeller, curve = fit_labeller(member, visits, train, held_out[fold.name], converged, Fitting(tmp_path, "test"))
    assert set(curve["regularisation"]) == {0.1}

    training = visits.select(train)
    x, y = training.features[training.real].astype(float), training.visit_labels[training.real]
    reference = LogisticRegression(C=1 / (0.1 * len(y)), tol=1e-8).fit((x - x.mean(0)) / x.std(0), y)
    assert_allclose(labeller.model.weights[0].T, reference.coef_, atol=2e-3)

    scores = reference.decision_function((visits.features[0] - x.mean(0)) / x.std(0))
    by_title = np.array([scores[visits.groups[0] == title].sum(0) for title in range(visits.viewed[0].sum())])
    decisions = labeller.decide(visits)
    assert_allclose(decisions.probabilities[0, : len(by_title)], softmax(by_title, 1), atol=1e-2)
    assert_array_equal(decisions.labels[visits.viewed], decisions.probabilities[visits.viewed].argmax(1))


def test_hmm_scores_are_gaussian_densities_and_transition_probabilities():
    visits = cut_visits(simulate_challenge(40, seed=0), FeaturesConfig())
    inputs = Standardisation.fit(visits).inputs(visits, 2)
    model = VisitCRF(22, ModelConfig(kind="hmm", states_per_label=2, transitions=True), rngs=nnx.Rngs(0))
    fit_hmm(model, inputs)
    own = inputs.features[(inputs.roles == 0) & (inputs.labels == 2)]
    density = norm.logpdf(inputs.features[0, 0], own.mean(0), np.sqrt(own.var(0) + 0.01)).sum()
    potentials = model(inputs)
    assert_allclose(potentials.frame[0, 0, 2], density, rtol=1e-4)

    states = [
        3 * roles[:n] + labels[:n] for roles, labels, n in zip(inputs.roles, inputs.labels, inputs.lengths, strict=True)
    ]
    after = [b for row in states for a, b in itertools.pairwise(row) if a == 1]
    assert_allclose(np.exp(potentials.transition_at[0, 1, 1, 2]), (after.count(2) + 1) / (len(after) + 6), rtol=1e-5)


def test_label_counts_bound_the_best_path_and_the_probabilities():
    visits = cut_visits(simulate_challenge(10, seed=0), FeaturesConfig())
    decisions = {}
    for decoding in ("best_path", "by_title"):
        model = VisitCRF(22, ModelConfig(label_counts=(5, 4, 1), modes=2, decoding=decoding), rngs=nnx.Rngs(0))
        model.bias[...] += np.float32([0, 0, 0, 0, 3, 3])
        decisions[decoding] = Labeller(model, FeaturesConfig(), Standardisation.fit(visits)).decide(visits)
    counts = ((decisions["best_path"].labels[..., None] == np.arange(3)) & visits.viewed[..., None]).sum(1)
    assert (counts <= (5, 4, 1)).all() and (counts[:, 2] == 1).all()
    labels, probabilities = decisions["by_title"]
    assert ((probabilities * visits.viewed[..., None]).sum(1) <= np.array([5, 4, 1]) + 1e-4).all()
    assert_array_equal(labels, probabilities.argmax(-1))


def test_a_vote_goes_to_the_majority_and_a_tie_to_the_highest_mean():
    members = np.array([[[0.4, 0.3, 0.3]] * 2, [[0.4, 0.3, 0.3], [0.0, 0.6, 0.4]], [[0.0, 0.0, 1.0]] * 2])
    assert vote([Decisions(each.argmax(-1), each) for each in members[:, None]]).labels.tolist() == [[0, 2]]


def test_table1_names_every_model_of_the_paper():
    lineup = line_up(resolve_config(RelevanceConfig, find_recipe(RelevanceConfig, "table1"), {}), "table1")
    assert set(lineup.systems) == {*PAPER_ACCURACY, "6NLT"}
    for name, (_, model) in lineup.members.items():
        expected = (6, 1, True) if name == "HMM" else (int(name[0]), 1 + ("2M" in name), name.endswith("T"))
        assert (3 * model.states_per_label, model.modes, model.transitions) == expected


def test_intervals_resample_whole_units_and_differences_are_paired():
    rng = np.random.default_rng(0)
    units, base = pd.Series(np.repeat(np.arange(100), 10)), np.repeat(rng.random(100) < 0.5, 10)
    right = pd.DataFrame({"HMM": base, "3NL": base | (rng.random(1000) < 0.05), "3NLT": True, "6NL": base})
    scores = Scores(right, units, (units % 2).astype(str), seed=0)
    accuracy = scores.accuracy("HMM")
    assert accuracy.value == base.mean()
    assert accuracy.high - accuracy.low == pytest.approx(2 * 1.96 * 0.05, rel=0.1)  # of 100 units, not 1,000 titles
    verdicts = {each.comparison: each.verdict for each in findings_of(scores, {name: [name] for name in right})}
    assert verdicts == {
        "3NL minus HMM": "held",
        "3NLT minus HMM": "held",
        "6NL minus HMM": "not shown",
        "6NL minus 3NL": "contradicted",
        "3NLT minus 3NL": "contradicted",
    }


def test_inner_folds_keep_questions_together_and_never_see_the_test(tmp_path):
    table = pd.DataFrame({"assgNo": range(60)}).assign(question=lambda rows: rows["assgNo"] % 12)
    for column in ({"fold": table["question"] % 3}, {"split": np.where(table["question"] < 3, "test", "train")}):
        table.assign(**column).to_csv(tmp_path / "splits.csv")
        split, held_out = split_assignments(np.arange(60), tmp_path / "splits.csv", 4, 0)
        for fold in split.folds:
            inner = held_out[fold.name]
            assert_array_equal(inner.sum(0), table["assgNo"].isin(fold.train))
            assert not set(fold.train) & set(fold.test)
            assert all(not set(table["question"][held]) & set(table["question"][~held]) for held in inner)


def test_the_real_table(real_data):
    rows = read_challenge(real_data / "pascal" / "eye_movements.csv", labels=True, title_lengths=False)
    visits = cut_visits(rows, FeaturesConfig())
    assert (len(rows), len(visits.assignments), visits.viewed.sum(), visits.real.sum()) == (10_936, 336, 2_664, 4_178)


def test_folds_written_as_decimals_are_the_same_folds(tmp_path):
    (tmp_path / "folds.csv").write_text("assgNo,fold\n0.0,1\n1,1.0\n2,2.0\n3,2\n")
    split, _ = split_assignments(np.arange(4), tmp_path / "folds.csv", 4, 0)
    assert [(fold.name, len(fold.test)) for fold in split.folds] == [("1", 2), ("2", 2), ("", 0)]


def test_a_study_hands_its_features_and_regularisation_down():
    settings = {"features.log": False, "model.regularisation": 5}
    lineup = line_up(resolve_config(RelevanceConfig, find_recipe(RelevanceConfig, "table1"), settings), "table1")
    assert {(each.features.log, each.model.regularisation) for each in lineup.members.values()} == {(False, (5,))}


def test_shared_questions_are_warned_of_and_few_are_not_resampled(tmp_path):
    table = pd.DataFrame({"assgNo": range(12), "question": np.arange(12) % 3, "fold": np.arange(12) % 2})
    table.to_csv(tmp_path / "folds.csv")
    with pytest.warns(InputWarning, match="share 3 questions"):
        split, _ = split_assignments(np.arange(12), tmp_path / "folds.csv", 4, 0)
    assert [independent_units(split.table, table[:count])[0] for count in (12, 2)] == ["assignments", "titles"]


def test_an_hmm_never_predicts_a_label_that_it_has_not_seen():
    visits = cut_visits(simulate_challenge(10, seed=0).replace({"label": {1: 0}}), FeaturesConfig())
    model = VisitCRF(22, ModelConfig(kind="hmm", states_per_label=2, transitions=True), rngs=nnx.Rngs(0))
    fit_hmm(model, (standardisation := Standardisation.fit(visits)).inputs(visits, 2))
    assert set(Labeller(model, FeaturesConfig(), standardisation).decide(visits).labels[visits.viewed]) == {0, 2}
