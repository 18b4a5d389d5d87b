"""Cuts assignments into visits, the segments of the paper's models: runs of rows on one title."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from crf.features import pool_segments
from crf.relevance.challenge import WORD_FEATURES, visit_starts
from crf.relevance.columns import FEATURES
from crf.relevance.config import FeaturesConfig
from crf.relevance.title_features import describe_titles


@dataclasses.dataclass(frozen=True)
class Visits:
    """A assignments of up to J visits to up to G titles. Integers are -1 in padding.

    Attributes:
        assignments: the `assgNo` of each.
        titles: the `titleNo` of each viewed title, in the order of first visits.
        labels: the label of each viewed title.
        groups: which of the viewed titles each visit is to.
    """

    assignments: Int[np.ndarray, " A"]
    titles: Int[np.ndarray, "A G"]
    labels: Int[np.ndarray, "A G"]
    groups: Int[np.ndarray, "A J"]
    features: Float[np.ndarray, "A J F"]

    @property
    def real(self) -> Bool[np.ndarray, "A J"]:
        return self.groups >= 0

    @property
    def viewed(self) -> Bool[np.ndarray, "A G"]:
        return np.arange(self.titles.shape[1]) <= self.groups.max(1, keepdims=True)

    @property
    def visit_labels(self) -> Int[np.ndarray, "A J"]:
        return np.where(self.real, np.take_along_axis(self.labels, self.groups, 1), -1)

    def roles(self, states_per_label: int) -> Int[np.ndarray, "A J"]:
        """Which state of its label a visit is in: 0 for a title's first visit, 1 later, and of three, 2 last.

        A title's only visit is its first among two states, and its last among three.
        """
        same = self.groups[:, :, None] == self.groups[:, None, :]
        first, last = ~np.tril(same, -1).any(2), ~np.triu(same, 1).any(2)
        return np.where(last & (states_per_label == 3), 2, ~first & (states_per_label > 1)).astype(np.int32)

    def among(self, numbers: Sequence[int]) -> Bool[np.ndarray, " A"]:
        return np.isin(self.assignments, numbers)

    def select(self, chosen: Bool[np.ndarray, " A"]) -> Self:
        return type(self)(**{name: array[chosen] for name, array in vars(self).items()})


def cut_visits(rows: pd.DataFrame, config: FeaturesConfig) -> Visits:
    """`rows` are those of `read_challenge`."""
    title = ["assgNo", "titleNo"]
    visits = rows.loc[visit_starts(rows), title]
    titles = rows.drop_duplicates(title)[[*title, "label"]].reset_index(drop=True)
    titles = titles.assign(group=titles.groupby("assgNo").cumcount(), index=titles.index)
    if config.reading:  # these features describe all visits to a title, so its last stands for them
        visits = visits.drop_duplicates(title, keep="last")
    visits = visits.merge(titles, on=title, how="left")
    features = describe_titles(rows)[visits["index"]] if config.reading else _join_rows(rows, config)
    return Visits(
        assignments=rows["assgNo"].unique(),
        titles=_padded(titles["titleNo"].to_numpy(), titles["assgNo"], -1),
        labels=_padded(titles["label"].to_numpy(np.int32), titles["assgNo"], -1),
        groups=_padded(visits["group"].to_numpy(np.int32), visits["assgNo"], -1),
        features=_padded(features, visits["assgNo"], 0),
    )


def _join_rows(rows: pd.DataFrame, config: FeaturesConfig) -> Float[np.ndarray, "visits 22"]:
    starts, reductions, values = visit_starts(rows), config.reductions(), rows[list(FEATURES)].copy()
    if config.log:  # durations and lengths have long tails, which would rule a linear model
        values = np.sign(values) * np.log1p(values.abs())
    # A word that a visit returns to repeats its features, and a sum should count them once.
    read_before = rows.assign(visit=starts.cumsum()).duplicated(["visit", "wordNo"])
    values.loc[read_before, [name for name in WORD_FEATURES if reductions[name] == "sum"]] = 0
    kinds, count = list(reductions.values()), int(starts.sum())
    return np.asarray(pool_segments(values.to_numpy(np.float32), starts.to_numpy(), kinds, num_segments=count))


def _padded(values: np.ndarray, assignment: pd.Series, filler: int) -> np.ndarray:
    row, column = pd.factorize(assignment)[0], assignment.groupby(assignment).cumcount().to_numpy()
    padded = np.full((row.max() + 1, column.max() + 1, *values.shape[1:]), filler, values.dtype)
    padded[row, column] = values
    return padded
