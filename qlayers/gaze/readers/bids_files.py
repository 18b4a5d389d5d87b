"""Which files of a BIDS data set belong to one run, and what the JSON files beside or above them say."""

import json
import re
from pathlib import Path
from typing import Any

from qlayers.files.errors import InputError
from qlayers.files.text import read_text

FILE_NAME = re.compile(r"sub-.+_physio\.tsv(\.gz)?", re.IGNORECASE)


def eye_files(file: Path) -> list[Path]:
    """The tables of one run that hold eye tracking. The first stands for them all."""
    run = entities_of(file) | {"recording": ""}
    tables = (each for each in sorted(file.parent.iterdir()) if FILE_NAME.fullmatch(each.name))
    same_run = (each for each in tables if entities_of(each) | {"recording": ""} == run)
    return [each for each in same_run if _is_eye_tracking(metadata_of(each, "physio"))]


def companions(file: Path) -> list[Path]:
    """All that `read_bids` may open: the tables of the run's eyes and events, and their JSON files."""
    eyes = eye_files(file)
    tables = [*eyes, *filter(Path.is_file, map(events_file_of, eyes))]
    kinds = ("physio", "physioevents", "events")
    return tables + list(dict.fromkeys(each for table in tables for kind in kinds for each in _sidecars(table, kind)))


def entities_of(file: Path) -> dict[str, str]:
    return dict(re.findall(r"([a-zA-Z]+)-([^_.]+)", file.name))


def events_file_of(file: Path) -> Path:
    return file.with_name(re.sub("_physio(?=.tsv)", "_physioevents", file.name))


def metadata_of(file: Path, suffix: str) -> dict[str, Any]:
    """A nearer JSON file overrides a farther one."""
    about: dict[str, Any] = {}
    for sidecar in _sidecars(file, suffix):
        try:
            content = json.loads(read_text(sidecar))
        except json.JSONDecodeError as error:
            raise InputError(f"this is not valid JSON: {error.msg}.", sidecar, error.lineno) from None
        about |= content if isinstance(content, dict) else {}
    return about


def field_of(about: Any, *keys: str) -> Any:
    for key in keys:
        about = about.get(key) if isinstance(about, dict) else None
    return about


def columns_of(file: Path, about: dict[str, Any], required: tuple[str, ...]) -> list[str]:
    columns = about.get("Columns")
    names = [str(name).strip().casefold() for name in columns] if isinstance(columns, list) else []
    if not set(required) <= set(names):
        raise InputError(f"its JSON file must list Columns, with {' and '.join(required)}. Correct that.", file)
    return names


def _is_eye_tracking(about: dict[str, Any]) -> bool:
    return str(about.get("PhysioType")).strip().casefold() == "eyetrack"


def _sidecars(file: Path, suffix: str) -> list[Path]:
    """A JSON file counts for all below it whose names have its entities, and the nearest comes last."""
    folders = []
    for folder in file.absolute().parents[:4]:  # the data type, the session, the subject and the data set
        folders.append(folder)
        if (folder / "dataset_description.json").is_file():
            break
    return [
        sidecar
        for folder in reversed(folders)
        for sidecar in sorted(folder.glob(f"*{suffix}.json"), key=lambda each: len(entities_of(each)))
        if sidecar.stem.split("_")[-1] == suffix and entities_of(sidecar).items() <= entities_of(file).items()
    ]
