"""The plot of identification, from what a run folder holds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from qlayers.biometrics.identification.errors import Estimate, estimates_in
from qlayers.plots.checks import require

_APART = 0.05  # of the step from one N to the next


def plot_errors(axes: Axes, metrics: Mapping[str, Any], **style: Any) -> None:
    """The identification error by the number of test recordings, as in the paper's Figures 3 and 6.

    Args:
        axes: where to draw. Draw several runs on the same axes to compare them.
        metrics: an identification run's `metrics`, or what `evaluate` returned. Bars show 95% intervals. Given only
            `identification_error` and `standard_error`, they show one standard error.
        **style: for matplotlib's `errorbar`, such as `label` and `color`.
    """
    require(metrics, "identification_error", "the metrics of an identification run")
    if {"people_tested", "recordings"} <= metrics.keys():
        return plot_estimates(axes, estimates_in(metrics), **style)
    errors = {int(count): error for count, error in metrics["identification_error"].items()}
    _draw(axes, errors, [spread or 0 for spread in metrics["standard_error"].values()], style)


def plot_estimates(axes: Axes, estimates: Mapping[int, Estimate], **style: Any) -> None:
    reaches = np.abs([np.subtract(each.interval, each.error) for each in estimates.values()]).T
    _draw(axes, {count: each.error for count, each in estimates.items()}, reaches, style)


def _draw(axes: Axes, errors: Mapping[int, float], bars: Any, style: Mapping[str, Any]) -> None:
    """Each further run goes a little to the right or the left in turn, so that its bars hide no others."""
    earlier = len(axes.containers)
    aside = Affine2D().translate(_APART * math.ceil(earlier / 2) * (1 if earlier % 2 else -1), 0) + axes.transData
    options: dict = {"marker": "o", "markersize": 4, "capsize": 2, "transform": aside, **style}
    axes.errorbar([*errors], [*errors.values()], bars, **options)
    most, highest = max(*errors, round(axes.dataLim.x1)), max(0.05, 1.05 * axes.dataLim.y1)
    axes.set(xlabel="test recordings, N", ylabel="identification error", xticks=range(1, most + 1))
    axes.set(xlim=(0.7, most + 0.3), ylim=(-0.02 * highest, highest))
