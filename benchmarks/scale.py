"""Time and memory of `train_biometrics` with its default recipe, on simulated files in DIEM's format.

python benchmarks/scale.py [--sizes 1 10] [--people N] [--cold-only] [--filters N]

Size 1 is DIEM's: 5,381 recordings of 95 s at 30 Hz, of 210 people. A larger size has more people, unless --people is
given. Each size runs with an empty cache, and again with the cache that this has left.

The default sizes take hours on two cores and 12 GB in TMPDIR, which must be a disk; --sizes 0.05 0.1 takes minutes.
It needs Linux. Needed memory is the peak of anonymous memory. The resident set also counts the mapped cache, which the
system drops when memory is short. A person's files are cut from one simulation, so the error rates mean nothing.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from qlayers.gaze.readers.diem import RATE
from qlayers.gaze.simulator import simulate_dataset

_RECORDINGS, _PEOPLE, _FRAMES = 5381, 210, round(95 * RATE)
_COMMAND = "from qlayers.biometrics.cli import train_biometrics; train_biometrics()"


def _text(row: str, numbers: Float[np.ndarray, "T columns"]) -> UInt8[np.ndarray, "T characters"]:
    """All rows are equally wide, so that a file is a slice of them and needs no formatting of its own."""
    text = row * len(numbers) % tuple(numbers.ravel().tolist())
    return np.frombuffer(text.encode(), np.uint8).reshape(len(numbers), -1)


def write_files(folder: Path, recordings: int, people: int) -> None:
    frames = _text("%04d", np.arange(1.0, _FRAMES + 1)[:, None])
    for person, own in enumerate(np.array_split(range(recordings), people)):
        seconds = 2 * (_FRAMES + len(own)) / RATE
        eyes = simulate_dataset(1, 1, seconds, seed=person).recordings[0].samples.reshape(-1, 2, 3)
        columns = np.concatenate([np.nan_to_num(eyes).clip(-999, 9999), np.isfinite(eyes[..., :1])], -1)
        rows = _text("\t%06.1f\t%06.1f\t%06.1f\t%d" * 2 + "\r\n", columns.reshape(-1, 8))
        for video, first in enumerate(np.linspace(0, len(rows) - _FRAMES, len(own)).astype(int)):
            file = folder / f"video{video}" / "event_data" / f"simulated{person}.asc_1_video{video}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(np.hstack([frames, rows[first : first + _FRAMES]]).tobytes())


def _kilobytes(process: int, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) if found else 0  # an ended process has none


def measure(folder: Path, run: str, flags: list[str]) -> tuple[float, float, float, float, float]:
    """Wall seconds until the data is read and split, wall and CPU seconds in all, and the two peaks in GB."""
    out, log, started = folder / run, folder / f"{run}.log", time.perf_counter()
    arguments = [sys.executable, "-c", _COMMAND, "--data", str(folder / "data"), "--out", str(out), *flags]
    with log.open("w") as stream:
        environment = os.environ | {"QLAYERS_CACHE": str(folder / "cache")}
        process = subprocess.Popen(arguments, stdout=stream, stderr=stream, env=environment)
    reading, needed = 0.0, 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        needed = max(needed, _kilobytes(process.pid, "RssAnon") + _kilobytes(process.pid, "RssShmem"))
        reading = reading if out.exists() else time.perf_counter() - started
        time.sleep(0.02)
    _, status, usage = ended
    if status:
        sys.exit(f"train_biometrics failed:\n{log.read_text()[-2000:]}")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return reading, wall, cpu, needed * 1024 / 1e9, usage.ru_maxrss * 1024 / 1e9


def _gigabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=float, nargs="+", default=[1, 10], help="as multiples of DIEM's")
    parser.add_argument("--people", type=int, help="the same number of people at every size")
    parser.add_argument("--cold-only", action="store_true", help="leave out the run with a warm cache")
    parser.add_argument("--filters", help="in place of the recipe's 512; fewer take less time")
    options = parser.parse_args()
    flags = ["--network.filters", options.filters] if options.filters else []
    data = "Simulated recordings | People | Files, GB | Cache, GB"
    print(f"| {data} | Run | Start and reading, s | Wall, s | CPU, s | Needed memory, GB | Peak resident set, GB |")
    print("|---" * 10 + "|", flush=True)
    for size in options.sizes:
        recordings, people = round(size * _RECORDINGS), options.people or max(2, round(size * _PEOPLE))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder / "data", recordings, people)
            for run in ["cold"] if options.cold_only else ["cold", "warm"]:
                reading, wall, cpu, needed, resident = measure(folder, run, flags)
                stored = f"{_gigabytes(folder / 'data'):.2f} | {_gigabytes(folder / 'cache' / 'recordings'):.2f}"
                figures = f"{reading:.0f} | {wall:.0f} | {cpu:.0f} | {needed:.2f} | {resident:.2f}"
                print(f"| {recordings:,} | {people:,} | {stored} | {run} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
