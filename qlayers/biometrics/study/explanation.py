"""What the quantile layer computes, in the spirit of the paper's Figures 1 and 2."""

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import norm

from qlayers.quantile import quantile_pool
from qlayers.runs.report import Plot, ReportSection

_SAMPLE = np.sort(np.random.default_rng(4).normal(size=20))
_SHARES = np.arange(len(_SAMPLE) + 1) / len(_SAMPLE)
_X = np.linspace(-3, 3, 200)
_TRUE: dict = {"color": "grey", "linestyle": "--"}


def explanation() -> ReportSection:
    small = (3.05, 2.5)
    return ReportSection(
        "What the layer computes (Figures 1 and 2)",
        f"An illustration with {len(_SAMPLE)} simulated activations of one filter, drawn from a normal distribution. "
        "Density, distribution function and quantile function (dashed) each describe it fully, and the sample "
        "approximates them (solid). The layer sorts the sample, joins it by lines, and reads those at M levels. A line "
        "has a slope, so the levels can be learned.",
        plots=[
            Plot("Density", _density, small),
            Plot("Distribution function", _distribution, small),
            Plot("Quantile function", _quantile_function, small),
            Plot("The quantile layer", _layer, (6.5, 3.3)),
        ],
    )


def _density(axes: Axes) -> None:
    axes.plot(_X, norm.pdf(_X), **_TRUE)
    axes.hist(_SAMPLE, range(-3, 4), density=True, histtype="step", linewidth=1.5)
    axes.plot(_SAMPLE, 0 * _SAMPLE, "k|", clip_on=False)
    axes.set(xlabel="activation", ylabel="density")


def _distribution(axes: Axes) -> None:
    axes.plot(_X, norm.cdf(_X), **_TRUE)
    axes.stairs(_SHARES, [-3, *_SAMPLE, 3], baseline=None, linewidth=1.5)
    axes.set(xlabel="activation", ylabel="share below")


def _quantile_function(axes: Axes) -> None:
    axes.plot(norm.cdf(_X), _X, **_TRUE)
    axes.stairs(_SAMPLE, _SHARES, baseline=None, linewidth=1.5)
    axes.set(xlabel="level", ylabel="activation")


def _layer(axes: Axes) -> None:
    places, levels = np.linspace(0, 1, len(_SAMPLE)), np.array([0.08, 0.4, 0.75, 0.97])
    axes.bar(places, _SAMPLE, 0.8 / len(_SAMPLE), color="#c9d6e6", label="sorted activations")
    axes.plot(places, _SAMPLE, label="linear interpolation")
    axes.plot(levels, np.asarray(quantile_pool(_SAMPLE[:, None], levels))[0], "o", label="outputs at M = 4 levels")
    axes.set(xlabel="level", ylabel="activation")
    axes.legend()
