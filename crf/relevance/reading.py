"""Features beyond the paper's: how a title was read, in all its visits and beside the other titles.

They come from eye movements alone. `titleNo` only tells titles apart, and `nWordsInTitle` only turns words read
into shares, since a title's position and length would give the question away.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from crf.relevance.challenge import WORD_FEATURES, visit_starts

_TITLE = ["assgNo", "titleNo"]


def compress(values: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Durations and lengths have long tails, which would rule a linear model."""
    return np.sign(values) * np.log1p(np.abs(values))


def describe_titles(rows: pd.DataFrame, reductions: Mapping[str, str]) -> Float[np.ndarray, "titles features"]:
    """A row per viewed title, in the order of first visits."""
    rows = rows.assign(visit=visit_starts(rows).groupby(rows["assgNo"]).cumsum())
    own = pd.concat([_order(rows), _coverage(rows), _totals(rows, reductions)], axis=1).astype(float)
    by_assignment = own.groupby("assgNo")
    viewed = by_assignment["visits"].transform("size")
    return np.column_stack([own, own - by_assignment.transform("mean"), viewed, np.ones(len(own))])


def _by_title(rows: pd.DataFrame, values: pd.Series) -> "pd.api.typing.SeriesGroupBy":
    return values.groupby([rows[name] for name in _TITLE], sort=False)


def _order(rows: pd.DataFrame) -> pd.DataFrame:
    """Readers mostly end on the title that they choose, and look back at its rivals."""
    assignment, visit = rows.groupby("assgNo"), rows["visit"]
    visits_left = assignment["visit"].transform("max") - visit
    progress = (assignment.cumcount() + 0.5) / assignment["visit"].transform("size")
    on_final = rows["titleNo"] == assignment["titleNo"].transform("last")
    found_final = visit.where(on_final).groupby(rows["assgNo"]).transform("min")
    first_visit = _by_title(rows, visit).transform("min")
    left_after = _by_title(rows, visits_left).min()
    return pd.DataFrame(
        {
            "visits": np.log(_by_title(rows, visit).nunique()),
            "read_first": _by_title(rows, visit).min() == 1,
            "read_last": left_after == 0,
            "read_second_to_last": left_after == 1,
            "visits_after": np.log1p(left_after),
            "first_seen": _by_title(rows, progress).min(),
            "last_seen": _by_title(rows, progress).max(),
            "newest": _by_title(rows, first_visit == first_visit.groupby(rows["assgNo"]).transform("max")).max(),
            "found_after_final": _by_title(rows, first_visit > found_final).max(),
            "returned_to_after_final": _by_title(rows, (visit > found_final) & (visit > first_visit)).max(),
        }
    )


def _coverage(rows: pd.DataFrame) -> pd.DataFrame:
    """An irrelevant title is often given up after its first words."""
    reach = rows["wordNo"] / rows["nWordsInTitle"]
    new_word = ~rows.duplicated([*_TITLE, "wordNo"])
    in_first_visit = rows["visit"] == _by_title(rows, rows["visit"]).transform("min")
    by_visit = rows.groupby(["assgNo", "visit"])["wordNo"]
    return pd.DataFrame(
        {
            "covered": _by_title(rows, new_word / rows["nWordsInTitle"]).sum(),
            "covered_at_first": _by_title(rows, (new_word & in_first_visit) / rows["nWordsInTitle"]).sum(),
            "reached": _by_title(rows, reach).max(),
            "reached_at_first": _by_title(rows, reach * in_first_visit).max(),
            "reached_the_end": _by_title(rows, reach).max() >= 1,
            "began_at_the_start": _by_title(rows, rows["wordNo"]).min() == 1,
            "words": np.log(_by_title(rows, new_word).sum()),
            "words_again": np.log1p(_by_title(rows, ~new_word).sum()),
            "steps_back": np.log1p(_by_title(rows, by_visit.diff() < 0).sum()),
            "longest_visit": np.log(_by_title(rows, by_visit.transform("size")).max()),
            "first_visit": np.log(_by_title(rows, in_first_visit).sum()),
            "last_visit": np.log(_by_title(rows, by_visit.transform("size")).last()),
        }
    )


def _totals(rows: pd.DataFrame, reductions: Mapping[str, str]) -> pd.DataFrame:
    once = rows.copy()
    once.loc[rows.duplicated([*_TITLE, "wordNo"]), list(WORD_FEATURES)] = np.nan
    return once.groupby(_TITLE, sort=False).agg(dict(reductions)).apply(compress)
