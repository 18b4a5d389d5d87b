"""The README's picture of the three jobs, drawn from what their guides computed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qlayers.plots import plot_confusion, plot_segments

GUIDES = ("fixations-by-area", "identifying", "own-model")


def draw(variables: Mapping[str, Mapping[str, Any]]) -> Figure:
    areas, who, own = (variables[guide] for guide in GUIDES)
    figure = Figure(figsize=(9.6, 2.5), layout="constrained")
    first, second, third = figure.subplots(1, 3, width_ratios=(3, 1.7, 3))

    gaze = areas["gaze"].set_axis(["x", "y"], axis=1).set_axis(pd.Index(areas["gaze"].index / 300, name="seconds"))
    events = areas["events"][areas["events"]["subject"] == areas["person"]]
    kinds, names = pd.factorize(events["trial_type"])
    by_sample = kinds[np.searchsorted(events["onset"], gaze.index, "right") - 1]
    plot_segments(first, gaze, {"events": by_sample}, names=list(names))
    legend = first.get_legend()
    first.legend(legend.legend_handles[2:], names, loc="lower center", fontsize=8, frameon=False, ncols=2)
    first.set(title="Label gaze events", ylabel="gaze, px", ylim=(0, None))

    tested = who["tested"].replace("^person0", "", regex=True)
    plot_confusion(second, pd.crosstab(tested["subject"], tested["predicted_subject"]))
    second.set(title="Tell who is looking", xlabel="predicted person", ylabel="true person")

    bands = {band: own["bands"][band] for band in ("true", "CRF")}
    plot_segments(third, own["x"][own["test"]][0, : own["n"]], bands)
    third.get_legend().remove()
    third.set(title="Use the layers in your model", ylabel="any signal")
    return figure
