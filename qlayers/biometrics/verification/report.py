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

TITLE = "Verifying new people"
_TOO_FEW = "too few pairs"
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
            "Each person enrols with their first session. Gaze from another session, the probe, is then compared with "
            "everybody enrolled, with the stated seconds of gaze on each side. A genuine pair is of one person, and an "
            "impostor pair of two. The equal error rate (EER) is the error at the threshold where impostor pairs are "
            "accepted as often as genuine ones are rejected. Rank 1 is the share of probes that match their own person "
            "best, and d' is the distance between genuine and impostor scores, in standard deviations. "
            f"In brackets are 95% intervals from resampling people {DRAWS:,} times, widened where pairs are few. "
            "A rate after < means less than one error in the genuine pairs."
            + only_if("fold" in pairs, " People are compared within their own fold, and the scores are pooled.")
            + only_if("later_day" not in measures, " The data has no later day."),
            pd.DataFrame(head | _summary(each) for head, each in _cells(measures)),
            [Plot("EER by seconds of gaze", lambda axes: plot_eer(axes, evaluation.metrics()))],
        ),
        ReportSection(
            "False rejection at fixed false acceptance",
            "The share of genuine pairs that are rejected at a given false acceptance rate (FAR), the share of "
            "impostor pairs that are accepted. The thresholds here are set on the test people themselves. A FAR is "
            f"measured only if it amounts to {FEWEST_ERRORS} impostor pairs or more. The detection error trade-off "
            "(DET) curves show all thresholds, and end where no errors are left to count.",
            pd.DataFrame(head | _rejections(each) for head, each in _cells(measures)),
            [
                Plot(f"DET curves, {name}", functools.partial(plot_det, predictions=own), title=name)
                for name, own in by_condition.items()
            ],
        ),
        ReportSection(
            "Thresholds, set without the test people",
            "What apply_biometrics verify would do to the test people, for each false acceptance rate that --far may "
            "ask for. A cell has the false acceptance rate that they get, and then their false rejection rate.",
            pd.DataFrame(head | _decisions(each) for head, each in _cells(measures)),
        ),
        ReportSection(
            "Scores",
            "The scores of genuine and of impostor pairs. Less overlap is better. predictions.csv lists them.",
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
    text = (
        "The EER and d' of the validation people, over all days, for each way to score a pair. A normalised score is "
        "measured against the scores that its two sides get with the training people."
    )
    sections = [ReportSection("Ways to compare gaze", text, table)]
    if len(settings):
        sections.append(_shares_tried(settings, model.comparisons[0]["genuine_pairs"]))
    if len(steps):
        plots = [
            Plot("Loss by step", lambda axes: plot_history(axes, steps)),
            Plot("EER by step", lambda axes: plot_history(axes, steps, quantity="eer"), ylabel="EER at 5 s, by cosine"),
        ]
        text = (
            only_if(len(settings), "These are of the saccade networks alone, before their final projection. ")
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
        "The error rates of the people used for calibration, for each false acceptance rate that --far may ask for. "
        "Each pair was scored as if both people were new to the model. The thresholds hold a safety margin for how "
        "much people vary, so these people get less than was asked. In brackets is the 95% interval for other people. "
        "False rejections are between two recordings of a person, and are optimistic if those are from one session.",
        pd.DataFrame(rows),
    )


def _shares_tried(settings: pd.DataFrame, pairs: int) -> ReportSection:
    rows = [
        (f"{row.saccade_share:g}", shown(row.validation_eer, pairs), f"{row.validation_d_prime:.2f}")
        for row in settings.itertuples()
    ]
    return ReportSection(
        "Saccades and filters",
        "The embedding joins networks that see single saccades with filters over all the gaze. The table gives the "
        "validation people's results at 5 s, by the saccade networks' share. The first row was chosen.",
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
        f"FAR {100 * far:g}%": _TOO_FEW if rate is None else _rate(rate, each["genuine_pairs"])
        for far, rate in zip(FALSE_ACCEPTANCES, each["frr_at_far"].values(), strict=True)
    }


def _decisions(each: Mapping[str, Any]) -> dict[str, str]:
    def rates(errors: Mapping[str, int]) -> str:
        kinds = ("false_acceptances", "impostor_pairs"), ("false_rejections", "genuine_pairs")
        return "; ".join(shown(errors[kind] / each[pairs], each[pairs]) for kind, pairs in kinds)

    return {
        f"Asked: {100 * far:g}%": _TOO_FEW if errors is None else rates(errors)
        for far, errors in zip(FALSE_ACCEPTANCES, each["at_threshold"].values(), strict=True)
    }


def _rate(measure: Mapping[str, Any], pairs: int) -> str:
    value, low, high = (shown(rate, pairs) for rate in (measure["value"], *measure["interval"]))
    return f"{value} ({f'up to {high}' if low.startswith('<') else f'{low} to {high}'})"
