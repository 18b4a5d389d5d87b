"""Identification on another day, among those of GazeBase who came in rounds 2 and 3, at 250 Hz.

    python benchmarks/another_day.py GAZEBASE [--out RUN] [--only odd] [--set FIELD=VALUE ...]

Round 2's first session trains, its second validates, and round 3 tests. The model always chooses among all the people.
Settings are chosen by those with odd numbers, so the even ones give the unbiased figure; `--only odd` hides them.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from qlayers import biometrics
from qlayers.biometrics.identification.errors import Estimate
from qlayers.gaze.readers.gazebase import FILE_NAME

PARTS = {("2", "1"): "train", ("2", "2"): "validation", ("3", "1"): "test", ("3", "2"): "test"}
GROUPS = {"all": (0, 1), "odd": (1,), "even": (0,)}


def split_of(folder: Path) -> pd.DataFrame:
    """Whoever came once has no test recording, and so is left out."""
    names = {file.resolve(): FILE_NAME.fullmatch(file.name) for file in sorted(folder.rglob("S_*"))}
    rows = [(str(file), PARTS.get((name["day"], name["session"]))) for file, name in names.items() if name]
    return pd.DataFrame(rows, columns=["path", "split"]).dropna()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gazebase", type=Path)
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    parser.add_argument("--only", choices=GROUPS, help="print only these people's error")
    parser.add_argument("--set", nargs="+", default=[], metavar="FIELD=VALUE", help="config fields to override")
    given = parser.parse_args()
    settings = {"inputs.rate": 250} | dict(each.split("=", 1) for each in given.set)
    with tempfile.TemporaryDirectory() as scratch:
        out = given.out or Path(scratch, "run")
        run = biometrics.train("default", given.gazebase, splits=split_of(given.gazebase), settings=settings, out=out)
    print(f"Error from one recording ± standard error, among {run.metrics['people']} people")
    by_person = run.metrics["error_by_person"]["1"]
    for group in [given.only] if given.only else GROUPS:
        found = Estimate.over([error for person, error in by_person.items() if int(person) % 2 in GROUPS[group]])
        print(f"{group}: {found.error:.3f} ± {found.standard_error:.3f} ({found.people} people)")


if __name__ == "__main__":
    main()
