"""The one report builder: sections of text, tables and plots, as one page that needs no network."""

import base64
import dataclasses
import functools
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from qlayers.files.messages import noted
from qlayers.files.text import read_text
from qlayers.files.writing import write_text
from qlayers.runs.folder import RunFolder

_STYLE: dict = {
    "svg.fonttype": "none",  # the browser draws the text, so names in any script show
    "text.parse_math": False,
    "font.size": 10,
    "axes.titley": 1.0,  # or matplotlib measures every tick to place the title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_LEFT, _BOTTOM, _RIGHT, _TOP = 0.75, 0.55, 0.15, 0.3  # inches around the axes


@dataclasses.dataclass(frozen=True)
class Plot:
    """`description` is for those who cannot see it. The picture grows past `inches` for long names and legends."""

    description: str
    draw: Callable[[Axes], None]
    inches: tuple[float, float] = (4.6, 3.3)
    title: str = ""
    xlabel: str | None = None
    ylabel: str | None = None


@dataclasses.dataclass(frozen=True)
class ReportSection:
    heading: str
    text: str
    table: pd.DataFrame | None = None
    plots: Sequence[Plot] = ()


@dataclasses.dataclass(frozen=True)
class Report:
    """What a test found. If `exact`, the numbers in `predictions` are written with all their digits."""

    title: str
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    sections: Sequence[ReportSection] = ()
    exact: bool = False

    def with_notes(self, *, simulated: bool) -> Self:
        """Adds what every `metrics.json` holds: whether the data was simulated, and what has been noted so far."""
        return dataclasses.replace(self, metrics=self.metrics | {"simulated": simulated, "notes": noted()})

    def write(self, folder: RunFolder, headline: str, config_file: Path) -> None:
        """`metrics.json` comes last, since it marks a finished run."""
        folder.write_table("predictions.csv", self.predictions, exact=self.exact)
        page = as_page(
            self.title, headline, self.sections, self.metrics["notes"], folder.simulated, read_text(config_file)
        )
        write_text(folder.path / "report.html", page)
        folder.write_json("metrics.json", self.metrics)


def as_page(
    title: str,
    headline: str,
    sections: Sequence[ReportSection],
    notes: Sequence[str],
    simulated: bool,
    config: str = "",
) -> str:
    return _template().render(
        title=title,
        headline=headline,
        sections=sections,
        notes=notes,
        simulated=simulated,
        config=config,
        image=lambda plot: _image(plot, simulated),
    )


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("qlayers.runs", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template("report.html.jinja")


def _image(plot: Plot, simulated: bool) -> str:
    """Fixed margins and one measurement take half the time of matplotlib's layout engines."""
    drawing, (width, height) = io.BytesIO(), plot.inches
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=plot.inches)
        figure.subplots_adjust(_LEFT / width, _BOTTOM / height, 1 - _RIGHT / width, 1 - _TOP / height)
        axes = figure.add_subplot(anchor="W")
        plot.draw(axes)
        axes.set(xlabel=plot.xlabel or axes.get_xlabel(), ylabel=plot.ylabel or axes.get_ylabel())
        axes.set_title(plot.title, loc="left", fontsize=10)
        if simulated:  # a plot may be copied out of its page
            axes.set_title("simulated data", loc="right", fontsize=8, color="#9a5b00")
        extent = Bbox.union([figure.bbox_inches, figure.get_tightbbox().padded(0.05)])
        figure.savefig(drawing, format="svg", bbox_inches=extent, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
