"""From a table's sequences to what training needs: their labels in any form, their parts, and the front end."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crf.segmenting.report import Wording
from crf.segmenting.sequences import UNKNOWN, Signal
from crf.segmenting.splitting import FEWEST_SEQUENCES, PIECES, Parts, seeded_parts
from crf.segmenting.task import Corpus
from crf.signals.columns import FILE_COLUMNS
from crf.signals.config import MOST_LABELS, SignalConfig
from crf.signals.front import front_for, reductions_of
from crf.signals.naming import split_keys
from crf.signals.orders import Orders, with_orders
from crf.signals.reading import Sequences
from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import left_out, note, warn
from qlayers.files.splits import SplitFile, read_splits

_TRACE_ROWS = 600


def table_corpus(
    read: Sequences, orders: Orders, data: Path | None, splits: Path | pd.DataFrame | None, config: SignalConfig
) -> Corpus:
    reductions_of(read.columns, config.features)  # a misspelt name is refused before training
    names = tuple(sorted({*read.names, *(label for order in orders.values() for label in order)}))
    _check_names(names, data)
    if read.names and (new := sorted(set(names) - set(read.names))):
        warn(f"the orders have labels that the table's own column never has: {some_of(new)}")
    label_of = np.array([*map(names.index, read.names), UNKNOWN])
    signals = with_orders(
        [dataclasses.replace(each, truth=label_of[each.truth]) for each in read.signals], orders, names
    )
    signals = _labelled(signals, data)

    also = FILE_COLUMNS if "path" in signals[0].keys else ()
    file = None if splits is None else read_splits(splits, prefer="fold", also=also)
    if cut := file is None and len(signals) < FEWEST_SEQUENCES and all(each.order is None for each in signals):
        signals = [piece for each in signals for piece in _pieces(each) if piece.scored.any()]
    parts = seeded_parts(signals, config.split, config.seed, cut=cut) if file is None else _named(signals, file)
    _warn_of_copies(parts)
    return Corpus(
        parts,
        bool(config.split.folds) if file is None else file.column == "fold",
        names,
        functools.partial(front_for, columns=read.columns, config=config),
        Wording(
            "Segments of a signal",
            ("seconds" if config.table.rate else f"units of {config.table.time}") if read.timed else "rows",
            read.columns,
            "value",
            _TRACE_ROWS,
        ),
    )


def _check_names(names: Sequence[str], data: Path | None) -> None:
    if len(names) > MOST_LABELS:
        raise NotTrainableError(
            f"there are {len(names):,} different labels, such as {some_of(names)}, and at most {MOST_LABELS} can be "
            "learned. Check --table.label. In a table of orders, a column named label holds one label a row.",
            data,
        )
    if names:
        note(f"Labels: {some_of(names, 30)}")
    spellings = collections.Counter(name.casefold() for name in names)
    if alike := [name for name in names if spellings[name.casefold()] > 1]:
        warn(f"these labels differ only in letter case, and are kept apart: {some_of(alike, 10)}")
    if "-1" in names:
        warn("-1 is a label like any other. If it means unknown, give --labels.unknown=-1.")


def _labelled(signals: Sequence[Signal], data: Path | None) -> list[Signal]:
    usable = {each: each.scored.any() or (each.order is not None and each.present.any()) for each in signals}
    if not any(usable.values()):
        raise NotTrainableError(
            "no sequence has labels. Add a label column, name it with --table.label, or give --labels.intervals or "
            "--labels.order.",
            data,
        )
    by_order, by_row = (
        sum(each.order is not None for each in signals),
        [each for each in signals if each.order is None and usable[each]],
    )
    if by_row:
        known, rows = sum(each.scored.sum() for each in by_row), sum(len(each.truth) for each in by_row)
        note(f"Labels by row: {counted(len(by_row), 'sequence')}, in {known:,} of their {rows:,} rows.")
    if by_order:
        note(f"Only the order of labels trains: {counted(by_order, 'sequence')}.")
    if others := [each.name for each in signals if not usable[each]]:
        left_out(f"{counted(len(others), 'sequence')} without labels or values: {some_of(others, 20)}")
    return [each for each in signals if usable[each]]


def _pieces(signal: Signal) -> list[Signal]:
    by_row = ("values", "onsets", "offsets", "present", "truth")
    return [
        Signal(
            keys={**signal.keys, "sequence": f"{signal.name}, part {number}"},
            frames=np.arange(len(rows)),
            **{name: getattr(signal, name)[rows] for name in by_row},
        )
        for number, rows in enumerate(np.array_split(signal.frames, PIECES), 1)
    ]


def _named(signals: Sequence[Signal], file: SplitFile) -> Parts:
    key, names, named = split_keys(signals, file)
    parts = dict[str, list[Signal]]()
    for place, row in file.rows_of(names, named, key, "sequence").items():
        parts.setdefault(file.values[row], []).append(signals[place])
    note(f"Split by {key}, as {file.table.name} says.")
    return parts


def _warn_of_copies(parts: Parts) -> None:
    """Not refused, as copies of recordings are: short or discrete sequences can be equal by chance."""
    first: dict[int, tuple[str, str]] = {}
    copies = []
    for part, signal in ((part, each) for part, signals in parts.items() for each in signals):
        other_part, other = first.setdefault(hash(signal.values.tobytes()), (part, signal.name))
        if other_part != part:
            copies.append(f"{other} and {signal.name}")
    if copies:
        warn(f"the scores are optimistic, since two parts hold the same values: {some_of(copies)}")
