"""The one report builder: sections of text, tables and plots, as one page that needs no network."""

import base64
import dataclasses
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlayers.files.text import read_text, write_text
from qlayers.runs.folder import RunFolder

_STYLE: dict = {
    "svg.fonttype": "none",  # the browser draws the text, so names in any script show
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclasses.dataclass(frozen=True)
class Plot:
    description: str
    draw: Callable[[Axes], None]
    inches: tuple[float, float] = (4.6, 3.3)


@dataclasses.dataclass(frozen=True)
class ReportSection:
    heading: str
    text: str
    table: pd.DataFrame | None = None
    plots: Sequence[Plot] = ()


def write_report(
    folder: RunFolder,
    *,
    title: str,
    headline: str,
    sections: Sequence[ReportSection],
    notes: Sequence[str],
    file: Path | None = None,
) -> None:
    """Writes the folder's `report.html`, or else `file`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qlayers.runs", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        headline=headline,
        sections=sections,
        notes=notes,
        simulated=folder.simulated,
        config=read_text(folder.config_file),
        image=lambda plot: _image(plot, folder.simulated),
    )
    write_text(file or folder.path / "report.html", page)


def _image(plot: Plot, simulated: bool) -> str:
    drawing = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=plot.inches, layout="constrained")
        axes = figure.subplots()
        plot.draw(axes)
        if simulated:  # a plot may be copied out of its page
            axes.set_title("simulated data", loc="right", fontsize=8, color="#9a5b00")
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
