"""From what `--data` names to recordings: a folder, one file or a manifest."""

import dataclasses
import math
import os
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.tables import read_table
from qlayers.files.text import read_text
from qlayers.gaze import diem
from qlayers.gaze.recording import LABELS, Dataset, Recording, cut_as_asked


def read_dataset(path: Path) -> Dataset:
    if not path.exists():
        raise InputError("no such file or folder. Give a DIEM folder, a recording or a manifest.", path)
    notes: list[str] = []
    if path.is_dir():
        recordings = _read_folder(path, notes)
    elif diem.FILE_NAME.fullmatch(path.name):
        recordings = [diem.read_diem(path, path.name, notes)]
    elif path.suffix.casefold() == ".txt" and "path" not in read_text(path).casefold():
        raise InputError(f"this is no manifest, and not named {diem.NAME_PATTERN}. List it in a manifest.", path)
    else:
        recordings = _read_manifest(path, notes)
    for label in LABELS:
        spellings: dict[str, str] = {}
        for name in sorted({getattr(recording, label) for recording in recordings}):
            if (other := spellings.setdefault(name.casefold(), name)) != name:
                notes.append(f"Warning: {other} and {name} differ only in letter case, but are not the same {label}.")
    return Dataset(recordings, path, notes)


def _read_folder(folder: Path, notes: list[str]) -> list[Recording]:
    found = sorted(Path(at, name) for at, _, names in os.walk(folder, followlinks=True) for name in names)
    linked_once = {(file.resolve(), file.name): file for file in sorted(found, key=lambda file: -len(file.parts))}
    found = sorted(linked_once.values())  # a link to a folder shows its files again
    files = [file for file in found if diem.FILE_NAME.fullmatch(file.name)]
    if not files:
        raise InputError(
            f"found no recordings named {diem.NAME_PATTERN} in this folder or below. "
            "Give a DIEM folder, or a manifest that lists the files.",
            folder,
        )
    strays = [file.name for file in sorted(set(found) - set(files)) if file.parent.name.casefold() == "event_data"]
    if strays := [name for name in strays if not name.startswith(".")]:
        notes.append(f"Left out {counted(len(strays), 'file')} not named {diem.NAME_PATTERN}: {some_of(strays)}")
    with tqdm(files, "reading", leave=False, disable=None) as progress:
        return [diem.read_diem(file, file.relative_to(folder).as_posix(), notes) for file in progress]


def _read_manifest(manifest: Path, notes: list[str]) -> list[Recording]:
    table = read_table(
        manifest, kind="a manifest", required=("path", "subject"), optional=(*LABELS[1:], "start", "end")
    )
    names = [name.replace("\\", "/") for name in table.text("path", required=True)]
    labels = {label: table.text(label, required=label == "subject") for label in LABELS if label in table}
    spans = table.numbers(["start", "end"], blank=math.nan)
    for row, name in enumerate(names):
        if not (manifest.parent / name).is_file():
            raise table.error(
                row,
                f"{manifest.parent / name} is not a file. Name one recording a row, from the manifest's folder.",
            )

    with tqdm(dict.fromkeys(names), "reading", leave=False, disable=None) as progress:
        files = {name: diem.read_diem(manifest.parent / name, name, notes) for name in progress}
    recordings = []
    for row, (name, line) in enumerate(zip(names, table.lines, strict=True)):
        given: dict = {label: cells[row] for label, cells in labels.items() if cells[row]}
        start, end = np.where(np.isnan(spans[row]), (0, math.inf), spans[row])
        recordings.append(cut_as_asked(dataclasses.replace(files[name], **given), start, end, manifest, line))
        if files[name].end + 1 < end < math.inf:
            notes.append(
                f"Warning: line {line} of {manifest.name} ends at {end:g} s, but {name} at {files[name].end:.0f} s."
            )
    return recordings


def describe(dataset: Dataset) -> str:
    recordings = dataset.recordings
    seconds = [recording.end - recording.start for recording in recordings]
    missing = sum(np.isnan(each.samples).sum() for each in recordings) / sum(each.samples.size for each in recordings)
    people, stimuli = ({getattr(each, label) for each in recordings} - {""} for label in ("subject", "stimulus"))
    return (
        f"{counted(len(recordings), 'recording')} of {counted(len(people), 'person', 'people')} and "
        f"{counted(len(stimuli), 'stimulus', 'stimuli')}, {min(seconds):.0f} to {max(seconds):.0f} s long at "
        f"{recordings[0].rate:g} Hz, {missing:.1%} missing. Channels: {', '.join(recordings[0].channels)}."
    )
