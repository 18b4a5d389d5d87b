"""What the columns of a table of features or of labels are for."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from crf.signals.config import SignalConfig, TableConfig
from qlayers.files.errors import InputError
from qlayers.files.headers import column_names, is_among
from qlayers.files.intervals import bound_named, bounds_among
from qlayers.files.tables import NoHeaderError, Table, flat_frame, read_table
from qlayers.files.text import read_head, read_text

SEQUENCE_COLUMNS = ("sequence", "sequence_id", "seq_id", "seq", "id")
FILE_COLUMNS = ("path", "file", "filename", "file_name", "recording", "recording_id", "record", "record_id")
LIKE_SEQUENCES = (*FILE_COLUMNS, "trial", "trial_id", "session", "session_id", "series", "series_id", "experiment")
_LABEL_COLUMNS = ("label", "trial_type", "class", "activity", "event", "event_type", "annotation", "state", "stage")
_LABEL_COLUMNS_AT_LAST = ("behavior", "behaviour", "category", "type", "description")
_FEWEST_COUNTED = 10  # rows, for a column of distinct values to be their number


def sequence_columns(config: TableConfig) -> Sequence[str]:
    return [config.sequence] if config.sequence else SEQUENCE_COLUMNS


def naming_columns(config: TableConfig) -> list[str]:
    """Those by which a table of labels may say whose a row is, the surest first."""
    names = (config.sequence, "sequence", *FILE_COLUMNS, *SEQUENCE_COLUMNS, *LIKE_SEQUENCES, config.subject, "name")
    return list(dict.fromkeys(filter(None, names)))


def label_columns(config: TableConfig) -> list[str]:
    return list(dict.fromkeys(filter(None, (config.label, *_LABEL_COLUMNS, *_LABEL_COLUMNS_AT_LAST))))


def known_columns(config: TableConfig) -> list[str]:
    """The last spelling of a name wins, and the roles must be found under theirs."""
    return [*config.ignore, *sequence_columns(config), *filter(None, (config.label, config.time, config.subject))]


def feature_columns(names: Sequence[str], config: TableConfig) -> list[str]:
    """Beside a column named sequence, one named id is a feature."""
    usable = [name for name in sequence_columns(config) if is_among(names)(name) and not is_among(config.ignore)(name)]
    is_other = is_among([*usable[:1], *config.ignore, config.label, config.time, config.subject])
    return [name for name in names if name and not is_other(name)]


def sequence_column(table: Table, config: TableConfig, *, may_count_rows: bool = True) -> str:
    """Empty if there is none. In a single recording, id or seq often numbers the rows."""
    found = [name for name in sequence_columns(config) if name in table and not is_among(config.ignore)(name)]
    if len(found) > 1 and found[0] != "sequence":
        raise InputError(
            f"{' and '.join(found)} could each name a row's sequence. Rename the right one to sequence, or train with "
            "it as --table.sequence.",
            table.path,
        )
    may_count_rows &= found in (["id"], ["seq"]) and not config.sequence and len(table.cells) >= _FEWEST_COUNTED
    return "" if not found or (may_count_rows and table.cells[found[0]].is_unique) else found[0]


def columns_of(source: Path | pd.DataFrame, config: TableConfig, also: Sequence[str] = ()) -> list[str]:
    """As the header spells them. Empty if there is none."""
    if isinstance(source, pd.DataFrame):
        return list(flat_frame(source).columns)
    is_known = is_among([*known_columns(config), *also])
    try:
        head = read_head(source)
    except InputError:
        read_text(source)  # its message names no option that only gaze has
        raise
    return column_names(source, head, lambda name: is_known(name) or bound_named(name))


def label_table_columns(source: Path | pd.DataFrame, config: TableConfig, also: Sequence[str] = ()) -> list[str]:
    return columns_of(
        source, config, [*naming_columns(config), *label_columns(config), "labels", "split", "fold", *also]
    )


def read_label_table(source: Path | pd.DataFrame, config: SignalConfig, *, kind: str) -> Table:
    """Of orders or of intervals."""
    own = config.table
    bounds = [bound.column for bound in bounds_among(label_table_columns(source, own))]
    usual = ["sequence", "start", "end", "label"]
    optional = [*usual, *naming_columns(own), *label_columns(own), "labels", "confidence", *bounds]
    with contextlib.suppress(NoHeaderError):
        return read_table(source, kind=kind, optional=optional)
    return read_table(source, kind=kind, optional=usual)  # fails too, and lists fewer names


def holds_intervals(names: Sequence[str]) -> bool:
    sides = {bound.side for bound in bounds_among(names)}
    return "start" in sides and len(sides) > 1


def describes_others(names: Sequence[str], config: TableConfig) -> bool:
    """Whether a header is that of splits, of labels or of a result, and not of a recording."""
    has, is_word = (
        is_among(names),
        is_among([*naming_columns(config), *label_columns(config), "labels", "split", "fold"]),
    )
    others = [name for name in names if name and not is_word(name) and not bound_named(name)]
    is_result = has("label") and has("confidence") and has("onset")
    return holds_intervals(names) or is_result or not others or (len(others) < 2 and (has("split") or has("fold")))
