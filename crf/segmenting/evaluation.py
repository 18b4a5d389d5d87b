"""The scores of a run, as `metrics.json` holds them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired

from typing_extensions import TypedDict

from crf.segmenting.labelling import Labelling
from crf.segmenting.metrics import Agreement, edit_distance
from crf.segmenting.sequences import Signal
from crf.segmenting.splitting import units_of
from qlayers.files.errors import only_if, some_of
from qlayers.runs.task import Metrics

_FEWEST_UNITS = 5
_CLEARLY = 0.02  # of mean F1


class _Scores(TypedDict):
    """Each is by label. Only `f1` is there if no sequence has labels by row."""

    f1: dict[str, float]
    f1_interval: NotRequired[dict[str, tuple[float, float]]]
    kappa: NotRequired[dict[str, float | None]]
    event_f1: NotRequired[dict[str, float]]
    onset_error: NotRequired[dict[str, dict[str, float] | None]]
    offset_error: NotRequired[dict[str, dict[str, float] | None]]
    samples: NotRequired[dict[str, int]]
    events: NotRequired[dict[str, dict[str, int]]]
    duration_quartiles: NotRequired[dict[str, dict[str, list[float] | None]]]
    accuracy: NotRequired[float]
    overall_kappa: NotRequired[float | None]
    order_error: NotRequired[float]
    intervals_resample: NotRequired[str]
    sequences: int


class _Baseline(_Scores):
    name: str


class SegmentingMetrics(_Scores, Metrics):
    """Runs before format 4 have no `baseline` or `chosen`."""

    baseline: NotRequired[_Baseline]
    chosen: NotRequired[dict[str, Any]]
    validation: _Scores | None
    time_unit: str
    unfit_sequences: list[str]


class Outcome(NamedTuple):
    signal: Signal
    labelling: Labelling
    fold: str = ""


def evaluate(outcomes: Sequence[Outcome], names: Sequence[str], seed: int) -> tuple[Agreement | None, dict[str, Any]]:
    """Sequences with labels by row give the agreement, and those with an order the error of the predicted order."""
    agreement, metrics = None, dict[str, Any](f1={}, sequences=len(outcomes))
    if by_row := [each for each in outcomes if each.signal.scored.any()]:
        signals = [each.signal for each in by_row]
        agreement = Agreement.of(signals, [each.labelling.labels for each in by_row], len(names))
        metrics |= agreement.scores(names)
        kind, units = units_of(signals, _FEWEST_UNITS)
        if len(set(units)) >= _FEWEST_UNITS:
            intervals = agreement.f1_intervals(units, seed)
            metrics |= {
                "f1_interval": {name: list(intervals[names.index(name)]) for name in metrics["f1"]},
                "intervals_resample": f"{kind}s",
            }
    orders = [(signal.order, own.labels[own.starts]) for signal, own, _ in outcomes if signal.order is not None]
    if orders:
        metrics["order_error"] = sum(edit_distance(*pair) for pair in orders) / sum(len(true) for true, _ in orders)
    return agreement, metrics


def headline(metrics: Mapping[str, Any]) -> str:
    where, said = f"on {only_if(metrics['simulated'], 'simulated ')}test data", []
    if metrics["f1"]:
        said.append(f"F1 per sample {where}: {some_of((f'{name} {f1:.3f}' for name, f1 in metrics['f1'].items()), 8)}")
    if "order_error" in metrics:
        said.append(f"Error in the order of labels {where}: {metrics['order_error']:.3f} edits a label")
    return ". ".join(said)


def beside_baseline(metrics: Mapping[str, Any]) -> list[str]:
    if (plain := metrics.get("baseline")) is None:
        return []
    if metrics["f1"]:
        return [f"Mean F1: {_mean_f1(metrics):.3f}. The baseline, {plain['name']}, has {_mean_f1(plain):.3f}."]
    return [f"The baseline, {plain['name']}, has {plain['order_error']:.3f} edits a label."]


def shortfall(metrics: Mapping[str, Any]) -> str:
    """Empty, unless the baseline did clearly better."""
    plain = metrics["baseline"]
    gain = _mean_f1(metrics) - _mean_f1(plain) if metrics["f1"] else plain["order_error"] - metrics["order_error"]
    cure = "Try more --training.steps, or label more data."
    return only_if(gain < -_CLEARLY, f"the model does worse than the baseline, {plain['name']}. {cure}")


def _mean_f1(scores: Mapping[str, Any]) -> float:
    return sum(scores["f1"].values()) / len(scores["f1"])
