"""The report of a verification run."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from qlayers.biometrics.common.task import gradient_steps
from qlayers.biometrics.verification.evaluation import CalibratedRate, Evaluation
from qlayers.biometrics.verification.plots import plot_det, plot_eer, plot_scores
from qlayers.biometrics.verification.protocol.pairing import CONDITIONS
from qlayers.biometrics.verification.protocol.rates import DRAWS, FALSE_ACCEPTANCES, FEWEST_ERRORS, shown
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.files.errors import only_if
from qlayers.plots import plot_history
from qlayers.runs.intervals import Interval
from qlayers.runs.report import Plot, ReportSection

_UNRESOLVED = "too few pairs"
_Measures = Mapping[str, Mapping[str, Mapping[str, Any]]]


def result_sections(evaluation: Evaluation) -> list[ReportSection]:
    measures, pairs = evaluation.measures, evaluation.pairs
    by_condition = {CONDITIONS[name]: pairs[pairs["condition"] == name] for name in measures}
    shortest_and_longest = {
        f"{name}, {seconds} s": own[own["seconds"] == seconds]
        for name, own in by_condition.items()
        for seconds in own["seconds"].agg(["min", "max"])
    }
    return [
        ReportSection(
            "Equal error rate",
            "People enrol on their first session and probe with another, each time with the stated seconds of gaze. "
            f"In brackets are 95% intervals from resampling people {DRAWS:,} times, and wider where pairs are few. "
            "A rate after < is less than one error in the genuine pairs, which is the least that they can show. "
            "Rank 1 is the share of probes that match their own person best."
            + only_if("fold" in pairs, " People meet only those of their own fold, and the scores are pooled.")
            + only_if("later_day" not in measures, " The data has no later day."),
            pd.DataFrame(head | _summary(each) for head, each in _cells(measures)),
            [Plot("EER by seconds of gaze", lambda axes: plot_eer(axes, evaluation.metrics()))],
        ),
        ReportSection(
            "False rejection at fixed false acceptance",
            "The thresholds here are set on the test people themselves. A false acceptance rate (FAR) is resolved if "
            f"it allows {FEWEST_ERRORS} of the impostor pairs. The curves end where errors run out.",
            pd.DataFrame(head | _rejections(each) for head, each in _cells(measures)),
            [
                Plot(f"DET curves, {name}", functools.partial(plot_det, predictions=own), title=name)
                for name, own in by_condition.items()
            ],
        ),
        ReportSection(
            "Thresholds, set without the test people",
            "What apply_biometrics verify would do to the test people: the false acceptance rate that they get, and "
            "after it their false rejection rate, for each rate that is asked for.",
            pd.DataFrame(head | _decisions(each) for head, each in _cells(measures)),
        ),
        ReportSection(
            "Scores",
            "Of genuine pairs, where both sides are one person, and of impostors. predictions.csv lists them.",
            plots=[
                Plot(f"Scores, {name}", functools.partial(plot_scores, predictions=own), (4.6, 2.6), name)
                for name, own in shortest_and_longest.items()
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
        plots = [
            Plot("Loss by step", lambda axes: plot_history(axes, steps)),
            Plot("EER by step", lambda axes: plot_history(axes, steps, quantity="eer"), ylabel="EER at 5 s, by cosine"),
        ]
        text = (
            only_if(len(settings), "Of the saccade networks alone, before their metric. ")
            + "The model is that of the last step."
        )
        sections.append(ReportSection("Learning curves", text, plots=plots))
    return sections


def calibration_section(rates: Sequence[CalibratedRate]) -> ReportSection:
    rows = [
        {
            "Gaze": f"{each['seconds']} s",
            "Asked": f"{100 * each['far']:g}%",
            "Threshold": f"{each['threshold']:.2f}",
            "False acceptance": f"{each['false_acceptance']:.2%} ({Interval(*each['interval']).shown('.2%')})",
            "False rejection": "unknown" if each["false_rejection"] is None else f"{each['false_rejection']:.1%}",
        }
        for each in rates
    ]
    return ReportSection(
        "How sure the thresholds are",
        "Every two people were scored against a cohort of the others, as new people will be. The thresholds hold a "
        "margin for how much people vary, so these people get less than was asked. In brackets is the 95% interval "
        "that so few people leave for others. False rejections are between two recordings of a person, and are "
        "optimistic if those are from one sitting.",
        pd.DataFrame(rows),
    )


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
        "Rank 1": f"{rank_1['value']:.1%} ({Interval(*rank_1['interval']).shown('.1%')})",
        "d'": f"{d_prime['value']:.2f} ({Interval(*d_prime['interval']).shown('.2f')})",
        "People": str(each["people"]),
        "Genuine pairs": f"{each['genuine_pairs']:,}",
        "Impostor pairs": f"{each['impostor_pairs']:,}",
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
    return f"{value} ({f'up to {high}' if low.startswith('<') else f'{low} to {high}'})"
