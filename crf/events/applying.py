"""Labels new recordings, with the ready detector or with a trained model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from crf.events.area_measures import measure_areas
from crf.events.areas import Areas, doubt_of_units, require_areas
from crf.events.detector import Detector, EventsRun
from crf.events.outputs import Outputs
from crf.events.quality import Quality, warn_of_copies, warn_of_doubts
from crf.events.report import write_report
from crf.events.rules import EventRules
from qlayers.files.errors import InputError
from qlayers.files.messages import note, noting, warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import TableLike, given_table
from qlayers.gaze.loading.description import describe, understood
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import revised
from qlayers.runs.results import write_result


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
    areas: TableLike | None = None,
    areas_out: PathLike | None = None,
) -> pd.DataFrame:
    """Finds fixations, saccades, oscillations, pursuit and blinks with the ready detector, which needs no training.

    The arguments and the result are those of `apply`.
    """
    return apply(
        None,
        data,
        out=out,
        per_sample=per_sample,
        overwrite=overwrite,
        config=config,
        settings=settings,
        leave_out=leave_out,
        shortest=shortest,
        report=report,
        areas=areas,
        areas_out=areas_out,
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
    areas: TableLike | None = None,
    areas_out: PathLike | None = None,
) -> pd.DataFrame:
    """Finds the events in recordings of any length and rate. What may make them unreliable is an `InputWarning`.

    Args:
        run: a run folder, what `train` or `load` returned, or None for the ready detector.
        data: files, folders, manifests, `Recording`s or DataFrames.
        out: a file to write the result to, with tabs as in BIDS if it ends in `.tsv`, and else with commas.
        per_sample: give a row per sample, not per event.
        overwrite: replace the files to write even if they hold something other than an earlier result.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.
        leave_out: labels that cannot occur, such as `"pursuit"` on still images.
        shortest: the least seconds that an event lasts, by label, such as `{"fixation": 0.06}`.
        report: an HTML file to write, with each recording's quality, traces, scanpath and main sequence.
        areas: a table of rectangles, as for `measure_areas`. The report draws them on each scanpath.
        areas_out: the file to write their measures to.

    Returns:
        A row per event, with `onset` and `duration` in seconds, `trial_type`, its place and size, and its recording.
    """
    detector, sources = Detector.of(run), given_sources(data)
    rules, names = EventRules.of(detector.model, leave_out, shortest), detector.model.names
    outputs = Outputs(*map(path_if_given, (out, report, areas_out), ("--out", "--report", "--areas-out")))
    if (areas is None) != (areas_out is None):
        raise InputError("--areas and --areas-out go together. Give both.")
    if areas is not None and per_sample:
        raise InputError("this needs a row per event. Leave out --per-sample.", "--areas")
    areas = None if areas is None else given_table(areas, "--areas")
    with noting() as notes:
        dataset = read_given(sources, revised(detector.reading, config, settings), even=False, cached=True)
        inputs = [*sources, areas, *(dataset.locate(each.path) for each in dataset.recordings)]
        outputs.check(inputs, detector.folder, per_sample=per_sample, overwrite=overwrite)
        with noting(quiet=True):  # their faults should not wait for the labelling; their warnings come later
            rectangles = None if areas is None else _areas_for(dataset.recordings, areas)
        warn_of_copies(dataset.recordings)
        found = detector.find(dataset.recordings, rules)
    qualities = [Quality.of(each, names) for each in found]
    warn_of_doubts(found, qualities)
    events = [each.events(names) for each in found] if outputs.report or not per_sample else []
    tables = [each.samples(names) for each in found] if per_sample else events
    joined = pd.concat([each for each in tables if len(each)] or tables[:1], ignore_index=True)
    result = write_result(outputs.events, joined, simulated=detector.simulated)
    if outputs.report is not None:
        said = [detector.heading, *rules.in_words(names), *notes]
        write_report(outputs.report, found, events, qualities, names, said, rectangles)
    if areas is not None:
        measure_areas(result, areas, out=outputs.measures, overwrite=True)
    return result


def as_read(
    run: EventsRun | None, data: Data, config: PathLike | None, settings: Mapping[str, Any], areas: TableLike | None
) -> str:
    """What `apply` would make of the files. Nothing is labelled or written."""
    with noting(quiet=True) as notes:
        dataset = read_given(data, revised(Detector.of(run).reading, config, settings), even=False, cached=True)
        note(describe(dataset), *understood(dataset))
        warn_of_copies(dataset.recordings)
        if areas is not None:
            _areas_for(dataset.recordings, areas)
        note("Ready to find events.")
    return "\n".join(notes)


def _areas_for(recordings: Sequence[Recording], source: TableLike) -> Areas:
    areas = Areas.read(source)
    require_areas(areas, [each.stimulus for each in recordings])
    if doubt := doubt_of_units(areas, {each.units for each in recordings}):
        warn(doubt)
    return areas
