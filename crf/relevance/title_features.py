"""Features beyond the paper's: how a title was read, in all its visits and beside the other titles.

They come from eye movements alone. `titleNo` only tells titles apart, and `nWordsInTitle` only turns words read
into shares, since a title's position and length would give the question away.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.api.typing import SeriesGroupBy

from crf.relevance.challenge import visit_starts

_TITLE = ["assgNo", "titleNo"]


def describe_titles(rows: pd.DataFrame) -> Float[np.ndarray, "titles features"]:
    """A row per viewed title, in the order of first visits."""
    rows = rows.assign(visit=visit_starts(rows).groupby(rows["assgNo"]).cumsum())
    own = pd.concat([_order(rows), _coverage(rows), _manner(rows)], axis=1).astype(float)
    # Readers differ in how much they read, so a title is also set beside the others, and those found next to it.
    relative = own - own.groupby("assgNo").transform("mean")
    depth = relative[["covered", "reached", "time_per_word"]].groupby("assgNo")
    viewed = own.groupby("assgNo")["visits"].transform("size")
    return np.column_stack([own, relative, depth.shift(1).fillna(0), depth.shift(-1).fillna(0), viewed])


def _by_title(rows: pd.DataFrame, values: pd.Series) -> SeriesGroupBy:
    return values.groupby([rows[name] for name in _TITLE], sort=False)


def _by_visit(rows: pd.DataFrame, values: pd.Series) -> SeriesGroupBy:
    return values.groupby([rows["assgNo"], rows["visit"]])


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
    word, share = rows["wordNo"], 1 / rows["nWordsInTitle"]
    reach, words_left = word / rows["nWordsInTitle"], rows["nWordsInTitle"] - word
    new = ~rows.duplicated([*_TITLE, "wordNo"])
    new_in_visit = ~rows.duplicated(["assgNo", "visit", "wordNo"])
    in_first_visit = rows["visit"] == _by_title(rows, rows["visit"]).transform("min")
    return pd.DataFrame(
        {
            "covered": _by_title(rows, share.where(new, 0)).sum(),
            "covered_at_first": _by_title(rows, share.where(new & in_first_visit, 0)).sum(),
            "covered_at_once": _by_title(rows, _by_visit(rows, share.where(new_in_visit, 0)).transform("sum")).max(),
            "covered_word_by_word": _by_title(rows, share.where(_by_visit(rows, word).diff() == 1, 0)).sum(),
            "covered_of_second_half": _by_title(rows, share.where(new & (reach > 0.5), 0)).sum(),
            "reached": _by_title(rows, reach).max(),
            "reached_at_first": _by_title(rows, reach.where(in_first_visit, 0)).max(),
            "reached_on_average": _by_title(rows, reach).mean(),
            "reached_the_end": _by_title(rows, words_left).min() <= 0,
            "nearly_reached_the_end": _by_title(rows, words_left).min() <= 1,
            "began_at_the_start": _by_title(rows, word).min() == 1,
            "left_at": _by_title(rows, reach).last(),
            "span": _by_title(rows, reach).max() - _by_title(rows, reach).min(),
            "words": np.log(_by_title(rows, new).sum()),
            "words_again": np.log1p(_by_title(rows, ~new).sum()),
        }
    )


def _manner(rows: pd.DataFrame) -> pd.DataFrame:
    """Reading, or only glancing."""
    step, size = _by_visit(rows, rows["wordNo"]).diff(), _by_visit(rows, rows["wordNo"]).transform("size")
    time = rows["totalFixDur"].clip(lower=1)
    return pd.DataFrame(
        {
            "steps_back": np.log1p(_by_title(rows, step < 0).sum()),
            "skips": _by_title(rows, step > 1).sum(),
            "longest_visit": np.log(_by_title(rows, size).max()),
            "first_visit": np.log(_by_title(rows, size).first()),
            "last_visit": np.log(_by_title(rows, size).last()),
            "glances": _by_title(rows, size == 1).sum().clip(upper=3),
            "one_glance_alone": _by_title(rows, size).size() == 1,
            "longer_visits": np.log1p(_by_title(rows, (1 / size).where(size > 1, 0)).sum()),
            "time_per_word": np.log(_by_title(rows, time / rows["nWordsInTitle"]).sum()),
            "share_of_time": np.log(_by_title(rows, rows["timePrtctg"]).sum().clip(lower=1e-4)),
        }
    )
