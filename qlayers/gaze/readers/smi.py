"""The samples that SMI's IDF Converter and BeGaze export, below a header of `##` lines."""

import dataclasses
import re
from pathlib import Path

import pandas as pd

from qlayers.files.messages import warn
from qlayers.files.text import read_head
from qlayers.gaze.readers.layouts import read_export
from qlayers.gaze.readers.rows import Rows
from qlayers.gaze.readers.vendors import SMI, SMI_RAW
from qlayers.gaze.settings import ColumnsConfig

_GAP = r'[\t ,;|"]+'
_MESSAGE = re.compile(rf'^[ "]*\d[\d.]*{_GAP}MSG{_GAP}\d+(?:{_GAP}(?:# Message:)?(.*))?$', re.IGNORECASE | re.MULTILINE)


def read_smi(file: Path, name: str, config: ColumnsConfig) -> Rows:
    """The header's count of samples is not used, since a file may have been cut."""
    messages: dict[int, str] = {}

    def set_messages_aside(line: int, text: str) -> str:
        """Their rows are short, and have text where a number belongs."""
        done = 0
        for found in _MESSAGE.finditer(text):
            line, done = line + text.count("\n", done, found.start()), found.start()
            messages[line] = (found[1] or "").strip('\t ,;|"')
        return _MESSAGE.sub("", text)

    rows = read_export([SMI], file, name, config, set_messages_aside)
    has_raw = re.search(r"\b[LR] Raw X", "\n".join(read_head(file)), re.IGNORECASE)
    if has_raw and rows.cells.filter(regex="(^|_)x$").isna().all(axis=None):
        warn(f"{name} has no point of regard, so the pupil's position in the camera was read instead.")
        rows = read_export([SMI_RAW], file, name, config, set_messages_aside)
    if not messages or "message" in rows.cells:
        return rows
    said = pd.DataFrame({"message": pd.Series(messages, dtype=object)})
    return dataclasses.replace(rows, cells=pd.concat([rows.cells, said]).sort_index())
