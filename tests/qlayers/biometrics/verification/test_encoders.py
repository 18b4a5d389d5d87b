import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from qlayers import InputError, biometrics
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.verification.encoders.ekyt import EkytNetwork, velocity
from qlayers.biometrics.verification.encoders.filters import LEVELS, FilterBank
from qlayers.biometrics.verification.encoders.losses import margin_loss, multi_similarity_loss
from qlayers.biometrics.verification.encoders.projection import Projection
from qlayers.biometrics.verification.protocol.scoring import Encoding, Scorer
from qlayers.gaze.recording import Recording
from qlayers.runs.config import TrainingConfig
from qlayers.runs.loop import learning_rates

RNG = np.random.default_rng(0)
EMBEDDINGS, PEOPLE = RNG.normal(size=(12, 3)) + np.eye(3).repeat(4, 0), np.arange(3).repeat(4)


@pytest.mark.unoptimised
def test_ekyt_has_the_published_number_of_parameters():
    network = nnx.eval_shape(lambda: EkytNetwork(NetworkConfig(aggregation="average"), rngs=nnx.Rngs(0)))
    assert sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network, nnx.Param))) == 123_040


def test_ekyt_sees_degrees_a_second_up_to_1000():
    position = np.arange(50)[:, None] * [0.01, -9.0]
    position[20] = np.nan
    found = velocity(Recording(position, ("x", "y"), 500, "", ""))
    assert_allclose(found[5:15], [[5, -1000]] * 10, rtol=1e-5)
    assert np.isnan(found[17:20]).all()


@pytest.mark.unoptimised
def test_one_cycle_has_the_published_rates():
    rates = learning_rates(TrainingConfig(learning_rate=1e-2, schedule="one-cycle"), 100)
    assert_allclose([rates(step) for step in (0, 30, 100)], [1e-4, 1e-2, 1e-7], rtol=1e-3)
    assert np.isfinite(learning_rates(TrainingConfig(schedule="one-cycle"), 1)(0))


@pytest.mark.unoptimised
def test_the_multi_similarity_loss_pair_by_pair():
    expected = []
    for anchor, cosines in enumerate(1 - cdist(EMBEDDINGS, EMBEDDINGS, "cosine")):
        same = [cosines[i] for i in range(12) if PEOPLE[i] == PEOPLE[anchor] and i != anchor]
        other = [cosines[i] for i in range(12) if PEOPLE[i] != PEOPLE[anchor]]
        pull = logsumexp([0] + [-2 * (each - 0.5) for each in same if each < max(other) + 0.1]) / 2
        expected.append(pull + logsumexp([0] + [50 * (each - 0.5) for each in other if each > min(same) - 0.1]) / 50)
    assert_allclose(multi_similarity_loss(jnp.array(EMBEDDINGS), jnp.array(PEOPLE)), expected, atol=2e-3)


@pytest.mark.unoptimised
def test_the_margin_loss():
    logits = 16 * (1 - cdist(EMBEDDINGS, np.eye(3), "cosine") - 0.15 * np.eye(3)[PEOPLE])
    expected = logsumexp(logits, 1) - logits[range(12), PEOPLE]
    assert_allclose(margin_loss(jnp.array(EMBEDDINGS), 2 * jnp.eye(3), jnp.array(PEOPLE)), expected, atol=2e-2)


def test_the_projection_keeps_what_tells_people_apart():
    """One feature differs by person. The others vary far more, but within each person."""
    people, rng = np.arange(10).repeat(40), np.random.default_rng(0)
    features = rng.normal(size=(400, 8)) * np.array([0.01, *[50] * 7]) + 0.1 * people[:, None] * np.eye(8)[0]
    projection = Projection(8, 1)
    projection.learn(features, people, np.zeros(400), 0.2)
    assert abs(np.corrcoef(projection(features)[:, 0], people)[0, 1]) > 0.99


def test_the_projection_counts_variance_between_days_three_times():
    """Within a person, one feature varies by 1 between days, and the other by 1 within a day."""
    features = np.array([[day, window] for _ in "ab" for day in (-1.0, 1.0) for window in (-1.0, 1.0)])
    projection = Projection(2, 2)
    projection.learn(features, np.arange(2).repeat(4), features[:, 0].astype(str), 0.2)
    assert_allclose(np.square(projection(np.eye(2))).sum(1), [1 / 3, 1], rtol=1e-4)


def test_weighing_favours_where_people_differ():
    """Of two features that vary as much overall, the first differs by person, and the second by nothing."""
    people, rng = np.arange(50).repeat(20), np.random.default_rng(0)
    features = rng.normal(size=(1000, 2)) * [1, 5**0.5] + np.outer(rng.normal(0, 2, 50)[people], [1, 0])
    gains = []
    for weigh in (False, True):
        projection = Projection(2, 2)
        projection.learn(features, people, np.zeros(1000), 0.2, weigh=weigh)
        first, second = np.linalg.norm(np.asarray(projection.projection[...]), axis=1)
        gains.append(first / second)
    assert gains[0] == pytest.approx(5**0.5, rel=0.1) and gains[1] > 1.6 * gains[0]


