"""Where and how an `apply_*` command writes its table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from qlayers.files.errors import InputError
from qlayers.files.messages import warn
from qlayers.files.tables import write_table
from qlayers.runs.folder import RunFolder


def refuse_to_replace(
    target: Path,
    columns: Sequence[str],
    *,
    inputs: Sequence[object],
    run: Path | None,
    overwrite: bool,
    former: Sequence[str] = (),
    flag: str = "--out",
) -> None:
    """Only an earlier result, with `columns` or the `former` ones, is replaced unasked. Inputs and the run never."""
    in_run = run is not None and RunFolder(run).owns(target)
    if not target.exists() and not in_run:
        return
    if (
        not target.is_file()
        or any(isinstance(each, Path) and each.exists() and target.samefile(each) for each in inputs)
        or in_run
    ):
        fault = "a folder" if target.is_dir() else "the data, part of the run, or not an ordinary file"
        raise InputError(f"this is {fault}. Give another file as {flag}.", target)
    with target.open("rb") as stream:
        header = stream.readline(1000).strip().replace(b"\t", b",").removesuffix(b",model_trained_on")
    if not overwrite and target.stat().st_size and header not in (",".join(e).encode() for e in (columns, former) if e):
        raise InputError(f"this file exists. Give another {flag}, or add --overwrite.", target)


def write_result(target: Path | None, table: pd.DataFrame, *, simulated: bool) -> pd.DataFrame:
    """Returns the table as written. A `.tsv` follows BIDS."""
    table = table.assign(model_trained_on=pd.Series("simulated data", table.index, "category")) if simulated else table
    if target is not None:
        if target.suffix.casefold() in (".xlsx", ".xls", ".ods", ".parquet"):
            warn(f"{target.name} is written as CSV, whatever its name says. End it in .csv, so that programs open it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        form = {"separator": "\t", "missing": "n/a"} if target.suffix.casefold() == ".tsv" else {}
        write_table(target, table, **form, exact=True)
    return table
