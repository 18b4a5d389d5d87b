"""Controls for identification: DIEM with its two videos swapped, and both data sets with shuffled identities.

    python benchmarks/identification_controls.py DIEM GAZECOM

DIEM and GAZECOM are the folders of recordings, which diem.csv and gazecom.csv in benchmarks/splits/ divide.
"""

import dataclasses
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers import biometrics, gaze
from qlayers.gaze.recording import Recording

SPLITS = Path(__file__).parent / "splits"


def shuffled(recordings: Sequence[Recording]) -> list[Recording]:
    """The viewers of each video trade names, so that every name keeps its videos."""
    names = pd.DataFrame([(each.stimulus, each.subject) for each in recordings], columns=["stimulus", "subject"])
    traded = names.groupby("stimulus")["subject"].transform(np.random.default_rng(0).permutation)
    return [dataclasses.replace(each, subject=name) for each, name in zip(recordings, traded, strict=True)]


def show(name: str, recipe: str, recordings: Sequence[Recording], splits: pd.DataFrame | Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = biometrics.train(recipe, recordings, splits=splits, out=Path(scratch, "run")).metrics
    error = f"{found['identification_error']['1']:.3f} ± {found['standard_error']['1']:.3f}"
    print(f"{name}: {error}; chance is {found['chance_error']:.3f}", flush=True)


def main(diem: str, gazecom: str) -> None:
    recordings, splits = gaze.read(diem), pd.read_csv(SPLITS / "diem.csv")
    swapped = splits.replace({"split": {"train": "test", "test": "train"}})
    show("DIEM, videos swapped", "default", recordings, swapped)
    show("DIEM, shuffled", "default", shuffled(recordings), splits)
    show("GazeCom, shuffled", "gazecom-30hz", shuffled(gaze.read(gazecom)), SPLITS / "gazecom.csv")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