def test_unusual_agreement_in_an_unnoticed_quirk_counts_as_usual_agreement():
    """The quirk moves the first axis, in which the cohort's deviation is 0.6."""
    cohort = np.array([[0.6, 0.8, 0], [-0.6, 0, 0.8]])
    scorer = Scorer.cosine().discounting(np.array([[2.0, 0, 0], [0, 0.1, 0]]), cohort)
    sides = np.array([[0.8, 0.6, 0], [1.6, 0, 1.2], [-0.8, 0, 0.6], [0.28, 0, 0.96]])
    templates = scorer.described(sides, np.ones(4))
    assert_allclose(scorer(templates, templates)[0, 1:], [0.6 * 0.6, -0.8 * 0.8, 0.6 * 0.28], atol=1e-6)


@pytest.mark.parametrize("rate", [100, 1000])
@pytest.mark.unoptimised
def test_the_filters_quantiles_are_those_of_numpy(rate):
    bank, rng = FilterBank(2, 6, rate, rngs=nnx.Rngs(0)), np.random.default_rng(0)
    x = rng.normal(size=(4, 200, 2)).round(1).astype(np.float32)
    counted = np.stack([np.ones(200, bool), rng.random(200) < 0.5, np.arange(200) == 8, np.zeros(200, bool)])
    outputs = np.concatenate([x[:, :: bank.stride], *(conv(x) for conv in bank.convs)], -1)
    expected = [
        np.quantile(row[kept], LEVELS, axis=0).T if kept.any() else np.zeros((8, len(LEVELS)))
        for row, kept in zip(outputs, counted[:, :: bank.stride], strict=True)
    ]
    assert_allclose(bank(*jax.device_put((x, counted))), expected, atol=1e-4)


@pytest.mark.parametrize("comparison", ["cosine", "wasserstein"])
@pytest.mark.unoptimised
def test_scores_of_averaged_windows(comparison):
    rng, levels, grid = (
        np.random.default_rng(0),
        np.tile(np.float32([0.2, 0.5, 0.9]), (2, 1)),
        np.arange(0.5, 2000) / 2000,
    )
    encoding = Encoding(EMBEDDINGS, np.sort(rng.normal(size=(12, 2, 3))))
    plain, normalised = (Scorer.fit(encoding, PEOPLE, levels, comparison, normalise) for normalise in (False, True))

    def similarity(a, b):
        if comparison == "cosine":
            return 1 - cdist([a], [b], "cosine")[0, 0]
        return -np.mean([np.abs(np.interp(grid, levels[0], gap)).mean() for gap in (a - b) / plain.spreads[:, None]])

    windows, seconds = encoding[comparison == "wasserstein"], np.array([5, 2, *[5] * 10], float)
    a, b = (5 * windows[0] + 2 * windows[1]) / 7, windows[7]
    cohorts = [[similarity(side, each) for each in windows] for side in (a, b)]
    deviations = [(similarity(a, b) - np.mean(each)) / np.std(each) for each in cohorts]
    for scorer, expected in ((plain, similarity(a, b)), (normalised, np.mean(deviations))):
        sides = (scorer.templates(encoding, seconds, [group]) for group in ([0, 1], [7]))
        assert scorer(*sides)[0, 0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("aggregation, comparison", [("average", "cosine"), ("quantile", "wasserstein")])
def test_ekyt_trains_and_is_stored(tmp_path, aggregation, comparison):
    settings = {
        "simulator": {"people": 40, "videos": 2, "seconds": 19, "rate": 30},
        "training": {"steps": 120, "batch_size": 16, "crop": 50, "evaluations": 1},
        "network.aggregation": aggregation,
        "verification": {"comparison": comparison, "normalise": comparison == "wasserstein"},
    }
    run = biometrics.train("ekyt", settings=settings, out=tmp_path / "run")
    assert run.metrics["eer"]["same_day"]["5"] < 0.35 and list(run.metrics["eer"]) == ["same_day"]
    assert {row["comparison"] for row in run.metrics["validation"]} == {"cosine", comparison}
    assert len(run.model.scorer.levels) == (258 if comparison == "wasserstein" else 0)
    if aggregation == "quantile":
        assert biometrics.quantile_levels(run).shape == (258, run.config.network.quantiles)
    else:
        with pytest.raises(InputError, match="no quantile layer"):
            biometrics.quantile_levels(run)
        assert len(run.model.screening.unnoticed)  # which verify would discount
        vectors = np.random.default_rng(0).normal(size=(50, 128))
        templates = run.model.scorer.described(vectors, np.ones(50))
        np.testing.assert_allclose(
            run.model.scorer(templates, templates), 1 - cdist(vectors, vectors, "cosine"), atol=1e-6
        )
    assert "simulated data" in run.report.read_text("utf-8")
