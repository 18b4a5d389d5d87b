"""The relevance report."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from crf.relevance.challenge import LABELS
from crf.relevance.lineup import Lineup
from crf.relevance.metrics import Estimate, Scores
from crf.relevance.study import PAPER_ACCURACY, Finding
from qlayers.runs.plots import plot_confusion, plot_curves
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
    resampled: str,
) -> list[ReportSection]:
    """`predictions` are those of the main system."""
    sections = [_accuracy(lineup, scores, resampled)]
    if findings:
        sections.append(_claims(findings))
    counts = pd.crosstab(predictions["label"], predictions["predicted"])
    confusion = counts.reindex(index=range(len(LABELS)), columns=range(len(LABELS)), fill_value=0).to_numpy()
    plot = Plot("True and predicted labels", lambda axes: plot_confusion(axes, confusion, LABELS, "label"))
    text = f"The tested titles, as {lineup.main} labelled them. predictions.csv lists them."
    return [*sections, _curves(history), ReportSection("Confusion matrix", text, plots=[plot])]


def _accuracy(lineup: Lineup, scores: Scores, resampled: str) -> ReportSection:
    estimates = {name: scores.accuracy(name) for name in (*lineup.systems, *BASELINES.values())}
    table = pd.DataFrame(
        [(name, f"{each.value:.3f}", f"{each.low:.3f} to {each.high:.3f}") for name, each in estimates.items()],
        columns=["Model", "Accuracy", "95% interval"],
    )
    text = f"The share of viewed titles that got their true label. Intervals come from resampling {resampled}."
    paper = {
        name: PAPER_ACCURACY[name] for name in lineup.systems if name in PAPER_ACCURACY and len(lineup.systems) > 1
    }
    if paper:
        table["In the paper"] = [f"{paper[name]:.3f}" if name in paper else "" for name in estimates]
        text += (
            " The paper tested on the challenge's validation set, which is not available. So its figures and "
            "ours come from different tests: compare the order of the models, not the two columns."
        )
    shown = estimates
    if len(lineup.systems) == 1 and len(scores.folds) > 1:
        shown = {f"fold {fold}": scores.accuracy(lineup.main, fold) for fold in scores.folds} | estimates
    plot = Plot(
        "Accuracies with intervals",
        lambda axes: plot_accuracies(axes, shown, paper),
        (8, 1.1 + 0.28 * len(shown)),
    )
    return ReportSection("Accuracy", text, table, [plot])


def _claims(findings: Sequence[Finding]) -> ReportSection:
    table = pd.DataFrame(
        [
            (claim, comparison, f"{gap.value:+.3f}", f"{gap.low:+.3f} to {gap.high:+.3f}", verdict)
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
    losses = {"train_loss": "training", "validation_loss": "validation"}

    def plot(name: str, rows: pd.DataFrame) -> Plot:
        def draw(axes: Axes) -> None:
            plot_curves(
                axes,
                [curve for _, curve in rows.groupby("fold")],
                losses,
                "loss",
            )
            axes.set_title(name, loc="left")

        return Plot(f"Loss of {name} by step", draw)

    models = history.groupby("model", sort=False)
    chosen = "; ".join(
        f"{name}: {', '.join(f'{weight:g}' for weight in np.unique(rows['regularisation']))}" for name, rows in models
    )
    text = (
        "The loss is the negative log-likelihood per segment. Each fit has a line, at the regularisation that its "
        f"own validation data chose ({chosen})."
    )
    return ReportSection("Learning curves", text, plots=[plot(str(name), rows) for name, rows in models])


def plot_accuracies(axes: Axes, estimates: Mapping[str, Estimate], paper: Mapping[str, float]) -> None:
    for row, (name, each) in enumerate(estimates.items()):
        colour = "grey" if name in BASELINES.values() else "C0"
        axes.plot([each.low, each.high], [row, row], color=colour)
        axes.plot(each.value, row, "o", color=colour, label=None if row else "this run")
    if paper:
        rows = [list(estimates).index(name) for name in paper]
        axes.plot(list(paper.values()), rows, "x", color="C1", label="the paper, on other data")
        axes.figure.legend(loc="outside lower right", ncols=2)
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set(xlabel="accuracy, with 95% interval", ylim=(len(estimates) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
