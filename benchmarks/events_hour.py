"""Times `apply_scrf` on an hour of simulated gaze at 500 Hz, from start-up to the written file, with its peak memory.

python benchmarks/events_hour.py [--model DIR] [--hours N]

Without a model, it times the ready detector.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from crf.events.simulator import simulate_events

RATE = 500
BIN = Path(__file__).parents[1] / "bin"


def write_recording(file: Path, hours: float) -> None:
    (minute,) = simulate_events(1, 60, RATE, seed=0).recordings
    table = pd.DataFrame(np.tile(minute.samples, (round(60 * hours), 1)), columns=["x", "y"])
    table.set_index(table.index * 1000 // RATE).to_csv(file, index_label="n", float_format="%.3f", na_rep="NaN")


def run(cache: Path, command: str, *arguments: object) -> tuple[float, float]:
    """Seconds and gigabytes."""
    began = time.perf_counter()
    words = [sys.executable, str(BIN / command), *map(str, arguments)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | {"QLAYERS_CACHE": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--hours", type=float, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_recording(folder / "hour.csv", options.hours)
        model = ("--model", options.model) if options.model else ()
        arguments = *model, "--data", folder / "hour.csv", "--out", folder / "events.tsv"
        for state in ("empty", "filled"):
            runs = [run(folder / f"cache{turn}", "apply_scrf", *arguments) for turn in range(3)]
            seconds, memory = np.transpose(runs)
            print(
                f"{options.hours:g} h at {RATE} Hz, simulated, {state} cache: {np.median(seconds):.1f} s "
                f"({seconds.min():.1f} to {seconds.max():.1f}), at most {memory.max():.2f} GB"
            )


if __name__ == "__main__":
    main()
