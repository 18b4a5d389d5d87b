"""Fits a verification model's normalisation and thresholds to another tracker."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qlayers.biometrics.new_data import of_new_people
from qlayers.biometrics.task import BiometricsRun, BiometricsTask
from qlayers.biometrics.verification.calibration import calibrated
from qlayers.biometrics.verification.protocol.checks import usable
from qlayers.biometrics.verification.task import VerificationTask
from qlayers.files.errors import InputError
from qlayers.files.messages import note, noting
from qlayers.files.paths import PathLike, given_path
from qlayers.gaze.loading.datasets import require_subjects
from qlayers.gaze.loading.description import describe
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.loading.leaks import distinct
from qlayers.gaze.settings import revised
from qlayers.runs.folder import FORMAT_VERSION, RunFolder


@noting()
def calibrate(
    run: PathLike | BiometricsRun,
    data: Data,
    *,
    out: PathLike,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> BiometricsRun:
    """Writes a new run for your own tracker, from a few people's gaze on it and with no gradient steps.

    The new run keeps the embedding. It measures scores against these people, takes its thresholds from them, and
    refuses gaze that is unlike theirs. It needs a gallery of its own.

    Args:
        run: the folder of a `verify` or `ekyt` run, or what `train` or `load` returned.
        data: files, folders, manifests, `Recording`s or DataFrames, of about 16 people or more. They should not be the
            people whom you will enrol. A second recording of each shows the false rejections too.
        out: the new run folder.
        overwrite: replace the run in `out`.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`, which the new run keeps.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.
    """
    trained, folder = VerificationTask.opened(run), RunFolder(given_path(out, "--out"))
    note(trained.heading)
    if "calibration" in trained.metrics:
        raise InputError("this run is calibrated already. Give the one that it was made from.", "--model")
    source = RunFolder(trained.path)
    if folder.path.resolve() == source.path.resolve() or source.owns(folder.path):
        raise InputError("this is the model itself, which its galleries need. Give another --out.", folder.path)
    folder.refuse_taken(overwrite=overwrite, flags="--overwrite")
    reading, sources = revised(trained.config, config, settings), given_sources(data)
    dataset = read_given(sources, reading, labelled=True, cached=True)
    require_subjects(dataset)
    for file in (*sources, *(dataset.locate(each.path) for each in dataset.recordings)):
        if isinstance(file, Path) and folder.owns(file):
            raise InputError("this is part of the run that would be replaced. Copy it, or give another --out.", file)
    note(f"Data: {dataset.source or 'in memory'}", describe(dataset))
    recordings = distinct(usable(of_new_people(trained.model, dataset)), dataset.source)
    model, report = calibrated(trained.model, recordings, trained.config)

    folder = dataclasses.replace(folder, simulated=dataset.simulated or trained.metrics["simulated"])
    report = report.with_notes(simulated=folder.simulated)
    sections = {name: getattr(reading, name) for name in ("reading", "columns", "screen")}
    history = trained.history
    sections["verification"] = trained.config.verification.model_copy(update={"normalise": True})
    # No data has this hash, so --resume can never take an unfinished calibration for a training.
    own = {"format_version": FORMAT_VERSION, "simulated": folder.simulated, "data_hash": "calibrated"}
    record = source.record().model_copy(update=own)
    with folder.locked():
        folder.refuse_taken(overwrite=overwrite, flags="--overwrite")  # it may have been taken meanwhile
        folder.begin(trained.config.model_copy(update=sections), record)
        folder.write_table("history.csv", history)
        model.save(folder)
        report.write(folder, VerificationTask.headline(report.metrics), folder.config_file)
    VerificationTask.log_summary(report.metrics)
    return BiometricsTask.load(folder.path)
