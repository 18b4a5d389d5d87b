"""The files in a folder and below it, and what their endings say."""

import os
from pathlib import Path

from qlayers.files.text import plain_name

SHEET_ENDINGS = (".xlsx", ".xls", ".parquet")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".tab", *SHEET_ENDINGS)


def files_below(folder: Path) -> list[Path]:
    """In order, without hidden files and Excel's locks."""
    found = sorted(Path(at, name) for at, _, names in os.walk(folder, followlinks=True) for name in names)
    # A link to a folder shows its files again.
    linked_once = {(file.resolve(), file.name): file for file in sorted(found, key=lambda file: -len(file.parts))}
    return [file for file in sorted(linked_once.values()) if not file.name.startswith((".", "~$"))]


def ending_of(file: Path) -> str:
    return Path(plain_name(file)).suffix
