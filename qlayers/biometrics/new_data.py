"""Tests a stored model on new labelled recordings."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from qlayers.biometrics.common.splitting import split_file
from qlayers.biometrics.identification.evaluation import Evaluation
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.report import TITLE, result_sections
from qlayers.biometrics.identification.task import IdentificationTask
from qlayers.biometrics.task import BiometricsRun, BiometricsTask
from qlayers.biometrics.verification import evaluation as verification
from qlayers.biometrics.verification import report as verification_report
from qlayers.biometrics.verification.protocol.checks import note_lacks, note_protocol, refuse_untestable, usable
from qlayers.biometrics.verification.protocol.lacks import lacks_of
from qlayers.biometrics.verification.task import VerificationTask
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import left_out, note, noting, warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import TableLike, given_table
from qlayers.gaze.loading.datasets import require_subjects
from qlayers.gaze.loading.description import describe
from qlayers.gaze.loading.given import Data, read_given
from qlayers.gaze.loading.leaks import distinct
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.settings import revised
from qlayers.runs.folder import RunFolder
from qlayers.runs.report import Report

_EVALUATED = ("metrics.json", "predictions.csv", "report.html")


@noting()
def evaluate(
    run: PathLike | BiometricsRun,
    data: Data,
    *,
    splits: TableLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Tests a stored model on labelled recordings, by the protocol of training.

    Gaze that the model was trained on is left out and counted. So are the people whom an identification model does
    not know, and those whom a verification model does.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: files, folders, manifests, `Recording`s or DataFrames.
        splits: a split, as a file or a DataFrame, whose test part alone is scored.
        out: a folder for `metrics.json`, `predictions.csv` and `report.html`.
        overwrite: replace those files if they exist.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.

    Returns:
        The metrics, with `identification_error` by number of recordings, or `eer` by condition and seconds.
    """
    run, target = BiometricsTask.opened(run), path_if_given(out, "--out")
    note(run.heading)
    if target is not None:
        _refuse_occupied(target, run, overwrite)
    dataset = read_given(data, revised(run.config, config, settings), labelled=True, cached=True)
    require_subjects(dataset)
    note(f"Data: {dataset.source or 'in memory'}", describe(dataset))
    if splits is not None:
        dataset = dataclasses.replace(dataset, recordings=_test_part(dataset, given_table(splits, "--splits")))
    report = (
        _identify(run.model, dataset, run) if isinstance(run.model, Identifier) else _verify(run.model, dataset, run)
    )
    report = report.with_notes(simulated=dataset.simulated)
    task = VerificationTask if run.config.verifies else IdentificationTask
    if target is not None:
        target.mkdir(parents=True, exist_ok=True)
        folder, title = RunFolder(target, dataset.simulated), f"{report.title}: {run.path.resolve().name} on new data"
        headline = task.headline(report.metrics)
        dataclasses.replace(report, title=title).write(folder, headline, RunFolder(run.path).config_file)
    task.log_summary(report.metrics)
    return report.metrics


def _test_part(dataset: Dataset, splits: Path | pd.DataFrame) -> list[Recording]:
    file = split_file(splits)
    if file.column == "fold":
        cure = "Give a split column that marks the test, or leave out --splits."
        raise InputError(f"folds are for training, and a stored model is tested once. {cure}", file.table.path)
    if not (tested := named_parts(dataset, file)[0]["test"]):
        raise InputError("no recording is in the test part. Mark some as test, or leave out --splits.", file.table.path)
    return tested


def _identify(model: Identifier, dataset: Dataset, run: BiometricsRun) -> Report:
    recordings = _of_known_people(model, dataset)
    evaluation = Evaluation.of(model, recordings, run.config.seed)
    model.inputs.note_resampling(recordings)
    sections = result_sections(evaluation, run.metrics["validates_on_ends"])
    return Report(TITLE, evaluation.metrics() | {"recordings": len(recordings)}, evaluation.predictions, sections)


def _verify(model: Verifier, dataset: Dataset, run: BiometricsRun) -> Report:
    given, what = of_new_people(model, dataset), "the data that is new to the model"
    recordings = distinct(usable(given), dataset.source)
    sample, lacks = model.sample(recordings), lacks_of(given, recordings)
    refuse_untestable(sample, what, dataset.source, lacks)
    note_lacks(sample, what, lacks)
    model.warn_of_no_screening()
    evaluation = verification.Evaluation.of([verification.Scored.of(model, sample)], run.config.seed)
    model.note_resampling(recordings)
    note_protocol(recordings)
    metrics, sections = (
        evaluation.metrics() | {"recordings": len(recordings)},
        verification_report.result_sections(evaluation),
    )
    return Report(verification_report.TITLE, metrics, evaluation.pairs, sections)


def of_new_people(model: Verifier, dataset: Dataset) -> list[Recording]:
    """A name alone proves nothing, since many data sets number their people."""
    if known := sorted({each.subject for each in dataset.recordings if model.has_seen(each)}):
        left_out(f"{counted(len(known), 'person', 'people')} of training or validation: {some_of(known)}")
    new = [each for each in dataset.recordings if each.subject not in known]
    if namesakes := sorted({each.subject for each in new} & set(model.seen.values())):
        warn(f"if {some_of(namesakes)} are the people so named in training, the errors are optimistic.")
    return new


def _of_known_people(model: Identifier, dataset: Dataset) -> list[Recording]:
    recordings = dataset.recordings
    known = [each for each in recordings if each.subject in model.subjects]
    unknown = sorted({each.subject for each in recordings} - set(model.subjects))
    if not known:
        raise InputError(
            f"the model knows none of these people ({some_of(unknown)}), but only {some_of(model.subjects)}. "
            "Name them as in training, in a manifest.",
            dataset.source,
        )
    if unknown:
        left_out(f"{counted(len(unknown), 'person', 'people')} unknown to the model: {some_of(unknown)}")
    known = distinct(known, dataset.source)
    new = [each for each in known if not model.has_seen(each)]
    if not new:
        warn("the model was trained or calibrated on all of these recordings. The error is optimistic.")
    elif len(new) < len(known):
        left_out(f"{counted(len(known) - len(new), 'recording')} that the model was trained or calibrated on.")
    return new or known


def _refuse_occupied(folder: Path, run: BiometricsRun, overwrite: bool) -> None:
    if RunFolder(folder).holds_run or RunFolder(run.path).owns(folder) or folder.is_file():
        raise InputError("this is a file, or belongs to a run. Give another folder as --out.", folder)
    if not overwrite and (taken := [name for name in _EVALUATED if (folder / name).exists()]):
        raise InputError("this file exists. Give another --out, or add --overwrite.", folder / taken[0])
