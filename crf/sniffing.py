"""Which task a user's data suits, if no recipe says."""

import re
from pathlib import Path

from crf.signals.reading import SEQUENCE_COLUMNS
from qlayers.files.text import read_head
from qlayers.gaze.readers.advice import table_advice
from qlayers.gaze.readers.formats import ending_of, format_of, has_columns, is_unconverted
from qlayers.gaze.settings import ColumnsConfig


def task_of_data(data: Path) -> str:
    """By the words at the top of the file. Each reader then checks the file properly."""
    if not data.is_file():
        return "events" if data.is_dir() else "relevance"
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
    has_positions = {"x", "y"} <= {part for word in words for part in word.split("_")}
    is_gaze = format or has_positions or is_manifest or ending_of(data) == ".txt"
    # What is no challenge table either gets advice on its columns from the reader of gaze.
    return (
        "events"
        if is_gaze or (ending_of(data) != ".arff" and "label" not in words and table_advice(head))
        else "relevance"
    )
