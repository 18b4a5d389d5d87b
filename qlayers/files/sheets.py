"""Parquet files and Excel workbooks as tab-separated text, so that every reader of tables takes them too."""

import contextlib
import functools
import importlib.util
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from qlayers.files.errors import InputError, lacks_extra
from qlayers.files.messages import warn

if TYPE_CHECKING:  # settings are read through this module, and --help must not wait for pandas
    import pandas as pd

_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ROWS = 2000  # at a time


def is_sheet(path: Path) -> bool:
    """Data Viewer names its text files .xls."""
    if path.suffix.casefold() not in (".parquet", ".xlsx", ".xls"):
        return False
    with path.open("rb") as file:
        return file.read(4) in (_PARQUET, *_WORKBOOKS)


def sheet_text(path: Path, refuse_size: Callable[[int], None]) -> Iterator[str]:
    """Runs of whole lines. `refuse_size` hears first how many bytes the file unpacks to."""
    is_parquet = path.suffix.casefold() == ".parquet"
    package, extra = ("pyarrow", "parquet") if is_parquet else ("python_calamine", "excel")
    if importlib.util.find_spec(package) is None:
        raise lacks_extra(extra, path, "save the table as CSV")
    try:
        for number, rows in enumerate((_parquet if is_parquet else _workbook)(path, refuse_size)):
            yield rows.to_csv(sep="\t", index=False, header=is_parquet and not number, lineterminator="\n")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own
        raise InputError(f"this file is damaged or locked ({error}). Save it again, or as CSV.", path) from None


def _parquet(path: Path, refuse_size: Callable[[int], None]) -> "Iterator[pd.DataFrame]":
    from pyarrow.parquet import ParquetFile

    with contextlib.closing(ParquetFile(path)) as file:
        refuse_size(2 * file.metadata.num_rows * file.metadata.num_columns)
        for batch in file.iter_batches(10 * _ROWS):
            rows = batch.to_pandas()
            yield rows.reset_index() if any(rows.index.names) else rows


def _workbook(path: Path, refuse_size: Callable[[int], None]) -> "Iterator[pd.DataFrame]":
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as parts:
            refuse_size(sum(part.file_size for part in parts.infolist()))
    names, rows = _first_sheet(path, path.stat().st_mtime_ns, path.stat().st_size)
    if names[1:]:
        warn(f"{path.name} has {len(names)} sheets. Only the first, {names[0]}, is read.")
    yield from (rows[first : first + _ROWS] for first in range(0, len(rows), _ROWS))


@functools.lru_cache(maxsize=1)
def _first_sheet(path: Path, *version: int) -> "tuple[list[str], pd.DataFrame]":
    """A workbook can only be read whole, and a reader looks at its first rows several times."""
    import pandas as pd

    with pd.ExcelFile(path, engine="calamine") as book:
        return book.sheet_names, pd.read_excel(book, 0, header=None, dtype=object, na_filter=False)
