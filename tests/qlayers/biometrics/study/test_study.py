"""The study, on simulated people and with tiny networks."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qlayers import biometrics
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.classical import CLASSICAL, abdelwahab
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.networks import table1
from qlayers.biometrics.study.claims import judge_claims
from qlayers.biometrics.study.grid import AGGREGATIONS, NAMES, Cell, learning_rates
from qlayers.biometrics.study.results import Result, Results
from qlayers.biometrics.study.search import Search
from qlayers.runs.recipes import find_recipe, resolve_config
from tests.gazecom_files import write_gazecom

pytestmark = pytest.mark.unoptimised
TINY = {"training.steps": 2, "training.evaluations": 1, "training.batch_size": 2, "training.crop": 32}
TINY |= {"study.seeds": 2, "study.sizes": "4,8", "study.learning_rates": 0.001}


def study_config(**settings):
    return resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "study"), settings)


@pytest.mark.usefixtures("in_tmp_path")
def test_a_stopped_study_goes_on_and_trains_nothing_twice(monkeypatch):
    monkeypatch.setattr(table1, "FILTERS", (2,) * 5)
    monkeypatch.setattr(abdelwahab, "KERNEL_VARIANCES", (1.0,))
    write_gazecom(Path("data"), people=3, videos=6, seconds=6, rate=30)
    trained, fit = [], Identifier.fit

    def fit_and_stop_once(fold, config, fitting):
        trained.append(fitting.label)
        if len(trained) == 4:
            raise KeyboardInterrupt
        return fit(fold, config, fitting)

    monkeypatch.setattr(Identifier, "fit", fit_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        biometrics.train("study", "data", settings=TINY)
    run = biometrics.train("study", "data", settings=TINY)
    assert run.path == Path("runs/study") and len(set(trained)) == len(trained) - 1 == 9 + 5 + 3 + 5
    page = run.report.read_text("utf-8")
    assert all(name in page for name in NAMES.values()) and "Budget: 2 steps" in page and page.count("<img") == 11
    assert "They started evenly spaced, with a mean of 0.500." in page

    methods = {path.name: path for path in (run.path / "methods").iterdir()}
    tested = {name for name, path in methods.items() if (path / "predictions.csv").exists()}
    assert tested == set(run.metrics["methods"]) == set(run.predictions["model"]) and len(methods) - len(tested) == 3
    assert biometrics.evaluate(run, "data")["identification_error"] == run.metrics["identification_error"]
    assert biometrics.load(methods["rigas"]).metrics["identification_error"] == run.metrics["methods"]["rigas"]


@pytest.mark.parametrize("highest_that_learns, taken", [(3e-3, 3e-3), (1e-3, 1e-3), (3e-4, 3e-4), (0, 3e-4)])
def test_a_variant_at_chance_takes_a_lower_learning_rate(monkeypatch, highest_that_learns, taken):
    def model(_, cell):
        loss = 1.0 if cell.learning_rate <= highest_that_learns else np.log(4)
        return SimpleNamespace(subjects=list("abcd"), validation={"validation_loss": loss})

    monkeypatch.setattr(Search, "_model", model)
    study = Search(SimpleNamespace(config=study_config()), None)
    assert study.slowed_until_it_learns(Cell("wang", 3e-3, 8, pooled=True)) == Cell("wang", taken, 8, pooled=True)


def test_the_budget_scales_every_network_alike():
    tripled, paper = study_config(**{"study.budget": 3}), study_config(**{"study.budget": "paper"})
    assert {Cell(name, 1e-3).config(tripled).training.steps for name in (*AGGREGATIONS, "gru")} == {3000}
    training = Cell("wang", 1e-5, 8).config(paper).training
    assert (training.epochs, training.steps, training.batch_size, training.crop) == (2000, 0, 1, 0)
    assert [learning_rates(name, paper) for name in ("quantile", "wang", "gru")] == [(1e-4,), (1e-5,), (1e-3,)]


def test_a_study_from_the_paper_recipe_trains_exactly_that_recipe():
    recipe = find_recipe(BiometricsConfig, "paper")
    paper, study = (resolve_config(BiometricsConfig, recipe, each) for each in ({}, {"study.budget": "paper"}))
    assert Cell("quantile", *learning_rates("quantile", study), 16).config(study) == paper


@pytest.mark.parametrize(
    "budget, idle",
    [
        (1, {"training.learning-rate", "network.quantiles"}),
        ("paper", {"training.learning-rate", "network.quantiles", "training.steps", "study.learning-rates"}),
    ],
)
def test_a_study_names_the_flags_that_it_ignores(budget, idle):
    settings = {"training.steps": 3, "training.learning_rate": 0.1, "network.quantiles": 4, "study.learning_rates": 0.1}
    settings |= {"study.budget": budget, "study.sizes": 4, "simulator.people": 2, "simulator.videos": 5}
    assert set(re.findall(r"--(\S+) has no effect", biometrics.check("study", settings=settings))) == idle


def test_verdicts_follow_paired_differences():
    rng = np.random.default_rng(0)
    hardness, levels = rng.uniform(0, 0.5, 20), np.full((8, 4), 0.5)

    def result(cell, error):
        errors = pd.DataFrame({1: hardness + error + rng.normal(0, 0.01, 20)})
        return Result(cell, errors, pd.DataFrame(), levels + rng.normal(0.1, 0.01, levels.shape))

    errors = dict(zip(AGGREGATIONS, (0.1, 0.2, 0.13, 0.3, 0.3), strict=True))
    tested = [result(Cell(name), error) for name, error in (errors | dict.fromkeys(CLASSICAL, 0.05)).items()]
    tested += [result(Cell(name, pooled=True), error + 0.1) for name, error in errors.items()]
    claims = judge_claims(Results([*tested, result(Cell("gru"), 0.25)], pd.DataFrame(), True), levels)
    assert [claim.verdict for claim in claims] == [*["held"] * 4, "not testable", "contradicted", "held"]
    expected = stats.ttest_rel(tested[2].errors[1], tested[0].errors[1]).confidence_interval()
    assert claims[0].differences[1][2:] == pytest.approx(tuple(expected))
