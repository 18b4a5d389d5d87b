"""From a table with a row for each eye to one with both eyes in a row."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from qlayers.files.errors import counted
from qlayers.files.messages import left_out
from qlayers.gaze.names import LABELS
from qlayers.gaze.steps import usual_step

_OWN = ("x", "y", "pupil", "event")


def side_by_side(cells: pd.DataFrame, per_second: float, name: str) -> pd.DataFrame:
    """A row of `both` eyes gives its gaze to each."""
    is_shared = cells["eye"] == "both"
    paired = _paired(cells[~is_shared], per_second, name)
    if not is_shared.any():
        return paired
    own, shared = [role for role in _OWN if role in cells], cells[is_shared].drop(columns="eye")
    shared = shared[_has_room(*_on_one_line(cells, [paired[paired["time"].notna()], shared], per_second))]
    if extra := int(is_shared.sum()) - len(shared):
        left_out(f"{counted(extra, 'row')} of {name} for both eyes, between the times of the eyes' own samples.")
    shared = shared.assign(**{f"{eye}_{role}": shared[role] for eye in ("left", "right") for role in own})
    places = np.append(np.maximum.accumulate(paired.index.to_numpy()), shared.index)
    return pd.concat([paired, shared.drop(columns=own)]).iloc[np.argsort(places, kind="stable")]


def _has_room(times: Float[np.ndarray, " T"], others: Float[np.ndarray, " U"]) -> Bool[np.ndarray, " U"]:
    """Rows for both eyes may come with each frame of either camera, so twice as often as the `times` of pairs."""
    edges = np.concatenate([[-np.inf], np.sort(times), [np.inf]])
    step, places = usual_step(np.diff(edges)), edges.searchsorted(others)
    has_room, last = (others - edges[places - 1] >= 0.75 * step) & (edges[places] - others >= 0.4 * step), -np.inf
    for row in np.flatnonzero(has_room):
        has_room[row] = abs(others[row] - last) >= 0.75 * step
        last = others[row] if has_room[row] else last
    return has_room


def _paired(cells: pd.DataFrame, per_second: float, name: str) -> pd.DataFrame:
    """A row of the rarer eye joins the nearest of the other's. One that finds none is a sample of its own."""
    is_timed = cells["time"].notna() if "time" in cells else pd.Series(True, cells.index)
    if others := int((is_timed & (cells["eye"] == "")).sum()):
        left_out(f"{counted(others, 'row')} of {name} that {'is' if others == 1 else 'are'} not of one eye.")
    own = [role for role in _OWN if role in cells]
    eyes = [
        rows.rename(columns={role: f"{eye}_{role}" for role in own}).drop(columns="eye")
        for eye, rows in cells[is_timed & (cells["eye"] != "")].groupby("eye")
    ]
    unsampled = cells[~is_timed].drop(columns=[*own, "eye"])
    if len(eyes) < 2:
        return pd.concat([*eyes, unsampled]).sort_index()
    main, other = sorted(eyes, key=len, reverse=True)
    times, own_times = _on_one_line(cells, [main, other], per_second)
    nearest = _nearest(times, own_times)
    lag = np.median(own_times - times[nearest])  # two cameras need not expose together
    nearest = _nearest(times, own_times - lag)
    distances = np.abs(own_times - lag - times[nearest])
    by_distance = np.argsort(distances, kind="stable")
    joins = np.zeros(len(other), bool)
    joins[by_distance[np.unique(nearest[by_distance], return_index=True)[1]]] = True
    joins &= distances <= 0.6 * np.median(np.diff(np.sort(times), append=np.inf))

    joining = other[joins].set_axis(main.index[nearest[joins]])
    both = main.join(joining[other.columns.difference(main.columns)])
    if "message" in both:
        both["message"] = both["message"].mask(both["message"] == "", joining["message"])
    alone = other[~joins].assign(**({"time": other["time"][~joins] - lag * per_second} if "time" in other else {}))
    places = [main.index, main.index[nearest[~joins]], unsampled.index]
    ties = [times, own_times[~joins] - lag, np.zeros(len(unsampled))]
    return pd.concat([both, alone, unsampled]).iloc[np.lexsort((np.concatenate(ties), np.concatenate(places)))]


def _on_one_line(cells: pd.DataFrame, eyes: list[pd.DataFrame], per_second: float) -> list[Float[np.ndarray, " _"]]:
    """Each eye's seconds, with trials and restarts of the clock set far apart. Without times, rows count."""
    labels = [role for role in ("trial", *LABELS) if role in cells]
    trials = cells.groupby(labels, sort=False, dropna=False).ngroup() if labels else pd.Series(0, cells.index)
    parts = []
    for rows in eyes:
        trial = trials[rows.index]
        seconds = (
            (rows["time"] - cells["time"].min()) / per_second if "time" in rows else trial.groupby(trial).cumcount()
        )
        restarts = (seconds.groupby(trial).diff() < -0.1).groupby(trial).cumsum()
        parts.append(np.column_stack([seconds, trial, restarts]))
    longest, _, most = np.max([part.max(0) for part in parts], 0)
    return [
        seconds + (trial * (most + 1) + restart) * (longest + 10) for seconds, trial, restart in (p.T for p in parts)
    ]


def _nearest(times: Float[np.ndarray, " T"], others: Float[np.ndarray, " U"]) -> Int[np.ndarray, " U"]:
    """Halfway between two, it is the earlier, whatever the rounding."""
    order = np.argsort(times, kind="stable")
    return order[np.searchsorted(0.49 * times[order[:-1]] + 0.51 * times[order[1:]], others)]
