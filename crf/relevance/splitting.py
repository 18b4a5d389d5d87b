"""Splits assignments: into the parts or folds that are tested, and inside training for validation."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from qlayers.files.errors import NotTrainableError, counted
from qlayers.gaze.splits import PARTS, read_splits

_TEST_SHARE = 0.3  # the challenge's own: 149 of 485


class Round(NamedTuple):
    """One fit. Each row of `held_out` is validated on by a copy of the model that trains on the rest."""

    name: str
    train: Bool[np.ndarray, " A"]
    held_out: Bool[np.ndarray, "inner A"]
    test: Bool[np.ndarray, " A"]


@dataclasses.dataclass(frozen=True)
class Split:
    """`table` has a row per assignment that is used. The last of `rounds` fits the model that is stored."""

    table: pd.DataFrame
    rounds: list[Round]
    assignments_not_named: int

    @property
    def unit(self) -> str:
        """The column of what is sampled independently, as far as is known."""
        return "question" if "question" in self.table else "assgNo"


def split_assignments(
    assignments: Int[np.ndarray, " A"], splits: Path | None, inner_folds: int, seed: int, notes: list[str]
) -> Split:
    rng = np.random.default_rng(seed)
    if splits is None:
        test = rng.permutation(len(assignments)) < round(_TEST_SHARE * len(assignments))
        table = pd.DataFrame({"assgNo": assignments, "split": np.where(test, "test", "train")})
        notes.append(
            f"Split by assignment, with seed {seed}. Warning: assignments that share a question may leak between "
            "training and test. To prevent that, give --splits with folds by question."
        )
    else:
        table = _named(assignments, splits, notes)

    def round_of(name: str, train: pd.Series, test: pd.Series) -> Round:
        # Inner folds keep together what the outer folds do, or else questions.
        units = [
            table[unit] for unit in ("fold", "question", "assgNo") if unit in table and table[unit][train].nunique() > 1
        ]
        if not units:
            raise NotTrainableError("training needs 2 assignments or more. Add some to the training part.", splits)
        names = rng.permutation(np.unique(units[0][train]))
        count = min(inner_folds, len(names))
        held_out = [train & units[0].isin(names[fold::count]) for fold in range(count)]
        return Round(name, train.to_numpy(), np.array(held_out), test.to_numpy())

    if "fold" in table:
        folds = sorted(set(table["fold"]), key=lambda fold: (len(fold), fold))
        if len(folds) < 2:
            raise NotTrainableError("cross-validation needs 2 folds or more with data. Add a fold.", splits)
        rounds = [round_of(fold, table["fold"] != fold, table["fold"] == fold) for fold in folds]
        everything = table["fold"].notna()
        rounds.append(round_of("", everything, ~everything))
        notes.append(f"Cross-validating over {len(folds)} folds, then fitting the stored model on all of them.")
    else:
        train, validation, tested = (table["split"] == part for part in PARTS)
        for part, chosen in (("train", train), ("test", tested)):
            if not chosen.any():
                cure = f"Mark some as {part}, by their assgNo." if splits else "Add assignments."
                raise NotTrainableError(f"no assignment is in the {part} part. {cure}", splits)
        given = Round("", train.to_numpy(), validation.to_numpy()[None], tested.to_numpy())
        rounds = [given if validation.any() else round_of("", train, tested)]
        held = validation.sum() or f"{len(rounds[0].held_out)} folds of them for"
        notes.append(f"Assignments: {train.sum()} train, {held} validation, {tested.sum()} test.")
    return Split(table, rounds, len(assignments) - len(table))


def _named(assignments: Int[np.ndarray, " A"], splits: Path, notes: list[str]) -> pd.DataFrame:
    file = read_splits(splits, prefer="fold", also=("question",))
    file.keys_among(["assgNo"])
    row_keys = [(number,) for number in file.table.whole_numbers("assgNo")]
    rows = file.rows_naming([(number,) for number in assignments], row_keys, notes)
    named = {number: own for number, own in zip(assignments, rows, strict=True) if own}
    table = pd.DataFrame({"assgNo": list(named), file.column: [file.agreed_value(own) for own in named.values()]})
    questions = file.table.text("question")
    if all(questions) and len(set(questions)) > 1:
        table["question"] = [questions[own[0]] for own in named.values()]
    if len(named) < len(assignments):
        notes.append(
            f"Left out {counted(len(assignments) - len(named), 'assignment')} that {splits.name} does not name."
        )
    return table
