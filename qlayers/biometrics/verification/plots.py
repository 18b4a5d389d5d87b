"""The plots of verification, from what a run folder holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtri

from qlayers.biometrics.verification.protocol.pairing import CONDITIONS
from qlayers.biometrics.verification.protocol.rates import Curve
from qlayers.biometrics.verification.protocol.trials import trials_of
from qlayers.files.errors import only_if
from qlayers.plots.checks import require

_DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8])


def plot_eer(axes: Axes, metrics: Mapping[str, Any]) -> None:
    """The equal error rate by seconds of gaze, with its 95% interval. A rate too low to resolve shows as a bound.

    Args:
        axes: where to draw.
        metrics: a verification run's `metrics`, or what `evaluate` returned.
    """
    require(metrics, "measures", "the metrics of a verification run")
    measures, bounded = metrics["measures"], False
    for name, own in measures.items():
        seconds, least = np.array([int(at) for at in own]), np.array([1 / e["genuine_pairs"] for e in own.values()])
        rates, (low, high) = (np.array([e["eer"][key] for e in own.values()]).T for key in ("value", "interval"))
        (line,) = axes.plot(seconds, np.maximum(rates, least), "o-", markevery=rates >= least, label=CONDITIONS[name])
        axes.plot(seconds[rates < least], least[rates < least], "v", color=line.get_color(), markerfacecolor="white")
        axes.fill_between(seconds, low, np.maximum(high, least), color=line.get_color(), alpha=0.15, linewidth=0)
        bounded |= bool((rates < least).any())
    axes.set(xscale="log", xlabel="seconds of gaze", ylabel="EER" + only_if(bounded, " (▽: less than this)"))
    axes.set_ylim(0, None)
    ticks = sorted({int(at) for own in measures.values() for at in own})
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def plot_det(axes: Axes, predictions: pd.DataFrame) -> None:
    """False rejection against false acceptance, on scales where Gaussian scores give a straight line.

    Args:
        axes: where to draw.
        predictions: rows of a verification run's `predictions`. Each condition and length of gaze gets a curve.
    """
    require(predictions, "enrolled_subject", "the predictions of a verification run")
    several = predictions["condition"].nunique() > 1
    for (condition, seconds), own in predictions.groupby(["condition", "seconds"], sort=False):
        name = only_if(several, f"{CONDITIONS[condition]}, ") + f"{seconds} s"
        curve = Curve.of(trials_of(own.assign(probe=0)))  # only ranks need to know the probe
        rates = np.stack([curve.far, curve.frr])
        inside = ndtri(rates[:, ((rates > 0) & (rates < 1)).all(0)])
        if inside.size:
            axes.plot(*inside, ".-" if inside.shape[1] < 30 else "-", label=name)
        else:
            axes.plot([], [], " ", label=f"{name}: no overlap")
    axes.set_xticks(ndtri(_DET_TICKS), [f"{100 * tick:g}%" for tick in _DET_TICKS])
    axes.set_yticks(ndtri(_DET_TICKS[1:]), [f"{100 * tick:g}%" for tick in _DET_TICKS[1:]])
    axes.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
    axes.set(xlim=ndtri([0.00005, 0.6]), ylim=ndtri([0.001, 0.9]), xlabel="false acceptance", ylabel="false rejection")
    axes.legend(fontsize=9)


def plot_scores(axes: Axes, predictions: pd.DataFrame) -> None:
    """The scores of genuine pairs, where both sides are one person, and of impostors.

    Args:
        axes: where to draw.
        predictions: rows of a verification run's `predictions`, such as those of one length of gaze.
    """
    require(predictions, "enrolled_subject", "the predictions of a verification run")
    genuine = predictions["subject"] == predictions["enrolled_subject"]
    edges = np.histogram_bin_edges(predictions["score"], int(np.clip(3 * np.sqrt(genuine.sum()), 12, 40)))
    for name, scores in (("impostor", predictions["score"][~genuine]), ("genuine", predictions["score"][genuine])):
        density, _ = np.histogram(scores, edges, density=len(scores) > 0)
        axes.stairs(density, edges, fill=True, alpha=0.6, label=f"{name} ({len(scores):,})")
    axes.set(xlabel="score", ylabel="density")
    axes.legend(fontsize=9)
