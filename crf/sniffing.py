"""Which task a user's data suits, if no recipe says."""

import re
from collections.abc import Sequence
from pathlib import Path

from crf.signals.columns import SEQUENCE_COLUMNS, columns_of, describes_others, feature_columns
from crf.signals.config import TableConfig
from crf.signals.folders import headers_of, tables_below
from qlayers.files.errors import InputError
from qlayers.files.folders import ending_of, files_below
from qlayers.files.headers import is_among
from qlayers.files.text import read_head
from qlayers.gaze.readers.advice import table_advice
from qlayers.gaze.readers.formats import format_of, has_columns, is_unconverted
from qlayers.gaze.settings import ColumnsConfig

_GAZE_WORDS = {"gaze", "pupil", "eye", "fixation", "saccade", "por"}
_LOOKED_AT = 50  # tables of a folder


def task_of_data(data: Path) -> str:
    """By the words at the top of the file. Each reader then checks the file properly."""
    if not data.is_file():
        return _task_of_folder(data) if data.is_dir() else "relevance"
    if is_unconverted(data) or ending_of(data) in (".mat", ".edf"):
        return "events"
    head = read_head(data)
    words = set(re.findall(r"[a-z_]\w*", "\n".join(head).casefold()))
    if words & {"assgno", "titleno", "wordno"}:
        return "relevance"
    format = format_of(data, ColumnsConfig(), listed=True)
    if format and (format.signature or format.ending or (format.named and format.named.fullmatch(data.name))):
        return "events"
    is_manifest = has_columns(data, "path")
    if not is_manifest and words & set(SEQUENCE_COLUMNS):
        return "signal"
    if not is_manifest and not format and _is_a_labelled_signal(columns_of(data, TableConfig())):
        return "signal"
    has_positions = {"x", "y"} <= {part for word in words for part in word.split("_")}
    is_gaze = format or has_positions or is_manifest or ending_of(data) == ".txt"
    # What is no challenge table either gets advice on its columns from the reader of gaze.
    return (
        "events"
        if is_gaze or (ending_of(data) != ".arff" and "label" not in words and table_advice(head))
        else "relevance"
    )


def _task_of_folder(folder: Path) -> str:
    """Gaze, unless no file has a tracker's format and the tables look like something else."""
    try:
        if any(is_unconverted(file) or format_of(file, ColumnsConfig(), listed=False) for file in files_below(folder)):
            return "events"
        files = tables_below(folder)
        headers = headers_of(files[:: 1 + len(files) // _LOOKED_AT], TableConfig()).values()
    except InputError:
        return "events"
    tables = [names for names in headers if names and not describes_others(names, TableConfig())]
    is_signal = tables and all(is_among(names)("sequence") or not _may_be_gaze(names) for names in tables)
    return "signal" if is_signal else "events"


def _is_a_labelled_signal(names: Sequence[str]) -> bool:
    return is_among(names)("label") and bool(feature_columns(names, TableConfig())) and not _may_be_gaze(names)


def _may_be_gaze(names: Sequence[str]) -> bool:
    """An accelerometer has x and y too, but also z."""
    words = {word.casefold() for name in names for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    axes = {word[-1] for word in words if len(word) <= 2}
    return bool(words & _GAZE_WORDS) or ({"x", "y"} <= axes and "z" not in axes)
