"""Measures of fixations by trial and area of interest."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from crf.events.areas import Areas, doubt_of_units, require_areas
from crf.events.table import WHOSE
from crf.segmenting.sequences import run_starts
from qlayers.files.errors import some_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import Table, TableLike, given_table, read_table
from qlayers.runs.results import refuse_to_replace, write_result

_MEASURES = (
    *("fixation_count", "visit_count", "time_to_first_fixation", "first_fixation_duration", "first_pass_duration"),
    *("go_past_duration", "total_duration", "skipped", "regressions_in", "regressions_out"),
)
COLUMNS = (*WHOSE, "trial_onset", "area", *_MEASURES)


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
    source, areas = given_table(events, "events"), given_table(areas, "--areas")
    if (target := path_if_given(out, "--out")) is not None:
        refuse_to_replace(target, COLUMNS, inputs=[source, areas], run=None, overwrite=overwrite)
    table = _read_events(source)
    return write_result(target, _by_trial(table, Areas.read(areas)), simulated="model_trained_on" in table)


def _read_events(source: TableLike) -> Table:
    if isinstance(source, pd.DataFrame) and source.empty:
        return Table("events", source)
    required, optional = (
        ("trial_type", "onset", "duration", "x", "y"),
        (*WHOSE, "trial_onset", "units", "model_trained_on"),
    )
    return read_table(given_table(source, "events"), kind="a table of events", required=required, optional=optional)


def _by_trial(table: Table, areas: Areas) -> pd.DataFrame:
    numbers = ("onset", "duration", "x", "y", "trial_onset")
    events = pd.DataFrame(table.numbers(numbers, blank=np.nan), columns=numbers).fillna({"trial_onset": 0})
    for key in (*WHOSE, "trial_type"):
        events[key] = pd.Series(table.text(key), dtype=object).replace("n/a", "")
    trials = [trial for _, trial in events.groupby([*WHOSE, "trial_onset"], sort=False)]
    require_areas(areas, [trial["stimulus"].iloc[0] for trial in trials])
    rows = []
    for trial in trials:
        own, key = areas.of(trial["stimulus"].iloc[0]), trial[[*WHOSE, "trial_onset"]].iloc[0]
        fixations = trial[trial["trial_type"].str.casefold() == "fixation"].sort_values("onset")
        inside, places = own.hold(fixations[["x", "y"]].to_numpy()), np.arange(len(own.names))
        times = fixations["onset"].to_numpy() - key["trial_onset"], fixations["duration"].to_numpy()
        for area, peers in enumerate(own.peers()):
            earlier, later = (
                inside[:, peers & side].any(1) & ~inside[:, area] for side in (places < area, places > area)
            )
            rows.append((*key, own.names[area], *_measures(inside[:, area], earlier, later, *times)))
    result = pd.DataFrame(rows, columns=COLUMNS).round(6)
    if doubt := doubt_of_units(areas, table.text("units")):
        warn(doubt)
    elif rows and not result["fixation_count"].any():
        warn(f"no fixation lies in any area. Give the areas in the recordings' units: {some_of(table.text('units'))}.")
    return result.assign(**{key: result[key].where(result[key] != "") for key in WHOSE})


def _measures(
    here: Bool[np.ndarray, " fixations"],
    earlier: Bool[np.ndarray, " fixations"],
    later: Bool[np.ndarray, " fixations"],
    onsets: Float[np.ndarray, " fixations"],
    durations: Float[np.ndarray, " fixations"],
) -> tuple:
    """In the order of `_MEASURES`. A fixation in no area ends a visit, but has no place in the order of reading."""
    if not here.any():
        return 0, 0, np.nan, np.nan, np.nan, np.nan, 0.0, True, 0, 0
    first, placed = int(here.argmax()), here | earlier | later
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
