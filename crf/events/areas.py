"""Measures of fixations by trial and area of interest."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from crf.events.table import WHOSE
from crf.segmenting.sequences import run_starts
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import Table, TableLike, given_table, read_table
from qlayers.files.text import composed
from qlayers.runs.results import refuse_to_replace, write_result

_MEASURES = (
    *("fixation_count", "visit_count", "time_to_first_fixation", "first_fixation_duration", "first_pass_duration"),
    *("go_past_duration", "total_duration", "skipped", "regressions_in", "regressions_out"),
)
COLUMNS = (*WHOSE, "trial_onset", "area", *_MEASURES)
_EDGES = ("left", "top", "right", "bottom")
_FORMS = (
    _EDGES,
    ("x_min", "y_min", "x_max", "y_max"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "width", "height"),
    ("x", "y", "width", "height"),
)
_NAMES = ("area", "name", "aoi", "label")


def measure_areas(
    events: TableLike, areas: TableLike, *, out: PathLike | None = None, overwrite: bool = False
) -> pd.DataFrame:
    """The usual measures of reading and viewing, with a row for each trial and each area of its stimulus.

    Args:
        events: what `detect` or `apply` returned or wrote.
        areas: rectangles in the recordings' units, with the columns `stimulus`, `area`, `left`, `top`, `right` and
            `bottom`. Their order is the order of reading. One without a stimulus belongs to every trial.
        out: a file to write the result to.
        overwrite: replace `out` even if it holds something other than an earlier result.
    """
    sources = [given_table(events, "events"), given_table(areas, "--areas")]
    if (target := path_if_given(out, "--areas-out")) is not None:
        refuse_to_replace(target, COLUMNS, inputs=sources, run=None, overwrite=overwrite)
    (table, simulated), rectangles = _read_events(sources[0]), read_areas(sources[1])
    rows, bare, hits, fixations = [], [], 0, 0
    for key, trial in table.groupby([*WHOSE, "trial_onset"], sort=False):
        own = rectangles[rectangles["stimulus"].isin(("", trial["stimulus"].iloc[0].casefold()))]
        if own.empty:
            bare.append(trial["stimulus"].iloc[0] or "no stimulus")
            continue
        trial = trial[trial["is_fixation"]].sort_values("onset")
        names, inside = own["area"].unique(), _inside(trial[["x", "y"]].to_numpy(), own)
        hits, fixations = hits + inside.any(1).sum(), fixations + len(trial)
        onsets, durations = (trial["onset"] - trial["trial_onset"]).to_numpy(), trial["duration"].to_numpy()
        rows += [(*key, name, *_measures(area, inside, onsets, durations)) for area, name in enumerate(names)]
    if bare and not rows:
        cure = "Name them with --reading.trial-start, --reading.names or --columns.stimulus, or leave out that column."
        raise InputError(f"no area is of a stimulus in the data ({some_of(bare)}). {cure}", "--areas")
    if bare:
        warn(f"there are no areas for {counted(len(bare), 'trial')}, of {some_of(bare)}.")
    if fixations and not hits:
        warn(f"no fixation lies in any area. Give the areas in the recordings' units: {some_of(table['units'])}.")
    result = pd.DataFrame(rows, columns=COLUMNS).round(6)
    return write_result(
        target, result.assign(**{key: result[key].where(result[key] != "") for key in WHOSE}), simulated=simulated
    )


def read_areas(source: TableLike) -> pd.DataFrame:
    """An area may have several rectangles."""
    known = ("stimulus", *_NAMES, *dict.fromkeys(name for form in _FORMS for name in form))
    table = read_table(given_table(source, "--areas"), kind="a table of areas", optional=known)
    table.warn_of_misspelt(["stimulus"])
    name, form = (
        next((e for e in _NAMES if e in table), None),
        next((e for e in _FORMS if all(n in table for n in e)), None),
    )
    if name is None or form is None:
        raise InputError("areas need the columns area, left, top, right and bottom; or width and height.", table.path)
    corners = table.numbers(form).reshape(-1, 2, 2)
    corners = np.sort(np.cumsum(corners, 1) if "width" in form else corners, 1)  # y may point up or down
    for row in np.flatnonzero((corners[:, 0] == corners[:, 1]).any(1)):
        raise table.error(row, "the rectangle has no width or no height. Correct it.")
    stimuli = [composed(each).casefold() for each in table.text("stimulus")]
    if "" in stimuli and any(stimuli):
        warn(f"{counted(stimuli.count(''), 'area')} of {table.name} without a stimulus will count for every trial.")
    return pd.DataFrame(corners.reshape(-1, 4), columns=_EDGES).assign(
        stimulus=stimuli, area=table.text(name, required=True)
    )


def _read_events(source: TableLike) -> tuple[pd.DataFrame, bool]:
    """Also says whether their model was trained on simulated data."""
    numbers, texts = ("onset", "duration", "x", "y", "trial_onset"), (*WHOSE, "units")
    if isinstance(source, pd.DataFrame) and source.empty:
        table = Table("events", source)
    else:
        required, optional = ("trial_type", *numbers[:4]), (numbers[4], *texts, "model_trained_on")
        table = read_table(
            given_table(source, "events"), kind="a table of events", required=required, optional=optional
        )
    events = pd.DataFrame(table.numbers(numbers, blank=np.nan), columns=numbers).fillna({"trial_onset": 0})
    events = events.assign(
        **{key: ["" if cell == "n/a" else composed(cell) for cell in table.text(key)] for key in texts}
    )
    is_fixation = np.array([each.casefold() == "fixation" for each in table.text("trial_type")], bool)
    return events.assign(is_fixation=is_fixation), "model_trained_on" in table


def _inside(points: Float[np.ndarray, "fixations 2"], rectangles: pd.DataFrame) -> Bool[np.ndarray, "fixations areas"]:
    """Of two rectangles that share an edge, it belongs to the one with the greater coordinates."""
    low, high = np.split(rectangles[list(_EDGES)].to_numpy()[None], 2, -1)
    within = ((low <= points[:, None]) & (points[:, None] < high)).all(-1)
    return within @ (rectangles["area"].to_numpy()[:, None] == np.asarray(rectangles["area"].unique())[None])


def _measures(
    area: int,
    inside: Bool[np.ndarray, "fixations areas"],
    onsets: Float[np.ndarray, " fixations"],
    durations: Float[np.ndarray, " fixations"],
) -> tuple:
    """In the order of `_MEASURES`. A fixation in no area ends a visit, but has no place in the order of reading."""
    here = inside[:, area]
    if not here.any():
        return 0, 0, np.nan, np.nan, np.nan, np.nan, 0.0, True, 0, 0
    earlier, later = inside[:, :area].any(1) & ~here, inside[:, area + 1 :].any(1) & ~here
    first, placed = int(here.argmax()), inside.any(1)
    left, passed = (first + np.append(stops[first:], True).argmax() for stops in (~here, later))
    return (
        int(here.sum()),
        int(here[run_starts(here.astype(int))].sum()),
        onsets[first],
        durations[first],
        durations[first:left].sum(),
        durations[first:passed].sum(),
        durations[here].sum(),
        bool(later[:first].any()),
        int((later[placed][:-1] & here[placed][1:]).sum()),
        int((here[placed][:-1] & earlier[placed][1:]).sum()),
    )
