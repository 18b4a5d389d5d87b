"""The study's report: the paper's Figures 3 to 6 from our runs, and the verdicts on its claims."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.biometrics.identification.plots import plot_estimates
from qlayers.biometrics.identification.report import describe_drift
from qlayers.biometrics.study.claims import Claim, Difference
from qlayers.biometrics.study.explanation import explanation
from qlayers.biometrics.study.grid import AGGREGATIONS, NAMES, NETWORKS, REPEATED, describe_budget
from qlayers.biometrics.study.results import Result, Results, estimates
from qlayers.files.errors import only_if
from qlayers.plots import plot_levels
from qlayers.runs.report import Plot, ReportSection

_COLOURS = dict(zip(NAMES.values(), ["C0", "C1", "C2", "C3", "C4", "black", "C5", "C6", "C7", "C8", "C9"], strict=True))
_LEGEND_BELOW: dict = {"loc": "upper center", "bbox_to_anchor": (0.46, -0.2), "ncols": 2, "fontsize": 9}
_Lines = Mapping[str, Sequence[Result]]


def report_sections(results: Results, claims: Sequence[Claim], config: BiometricsConfig) -> list[ReportSection]:
    budget = describe_budget(config)
    return [
        _claims(claims, budget),
        _networks(results, budget),
        _seeds(results, budget),
        _curves(results),
        _levels(results, config),
        _mean_gaze(results, budget),
        _search(results, budget),
        explanation(),
    ]


def _claims(claims: Sequence[Claim], budget: str) -> ReportSection:
    rows = []
    for claim in claims:
        gaps = [(each.comparison, _shown(each)) for each in claim.differences]
        for index, gap in enumerate(gaps or [("the data has no other channels", "")]):
            rows.append((*(("", "") if index else (claim.statement, claim.verdict)), *gap))
    return ReportSection(
        "The paper's claims",
        "Each difference is in the error from one test recording, paired by person, with a 95% interval over people; "
        "the last is in the quantile levels, over filters. "
        "The first claim and the last use every seed, and the others the first. Intervals leave out how much training "
        "varies, and are not widened for the number of comparisons. A claim held if all its intervals lie above 0, and "
        f"is contradicted if one lies below. That on histogram layers held unless all lie above 0. {budget}",
        pd.DataFrame(rows, columns=["Claim", "Verdict", "Comparison", "Difference"]),
    )


def _shown(difference: Difference) -> str:
    """With three decimals, or as many more as show two digits: levels drift by far less than errors differ."""
    _, mean, low, high = difference
    size = max(abs(low), abs(high))
    decimals = max(3, 1 - math.floor(math.log10(size))) if 0 < size < 1 else 3
    return f"{mean:+z.{decimals}f} ({low:+z.{decimals}f} to {high:+z.{decimals}f})"


def _networks(results: Results, budget: str) -> ReportSection:
    without = _lines(results.first(AGGREGATIONS))
    pooled, gru = _lines(results.first(AGGREGATIONS, pooled=True)), _lines(results.first(["gru"]))
    return ReportSection(
        "Networks and aggregations (Figure 3)",
        "The identification error from N test recordings, with the first seed and 95% intervals. An aggregation is how "
        f"a network sums up time, and intermediate pooling is max pooling between its convolutions. {budget}",
        _error_table(without | {f"{name}, intermediate pooling": runs for name, runs in pooled.items()} | gru),
        [
            _error_plot("Without intermediate pooling", without, results),
            _error_plot("With intermediate pooling; GRU", pooled | gru, results),
        ],
    )


def _seeds(results: Results, budget: str) -> ReportSection:
    lines = {NAMES[method]: results.runs(method) for method in REPEATED}
    each_seed = [", ".join(f"{run.errors[1].mean():.3f}" for run in runs) for runs in lines.values()]
    return ReportSection(
        "Quantile, maximum and average pooling over seeds",
        f"The mean over the seeds, without intermediate pooling. {budget}",
        _error_table(lines).assign(**{"Each seed, N = 1": each_seed}),
    )


def _curves(results: Results) -> ReportSection:
    def draw(axes: Axes, quantity: str) -> None:
        for run in results.first(NETWORKS):
            name, history = NAMES[run.cell.method], run.history
            axes.plot(history["epoch"], history[f"validation_{quantity}"], ".-", color=_COLOURS[name], label=name)
            axes.plot(history["epoch"], history[f"train_{quantity}"], "--", color=_COLOURS[name], linewidth=1)
        axes.set(xlabel="epoch", ylabel=quantity, xlim=(0, None), ylim=(0, None))
        axes.legend(**_LEGEND_BELOW)

    return ReportSection(
        "Training (Figure 4)",
        "Networks without intermediate pooling, and the GRU. Dashed curves are from training data, and the training "
        "loss is with dropout. Solid curves are from validation data, where the paper follows its test data.",
        plots=[
            Plot("Error by epoch", lambda axes: draw(axes, "error")),
            Plot("Loss by epoch", lambda axes: draw(axes, "loss")),
        ],
    )


def _levels(results: Results, config: BiometricsConfig) -> ReportSection:
    first = results.runs("quantile")[0]
    levels = first.levels
    assert levels is not None
    return ReportSection(
        "Learned levels (Figure 5)",
        "Which quantiles of each filter's output are pooled after training: 0 is its minimum over time, and 1 its "
        f"maximum. {describe_drift(levels, first.cell.config(config).network)}",
        plots=[Plot("Quantile levels by filter", lambda axes: plot_levels(axes, levels), (9.2, 3.6))],
    )


def _mean_gaze(results: Results, budget: str) -> ReportSection:
    networks, classical = _lines(results.first(AGGREGATIONS, mean_gaze=True)), _lines(results.first([*CLASSICAL]))
    same = only_if(results.only_mean_gaze, " The data has no other channels, so the networks are those of Figure 3.")
    return ReportSection(
        "Mean gaze position alone (Figure 6)",
        "Networks without intermediate pooling, and the classical methods, which take no gradient steps."
        f"{same} {budget}",
        _error_table(networks | classical),
        [_error_plot("Networks", networks, results), _error_plot("Classical methods", classical, results)],
    )


def _search(results: Results, budget: str) -> ReportSection:
    rows = [
        (
            NAMES[row.method],
            f"{row.learning_rate:g}",
            row.size or "",
            *(f"{x:.3f}" if math.isfinite(x) else "diverged" for x in (row.validation_error, row.validation_loss)),
            only_if(row.chosen, "chosen"),
        )
        for row in results.search.itertuples()
    ]
    return ReportSection(
        "The search for M and the learning rate",
        "M is the number of quantiles, or of histogram bins, for each filter. "
        "Each network's learning rate is chosen first and then its M, by validation error and at a tie by loss. "
        "The variants with intermediate pooling and on mean gaze take over the choice. If that leaves one with "
        f"intermediate pooling at chance, it takes the next lower learning rate. {budget}",
        pd.DataFrame(rows, columns=["Network", "Learning rate", "M", "Validation error", "Calibrated loss", ""]),
    )


def _lines(runs: Sequence[Result]) -> dict[str, Sequence[Result]]:
    return {NAMES[run.cell.method]: [run] for run in runs}


def _error_table(lines: _Lines) -> pd.DataFrame:
    return pd.DataFrame(
        {"Method": name}
        | {
            f"N = {count}": f"{each.error:.3f} ({each.interval.shown('.2f')})"
            for count, each in estimates(runs).items()
        }
        for name, runs in lines.items()
    )


def _error_plot(title: str, lines: _Lines, results: Results) -> Plot:
    def draw(axes: Axes) -> None:
        for name, runs in lines.items():
            plot_estimates(axes, estimates(runs), label=name, color=_COLOURS[name])
        axes.set_ylim(0, 0.02 + max(estimates([run])[1].interval.high for run in results.tested))  # one scale for all
        axes.legend(**_LEGEND_BELOW)

    return Plot(title, draw, title=title)
