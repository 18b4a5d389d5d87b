"""Times the pure functions beside their peers, in turn in one run, after checking that the results agree.

python -m benchmarks.speed [--parts peers step memory hour growth] [--only WORD] [--without PEER ...]

Run it from the checkout. The peers in PyTorch run on the CPU, so set JAX_PLATFORMS=cpu to compare with them.
"""

import argparse
import dataclasses
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.speed.cases import BESIDE_PEERS, EVENTS_STEP, IN_XLA, MILLION_FRAMES, OURS, TRAINING_STEPS, Case
from benchmarks.speed.growth import draw_growth
from benchmarks.speed.timing import Timing, compare

_PARTS = ["peers", "step", "memory", "hour", "growth"]
_LIBRARIES = ("jax", "flax", "torch", "torch-struct", "pytorch-crf")
_DEVICE = """
import jax
from qlayers.kernels.library import instruction_set
print(f"{jax.devices()[0].device_kind}; C++ kernels: {instruction_set() or 'not built'}")
"""


def _describe_machine() -> str:
    """In another process, since this one must leave the device and the memory to the contenders."""
    asking = [sys.executable, "-c", _DEVICE]
    device = subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()
    found = (each for name in _LIBRARIES for each in metadata.distributions(name=name))
    return f"Python {platform.python_version()}, {', '.join(f'{each.name} {each.version}' for each in found)}; {device}"


def _print_rows(case: Case, outcomes: dict[str, Timing | str]) -> dict[str, Timing]:
    for name, each in outcomes.items():
        if isinstance(each, str):
            print(f"| {case} | {name} | {each} | | |")
            continue
        median, least, most = (f"{1000 * one:,.2f}" for one in (each.median, min(each.seconds), max(each.seconds)))
        times = f"{median} ({least} to {most})"
        print(f"| {case} | {name} | {times} | {each.compiling:.1f} | {each.peak - each.imports:.2f} |", flush=True)
    return {name: each for name, each in outcomes.items() if isinstance(each, Timing)}


def _verdict(case: Case, timings: dict[str, Timing]) -> str:
    ours = timings.pop(OURS)
    timings.pop(IN_XLA, None)
    if case == EVENTS_STEP:
        ratio = ours.median / timings["softmax"].median
        return f"{case}: {ratio:.2f} times as long as with a softmax; the target is {case.target}"
    if case in TRAINING_STEPS:
        share = 1 - timings["average pooling"].median / ours.median
        return f"{case}: quantiles in place of averages are {share:.0%} of the step; the aim is 15%"
    if case == MILLION_FRAMES:
        return f"{case}: the process peaks at {ours.peak:.2f} GB; the target is 2"
    if not timings:
        return f"{case}: no peer could run"
    fastest = min(timings, key=lambda name: timings[name].median)
    return (
        f"{case}: {timings[fastest].median / ours.median:.1f} times as fast as {fastest}; the target is {case.target}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--only", default="", metavar="WORD", help="only the cases with this in their name")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="such as the slow torch-struct")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--plot", type=Path, default=Path("build/growth.svg"))
    options = parser.parse_args()
    parts = {"step": [*TRAINING_STEPS, EVENTS_STEP], "memory": [MILLION_FRAMES]}
    parts["peers"] = [
        dataclasses.replace(case, peers=tuple(peer for peer in case.peers if peer not in options.without))
        for case in BESIDE_PEERS
    ]
    cases = [case for part in options.parts for case in parts.get(part, []) if options.only in str(case)]

    print(_describe_machine(), end="\n\n")
    print("| Case | Contender | Median (least to most), ms | Compiling, s | Peak memory beyond the imports, GB |")
    print("|---" * 5 + "|", flush=True)
    verdicts = [
        _verdict(case, _print_rows(case, compare(case, 1 if case == MILLION_FRAMES else options.rounds)))
        for case in cases
    ]
    print("", *verdicts, sep="\n", flush=True)
    if "hour" in options.parts and options.only in "hour":
        subprocess.run([sys.executable, "-m", "benchmarks.events_hour"], check=True)
    if "growth" in options.parts:
        draw_growth(options.plot, min(3, options.rounds))
        print(f"Plots: {options.plot.resolve()}")


if __name__ == "__main__":
    main()
