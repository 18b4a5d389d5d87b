"""What a study found."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.biometrics.identification.errors import Estimate, tests_at
from qlayers.biometrics.study.grid import Cell


@dataclasses.dataclass(frozen=True)
class Result:
    """`errors` has a row for each person and a column for each N, with NaN where a person has too few recordings.

    `recordings` counts those that were tested.
    """

    cell: Cell
    errors: pd.DataFrame
    history: pd.DataFrame
    levels: Float[np.ndarray, "K M"] | None = None
    recordings: int = 0


@dataclasses.dataclass(frozen=True)
class Results:
    """
    Attributes:
        search: a row for each learning rate and M that was tried, with its validation error.
        only_mean_gaze: the data has nothing else, so the runs on all channels stand for those on the mean gaze too.
    """

    tested: list[Result]
    search: pd.DataFrame
    only_mean_gaze: bool

    def runs(self, method: str, *, pooled: bool = False, mean_gaze: bool = False) -> list[Result]:
        """One for each seed."""
        wanted = (method, pooled, mean_gaze and not self.only_mean_gaze)
        return [each for each in self.tested if (each.cell.method, each.cell.pooled, each.cell.mean_gaze) == wanted]

    def first(self, methods: Sequence[str], **form: bool) -> list[Result]:
        """The first seed of each method."""
        return [self.runs(method, **form)[0] for method in methods]


def mean_errors(runs: Sequence[Result]) -> pd.DataFrame:
    return pd.concat([each.errors for each in runs]).groupby(level=0).mean()


def estimates(runs: Sequence[Result]) -> dict[int, Estimate]:
    return {
        count: Estimate.over(errors.dropna(), tests_at(count, runs[0].recordings))
        for count, errors in mean_errors(runs).items()
    }
