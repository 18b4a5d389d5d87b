"""The report of a segmenting run."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crf.segmenting.baseline import METHODS
from crf.segmenting.evaluation import Outcome
from crf.segmenting.metrics import Agreement
from crf.segmenting.sequences import UNKNOWN
from qlayers.files.errors import only_if
from qlayers.plots import plot_confusion, plot_durations, plot_history, plot_segments
from qlayers.runs.intervals import Interval
from qlayers.runs.report import Plot, ReportSection

_MOST_PLOTTED_LABELS = 6


class Wording(NamedTuple):
    """How a front end's report speaks of its data. A trace shows `trace_frames` of each of `channels`."""

    title: str
    time_unit: str
    channels: Sequence[str]
    value_unit: str
    trace_frames: int


def report_sections(
    metrics: Mapping[str, Any],
    agreement: Agreement | None,
    tested: Sequence[Outcome],
    names: Sequence[str],
    history: pd.DataFrame,
    wording: Wording,
) -> list[ReportSection]:
    traces, curves = _traces(tested, names, wording), _curves(history)
    if agreement is None:
        text = (
            "The test sequences have no labels by row, so boundaries cannot be scored. The error counts the "
            "insertions, deletions and substitutions between the predicted and the true order, for each true label."
        )
        return [ReportSection("Scores", text), _baseline(metrics), traces, curves]
    draw = functools.partial(plot_confusion, counts=pd.DataFrame(agreement.confusion.sum(0), names, names))
    confusion = ReportSection(
        "Confusion matrix", "Test samples.", plots=[Plot("True and predicted labels", draw, (6, 4.2))]
    )
    return [
        _scores(metrics),
        _baseline(metrics),
        traces,
        _timing(metrics, agreement, names, wording),
        confusion,
        curves,
    ]


def _scores(metrics: Mapping[str, Any]) -> ReportSection:
    rows = [
        {
            "Label": name,
            "F1": f"{f1:.3f}",
            **({"95% interval": str(Interval(*metrics["f1_interval"][name]))} if "f1_interval" in metrics else {}),
            "Kappa": "" if metrics["kappa"][name] is None else f"{metrics['kappa'][name]:.3f}",
            "Samples": f"{metrics['samples'][name]:,}",
            "F1 over events": f"{metrics['event_f1'][name]:.3f}",
            **{f"{side.title()} events": f"{metrics['events'][name][side]:,}" for side in ("true", "predicted")},
        }
        for name, f1 in metrics["f1"].items()
    ]
    text = (
        "F1 is the harmonic mean of precision and recall, and 1 at best. Kappa is Cohen's agreement beyond chance, for "
        "one label against the rest. Both count all test samples that are not missing and have a known label. A true "
        "and a predicted event match if they share at least half of the samples that either covers."
    )
    if "f1_interval" in metrics:
        text += f" Intervals come from resampling {metrics['intervals_resample']}, and are wider where events are few."
    return ReportSection("Scores", text, pd.DataFrame(rows))


def _baseline(metrics: Mapping[str, Any]) -> ReportSection:
    plain = metrics["baseline"]
    text = f"A plain method on the same training and test data: {plain['name']}, {METHODS[plain['name']]}."
    sides = {"model": metrics, "baseline": plain}
    if not metrics["f1"]:
        errors = {f"Error in the order, {side}": [f"{own['order_error']:.3f}"] for side, own in sides.items()}
        return ReportSection("Beside a baseline", text, pd.DataFrame(errors))
    measures = {"f1": "F1", "event_f1": "F1 over events"}
    table = pd.DataFrame(
        {f"{title}, {side}": own[key] for key, title in measures.items() for side, own in sides.items()}
    )
    table = pd.concat([table, table.mean().to_frame("Mean of all labels").T]).map("{:.3f}".format)
    return ReportSection("Beside a baseline", text, table.reset_index(names="Label"))


