"""From what `--data` names to recordings: a folder, one file or a manifest."""

import contextlib
from pathlib import Path

from qlayers.files.errors import InputError, NotTrainableError, counted, some_of
from qlayers.files.messages import left_out, noting, warn
from qlayers.files.text import decoding
from qlayers.gaze.loading.cache import RecordingCache, cache_file
from qlayers.gaze.loading.cache_keys import dataset_key
from qlayers.gaze.loading.folders import read_folder
from qlayers.gaze.loading.manifests import read_manifest
from qlayers.gaze.loading.opening import Opener
from qlayers.gaze.names import LABELS
from qlayers.gaze.readers.formats import format_of, has_columns, unknown_format
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.settings import DEFAULT_SETTINGS, GazeSettings

_NAMING = "Give a manifest, --columns.subject, or a pattern such as --reading.names '{subject}_{stimulus}.asc'."


def read_dataset(
    path: Path,
    *,
    labelled: bool = True,
    even: bool = True,
    cached: bool = True,
    settings: GazeSettings = DEFAULT_SETTINGS,
) -> Dataset:
    """If `labelled`, recordings without a subject are left out, unless none has one: see `require_subjects`.

    Unless `even`, the samples are the file's own rows, at their own times. If `cached`, they are kept
    in the cache, and their arrays are read-only views of it.
    """
    if not path.exists():
        raise InputError("no such file or folder. Give a folder of recordings, one recording or a manifest.", path)
    file = cache_file(path, dataset_key(path, settings, labelled=labelled, even=even)) if cached else None
    with noting(), decoding(settings.reading.encoding), contextlib.closing(RecordingCache(file)) as cache:
        opener = Opener(settings, even, cache)
        recordings = _read(path, opener, labelled=labelled)
        opener.settle(recordings, path)
    return as_dataset(recordings, path, labelled=labelled)


def as_dataset(recordings: list[Recording], source: Path | None, *, labelled: bool) -> Dataset:
    unnamed = dict.fromkeys(each.path for each in recordings if not each.subject)
    if labelled and unnamed and any(each.subject for each in recordings):
        recordings = [each for each in recordings if each.subject]
        left_out(f"the gaze without a subject in {counted(len(unnamed), 'file')}: {some_of(unnamed)}")
    for label in LABELS:
        spellings: dict[str, str] = {}
        for name in sorted({getattr(recording, label) for recording in recordings}):
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                warn(f"{other} and {name} differ only in letter case, but are not the same {label}.")
    return Dataset(recordings, source)


def _read(path: Path, opener: Opener, *, labelled: bool) -> list[Recording]:
    if path.is_dir():
        return read_folder(path, opener, labelled=labelled)
    format = format_of(path, opener.settings.columns, listed=True)
    if format is None and has_columns(path, "path"):
        return read_manifest(path, opener, labelled=labelled)
    if format is None and not opener.settings.columns.describes_a_table:
        raise unknown_format(path, or_manifest=True)
    opener.gather(path, path.name, format)
    ((trials,),) = opener.gathered()
    return trials


def require_subjects(dataset: Dataset) -> None:
    if not all(each.subject for each in dataset.recordings):
        raise NotTrainableError(f"nothing says whose gaze this is. {_NAMING}", dataset.source)
