"""Labels new recordings, with the ready detector or with a trained model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from crf.events import table
from crf.events.detector import Detector, EventsRun
from crf.events.quality import Quality, warn_of_doubts
from crf.events.report import TITLE, write_report
from crf.events.rules import EventRules
from qlayers.files.errors import InputError, only_if
from qlayers.files.messages import noting
from qlayers.files.paths import PathLike, path_if_given
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.settings import revised
from qlayers.runs.folder import RunFolder
from qlayers.runs.results import refuse_to_replace, write_result


def detect(
    data: Data,
    *,
    out: PathLike | None = None,
    per_sample: bool = False,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    leave_out: str | Iterable[str] = (),
    shortest: str | Mapping[str, float] | None = None,
    report: PathLike | None = None,
) -> pd.DataFrame:
    """Finds fixations, saccades, oscillations, pursuit and blinks with the ready detector, which needs no training.

    The arguments and the result are those of `apply`.
    """
    options: dict[str, Any] = {"leave_out": leave_out, "shortest": shortest, "report": report}
    return apply(
        None, data, out=out, per_sample=per_sample, overwrite=overwrite, config=config, settings=settings, **options
    )


def apply(
    run: EventsRun | None,
    data: Data,
    *,
    out: PathLike | None = None,
    per_sample: bool = False,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    leave_out: str | Iterable[str] = (),
    shortest: str | Mapping[str, float] | None = None,
    report: PathLike | None = None,
) -> pd.DataFrame:
    """Finds the events in recordings of any length and rate. What may make them unreliable is an `InputWarning`.

    Args:
        run: a run folder, what `train` or `load` returned, or None for the ready detector.
        data: files, folders, manifests, `Recording`s or DataFrames.
        out: a file to write the result to, with tabs as in BIDS if it ends in `.tsv`, and else with commas.
        per_sample: give a row per sample, not per event.
        overwrite: replace `out` and `report` even if they hold something other than an earlier result.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.
        leave_out: labels that cannot occur, such as `"pursuit"` on still images.
        shortest: the least seconds that an event lasts, by label, such as `{"fixation": 0.06}`.
        report: an HTML file to write, with each recording's quality, traces, scanpath and main sequence.

    Returns:
        A row per event, with `onset` and `duration` in seconds, `trial_type`, its place and size, and its recording.
    """
    detector, sources = Detector.of(run), given_sources(data)
    rules, names = EventRules.of(detector.model, leave_out, shortest), detector.model.names
    target, page = path_if_given(out, "--out"), path_if_given(report, "--report")
    with noting() as notes:
        dataset = read_given(sources, revised(detector.reading, config, settings), even=False, cached=True)
        if target is not None:
            columns = table.SAMPLE_COLUMNS if per_sample else table.EVENT_COLUMNS
            former = table.FIRST_SAMPLE_COLUMNS if per_sample else table.FIRST_EVENT_COLUMNS
            inputs = [*sources, *(dataset.locate(each.path) for each in dataset.recordings)]
            refuse_to_replace(target, columns, inputs=inputs, run=detector.folder, overwrite=overwrite, former=former)
        if page is not None:
            _refuse_as_report(page, target, detector.folder, overwrite)
        found = detector.find(dataset.recordings, rules)
    qualities = [Quality.of(each, names) for each in found]
    warn_of_doubts(found, qualities)
    tables = [each.samples(names) if per_sample else each.events(names) for each in found]
    joined = pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)
    result = write_result(target, joined, simulated=detector.simulated)
    if page is not None:
        model = f"Model: {detector.folder or 'the ready detector'}" + only_if(
            detector.simulated, ", trained on simulated data"
        )
        write_report(page, found, qualities, names, [f"{model}.", *rules.in_words(names), *notes])
    return result


def _refuse_as_report(page: Path, target: Path | None, run: Path | None, overwrite: bool) -> None:
    """By its ending alone it cannot be a recording."""
    is_taken = (target is not None and page.resolve() == target.resolve()) or (run and RunFolder(run).owns(page))
    if page.suffix.casefold() not in (".html", ".htm") or is_taken or (page.exists() and not page.is_file()):
        raise InputError("give a file of its own that ends in .html.", "--report")
    if page.exists() and not overwrite:
        with page.open("rb") as stream:
            if f"<title>{TITLE}".encode() not in stream.read(1000):
                raise InputError("this file exists. Give another --report, or add --overwrite.", page)
