"""Segments new tables with a trained model, or aligns them to orders of labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import pandas as pd

from crf.segmenting.labelling import Labelling
from crf.segmenting.orders import left_out_as_unfit, unfit
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import Signal
from crf.signals.columns import read_label_table
from crf.signals.config import SignalConfig
from crf.signals.folders import common_folder
from crf.signals.labels import has_boundaries, warn_of_unread
from crf.signals.orders import orders_in, with_orders
from crf.signals.reading import read_sequences
from crf.signals.scales import ScalesFront
from crf.signals.task import SignalTask
from crf.signals.zscores import TableFront
from qlayers.files.errors import InputError, counted, some_of, suggestion
from qlayers.files.messages import noting, warn
from qlayers.files.paths import PathLike, given_path, path_if_given
from qlayers.files.tables import TableLike, given_table, place_of
from qlayers.runs.results import refuse_to_replace, write_result
from qlayers.runs.run import Run

_SEGMENT_COLUMNS = ["sequence", "start", "end", "label", "confidence", "onset", "duration"]
_ROW_COLUMNS = ["sequence", "row", "label", "confidence", "onset"]


def apply(
    run: PathLike | Run[SignalConfig, Segmenter],
    data: TableLike | Sequence[PathLike],
    *,
    out: PathLike | None = None,
    order: TableLike | None = None,
    per_sample: bool = False,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Segments every sequence of a table or a folder, which needs no labels.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: a file or DataFrame with the features that the model was trained on, a folder of such files, or a list
            of files and folders.
        out: a file to write the result to, with tabs if it ends in `.tsv`, and else with commas.
        order: a file or DataFrame of orders of labels to align to. A sequence that has none, or that its order
            cannot fit, is left out and named in an `InputWarning`. Boundaries in it are placed anew, with a warning.
        per_sample: give a row for each of the table's, not for each segment.
        overwrite: replace `out` even if it holds something other than an earlier result.

    Returns:
        The `sequence`, a segment's first row in it as `start`, from 0, the row after its last as `end`, its `label`
        and `confidence`, and its `onset` and `duration` by the time column, or else in rows.
    """
    run, source, target = SignalTask.opened(run), _given_data(data), path_if_given(out, "--out")
    order = None if order is None else given_table(order, "--order")
    model, columns = run.model, _ROW_COLUMNS if per_sample else _SEGMENT_COLUMNS
    assert isinstance(model.front, ScalesFront | TableFront)
    if target is not None:
        inputs = [*(source if isinstance(source, list) else [source]), order]
        refuse_to_replace(target, columns, inputs=inputs, run=run.path, overwrite=overwrite)

    signals = read_sequences(source, run.config, features=model.front.columns, skip=[order]).signals
    if target is not None and target.exists() and _is_a_recording(target, signals, source):
        raise InputError("this is one of the recordings. Give another file as --out.", target)
    if empty := [each.name for each in signals if not each.present.any()]:
        warn(f"left out {counted(len(empty), 'sequence')} without any value: {some_of(empty, 20)}")
        signals = [each for each in signals if each.present.any()]
    if order is not None:
        signals = _alignable(signals, order, run)
    tables = []
    for signal, decoded in zip(signals, (model.segment if order is None else model.align)(signals), strict=True):
        labelling = Labelling.of(signal, decoded)
        table = (
            labelling.rows(signal, model.names).reset_index(names="row")
            if per_sample
            else labelling.segments(signal, model.names)
        )
        tables.append(table.assign(sequence=signal.name)[columns])
    return write_result(target, pd.concat(tables, ignore_index=True), simulated=run.metrics["simulated"])


def _given_data(data: TableLike | Sequence[PathLike]) -> Path | list[Path] | pd.DataFrame:
    if not isinstance(data, list | tuple):
        return given_table(cast(TableLike, data), "--data")
    if not data:
        raise InputError("the list is empty. Give a file or a folder.", "--data")
    return [given_path(each, "--data") for each in data]


def _is_a_recording(target: Path, signals: Sequence[Signal], source: Path | list[Path] | pd.DataFrame) -> bool:
    """Not even --overwrite may replace a file that was read from a folder."""
    if isinstance(source, pd.DataFrame):
        return False
    root = common_folder(source if isinstance(source, list) else [source])
    return target.resolve() in {(root / each.keys["path"]).resolve() for each in signals if "path" in each.keys}


def _alignable(signals: list[Signal], source: Path | pd.DataFrame, run: Run[SignalConfig, Segmenter]) -> list[Signal]:
    table = read_label_table(source, run.config, kind="a table of orders")
    model, orders, file = run.model, orders_in(table, run.config), place_of(source)
    if has_boundaries(table):
        warn(
            f"{table.name} has boundaries, but aligning keeps only the order of its rows, and places them anew. To "
            "learn from them, train with it as --labels.order."
        )
    else:
        warn_of_unread(table)
    if model.config.kind != "semi-markov":
        raise InputError(
            f"this model is a {model.config.kind}, and only a semi-markov one can align. Train one.", run.path
        )
    for name, order in orders.items():
        for label in set(order) - set(model.names):
            raise InputError(
                f"the model has no label {label}, as in sequence {name}. {suggestion(label, model.names)}", file
            )
    with noting() as doubts:
        signals = with_orders(signals, orders, model.names)
        if without := [each.name for each in signals if each.order is None]:
            warn(f"left out {counted(len(without), 'sequence')} without an order: {some_of(without, 20)}")
        unalignable = set(
            left_out_as_unfit(unfit(signals, model.config, repeats=model.network.repeats, stride=model.front.stride))
        )
    if not (fitting := [each for each in signals if each.order is not None and each not in unalignable]):
        raise InputError(f"no sequence can be aligned. {' '.join(doubts)}", file)
    return fitting
