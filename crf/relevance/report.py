"""The relevance report."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crf.relevance.columns import LABELS
from crf.relevance.lineup import Lineup
from crf.relevance.metrics import Scores
from crf.relevance.plots import plot_accuracy
from crf.relevance.study import PAPER_ACCURACY, Finding
from qlayers.plots import plot_confusion, plot_history
from qlayers.runs.intervals import Interval
from qlayers.runs.report import Plot, ReportSection

BASELINES = {
    "majority": "Always the commonest training label",
    "last_title": "Last title correct, the rest irrelevant",
}


def report_sections(
    lineup: Lineup,
    scores: Scores,
    findings: Sequence[Finding],
    predictions: pd.DataFrame,
    history: pd.DataFrame,
    metrics: Mapping[str, Any],
) -> list[ReportSection]:
    """`predictions` are those of the main system."""
    sections = [_accuracy(lineup, scores, metrics)]
    if findings:
        sections.append(_claims(findings))
    counts = pd.crosstab(predictions["label"], predictions["predicted"])
    confusion = counts.reindex(index=range(len(LABELS)), columns=range(len(LABELS)), fill_value=0)
    confusion = confusion.set_axis(LABELS).set_axis(LABELS, axis="columns")
    plot = Plot("True and predicted labels", lambda axes: plot_confusion(axes, confusion))
    text = f"The tested titles, as {lineup.main} labelled them. predictions.csv lists them."
    return [*sections, _curves(history), ReportSection("Confusion matrix", text, plots=[plot])]


def _accuracy(lineup: Lineup, scores: Scores, metrics: Mapping[str, Any]) -> ReportSection:
    resampled = metrics["intervals_resample"]
    estimates = {name: scores.accuracy(name) for name in (*lineup.systems, *BASELINES.values())}
    table = pd.DataFrame(
        [(name, f"{each.value:.3f}", str(Interval(*each[1:]))) for name, each in estimates.items()],
        columns=["Model", "Accuracy", "95% interval"],
    )
    text = (
        "The share of viewed titles that got their true label: irrelevant, relevant or correct. The last two rows are "
        f"simple rules to compare with. Intervals come from resampling {resampled}."
    )
    paper = {
        name: PAPER_ACCURACY[name] for name in lineup.systems if name in PAPER_ACCURACY and len(lineup.systems) > 1
    }
    if paper:
        table["In the paper"] = [f"{paper[name]:.3f}" if name in paper else "" for name in estimates]
        text += (
            " In a model's name, the first digit counts its states, 2M adds two hidden modes to each, and T adds "
            "scores for transitions. The paper tested on the challenge's validation set, which is not available. "
            "So its figures and ours come from different tests: compare the order of the models, not the two columns."
        )
    inches = (6.4, max(1.8, 1 + 0.3 * len(lineup.systems)))
    plot = Plot("Accuracies with intervals", functools.partial(plot_accuracy, metrics=metrics), inches)
    return ReportSection("Accuracy", text, table, [plot])


def _claims(findings: Sequence[Finding]) -> ReportSection:
    table = pd.DataFrame(
        [
            (claim, comparison, f"{gap.value:+z.3f}", Interval(*gap[1:]).shown("+z.3f"), verdict)
            for claim, comparison, gap, verdict in findings
        ],
        columns=["Claim", "Comparison", "Difference", "95% interval", "Verdict"],
    )
    table["Claim"] = table["Claim"].mask(table["Claim"].duplicated(), "")
    text = (
        "Differences are paired: both sides are scored on the same resamples. A claim of a gain held if its "
        "interval excludes 0. A claim of no gain held unless the interval shows one. The intervals are not "
        "widened for the number of comparisons. A vote's spread is its standard deviation over folds, less the "
        "mean of its members'."
    )
    return ReportSection("The paper's claims", text, table)


def _curves(history: pd.DataFrame) -> ReportSection:
    if history.empty:
        return ReportSection("Learning curves", "An HMM is fitted by counting, in one step, so it has none.")
    models = history.groupby("model", sort=False)
    chosen = "; ".join(
        f"{name}: {', '.join(f'{weight:g}' for weight in np.unique(rows['regularisation']))}" for name, rows in models
    )
    text = (
        "The loss is the negative log-likelihood per visit to a title. Each training run has a line, at the weight of "
        f"the L2 penalty that its own validation data chose ({chosen})."
    )
    plots = [
        Plot(f"Loss of {name} by step", functools.partial(plot_history, history=rows), title=str(name))
        for name, rows in models
    ]
    return ReportSection("Learning curves", text, plots=plots)
