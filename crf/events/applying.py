"""Labels new recordings with a trained model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from crf.events.config import EventsConfig
from crf.events.front import GazeFront, as_signal, typical_step
from crf.events.table import EVENT_COLUMNS, SAMPLE_COLUMNS, across_gaps, event_table, sample_table
from crf.events.task import EventsTask
from crf.segmenting.labelling import Labelling
from crf.segmenting.segmenter import Segmenter
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.gaze.channels import in_degrees
from qlayers.gaze.geometry import require_degrees
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import revised
from qlayers.runs.results import refuse_to_replace, write_result
from qlayers.runs.run import Run

_UNLIKE = 4  # times the model's noise, or its rate


def apply(
    run: PathLike | Run[EventsConfig, Segmenter],
    data: Data,
    *,
    out: PathLike | None = None,
    per_sample: bool = False,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Finds the events in recordings of any length and rate. What may make them unreliable is an `InputWarning`.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: files, folders, manifests, `Recording`s or DataFrames.
        out: a file to write the result to, with tabs as in BIDS if it ends in `.tsv`, and else with commas.
        per_sample: give a row per sample, not per event.
        overwrite: replace `out` even if it holds something other than an earlier result.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.

    Returns:
        `onset` and `duration` in seconds, `trial_type`, `confidence`, `amplitude` in degrees, `peak_velocity` in
        degrees a second, and the recording's `path`, `subject`, `stimulus` and `trial_onset`.
    """
    run, sources = EventsTask.opened(run), given_sources(data)
    front, names = run.model.front, run.model.names
    assert isinstance(front, GazeFront)
    dataset = read_given(sources, revised(run.config, config, settings), even=False, cached=True)
    if (target := path_if_given(out, "--out")) is not None:
        columns = SAMPLE_COLUMNS if per_sample else EVENT_COLUMNS
        inputs = [*sources, *(dataset.locate(each.path) for each in dataset.recordings)]
        refuse_to_replace(target, columns, inputs=inputs, run=run.path, overwrite=overwrite)

    recordings = [_in_units_of(front, each) for each in dataset.recordings]
    signals = [as_signal(each, front.rate) for each in recordings]
    unlike = {
        f"under half of the model's {front.rate:g} Hz": [
            each.path for each in recordings if 2 * each.rate < front.rate
        ],
        f"over {_UNLIKE} times the noise of the training data": [
            each.name for each in signals if typical_step([each]) > _UNLIKE * front.step
        ],
    }
    for what, paths in unlike.items():
        if paths:
            warn(f"with {what}, the events of {counted(len(paths), 'recording')} are less reliable: {some_of(paths)}")

    tabulate = sample_table if per_sample else event_table
    tables = [
        tabulate(recording, signal, across_gaps(Labelling.of(signal, decoded), signal, names), names)
        for recording, signal, decoded in zip(recordings, signals, run.model.segment(signals), strict=True)
    ]
    return write_result(target, pd.concat(tables, ignore_index=True), simulated=run.metrics["simulated"])


def _in_units_of(front: GazeFront, recording: Recording) -> Recording:
    if front.in_degrees:
        require_degrees(recording)
        return in_degrees(recording)
    if recording.units != front.units:
        raise InputError(
            f"this is in {recording.units}, but the model was trained on a tracker's own units, {front.units}. "
            "Train one with the geometry.",
            recording.path,
        )
    return recording
