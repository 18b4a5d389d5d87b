"""Trains the `signal` recipe with no settings on several kinds of table, and sets it beside its baseline.

python -m benchmarks.signal_defaults [--ludb lead_ii.csv.xz] [--gazecom gazecom] [--only NAME ...]

Without the two flags, only the simulated tables are used. Finished runs in --out are not trained again.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.simulated_signals import activities, segments_of
from crf import signals
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.names import EVENTS
from qlayers.runs.printing import messages_to

SPLITS = Path(__file__).with_name("splits")
# The data, and its split unless that is seeded.
Table = tuple[pd.DataFrame | Path, pd.DataFrame | Path | None]


def gaze_table(folder: Path) -> Table:
    """Pixels and labels, as anybody might save them. The one person at 500 Hz is left out."""
    parts = pd.read_csv(SPLITS / "gazecom.csv", index_col=0)["split"]
    recordings = [each for each in read_dataset(folder, cached=True).recordings if each.rate < 300]
    tables = [
        pd.DataFrame(each.samples, columns=each.channels)[["x", "y"]].assign(
            sequence=each.path, label=np.array([*EVENTS, ""])[each.events["handlabeller_final"]]
        )
        for each in recordings
    ]
    splits = pd.DataFrame([{"sequence": each.path, "split": parts[each.stimulus]} for each in recordings])
    return pd.concat(tables, ignore_index=True), splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ludb", type=Path)
    parser.add_argument("--gazecom", type=Path)
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--seed", type=int, default=0, help="of the simulated tables")
    parser.add_argument("--out", type=Path, default=Path("runs/signal-defaults"))
    options = parser.parse_args()
    tables: dict[str, Callable[[], Table]] = {"activities": lambda: (activities(options.seed), None)}
    for rows in (3, 30, 300, 3000):
        tables[f"rows-{rows}"] = functools.partial(lambda rows: (segments_of(rows, options.seed), None), rows)
    if options.ludb:
        tables["ludb"] = lambda: (options.ludb, SPLITS / "ludb.csv")
    if options.gazecom:
        tables["gazecom"] = lambda: gaze_table(options.gazecom)

    print("| Table | Mean F1 | Trees | Over events | Trees | Minutes |\n|---|---|---|---|---|---|")
    for name in options.only or tables:
        (data, splits), out = tables[name](), options.out / name
        began, is_new = time.monotonic(), not (out / "metrics.json").exists()
        with messages_to(sys.stderr):
            run = signals.train(data=data, splits=splits, out=out, resume=out.exists()) if is_new else signals.load(out)
        sides = run.metrics, run.metrics["baseline"]
        means = [f"{np.mean(list(side[key].values())):.3f}" for key in ("f1", "event_f1") for side in sides]
        minutes = f"{(time.monotonic() - began) / 60:.1f}" if is_new else ""
        print(f"| {name} | {' | '.join(means)} | {minutes} |", flush=True)


if __name__ == "__main__":
    main()
