"""The rows that intervals cover: what their bounds count, and whether their ends are included."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float, Int

from crf.segmenting.sequences import Signal
from crf.signals.config import LabelsConfig
from crf.signals.intervals import Intervals
from qlayers.files.errors import InputError, counted, only_if, some_of
from qlayers.files.messages import left_out, note, warn

Marked = Mapping[Signal, Intervals]
_UNITS = {
    "rows": "rows from 0",
    "rows_from_1": "rows from 1",
    "time": "time",
    "elapsed": "time since each sequence's first row",
}
_MOST = 0.9  # of the intervals lie within their sequences, in a unit that fits
_ROUNDING = 0.01  # of a step


def placed(marked: Marked, config: LabelsConfig, *, timed: bool) -> dict[Signal, Int[np.ndarray, "_ 2"]]:
    """Each interval's first row and the one after its last. Says what was assumed."""
    alike: dict[tuple[str, str], dict[Signal, Intervals]] = defaultdict(dict)
    for signal, own in marked.items():
        if own.rows:
            alike[own.hint, own.end][signal] = own  # tables with other headers may count otherwise
    return dict(pair for group in alike.values() for pair in _placed_alike(group, config, timed=timed).items())


def _placed_alike(marked: Marked, config: LabelsConfig, *, timed: bool) -> dict[Signal, Int[np.ndarray, "_ 2"]]:
    unit = _unit(marked, timed=timed) if config.unit == "auto" else config.unit
    _refuse_misfit(marked, unit, timed=timed)
    included = config.end == "included" or (config.end == "auto" and _ends_are_included(marked, unit))
    if (config.unit, unit) == ("auto", "rows") and _counts_from_one(marked, included=included):
        unit = "rows_from_1"
    note(
        f"Intervals count {_UNITS[unit]} (--labels.unit), and their ends are "
        f"{'included' if included else 'excluded'} (--labels.end)."
    )
    edges = {signal: _edges(signal, own, unit, included=included) for signal, own in marked.items()}
    _warn_of_strays(marked, edges, unit)
    return edges


def _first(marked: Marked) -> Intervals:
    return next(iter(marked.values()))


def _clock(signal: Signal, unit: str) -> tuple[Float[np.ndarray, " T"], float, float]:
    """Each row's place in the unit, the end of the last, and the usual step."""
    if unit.startswith("rows"):
        starts = np.arange(len(signal.onsets), dtype=float) + (unit == "rows_from_1")
        return starts, float(starts[-1] + 1), 1.0
    origin = signal.onsets[0] if unit == "elapsed" else 0
    step = np.median(signal.offsets - signal.onsets)
    return (signal.onsets - origin).astype(float), float(signal.offsets[-1] - origin), float(step)


def _edges(signal: Signal, own: Intervals, unit: str, *, included: bool = False) -> Int[np.ndarray, "intervals 2"]:
    starts, _, step = _clock(signal, unit)
    slack = _ROUNDING * step * np.array([[-1, 1 if included else -1]])
    return np.searchsorted(starts, own.spans + slack)


def _inside(signal: Signal, own: Intervals, unit: str, *, by_middle: bool = False) -> Bool[np.ndarray, " intervals"]:
    """Whether each reaches into the sequence, or has its middle there."""
    starts, end, step = _clock(signal, unit)
    spans = np.nan_to_num(own.spans, neginf=starts[0], posinf=end)
    first, last = (spans.mean(1),) * 2 if by_middle else spans.T
    return (last >= starts[0] - step) & (first <= end)


def _share_inside(marked: Marked, unit: str, *, by_middle: bool = False) -> float:
    return float(np.concatenate([_inside(*pair, unit, by_middle=by_middle) for pair in marked.items()]).mean())


def _fractions(own: Intervals) -> list[int]:
    return np.flatnonzero((own.spans != own.spans.round()).any(1)).tolist()


def _unit(marked: Marked, *, timed: bool) -> str:
    """The one that the tables name, or else the only one in which the intervals fit their sequences."""
    hint = _first(marked).hint
    if hint == "rows" or (not timed and hint in ("", "onset")):
        _refuse_two_versions(marked)
        return "rows"
    if hint in ("dates", "elapsed") or not timed:
        return "elapsed" if hint == "elapsed" else "time"
    units = ["time", "elapsed"] + ["rows"] * (hint != "time" and not any(map(_fractions, marked.values())))
    for by_middle in (True, False):
        fitting = [unit for unit in units if _share_inside(marked, unit, by_middle=by_middle) >= _MOST]
        if fitting[:1] == ["time"] and hint == "onset":
            return "time"
        if len(fitting) > 1 and fitting[-1] == "rows" and not _are_alike(marked, fitting[0], "rows"):
            raise InputError(
                f"the intervals could count rows or {_UNITS[fitting[0]]}. Give --labels.unit rows or --labels.unit "
                f"{fitting[0]}, or name the columns start_row and end_row, or start_time and end_time.",
                _first(marked).table.path,
            )
        if fitting:
            return "rows" if fitting[-1] == "rows" else fitting[0]
    unit = max(units, key=lambda unit: _share_inside(marked, unit))
    raise _outside(marked, unit, " If the unit is right, give it as --labels.unit, to leave such intervals out.")


