"""A stored model on new recordings: naming people, and measuring how well."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.evaluation import Evaluation, headlines
from qlayers.biometrics.identifier import Identifier
from qlayers.biometrics.leaks import without_repeats
from qlayers.biometrics.report import result_sections
from qlayers.biometrics.split_file import named_parts
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.tables import write_table
from qlayers.files.text import write_text
from qlayers.gaze.datasets import describe, read_dataset
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.splits import read_splits
from qlayers.runs.folder import RunFolder
from qlayers.runs.job import PathLike
from qlayers.runs.recipes import resolve_config
from qlayers.runs.report import write_report
from qlayers.runs.results import refuse_to_replace
from qlayers.runs.run import Run, open_run

BiometricsRun = Run[BiometricsConfig, Identifier]
_PREDICTED = ("path", "start", "end", "rank", "predicted_subject", "probability")
_EVALUATED = ("metrics.json", "predictions.csv", "report.html")


def load(run: PathLike) -> BiometricsRun:
    """Opens a finished run folder, wherever it has been moved. A study's model is its quantile network."""

    def restore(folder: RunFolder, config: BiometricsConfig) -> Identifier:
        if config.study.budget:
            folder = folder.part(folder.read_json("metrics.json")["main"])
            config = resolve_config(BiometricsConfig, folder.config_file, {})
        return Identifier.restore(folder, config)

    return open_run(run, BiometricsConfig, restore)


