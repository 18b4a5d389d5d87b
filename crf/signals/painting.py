"""From each sequence's intervals to a label for each of its rows."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from crf.segmenting.sequences import UNKNOWN, Signal
from crf.signals.config import SignalConfig
from crf.signals.intervals import Intervals
from crf.signals.placing import Marked, placed
from crf.signals.reading import Sequences, label_names
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.intervals import painted
from qlayers.files.messages import note, warn

BACKGROUND = "other"
_OUTSIDE = UNKNOWN - 1
_SLIVERS = 0.01  # of the rows: so few are left by careless bounds, and are no label to learn


def with_intervals(read: Sequences, marked: Marked, config: SignalConfig) -> Sequences:
    names = sorted({*read.names, *(label for own in marked.values() for label in own.labels)} - {""})
    edges = placed(marked, config.labels, timed=read.timed)
    truths = {each: _truth(each, own, edges.get(each, np.zeros((0, 2), int)), names) for each, own in marked.items()}
    _warn_of_repeats(marked, edges)
    if replaced := [each.name for each in marked if (each.truth != UNKNOWN).any()]:
        some = f"{counted(len(replaced), 'sequence')}: {some_of(replaced)}"
        warn(f"intervals replace the column {config.table.label} in {some}")
    if background := _background(np.concatenate(list(truths.values())), config):
        names += [background] * (background not in names)
    outside, old = (
        names.index(background) if background else UNKNOWN,
        np.array([*map(names.index, read.names), UNKNOWN]),
    )
    rows = [
        np.where(truths[each] == _OUTSIDE, outside, truths[each]) if each in truths else old[each.truth]
        for each in read.signals
    ]
    used = sorted(names[label] for label in np.unique(np.concatenate(rows)) if label != UNKNOWN)
    new = np.append(pd.Index(used, dtype=object).get_indexer(names), UNKNOWN)
    signals = [dataclasses.replace(each, truth=new[own]) for each, own in zip(read.signals, rows, strict=True)]
    return read._replace(signals=signals, names=tuple(used))


def _truth(
    signal: Signal, own: Intervals, edges: Int[np.ndarray, "intervals 2"], names: Sequence[str]
) -> Int[np.ndarray, " T"]:
    labels = pd.Index(names, dtype=object).get_indexer(own.labels)
    order = np.lexsort((-edges[:, 1], edges[:, 0], labels != UNKNOWN))  # known labels lie on top of unknown ones

    def overlap(later: int, earlier: int) -> InputError:
        one, other = int(order[later]), int(order[earlier])
        fault = f"this {own.labels[one]} overlaps the {own.labels[other]} of {own.where(other)}"
        return own.error(one, f"{fault}, but a row has one label. Shorten or split one of the two.")

    for inner, outer in _nested(edges[order], labels[order]):
        raise overlap(inner, outer)
    return painted(np.full(len(signal.truth), _OUTSIDE), edges[order], labels[order], overlap)


def _nested(edges: Int[np.ndarray, "intervals 2"], labels: Int[np.ndarray, " intervals"]) -> Iterator[tuple[int, int]]:
    """Of sorted intervals, those inside one of another label. Of one or two rows, they would pass as shared edges."""
    outer = None
    for place in np.flatnonzero((labels != UNKNOWN) & (edges[:, 1] > edges[:, 0])).tolist():
        if outer is None or edges[place, 1] > edges[outer, 1]:
            outer = place
        elif labels[place] != labels[outer]:
            yield place, outer


def _warn_of_repeats(marked: Marked, edges: Mapping[Signal, np.ndarray]) -> None:
    joined = []
    for signal, own in edges.items():
        order = np.argsort(own[:, 0], kind="stable")
        labels = np.array(marked[signal].labels, object)[order]
        meets = (own[order[1:], 0] <= own[order[:-1], 1]) & (labels[1:] == labels[:-1]) & (labels[1:] != "")
        joined += [marked[signal].where(place) for place in order[1:][meets].tolist()]
    if joined:
        warn(
            f"joined {counted(len(joined), 'interval')} to the one before, which has the same label ({joined[0]}). To "
            "learn such repeats, give the table as --labels.order, with --labels.boundaries false."
        )


def _background(truth: Int[np.ndarray, " N"], config: SignalConfig) -> str:
    """Empty for unknown. A model that sees only events finds them everywhere, and its scores would not show it."""
    given, outside = config.labels.background.strip(), int((truth == _OUTSIDE).sum())
    are_slivers = outside < _SLIVERS * len(truth) and len(np.unique(truth[truth >= 0])) > 1
    name = (
        "" if given.casefold() == "unknown" else label_names([given or ("" if are_slivers else BACKGROUND)], config)[0]
    )
    rows = f"Outside all intervals: {outside:,} of {len(truth):,} rows"
    if outside and name:
        cure = " Name them with --labels.background, or give it as unknown if not all events are marked."
        note(f"{rows}, which get the label {name}.{'' if given else cure}")
    elif outside:
        note(f"{rows}, whose label is unknown.{'' if given else ' To learn them, name them with --labels.background.'}")
    return name
