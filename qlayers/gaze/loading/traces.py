"""The picture that `--check --out` draws: gaze over time, as it was read."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlayers.files.writing import replacing
from qlayers.gaze.events import true_spans
from qlayers.gaze.recording import Dataset, Recording, is_simulated
from qlayers.gaze.spacing import evenly_spaced

_MOST_RECORDINGS, _MOST_SECONDS = 12, 30.0
_COLOURS = {"x": "C0", "y": "C1", "left_x": "C0", "left_y": "C1", "right_x": "C9", "right_y": "C3"}


def draw_traces(dataset: Dataset, file: Path) -> str:
    """Draws recordings from all over the data set, and returns a line that says so."""
    count = min(len(dataset.recordings), _MOST_RECORDINGS)
    shown = [dataset.recordings[round(place)] for place in np.linspace(0, len(dataset.recordings) - 1, count)]
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, 0.6 + 1.8 * count), layout="constrained")
        for axes, recording in zip(figure.subplots(count, squeeze=False)[:, 0], shown, strict=True):
            _draw(axes, recording)
        axes.set_xlabel("seconds from the beginning of the file")
        figure.suptitle("Simulated gaze" if is_simulated(shown[0]) else "Gaze as read, with missing samples in grey")
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file, binary=True) as stream:
            figure.savefig(stream, format="png", dpi=100)
    return (
        f"Traces of {count} of {len(dataset.recordings):,} recordings, up to {_MOST_SECONDS:g} s each: {file.resolve()}"
    )


def _draw(axes: Axes, recording: Recording) -> None:
    positions = [index for index, name in enumerate(recording.channels) if name in _COLOURS]
    first = recording.seconds[np.isfinite(recording.samples[:, positions]).any(1).argmax()]
    start = recording.start if first < recording.start + _MOST_SECONDS / 2 else first
    part = recording.cut(start, start + _MOST_SECONDS)
    part = evenly_spaced(part, quietly=True)
    for index in positions:
        if np.isfinite(values := part.samples[:, index]).any():
            name = part.channels[index]
            axes.plot(part.seconds, values, color=_COLOURS[name], lw=0.8, label=name.replace("_", " "))
    lost = np.isnan(part.samples[:, positions]).all(1)
    spans = true_spans(lost) / part.rate + part.start
    bars = [(since, until - since) for since, until in spans]
    axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), color="0.88", zorder=0)
    labels = [name for name in (recording.subject, recording.stimulus, recording.session) if name]
    axes.set_title(", ".join([recording.path[-70:], *(name[:30] for name in labels)]), loc="left", fontsize=9)
    axes.set(ylabel=recording.units, xlim=(part.start, part.end))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