def _are_alike(marked: Marked, one: str, other: str) -> bool:
    return all(np.array_equal(_edges(*pair, one), _edges(*pair, other)) for pair in marked.items())


def _refuse_two_versions(marked: Marked) -> None:
    """Who corrects a result may change either pair of columns, and the other must not win unnoticed."""
    for signal, own in marked.items():
        if own.also is not None:
            _, _, step = _clock(signal, "time")
            first, last = np.clip(own.spans - np.array([[0, 1]]), 0, len(signal.onsets) - 1).astype(int).T
            by_rows = np.column_stack([signal.onsets[first], signal.offsets[last]])
            for place in np.flatnonzero((np.abs(by_rows - own.also) > step / 2 + 1e-5).any(1)).tolist():
                raise own.error(
                    place,
                    "start and end give other rows than onset and duration. Give --labels.unit rows to use the first "
                    "two, or --labels.unit time for the others.",
                )


def _refuse_misfit(marked: Marked, unit: str, *, timed: bool) -> None:
    no_times = "the data has no times. Name their column with --table.time, or give --table.rate in rows a second."
    if unit.startswith("rows"):
        for own in filter(_fractions, marked.values()):
            cure = "Correct it, or give --labels.unit time." if timed else f"If it is a time, {no_times}"
            raise own.error(_fractions(own)[0], f"a bound is no whole number of rows. {cure}")
    elif not timed and (_first(marked).hint != "onset" or any(map(_fractions, marked.values()))):
        raise InputError(f"the intervals are times, but {no_times}", _first(marked).table.path)
    if _share_inside(marked, unit) < 0.5:
        raise _outside(marked, unit)


def _outside(marked: Marked, unit: str, cure: str = "") -> InputError:
    signal, own = next(pair for pair in marked.items() if not _inside(*pair, unit).all())
    place, (starts, end, _) = int(np.argmin(_inside(signal, own, unit))), _clock(signal, unit)
    return own.error(
        place,
        f"the interval from {own.spans[place, 0]:.12g} to {own.spans[place, 1]:.12g} lies outside sequence "
        f"{signal.name}, which goes from {starts[0]:.12g} to {end:.12g} in {_UNITS[unit]}. Give rows within the "
        f"sequence, or times in the units{only_if(own.hint == 'dates', ' and zone')} of the time column.{cure}",
    )


def _ends_are_included(marked: Marked, unit: str) -> bool:
    """They are if intervals that follow each other would else leave a row between them, as 0 to 9 and 10 to 19 do."""
    if said := _first(marked).end:
        return said == "included"
    meeting, apart, pairs = 0, 0, 0
    for signal, own in marked.items():
        order = np.argsort(own.spans[:, 0], kind="stable")
        short, long = (_edges(signal, own, unit, included=included)[order] for included in (False, True))
        meet = short[:-1, 1] == short[1:, 0]
        meeting, pairs = meeting + meet.sum(), pairs + len(meet)
        apart += (~meet & (long[:-1, 1] == short[1:, 0])).sum()
    has_points = any((own.spans[:, 0] == own.spans[:, 1]).any() for own in marked.values())
    return bool(apart > max(meeting, pairs / 4) or (has_points and not meeting and unit.startswith("rows")))


def _counts_from_one(marked: Marked, *, included: bool) -> bool:
    """None starts at 0, and the farthest ends one row beyond its sequence."""
    beyond = max(own.spans[:, 1].max() + included - len(signal.onsets) for signal, own in marked.items())
    return bool(beyond == 1 and min(own.spans[:, 0].min() for own in marked.values()) >= 1)


def _warn_of_strays(marked: Marked, edges: Mapping[Signal, np.ndarray], unit: str) -> None:
    cut, empty = [], []
    for signal, own in marked.items():
        starts, end, step = _clock(signal, unit)
        spans, is_empty = np.nan_to_num(own.spans, neginf=starts[0], posinf=end), np.diff(edges[signal])[:, 0] == 0
        is_cut = (spans[:, 0] < starts[0] - step / 2) | (spans[:, 1] > end + step / 2)
        cut += [own.where(place) for place in np.flatnonzero(is_cut & ~is_empty).tolist()]
        empty += [own.where(place) for place in np.flatnonzero(is_empty).tolist()]
    if cut:
        warn(f"cut {counted(len(cut), 'interval')} at the edge of the data: {'; '.join(cut[:3])}")
    if empty:
        left_out(f"{counted(len(empty), 'interval')} outside the data or between two rows: {'; '.join(empty[:3])}")
    if all(own.max() <= len(signal.onsets) / 10 for signal, own in edges.items()):
        names = some_of(signal.name for signal in edges)
        warn(f"every interval lies in the first tenth of its sequence ({names}). Check that they count {_UNITS[unit]}.")
