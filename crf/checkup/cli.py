"""The command `check_device`. It touches no device itself, and leaves that to a worker."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from crf.checkup.checks import OPT_IN, PARTS, PATHS, Check
from crf.checkup.worker import Worker
from qlayers.files.errors import InputError, counted
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser

_PATIENCE = 300  # seconds for one check
_WIDTHS = (48, 15, 26)
_NO_ACCELERATOR = (
    "JAX finds no GPU or TPU, so this checks only the CPU. If there is one, install the extra cuda12, cuda13 or tpu."
)


def check_device(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "check_device",
        "Tells whether this library computes correctly on your GPU, TPU or CPU. It compares each implementation of the "
        "layers with NumPy, trains each task briefly on simulated data, and prints timings. It needs no data and no "
        "flags, and exits with 1 if a check fails.",
        "--only pooling crf",
    )
    add = parser.add_argument
    parts_help = f"run only these checks: {', '.join(PARTS)} (default: all)"
    add("--only", metavar="PART", nargs="+", choices=PARTS, default=PARTS, help=parts_help)
    kernels_help = f"check and time only these implementations: {', '.join(PATHS)} (default: all that can run here)"
    add("--kernels", metavar="NAME", nargs="+", choices=PATHS, help=kernels_help)
    with (
        exit_statuses(parser.prog, decides=True),
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Worker(_PATIENCE)) as worker,
    ):
        parsed = parser.parse_args(arguments)
        if not _all_pass(worker, parsed.only, parsed.kernels, Path(scratch)):
            sys.exit(1)


def _all_pass(worker: Worker, parts: Sequence[str], paths: Sequence[str] | None, scratch: Path) -> bool:
    # These load JAX, for which --help should not wait.
    from crf.checkup import machine, results, timings, training

    began = time.monotonic()
    found, failure = worker(machine.this_machine)
    if failure is not None:
        print(f"FAILED: JAX cannot start on this machine. It {failure}")
        return False
    if lacking := [path for path in paths or () if path not in found.paths]:
        raise InputError(f"{lacking[0]} cannot run here. Choose from: {', '.join(found.paths)}.", "--kernels")
    found = found._replace(paths=tuple(path for path in found.paths if path in (paths or PATHS)))
    tables = {
        "Against NumPy in float64": results.result_checks(found),
        "Training on simulated data": training.training_checks(scratch),
        "Median time of a warm call": timings.timing_checks(found),
    }
    chosen = {title: [check for check in checks if check.part in parts] for title, checks in tables.items()}
    if not any(chosen.values()):
        raise InputError("these parts have no check on these kernels. Leave out --only or --kernels.")

    print(*(f"- {line}" for line in found.description), sep="\n")
    if found.platform == "cpu":
        print(f"\n{_NO_ACCELERATOR}")
    failures = [each for title, checks in chosen.items() if checks for each in _table(title, checks, worker)]
    for check, failure in failures:
        if "\n" in failure:
            print(f"\n{check.name}, on {check.path}:\n```\n{failure}\n```")
    print(f"\n{_verdict([check for checks in chosen.values() for check in checks], [check for check, _ in failures])}")
    print(f"It took {time.monotonic() - began:.0f} s.")
    return not failures


def _table(title: str, checks: list[Check], worker: Worker) -> list[tuple[Check, str]]:
    """Prints Markdown, each row as soon as it is known, and returns the failures."""
    print(f"\n{_row(title, 'Path', 'Result')}\n{_row(*('-' * width for width in _WIDTHS))}", flush=True)
    failures = []
    for check in checks:
        result, failure = worker(check.run)
        if failure is not None:
            failures.append((check, failure))
        said = f"ok: {result}" if failure is None else f"FAILED: {failure.splitlines()[0]}"
        print(_row(check.name, f"{OPT_IN} (opt-in)" if check.path == OPT_IN else check.path, said), flush=True)
    return failures


def _row(*cells: str) -> str:
    return f"| {' | '.join(cell.ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True))} |"


def _verdict(checks: list[Check], failed: list[Check]) -> str:
    lines = []
    for subject, opt_in in (("The default paths", False), ("The opt-in Pallas kernel", True)):
        ran, wrong = (sum((check.path == OPT_IN) == opt_in for check in each) for each in (checks, failed))
        if wrong:
            advice = "Nothing uses it unless you ask, so leave it off." if opt_in else "Do not rely on this device."
            lines.append(f"{subject} FAILED {wrong} of {counted(ran, 'check')}. {advice}")
        elif ran:
            lines.append(f"{subject} passed {counted(ran, 'check')}.")
    return "\n".join(lines)
