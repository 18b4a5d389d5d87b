"""Scores a relevance recipe on the given folds and on four new draws of folds by question, then on shuffled labels.

usage: python benchmarks/relevance_folds.py eye_movements.csv benchmarks/splits/challenge.csv [RECIPE]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crf import relevance

DRAWS = 4
FOLDS = 5


def cross_validate(recipe: str, rows: pd.DataFrame, folds: pd.DataFrame) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        data, splits = Path(scratch, "rows.csv"), Path(scratch, "folds.csv")
        rows.to_csv(data, index=False)
        folds.to_csv(splits, index=False)
        return relevance.train(recipe, data, splits=splits, out=Path(scratch, "run")).metrics


def redrawn(folds: pd.DataFrame, seed: int) -> pd.DataFrame:
    questions = np.random.default_rng(seed).permutation(folds["question"].unique())
    return folds.assign(fold=folds["question"].map({each: place % FOLDS for place, each in enumerate(questions)}))


def shuffled(rows: pd.DataFrame) -> pd.DataFrame:
    """Each assignment keeps its labels, so that they still fit the counts, but its titles trade them."""
    titles = rows.drop_duplicates(["assgNo", "titleNo"])[["assgNo", "titleNo", "label"]]
    labels = titles.groupby("assgNo")["label"].transform(np.random.default_rng(0).permutation)
    return rows.drop(columns="label").merge(titles.assign(label=labels), on=["assgNo", "titleNo"])


def main(data: str, splits: str, recipe: str = "relevance") -> None:
    rows, folds = pd.read_csv(data), pd.read_csv(splits)
    draws = {"given folds": folds} | {f"draw {seed}": redrawn(folds, seed) for seed in range(1, DRAWS + 1)}
    accuracies = []
    for name, draw in draws.items():
        accuracies.append(cross_validate(recipe, rows, draw)["accuracy"])
        print(f"{name}: {accuracies[-1]:.4f}", flush=True)
    print(f"mean: {np.mean(accuracies):.4f}", flush=True)
    control = cross_validate(recipe, shuffled(rows), folds)
    print(f"shuffled labels: {control['accuracy']:.4f}; majority class: {control['baselines']['majority']:.4f}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
