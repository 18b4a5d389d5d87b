"""Predicted labels beside the true ones: as counts, over time, and by how long they last."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float, Int, Real
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from qlayers.plots.ticks import label_log_axis

_GREYS = ("0.1", "0.55", "0.75")
_MOST_IN_LEGEND, _MOST_WITH_COUNTS, _MOST_TICKS = 8, 8, 45
_BAND = 0.11  # of the height of the axes


def plot_confusion(axes: Axes, counts: pd.DataFrame) -> None:
    """A confusion matrix, shaded by each cell's share of its row.

    Args:
        axes: where to draw.
        counts: `pandas.crosstab(true, predicted)`. A label that one side lacks is added to it.
    """
    labels = counts.index.union(counts.columns, sort=False)
    cells = counts.reindex(index=labels, columns=labels, fill_value=0).to_numpy()
    shares = cells / np.maximum(cells.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    ticks = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    names, few = [_short(labels[tick]) for tick in ticks], len(labels) <= _MOST_WITH_COUNTS
    fits_across = len(names) * max(map(len, names)) <= 40
    axes.set_xticks(ticks, names, rotation=0 if fits_across else 90, fontsize=9 if few else 7, parse_math=False)
    axes.set_yticks(ticks, names, fontsize=9 if few else 7, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    axes.spines[:].set_visible(True)
    if few:
        for (row, column), count in np.ndenumerate(cells):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=9)
    else:
        axes.figure.colorbar(image, ax=axes, label="share of the row", shrink=0.8)


def plot_segments(
    axes: Axes,
    values: pd.DataFrame | Float[ArrayLike, "T channels"],
    labels: Mapping[str, Int[ArrayLike, " T"] | Sequence[int]],
    *,
    names: Sequence[str] | None = None,
) -> None:
    """A signal's first three channels, under a coloured band for each labelling of it.

    Args:
        axes: where to draw.
        values: a row per frame. A data frame's index is the time, and its columns name the channels.
        labels: each frame's label by the name of the band, such as `{"true": ..., "predicted": path.labels}`.
            A label of -1 leaves a gap.
        names: what the legend calls label 0, 1 and so on.
    """
    signal = values if isinstance(values, pd.DataFrame) else pd.DataFrame(np.asarray(values)).add_prefix("channel ")
    bands = {band: np.asarray(own) for band, own in labels.items()}
    for band, own in bands.items():
        if own.shape != (len(signal),):
            raise ValueError(f"labels[{band!r}] has shape {own.shape}, but values has shape {signal.shape}")
    onsets = signal.index.to_numpy(float)
    offsets = onsets + (np.median(np.diff(onsets)) if len(onsets) > 1 else 1)
    legend: list = [
        (axes.plot(onsets, channel.to_numpy(float), color=grey, lw=1)[0], name)
        for (name, channel), grey in zip(signal.items(), _GREYS, strict=False)
    ]
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    axes.set_ylim(low, low + (high - low) / max(0.2, 1 - _BAND * len(bands) - 0.02))

    shown = sorted({int(label) for own in bands.values() for label in np.unique(own) if label >= 0})
    palette = matplotlib.colormaps["tab10" if (len(names) if names else max(shown, default=0) + 1) <= 10 else "tab20"]
    for place, (band, own) in enumerate(bands.items(), 1):
        first = np.flatnonzero(np.append(True, own[1:] != own[:-1]))
        spans = np.column_stack([onsets[first], offsets[np.append(first[1:], len(own)) - 1] - onsets[first]])
        known, bottom = own[first] >= 0, 1 - _BAND * place
        style = {"facecolors": palette(own[first][known] % palette.N), "transform": axes.get_xaxis_transform()}
        axes.broken_barh(spans[known].tolist(), (bottom, 0.8 * _BAND), **style)
        axes.text(-0.008, bottom + 0.4 * _BAND, band, ha="right", va="center", fontsize=8, transform=axes.transAxes)
    legend += [
        (Patch(color=palette(label % palette.N)), f"label {label}" if names is None else names[label])
        for label in shown[:_MOST_IN_LEGEND]
    ]
    handles, texts = [handle for handle, _ in legend], [_short(text) for _, text in legend]
    for text in axes.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.set(xlabel=signal.index.name or "frame", xlim=(onsets[0], offsets[-1]))


def plot_durations(axes: Axes, durations: Mapping[str, Real[ArrayLike, " _segments"] | Sequence[float]]) -> None:
    """Distributions of the durations of segments. They are cumulative, since bins would alias with whole samples.

    Args:
        axes: where to draw.
        durations: by the name of the line, such as `{"true": ..., "predicted": ...}`.
    """
    shares = np.linspace(0, 1, 201)
    for name, own in durations.items():
        lasting = np.asarray(own)[np.asarray(own) > 0]
        steps = np.quantile(lasting, shares, method="inverted_cdf") if len(lasting) else shares * np.nan
        axes.step(steps, shares, label=f"{name} ({len(lasting):,})")
    axes.set(xscale="log", xlabel="duration", ylabel="cumulative share")
    label_log_axis(axes.xaxis)
    axes.legend(fontsize=8)


def _short(name: object) -> str:
    return text if len(text := str(name)) <= 20 else text[:19] + "…"