def predict(
    run: PathLike | BiometricsRun,
    data: PathLike | Sequence[PathLike],
    *,
    together: bool = False,
    top: int = 3,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Names the most likely people for each recording, among those that the model was trained on.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: recordings, folders or manifests. They need not name a subject.
        together: all recordings are of one person, so give one answer.
        top: how many people to name.
        out: a CSV to write the result to.
        overwrite: replace `out` even if it holds something other than an earlier result.

    Returns:
        `top` rows for each recording: `path`, `start`, `end`, `rank`, `predicted_subject` and `probability`.
    """
    if top < 1:
        raise InputError(f"{top} people cannot be named. Give 1 or more.", "--top")
    run, notes = _opened(run)
    paths = [_given(path, "--data") for path in ([data] if isinstance(data, str | Path) else data)]
    target = None if out is None else _given(out, "--out")
    if target is not None:
        refuse_to_replace(target, _PREDICTED, inputs=paths, run=run.path, overwrite=overwrite)
    recordings = _read_unlabelled(paths, notes)
    if together:
        recordings = _of_one_person(recordings, notes)
    model, scores = run.model, run.model.scores(recordings)
    notes += model.inputs.notes(recordings)
    if seen := [each.path for each in recordings if model.has_seen(each)]:
        notes.append(f"Warning: the model was trained or calibrated on {some_of(seen)}, and is too sure of such gaze.")
    if run.metrics["validates_on_ends"]:
        notes.append("The probabilities were calibrated on the ends of the training recordings, and may be too high.")

    answers: list[tuple[tuple, np.ndarray]]
    if together:
        answers = [((" + ".join(each.path for each in recordings), None, None), model.calibration.together(scores))]
    else:
        answers = [
            ((e.path, e.start, e.end), row) for e, row in zip(recordings, model.calibration(scores), strict=True)
        ]
    rows = [
        (*place, rank, model.subjects[person], np.exp(log_probabilities[person]))
        for place, log_probabilities in answers
        for rank, person in enumerate(np.argsort(-log_probabilities, kind="stable")[:top], 1)
    ]
    table = pd.DataFrame(rows, columns=_PREDICTED)
    if run.metrics["simulated"]:
        table["model_trained_on"] = "simulated data"
    if target is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_table(target, table)
    print(*notes, sep="\n")
    return table


def evaluate(
    run: PathLike | BiometricsRun,
    data: PathLike,
    *,
    splits: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Tests a stored model on labelled recordings, by the protocol of training.

    People whom the model does not know, and gaze that it was trained on, are left out and counted.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: a folder, a recording or a manifest.
        splits: a split file, whose test part alone is scored.
        out: a folder for `metrics.json`, `predictions.csv` and `report.html`.
        overwrite: replace those files if they exist.

    Returns:
        The metrics, with `identification_error` by number of recordings.
    """
    run, notes = _opened(run)
    target = None if out is None else _given(out, "--out")
    if target is not None:
        _refuse_occupied(target, run, overwrite)
    dataset = read_dataset(_given(data, "--data"))
    notes += [f"Data: {dataset.source}", describe(dataset), *dataset.notes]
    recordings = _to_test(run.model, dataset, None if splits is None else _given(splits, "--splits"), notes)
    evaluation = Evaluation.of(run.model, recordings, run.config.seed)
    notes += run.model.inputs.notes(recordings)
    metrics = evaluation.metrics() | {"recordings": len(recordings), "simulated": False, "notes": notes}
    if target is not None:
        target.mkdir(parents=True, exist_ok=True)
        write_table(target / "predictions.csv", evaluation.predictions)
        write_report(
            RunFolder(run.path),
            title=f"Who is looking: {run.path.resolve().name} on new data",
            headline=headlines(metrics)[0],
            sections=result_sections(evaluation, run.metrics["validates_on_ends"]),
            notes=notes,
            file=target / "report.html",
        )
        write_text(target / "metrics.json", json.dumps(metrics, indent=2, ensure_ascii=False) + "\n")
    print(*notes, *headlines(metrics), sep="\n")
    return metrics


def _opened(run: PathLike | BiometricsRun) -> tuple[BiometricsRun, list[str]]:
    run = run if isinstance(run, Run) else load(run)
    return run, [f"Model: {run.path}" + ", trained on simulated data" * run.metrics["simulated"]]


def _given(path: PathLike, flag: str) -> Path:
    if path == "":
        raise InputError("the path is empty. Give one.", flag)
    return Path(path).expanduser()


def _read_unlabelled(paths: Sequence[Path], notes: list[str]) -> list[Recording]:
    if not paths:
        raise InputError("there is nothing to read. Give a recording.", "--data")
    recordings = []
    for path in paths:
        dataset = read_dataset(path, labelled=False)
        notes += dataset.notes
        # Names from several places must still tell the files apart.
        base = Path() if len(paths) == 1 else path if path.is_dir() else path.parent
        recordings += [dataclasses.replace(each, path=(base / each.path).as_posix()) for each in dataset.recordings]
    return recordings


def _of_one_person(recordings: list[Recording], notes: list[str]) -> list[Recording]:
    if len(named := sorted({each.subject for each in recordings} - {""})) > 1:
        notes.append(f"Warning: these count as one person's recordings, but their names say {some_of(named)}.")
    anonymous = [dataclasses.replace(each, subject="") for each in recordings]
    return without_repeats({"train": [], "test": anonymous}, None, notes)["test"]


def _to_test(model: Identifier, dataset: Dataset, splits: Path | None, notes: list[str]) -> list[Recording]:
    recordings = dataset.recordings
    if splits is not None:
        parts, _ = named_parts(dataset, read_splits(splits, notes, prefer="split", also=("start", "end")), notes)
        if not (recordings := parts["test"]):
            raise InputError("no recording is in the test part. Mark some as test, or leave out --splits.", splits)
    known = [each for each in recordings if each.subject in model.subjects]
    unknown = sorted({each.subject for each in recordings} - set(model.subjects))
    if not known:
        raise InputError(
            f"the model knows none of these people ({some_of(unknown)}), but only {some_of(model.subjects)}. "
            "Name them as in training, in a manifest.",
            dataset.source,
        )
    if unknown:
        notes.append(f"Left out {counted(len(unknown), 'person', 'people')} unknown to the model: {some_of(unknown)}")
    known = without_repeats({"train": [], "test": known}, dataset.source, notes)["test"]
    new = [each for each in known if not model.has_seen(each)]
    if not new:
        notes.append(
            "Warning: the model was trained or calibrated on all of these recordings. The error is optimistic."
        )
    elif len(new) < len(known):
        notes.append(
            f"Left out {counted(len(known) - len(new), 'recording')} that the model was trained or calibrated on."
        )
    return new or known


def _refuse_occupied(folder: Path, run: BiometricsRun, overwrite: bool) -> None:
    if RunFolder(folder).holds_run or RunFolder(run.path).owns(folder) or folder.is_file():
        raise InputError("this is a file, or belongs to a run. Give another folder as --out.", folder)
    if not overwrite and (taken := [name for name in _EVALUATED if (folder / name).exists()]):
        raise InputError("this file exists. Give another --out, or add --overwrite.", folder / taken[0])
