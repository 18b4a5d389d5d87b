"""A table with each sequence's order of labels."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from crf.segmenting.sequences import Signal
from crf.signals.columns import (
    FILE_COLUMNS,
    label_columns,
    sequence_column,
)
from crf.signals.config import SignalConfig
from crf.signals.naming import Finder
from crf.signals.reading import label_names, rows_by_sequence
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import warn
from qlayers.files.tables import Table

Orders = Mapping[str, Sequence[str]]


def orders_in(table: Table, config: SignalConfig) -> Orders:
    """A row per segment under `label`, or a row per sequence under `labels`, with spaces or commas between them."""
    one_each = label_columns(config.table)
    sequence = "sequence" if "sequence" in table else sequence_column(table, config.table, may_count_rows=False)
    sequence = sequence or next((name for name in FILE_COLUMNS if name in table), "")
    column = next((name for name in ("labels", *one_each) if name in table), None)
    if column is None:
        raise InputError("there is no label column, with a row per segment, or labels column. Add one.", table.path)
    cells, orders = table.text(column, required=True), {}
    one_label = r"[^\s,;]+" if column == "labels" else r"(?s).+"
    for name, rows in rows_by_sequence(table, sequence).items():
        listed = [(row, word) for row in rows for word in re.findall(one_label, cells[row])]
        orders[name] = label_names([word for _, word in listed], config)
        if "" in orders[name]:
            row, word = listed[orders[name].index("")]
            raise table.error(row, f"{word} stands for an unknown label, but an order has no gaps. Name the label.")
        if not listed:
            raise table.error(rows[0], "there is no label between the separators. Add some, or remove the row.")
    if len(orders) == len(cells) and column != "labels" and any(re.search("[ ,;]", cell) for cell in cells):
        raise InputError(
            f"every sequence has one row, with cells such as {max(cells, key=len)!r}. If these are lists, name the "
            "column labels; if they are single labels, write them without spaces or commas.",
            table.path,
        )
    return orders


def with_orders(signals: Sequence[Signal], orders: Orders, names: Sequence[str]) -> list[Signal]:
    orders = _by_own_name(orders, signals)
    index = {name: label for label, name in enumerate(names)}
    coded = {name: np.array([index[label] for label in order], np.int32) for name, order in orders.items()}
    return [dataclasses.replace(each, order=coded.get(each.name)) for each in signals]


def _by_own_name(orders: Orders, signals: Sequence[Signal]) -> Orders:
    found: dict[str, str] = {}
    named = Finder(signals).places_of(list(orders)) if orders else {}
    for name, places in named.items():
        if not name and not places:
            raise InputError("the table of orders has no column sequence, to say whose each order is. Add it.")
        if places[1:]:
            fitting = some_of(signals[place].name for place in places)
            raise InputError(f"the order of {name} fits several sequences ({fitting}). Give the whole name.")
        if places and (other := found.setdefault(signals[places[0]].name, name)) != name:
            raise InputError(f"{other} and {name} in the table of orders are the same sequence. Write it in one way.")
    if idle := sorted(name for name, places in named.items() if not places):
        warn(f"the table has no rows for {counted(len(idle), 'order')} of labels: {some_of(idle)}")
    return {own: orders[name] for own, name in found.items()}
