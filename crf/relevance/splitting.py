"""Splits assignments: into the parts or folds that are tested, and inside training for validation."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from qlayers.files.errors import NotTrainableError, counted
from qlayers.files.messages import note, warn
from qlayers.files.splits import read_splits
from qlayers.files.tables import place_of
from qlayers.runs.splitting import Fold, Split

_TEST_SHARE = 0.3  # the challenge's own: 149 of 485
_FEWEST_UNITS = 5


# By the name of a fold, a row for each of its inner folds, over the assignments of the split's table.
HeldOut = dict[str, Bool[np.ndarray, "inner used"]]


def split_assignments(
    assignments: Int[np.ndarray, " A"], splits: Path | pd.DataFrame | None, inner_folds: int, seed: int
) -> tuple[Split[int], HeldOut]:
    """The items are `assgNo`s. The table has a row for each that is used, in the order of the data."""
    rng, source = np.random.default_rng(seed), place_of(splits)
    if splits is None:
        test = rng.permutation(len(assignments)) < round(_TEST_SHARE * len(assignments))
        table = pd.DataFrame({"assgNo": assignments, "split": np.where(test, "test", "train")})
        note(f"Split by assignment, with seed {seed}.")
    else:
        table = _named(assignments, splits)
    _warn_of_leaks(table)
    groups = table.groupby("fold" if "fold" in table else "split")["assgNo"].agg(list).to_dict()
    split = Split.of(groups, lambda _: {}, by_fold="fold" in table, noun="assignment", source=source)

    def held_out(fold: Fold[int]) -> Bool[np.ndarray, "inner used"]:
        """Inner folds keep together what the outer folds do, or else questions."""
        if fold.validation:
            return table["assgNo"].isin(fold.validation).to_numpy()[None]
        train = table["assgNo"].isin(fold.train)
        units = [table[e] for e in ("fold", "question", "assgNo") if e in table and table[e][train].nunique() > 1]
        if not units:
            where = f"outside fold {fold.name}" if fold.name else "in the training part"
            raise NotTrainableError(f"training needs 2 assignments or more {where}. Add some.", source)
        names = rng.permutation(np.unique(units[0][train]))
        count = min(inner_folds, len(names))
        return np.array([train & units[0].isin(names[inner::count]) for inner in range(count)])

    inner = {fold.name: held_out(fold) for fold in split.folds}
    if not split.cross_validates:
        sizes = split.sizes()
        held = sizes["validation"] or f"{len(inner[''])} folds of them for"
        note(f"Assignments: {sizes['train']} train, {held} validation, {sizes['test']} test.")
    return dataclasses.replace(
        split, table=table, left_out={"assignments_not_in_splits": len(assignments) - len(table)}
    ), inner


def independent_units(table: pd.DataFrame, titles: pd.DataFrame) -> tuple[str, pd.Series]:
    """What intervals should resample: the coarsest unit of which the tested titles have enough."""
    units = {"assignments": titles["assgNo"]}
    if "question" in table:
        units = {"questions": titles["assgNo"].map(table.set_index("assgNo")["question"])} | units
    enough = ((name, unit) for name, unit in units.items() if unit.nunique() >= _FEWEST_UNITS)
    return next(enough, ("titles", titles.index.to_series()))


def _warn_of_leaks(table: pd.DataFrame) -> None:
    if "question" not in table:
        return warn(
            "assignments that share a question may leak between training and test. To prevent that, "
            "give --splits that keep each question together, with a question column."
        )
    side = table["fold"] if "fold" in table else table["split"] == "test"
    if crossing := int((side.groupby(table["question"]).nunique() > 1).sum()):
        warn(f"the accuracy is optimistic, since training and test share {counted(crossing, 'question')}.")


def refuse_copies(rows: pd.DataFrame, split: Split[int], source: Path | None) -> None:
    """One assignment under two numbers must not be on both sides of a split."""
    content = pd.util.hash_pandas_object(rows.drop(columns="assgNo"), index=False).groupby(rows["assgNo"]).sum()
    side = split.table.set_index("assgNo")["fold" if "fold" in split.table else "split"]
    for _, same in side.groupby(content):
        if same.nunique() > 1:
            one, other = same.drop_duplicates().index[:2]
            raise NotTrainableError(
                f"assignments {one} and {other} are the same, but in different parts. Remove one of them.", source
            )


def _named(assignments: Int[np.ndarray, " A"], splits: Path | pd.DataFrame) -> pd.DataFrame:
    file = read_splits(splits, prefer="fold", also=("question",))
    file.keys_among(["assgNo"])
    rows = file.rows_of(assignments.tolist(), file.table.whole_numbers("assgNo").tolist(), "assgNo", "assignment")
    table = pd.DataFrame({"assgNo": assignments[list(rows)], file.column: [file.values[row] for row in rows.values()]})
    questions = file.table.text("question")
    if all(questions) and len(set(questions)) > 1:
        table["question"] = [questions[row] for row in rows.values()]
    return table
