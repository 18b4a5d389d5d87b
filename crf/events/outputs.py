"""The files that labelling writes. All are checked before it begins."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crf.events import area_measures, table
from crf.events.report import TITLE
from qlayers.files.errors import InputError
from qlayers.runs.results import refuse_to_replace


class Outputs(NamedTuple):
    events: Path | None
    report: Path | None
    measures: Path | None

    def check(self, inputs: Sequence[object], run: Path | None, *, per_sample: bool, overwrite: bool) -> None:
        if len({file.resolve() for file in self if file}) < sum(file is not None for file in self):
            raise InputError("--out, --report and --areas-out are different files. Give each its own name.")
        rules: dict = {"inputs": inputs, "run": run, "overwrite": overwrite}
        if self.events is not None:
            columns = table.SAMPLE_COLUMNS if per_sample else table.EVENT_COLUMNS
            former = table.FIRST_SAMPLE_COLUMNS if per_sample else table.FIRST_EVENT_COLUMNS
            refuse_to_replace(self.events, columns, former=former, **rules)
        if self.measures is not None:
            refuse_to_replace(self.measures, area_measures.COLUMNS, flag="--areas-out", **rules)
        if self.report is not None:
            if self.report.suffix.casefold() not in (".html", ".htm"):
                raise InputError("give a file that ends in .html.", "--report")
            rules["overwrite"] = overwrite or _is_report(self.report)
            refuse_to_replace(self.report, (), flag="--report", **rules)


def _is_report(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return f"<title>{TITLE}".encode() in stream.read(1000)
