"""Names the people of new recordings, among those that a stored model was trained on."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.task import BiometricsRun, BiometricsTask
from qlayers.files.errors import InputError, some_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.loading.leaks import distinct
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import revised
from qlayers.runs.results import refuse_to_replace, write_result

_PREDICTED = ("path", "start", "end", "rank", "predicted_subject", "probability")


def predict(
    run: PathLike | BiometricsRun,
    data: Data,
    *,
    together: bool = False,
    top: int = 3,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Names the most likely people for each recording, among those that the model was trained on.

    What may make an answer unreliable is an `InputWarning`.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: files, folders, manifests, `Recording`s or DataFrames. They need not name a subject.
        together: all recordings are of one person, so give one answer.
        top: how many people to name.
        out: a file to write the result to, with tabs if it ends in `.tsv`, and else with commas.
        overwrite: replace `out` even if it holds something other than an earlier result.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.

    Returns:
        `top` rows for each recording: `path`, `start`, `end`, `rank`, `predicted_subject` and `probability`.
    """
    if top < 1:
        raise InputError(f"{top} people cannot be named. Give 1 or more.", "--top")
    run = BiometricsTask.opened(run)
    if not isinstance(model := run.model, Identifier):
        cure = "Add people with apply_biometrics enrol, and use identify in place of predict."
        raise InputError(f"this model is for verification, and knows nobody by name. {cure}", run.path)
    sources, target = given_sources(data), path_if_given(out, "--out")
    if target is not None:
        refuse_to_replace(target, _PREDICTED, inputs=sources, run=run.path, overwrite=overwrite)
    recordings = read_given(sources, revised(run.config, config, settings)).recordings
    if together:
        recordings = _of_one_person(recordings)
    scores = model.scores(recordings)
    model.inputs.note_resampling(recordings)
    if seen := [each.path for each in recordings if model.has_seen(each)]:
        warn(f"the model was trained or calibrated on {some_of(seen)}, and is too sure of such gaze.")
    if run.metrics["validates_on_ends"]:
        warn("the probabilities were calibrated on parts of the training files, and may be too high.")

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
    return write_result(target, pd.DataFrame(rows, columns=_PREDICTED), simulated=run.metrics["simulated"])


def _of_one_person(recordings: list[Recording]) -> list[Recording]:
    if len(named := sorted({each.subject for each in recordings} - {""})) > 1:
        warn(f"these count as one person's recordings, but their names say {some_of(named)}.")
    anonymous = [dataclasses.replace(each, subject="") for each in recordings]
    return distinct(anonymous, None)
