"""Which files of a folder are recordings, and which features they share."""

import collections
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from crf.signals.columns import describes_others, feature_columns, label_table_columns
from crf.signals.config import SignalConfig, TableConfig
from crf.signals.naming import ENDINGS, without_ending
from qlayers.files.errors import InputError, counted, only_if, some_of
from qlayers.files.folders import ending_of, files_below
from qlayers.files.headers import is_among, name_key
from qlayers.files.messages import left_out, note
from qlayers.files.text import composed

_PROSE = re.compile(r"(read_?me|licen[sc]e|copying|changelog|changes|citation|sha\d+sums)\b.*", re.IGNORECASE)


def tables_below(folder: Path) -> list[Path]:
    """Without those in hidden folders and in run folders."""
    files = files_below(folder)
    runs = {file.parent for file in files if file.name == "config.toml" and (file.parent / "split.csv").exists()}
    return [
        file
        for file in files
        if ending_of(file) in ENDINGS
        and not _PROSE.fullmatch(file.name)
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
        and (runs - {folder}).isdisjoint(file.parents)
    ]


def common_folder(sources: Sequence[Path]) -> Path:
    folders = [each if each.is_dir() else each.parent for each in sources]
    return Path(os.path.commonpath(list(map(os.path.abspath, folders))))  # resolving would rename links


def headers_of(files: Sequence[Path], config: TableConfig, features: Sequence[str] = ()) -> dict[Path, list[str]]:
    """A .txt or .dat that is no text may be anything. Any other table must be readable."""
    headers = {}
    for file in files:
        try:
            headers[file] = label_table_columns(file, config, features)
        except InputError:
            if ending_of(file) not in (".txt", ".dat"):
                raise
            headers[file] = []
    return headers


def recordings_in(
    sources: Sequence[Path], config: SignalConfig, wanted: Sequence[str], skip: Sequence[object]
) -> tuple[dict[str, Path], Sequence[str]]:
    """The files by their paths below the sources' common folder, and their features, if none are `wanted`."""
    for source in (each for each in sources if not each.exists()):
        raise InputError("no such file. Check the path.", source)
    root = common_folder(sources)
    skipped = {each.resolve() for each in skip if isinstance(each, Path)}
    found = dict.fromkeys(file for each in sources for file in (tables_below(each) if each.is_dir() else [each]))
    headers = headers_of([file for file in found if file.resolve() not in skipped], config.table, wanted)
    paths = {file: composed(Path(os.path.relpath(file, root)).as_posix()) for file in headers}

    aside = [
        file
        for file, names in headers.items()
        if names and describes_others(names, config.table) and not (wanted and all(map(is_among(names), wanted)))
    ]
    tables = {file: names for file, names in headers.items() if file not in aside}
    features = wanted or _usual_features(tables, config.table)
    files = [file for file, names in tables.items() if any(map(is_among(names), features))]
    if not files:
        raise _nothing_found(root if sources[1:] else sources[0], [paths[file] for file in headers], wanted)
    if aside:
        note(f"Not read as recordings, since they hold labels, splits or results: {some_of(paths[e] for e in aside)}")
    if others := [paths[file] for file in tables.keys() - files]:
        left_out(f"{counted(len(others), 'file')} with no column such as {features[0]}: {some_of(sorted(others))}")
    if not wanted:
        _check_columns({file: feature_columns(tables[file], config.table) for file in files}, features)

    first: dict[str, Path] = {}
    for file in files:
        if (other := first.setdefault(without_ending(paths[file]), file)) != file:
            raise InputError(f"this and {other.name} would give their sequences one name. Move or rename one.", file)
    return {paths[file]: file for file in files}, features


def _usual_features(tables: Mapping[Path, list[str]], config: TableConfig) -> list[str]:
    """Those of half the recordings or more. A recording shares a feature with the commonest header."""
    columns = {file: own for file, names in tables.items() if (own := feature_columns(names, config))}
    keys = {file: frozenset(map(name_key, own)) for file, own in columns.items()}
    if not keys:
        return []
    headers = collections.Counter(keys.values())
    usual = keys[max(keys, key=lambda file: (headers[keys[file]], file.stat().st_size))]
    recordings = sorted((file for file in keys if keys[file] & usual), key=lambda file: keys[file] != usual)
    counts = collections.Counter(key for file in recordings for key in keys[file])
    spellings: dict[str, str] = {}
    for name in (name for file in recordings for name in columns[file]):
        spellings.setdefault(name_key(name), name)
    return [name for key, name in spellings.items() if key in usual or 2 * counts[key] >= len(recordings)]


def _check_columns(columns: Mapping[Path, list[str]], features: Sequence[str]) -> None:
    for file, own in columns.items():
        if missing := [name for name in features if not is_among(own)(name)]:
            raise InputError(
                f"there is no column {some_of(missing)}, which other files have. Add it, empty if it was not "
                "recorded, or name it in --table.ignore.",
                file,
            )
    if rare := [name for own in columns.values() for name in own if not is_among(features)(name)]:
        left_out(f"the columns that most files lack: {some_of(rare, 10)}")


def _nothing_found(folder: Path, names: Sequence[str], wanted: Sequence[str]) -> InputError:
    if not names:
        return InputError(f"found no tables in this folder or below. Their names end in {', '.join(ENDINGS)}.", folder)
    needed = f"the column{only_if(wanted[1:], 's')} {some_of(wanted, 30)}" if wanted else "columns of features"
    return InputError(
        f"no file has a header with {needed}, and rows below it ({some_of(names)}). Add a first line that names the "
        f"columns{only_if(not wanted, ', or list the features in --table.features')}.",
        folder,
    )
