"""A finished run, as `train` and `load` return it."""

import dataclasses
import html
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd

from qlayers.files.errors import only_if
from qlayers.runs.folder import RunFolder
from qlayers.runs.recipes import Config

Model = TypeVar("Model")
_FRAME = "box-sizing: border-box; width: 100%; height: 36rem; border: 1px solid #dde2e8; resize: vertical"


@dataclasses.dataclass(frozen=True)
class Run(Generic[Config, Model]):
    """The contents of a run folder. A notebook shows it as its report.

    Attributes:
        path: the folder.
        config: every setting, such as `config.training.steps`.
        model: what was fitted. What lies inside it may change.
        metrics: what `metrics.json` holds.
    """

    path: Path
    config: Config = dataclasses.field(repr=False)
    model: Model = dataclasses.field(repr=False)
    metrics: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def report(self) -> Path:
        """The file `report.html`."""
        return self.path / "report.html"

    @property
    def heading(self) -> str:
        """A line that names the model, and says so if its data was simulated."""
        return f"Model: {self.path}" + only_if(self.metrics["simulated"], ", trained on simulated data")

    @property
    def history(self) -> pd.DataFrame:
        """Losses by step, and the settings that validation data chose among."""
        return RunFolder(self.path).read_history()

    @property
    def predictions(self) -> pd.DataFrame:
        """What the model said of the test data."""
        return RunFolder(self.path).read_table("predictions.csv", self.config.text_columns)

    def _repr_html_(self) -> str | None:
        """In a frame, so that neither page's styles reach the other, and a run from elsewhere can run no script."""
        if not self.report.is_file():
            return None
        page = self.report.read_text("utf-8", "replace")
        return (
            f"<p>Run folder: <code>{html.escape(str(self.path))}</code></p>"
            f'<iframe sandbox title="Report" style="{_FRAME}" srcdoc="{html.escape(page)}"></iframe>'
        )
