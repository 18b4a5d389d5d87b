"""Whatever a user gives as gaze: paths, `Recording`s and DataFrames, alone or in a list."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from qlayers.files.errors import FRAME, InputError
from qlayers.files.headers import is_among
from qlayers.files.messages import noting
from qlayers.files.paths import PathLike, given_path
from qlayers.files.tables import flat_frame
from qlayers.files.text import decoding
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.geometry import with_screen
from qlayers.gaze.loading.cache import RecordingCache
from qlayers.gaze.loading.datasets import as_dataset, read_dataset
from qlayers.gaze.loading.manifests import read_manifest
from qlayers.gaze.loading.opening import Opener
from qlayers.gaze.names import LABELS
from qlayers.gaze.readers.formats import format_of
from qlayers.gaze.readers.frames import ARRAYS, frame_sitting, from_frame, is_from_to_frame
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.settings import DEFAULT_SETTINGS, GazeSettings, revised
from qlayers.gaze.spacing import evenly_spaced

Data: TypeAlias = PathLike | Recording | pd.DataFrame | Iterable[PathLike | Recording | pd.DataFrame]
Source: TypeAlias = Path | Recording | pd.DataFrame


def read(
    data: Data,
    *,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    even: bool = True,
) -> list[Recording]:
    """A recording for each trial. What was left out is an `InputWarning`, and bad input raises `InputError`.

    Args:
        data: a file, a folder, a manifest or a DataFrame, or a list of them.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`.
        settings: fields of those sections, such as `{"reading.trial_start": "TRIALID"}`.
        even: space the samples evenly. Otherwise they are the file's own rows, at their own times.
    """
    return read_given(data, revised(DEFAULT_SETTINGS, config, settings), even=even).recordings


def given_sources(data: Data) -> list[Source]:
    sources = list(data) if isinstance(data, Iterable) and not isinstance(data, str | pd.DataFrame) else [data]
    if not sources:
        raise InputError("there is nothing to read. Give a recording.", "--data")
    for each in sources:
        if not isinstance(each, str | os.PathLike | Recording | pd.DataFrame):
            cure = "gaze.from_arrays makes a Recording of arrays."
            raise InputError(f"needs paths, Recordings or DataFrames, not a {type(each).__name__}. {cure}", "--data")
    return [each if isinstance(each, Recording | pd.DataFrame) else given_path(each, "--data") for each in sources]


def read_given(
    data: Data, settings: GazeSettings, *, labelled: bool = False, even: bool = True, cached: bool = False
) -> Dataset:
    """The options are those of `read_dataset`. A gallery must not cache, or a person's gaze would outlast `forget`."""
    sources, opener, recordings = given_sources(data), Opener(settings, even), []
    with noting():
        if len(sources) == 1 and isinstance(sources[0], Path):
            return read_dataset(sources[0], labelled=labelled, even=even, cached=cached, settings=settings)
        for source in sources:
            with opener.gathering_faults():
                if isinstance(source, Path):
                    found = read_dataset(source, labelled=labelled, even=even, cached=cached, settings=settings)
                    base = source if source.is_dir() else source.parent  # names must still tell the files apart
                    recordings += [dataclasses.replace(e, path=(base / e.path).as_posix()) for e in found.recordings]
                elif isinstance(source, Recording):
                    recordings.append(_as_if_read(source, opener))
                else:
                    recordings += _of_frame(source, opener, labelled=labelled)
        opener.settle(recordings, "--data")
        return as_dataset(_named_apart(recordings), None, labelled=labelled)


def _of_frame(frame: pd.DataFrame, opener: Opener, *, labelled: bool) -> list[Recording]:
    columns, has = opener.settings.columns, is_among([str(name) for name in flat_frame(frame).columns])
    if is_from_to_frame(frame):
        if not any(has(getattr(columns, role)) for role in ("trial", *LABELS, "message", "event")):
            return [_as_if_read(from_frame(frame, even=opener.even), opener)]
        columns = columns.model_copy(update={"time_unit": columns.time_unit or "s"})
    if not (columns.describes_a_table and any(has(getattr(columns, x) or x) for x in ("x", "left_x", "right_x"))):
        if has("path"):
            with decoding(opener.settings.reading.encoding):
                return read_manifest(frame, dataclasses.replace(opener, cache=RecordingCache()), labelled=labelled)
        if (exported := _of_export(frame, opener)) is not None:
            return exported
    return opener.trials(frame_sitting(frame, columns, FRAME), Path(FRAME))


def _of_export(frame: pd.DataFrame, opener: Opener) -> list[Recording] | None:
    """A tracker's table that pandas has read, if it is one. The readers take files, so it is one for a moment."""
    with tempfile.TemporaryDirectory() as folder:
        file, table = Path(folder, f"{FRAME}.csv"), flat_frame(frame)
        table[:1].to_csv(file, sep="\t", index=False)
        if (format := format_of(file, opener.settings.columns, listed=True)) is None:
            return None
        table.to_csv(file, sep="\t", index=False, float_format="%.17g")
        try:
            return opener.trials(opener.open(file, FRAME, format), file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), f"{FRAME} with its header as line 1")) from None


def _as_if_read(recording: Recording, opener: Opener) -> Recording:
    """Anybody can build a `Recording`, so it gets the checks that a reader would have made."""
    samples, name = np.asarray(recording.samples, np.float32), recording.path
    if samples.shape[1:] != (len(recording.channels),) or not 0 < recording.rate < np.inf:
        raise InputError("it needs a rate, and samples with a column for each channel. See gaze.from_arrays.", name)
    if np.isinf(samples).any():
        raise InputError("some samples are not finite. Write NaN where one is missing.", name)
    recording = dataclasses.replace(
        recording, samples=samples, channels=tuple(recording.channels), rate=float(recording.rate)
    )
    if np.isnan(mean_gaze(recording)).any(1).all():
        raise InputError("every sample of the recording is missing. Give one with gaze.", name)
    if opener.even:
        recording = evenly_spaced(recording)
    return with_screen(recording, opener.settings.screen)


def _named_apart(recordings: Sequence[Recording]) -> list[Recording]:
    """A name stands for a file, so different gaze must not share the name that it got for want of one."""
    unnamed = {each.origin for each in recordings if each.path in (FRAME, ARRAYS)}
    return [
        dataclasses.replace(each, path=f"{each.path} {each.origin[:8]}")
        if len(unnamed) > 1 and each.path in (FRAME, ARRAYS)
        else each
        for each in recordings
    ]
