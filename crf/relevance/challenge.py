"""The table of the eye movement challenge (Salojärvi et al., 2005): one row each time a word is read."""

from pathlib import Path

import numpy as np
import pandas as pd

from crf.relevance.columns import FEATURES, LABELS
from qlayers.files.errors import InputError
from qlayers.files.tables import Table, read_table

# These describe a word rather than one reading of it, and repeat on all of its rows.
WORD_FEATURES = (*list(FEATURES)[1:8], *list(FEATURES)[15:19])
_PLACE = ("assgNo", "titleNo", "wordNo")


def read_challenge(source: Path | pd.DataFrame, *, labels: bool, title_lengths: bool) -> pd.DataFrame:
    """The rows by assignment, each in the order of reading: that of `lineNo`, or else of the file.

    `label` is read only for `labels`, and is otherwise -1, as it is if the file has none. `nWordsInTitle` is
    read only for `title_lengths`.
    """
    whole = [*_PLACE, "nWordsInTitle"] if title_lengths else [*_PLACE]
    if isinstance(source, Path) and source.is_dir():
        raise InputError("this is a folder. Give the challenge's table, such as eye_movements.csv.", source)
    table = read_table(
        source,
        kind="the challenge table",
        required=(*whole, *FEATURES),
        optional=("lineNo", "label") if labels else ("lineNo",),
    )
    rows = pd.DataFrame(table.numbers(list(FEATURES)), columns=list(FEATURES))
    for row, column in np.argwhere(rows.abs().to_numpy() > 1e12):
        raise table.error(row, f"{rows.columns[column]} is {rows.iat[row, column]:g}, which is too large. Correct it.")
    rows = rows.assign(**{name: table.whole_numbers(name) for name in whole}, label=-1)
    if any(table.text("label")):
        rows["label"] = table.whole_numbers("label")
        _check_labels(rows, table)
    if title_lengths:
        for row in np.flatnonzero(rows["nWordsInTitle"] < 1):
            raise table.error(row, f"nWordsInTitle is {rows['nWordsInTitle'][row]}, but must be 1 or more. Correct it.")
    rows["lineNo"] = table.numbers(["lineNo"])[:, 0] if "lineNo" in table else table.lines
    for row in np.flatnonzero(rows.duplicated(["assgNo", "lineNo"])):
        raise table.error(
            row,
            "this assgNo and lineNo came before. Remove the repeated row, or give each assignment its own number.",
        )
    return rows.sort_values(["assgNo", "lineNo"], ignore_index=True).drop(columns="lineNo")


def visit_starts(rows: pd.DataFrame) -> pd.Series:
    """True on the first row of each visit: a run of rows on one title."""
    title = rows[["assgNo", "titleNo"]]
    return (title != title.shift()).any(axis=1)


def _check_labels(rows: pd.DataFrame, table: Table) -> None:
    for row in np.flatnonzero(~rows["label"].isin(range(len(LABELS)))):
        raise table.error(row, f"label is {rows['label'][row]}. Write 0 (irrelevant), 1 (relevant) or 2 (correct).")
    first = rows.groupby(["assgNo", "titleNo"])["label"].transform("first")
    for row in np.flatnonzero(rows["label"] != first):
        raise table.error(
            row,
            f"label is {rows['label'][row]}, but title {rows['titleNo'][row]} of assignment {rows['assgNo'][row]} "
            f"had label {first[row]} before. Give all rows of a title one label.",
        )
