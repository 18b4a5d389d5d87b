"""Plots that every task's report has."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator


def plot_curves(axes: Axes, histories: Sequence[pd.DataFrame], columns: Mapping[str, str], quantity: str) -> None:
    """A line per history for each of `columns`, which maps a column to its name in the legend."""
    for column, name in columns.items():
        colour = "C0" if column.startswith("train") else "C1"
        for index, history in enumerate(histories):
            axes.plot(history["step"], history[column], ".-", color=colour, lw=1.2, label=None if index else name)
    axes.set(xlabel="step", ylabel=quantity)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend()


def plot_confusion(axes: Axes, counts: Int[np.ndarray, "true predicted"], names: Sequence[str], noun: str) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.figure.colorbar(image, label="share of the row", shrink=0.8)
    few = len(names) <= 6
    ticks = range(0, len(names), -(-len(names) // 45))
    labels = [name if len(name) <= 20 else name[:19] + "…" for name in (names[tick] for tick in ticks)]
    axes.set_xticks(ticks, labels, rotation=0 if few else 90, fontsize=9 if few else 7)
    axes.set_yticks(ticks, labels, fontsize=9 if few else 7)
    axes.set(xlabel=f"predicted {noun}", ylabel=f"true {noun}")
    axes.spines[:].set_visible(True)
    if few:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
