"""The report of a verification run."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from qlayers.biometrics.report import gradient_steps
from qlayers.biometrics.verification.evaluation import Evaluation
from qlayers.biometrics.verification.protocol import CONDITIONS
from qlayers.biometrics.verification.rates import DRAWS, FALSE_ACCEPTANCES, FEWEST_ERRORS, Curve, Trials, shown
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.runs.plots import plot_curves
from qlayers.runs.report import Plot, ReportSection

_UNRESOLVED = "too few pairs"
_Measures = Mapping[str, Mapping[str, Mapping[str, Any]]]


def result_sections(evaluation: Evaluation) -> list[ReportSection]:
    measures, trials = evaluation.measures, evaluation.trials
    ends = {name: dict.fromkeys([min(own, key=int), max(own, key=int)]) for name, own in trials.items()}
    return [
        ReportSection(
            "Equal error rate",
            "People enrol on their first session and probe with another, each time with the stated seconds of gaze. "
            f"In brackets are 95% intervals from resampling people {DRAWS:,} times. A rate after < is less than one "
            "error in the genuine pairs, which is the least that they can show. Rank 1 is the share of probes that "
            f"match their own person best.{' The data has no later day.' * ('later_day' not in measures)}",
            pd.DataFrame(head | _summary(each) for head, each in _cells(measures)),
            [Plot("EER by seconds of gaze", lambda axes: plot_eer(axes, measures))],
        ),
        ReportSection(
            "False rejection at fixed false acceptance",
            "The thresholds here are set on the test people themselves. A false acceptance rate (FAR) is resolved if "
            f"it allows {FEWEST_ERRORS} of the impostor pairs. The curves end where errors run out.",
            pd.DataFrame(head | _rejections(each) for head, each in _cells(measures)),
            [
                Plot(f"DET curves, {CONDITIONS[name]}", functools.partial(plot_det, trials=own, title=CONDITIONS[name]))
                for name, own in trials.items()
            ],
        ),
        ReportSection(
            "Thresholds from the validation people",
            "What apply_biometrics verify would do to the test people: the false acceptance rate that they get, and "
            "after it their false rejection rate, for each rate that is asked for.",
            pd.DataFrame(head | _decisions(each) for head, each in _cells(measures)),
        ),
        ReportSection(
            "Scores",
            "Of genuine pairs, where both sides are one person, and of impostors. predictions.csv lists them.",
            plots=[
                Plot(
                    f"Scores, {title}", functools.partial(plot_scores, trials=trials[name][at], title=title), (4.6, 2.6)
                )
                for name in trials
                for at in ends[name]
                for title in [f"{CONDITIONS[name]}, {at} s"]
            ],
        ),
    ]


def training_sections(model: Verifier, history: pd.DataFrame) -> list[ReportSection]:
    steps, settings = gradient_steps(history), history.drop(gradient_steps(history).index)
    tried = pd.DataFrame(model.comparisons)
    tried["Comparison"] = tried["comparison"] + np.where(tried["normalise"], ", normalised", "")
    tried["cell"] = [
        f"{shown(row.validation_eer, row.genuine_pairs)}; d' {row.validation_d_prime:.2f}" for row in tried.itertuples()
    ]
    table = tried.pivot(index="Comparison", columns="seconds", values="cell").add_suffix(" s").reset_index()
    sections = [ReportSection("Ways to compare gaze", "EER and d' of the validation people, over all days.", table)]
    if len(settings):
        sections.append(_shares_tried(settings, model.comparisons[0]["genuine_pairs"]))
    if len(steps):
        loss, eer = {"train_loss": "training"}, {"validation_eer": "validation"}
        plots = [
            Plot("Loss by step", lambda axes: plot_curves(axes, [steps], loss, "loss")),
            Plot("EER by step", lambda axes: plot_curves(axes, [steps], eer, "EER at 5 s, by plain cosine")),
        ]
        text = (
            "Of the saccade networks alone, before their metric. " * bool(len(settings))
            + "The model is that of the last step."
        )
        sections.append(ReportSection("Learning curves", text, plots=plots))
    return sections


def plot_eer(axes: Axes, measures: _Measures) -> None:
    """A rate that the pairs cannot resolve is drawn as the bound that they give."""
    for name, own in measures.items():
        seconds, least = np.array([int(at) for at in own]), np.array([1 / e["genuine_pairs"] for e in own.values()])
        rates, (low, high) = (np.array([e["eer"][key] for e in own.values()]).T for key in ("value", "interval"))
        (line,) = axes.plot(seconds, np.maximum(rates, least), "o-", markevery=rates >= least, label=CONDITIONS[name])
        axes.plot(seconds[rates < least], least[rates < least], "v", color=line.get_color(), markerfacecolor="white")
        axes.fill_between(seconds, low, np.maximum(high, least), color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel="seconds of gaze", ylabel="EER (▽: less than this)", ylim=(0, None))
    ticks = sorted({int(at) for own in measures.values() for at in own})
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def plot_det(axes: Axes, trials: Mapping[str, Trials], title: str) -> None:
    """Both axes are normal deviates, on which Gaussian scores give a straight line."""
    for seconds, own in trials.items():
        curve = Curve.of(own)
        rates = np.stack([curve.far, curve.frr])
        inside = ndtri(rates[:, ((rates > 0) & (rates < 1)).all(0)])
        if inside.size:
            axes.plot(*inside, ".-" if inside.shape[1] < 30 else "-", label=f"{seconds} s")
        else:
            axes.plot([], [], " ", label=f"{seconds} s: no overlap")
    ticks = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5])
    axes.set_xticks(ndtri(ticks), [f"{100 * tick:g}%" for tick in ticks])
    axes.set_yticks(ndtri(ticks[1:]), [f"{100 * tick:g}%" for tick in ticks[1:]])
    axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
    axes.set(xlim=ndtri([0.00005, 0.6]), ylim=ndtri([0.001, 0.9]), xlabel="false acceptance", ylabel="false rejection")
    axes.set_title(title, loc="left", fontsize=10)
    axes.legend(fontsize=9)


def plot_scores(axes: Axes, trials: Trials, title: str) -> None:
    edges = np.histogram_bin_edges(trials.scores, 40).tolist()
    for name, kind in (("impostor", ~trials.genuine), ("genuine", trials.genuine)):
        axes.hist(trials.scores[kind], edges, density=True, alpha=0.6, label=f"{name} ({kind.sum():,})")
    axes.set(xlabel="score", ylabel="density")
    axes.set_title(title, loc="left", fontsize=10)
    axes.legend(fontsize=9)


def _shares_tried(settings: pd.DataFrame, pairs: int) -> ReportSection:
    rows = [
        (f"{row.saccade_share:g}", shown(row.validation_eer, pairs), f"{row.validation_d_prime:.2f}")
        for row in settings.itertuples()
    ]
    return ReportSection(
        "Saccades and filters",
        "The saccade networks' share of the embedding, on the validation people at 5 s. The first was chosen.",
        pd.DataFrame(rows, columns=["Share", "EER", "d'"]),
    )


def _cells(measures: _Measures) -> Iterator[tuple[dict[str, str], Mapping[str, Any]]]:
    for name, own in measures.items():
        for seconds, each in own.items():
            yield {"Probe": f"{CONDITIONS[name]}, {seconds} s"}, each


def _summary(each: Mapping[str, Any]) -> dict[str, str]:
    rank_1, d_prime = each["rank_1"], each["d_prime"]
    return {
        "EER": _rate(each["eer"], each["genuine_pairs"]),
        "Rank 1": "{:.1%} ({:.1%} to {:.1%})".format(rank_1["value"], *rank_1["interval"]),
        "d'": "{:.2f} ({:.2f} to {:.2f})".format(d_prime["value"], *d_prime["interval"]),
        "People": str(each["people"]),
        "Pairs: genuine, impostor": f"{each['genuine_pairs']:,}; {each['impostor_pairs']:,}",
    }


def _rejections(each: Mapping[str, Any]) -> dict[str, str]:
    return {
        f"FAR {100 * far:g}%": _UNRESOLVED if rate is None else _rate(rate, each["genuine_pairs"])
        for far, rate in zip(FALSE_ACCEPTANCES, each["frr_at_far"].values(), strict=True)
    }


def _decisions(each: Mapping[str, Any]) -> dict[str, str]:
    def rates(errors: Mapping[str, int]) -> str:
        kinds = ("false_acceptances", "impostor_pairs"), ("false_rejections", "genuine_pairs")
        return "; ".join(shown(errors[kind] / each[pairs], each[pairs]) for kind, pairs in kinds)

    return {
        f"Asked: {100 * far:g}%": _UNRESOLVED if errors is None else rates(errors)
        for far, errors in zip(FALSE_ACCEPTANCES, each["at_threshold"].values(), strict=True)
    }


def _rate(measure: Mapping[str, Any], pairs: int) -> str:
    value, low, high = (shown(rate, pairs) for rate in (measure["value"], *measure["interval"]))
    return (
        value if high.startswith("<") else f"{value} ({f'up to {high}' if low.startswith('<') else f'{low} to {high}'})"
    )