def _timing(metrics: Mapping[str, Any], agreement: Agreement, names: Sequence[str], wording: Wording) -> ReportSection:
    scale, unit = (1e3, "ms") if wording.time_unit == "s" else (1, wording.time_unit)

    def error(found: Mapping[str, float] | None) -> str:
        return "no match" if found is None else f"{scale * found['mean_absolute']:.3g} ({scale * found['mean']:+.2g})"

    def quartiles(found: Sequence[float] | None) -> str:
        return "none" if found is None else "{1:.4g} ({0:.4g} to {2:.4g})".format(*(scale * each for each in found))

    rows = [
        {"Label": name}
        | {f"{edge.title()} error": error(metrics[f"{edge}_error"][name]) for edge in ("onset", "offset")}
        | {f"{side.title()} duration": quartiles(found) for side, found in metrics["duration_quartiles"][name].items()}
        for name in metrics["f1"]
    ]
    plots = []
    for name in sorted(metrics["f1"], key=lambda name: -metrics["samples"][name])[:_MOST_PLOTTED_LABELS]:
        own = (events[events["label"] == names.index(name)] for events in (agreement.true, agreement.predicted))
        true, predicted = (scale * (events["offset"] - events["onset"]).to_numpy() for events in own)
        if not (true > 0).any():
            continue
        draw = functools.partial(plot_durations, durations={"true": true, "predicted": predicted})
        plots.append(Plot(f"Durations of {name}", draw, (4.6, 2.5), name[:30], xlabel=f"duration, {unit}"))
    text = (
        f"In {unit}. An error is the mean distance between the edges of matched events, with the mean of predicted "
        "minus true in brackets. A duration is the median, with the quartiles."
    )
    return ReportSection("Timing", text, pd.DataFrame(rows), plots)


def _traces(tested: Sequence[Outcome], names: Sequence[str], wording: Wording) -> ReportSection:
    def accuracy(outcome: Outcome) -> float:
        scored = outcome.signal.scored
        return (outcome.signal.truth == outcome.labelling.labels)[scored].mean() if scored.any() else np.nan

    ranked = sorted(tested, key=lambda each: np.nan_to_num(accuracy(each), nan=2))
    plots = []
    for rank in sorted({0, len(ranked) // 2, len(ranked) - 1}, reverse=True):
        signal, labelling, _ = ranked[rank]
        middle = signal.frames[np.flatnonzero(signal.present)[signal.present.sum() // 2]]
        first = max(0, min(middle - wording.trace_frames // 2, len(signal.values) - wording.trace_frames))
        rows = slice(*np.searchsorted(signal.frames, (first, first + wording.trace_frames)))
        title = signal.name[-70:] + only_if(signal.scored.any(), f", accuracy {accuracy(ranked[rank]):.2f}")
        channels = list(wording.channels)
        values = pd.DataFrame(signal.values[signal.frames[rows], : len(channels)], signal.onsets[rows], channels)
        labels = {"true": np.where(signal.scored, signal.truth, UNKNOWN)[rows]} if signal.scored.any() else {}
        labels["predicted"] = np.where(signal.present, labelling.labels, UNKNOWN)[rows]
        draw = functools.partial(plot_segments, values=values, labels=labels, names=names)
        units = {"xlabel": f"time, {wording.time_unit}", "ylabel": wording.value_unit}
        plots.append(Plot(f"Trace of {signal.name}", draw, (8.2, 2.9), title, **units))
    scored = any(each.signal.scored.any() for each in tested)
    which = "the best, the median and the worst test sequence" if scored else "some test sequences"
    return ReportSection(
        "Traces", f"The middle of {which}. predictions.csv lists every predicted segment.", plots=plots
    )


def _curves(history: pd.DataFrame) -> ReportSection:
    plot = Plot("Loss by step", lambda axes: plot_history(axes, history), ylabel="negative log-likelihood a frame")
    return ReportSection("Training", "The model of the last step is kept.", plots=[plot])
