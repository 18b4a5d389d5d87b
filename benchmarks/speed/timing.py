"""Times contenders in turn. Each has a process of its own, so that its threads and its memory are its own too."""

import contextlib
import dataclasses
import importlib
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks.speed.cases import IN_XLA, OURS, Case

_IN_TORCH = ("torch.sort", "torch-struct", "pytorch-crf")
_TURN_SECONDS = 0.3
_ENOUGH_SECONDS = 30  # a contender that has run so long gets no more turns
_MEMORY_SHARE = 0.7
# Of an array's norm, or of a path's labels. The peers lose this much to long sums in float32.
_TOLERANCE = 0.01
_call: Callable[[], Any]


@dataclasses.dataclass
class Timing:
    """`peak` is the whole process's, in GB; `imports` is how much of it the libraries had taken."""

    compiling: float
    imports: float
    peak: float = 0.0
    seconds: list[float] = dataclasses.field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def compare(case: Case, rounds: int) -> dict[str, Timing | str]:
    """A peer that cannot run has the reason in place of its timing. One that disagrees with us is an error."""
    outcomes: dict[str, Timing | str] = {}
    with contextlib.ExitStack() as stack:
        running, expected = [], list[np.ndarray]()
        for name in (OURS, *case.peers):
            process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            outcomes[name], results = process.submit(_start, case, name).result()
            if isinstance(timing := outcomes[name], str):
                process.shutdown()
                continue
            expected = expected or results
            for ours, theirs in zip(expected, results, strict=True):
                if not (difference := _difference(ours, theirs)) <= _TOLERANCE:
                    sys.exit(f"{case}: {name} differs from us by {difference:.1%}")
            running.append((process, timing))
        for _ in range(rounds):
            for process, timing in running:
                if sum(timing.seconds) < _ENOUGH_SECONDS:
                    seconds, timing.peak = process.submit(_turn).result()
                    timing.seconds.append(seconds)
    return outcomes


def _difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    if ours.dtype.kind == "i":
        return float(np.mean(ours != theirs))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(ours))


def _start(case: Case, contender: str) -> tuple[Timing | str, list[np.ndarray]]:
    global _call
    trains, in_torch = case.operation.endswith("_step"), contender in _IN_TORCH
    if contender == IN_XLA:
        os.environ["QLAYERS_KERNELS"] = "xla"
    try:
        module = importlib.import_module(f".in_{'torch' if in_torch else 'network' if trains else 'jax'}", __package__)
    except ModuleNotFoundError as error:
        if not in_torch:
            raise
        return f"needs {error.name}", []
    if in_torch:  # it then raises an error, where the system would kill a process of its choice
        limit = int(_MEMORY_SHARE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    imports = _peak_gigabytes()
    _call, compiling = module.prepare(case, contender)
    try:
        results = _call()
    except RuntimeError as error:
        if not in_torch or "allocate" not in str(error):
            raise
        return f"needs over {limit / 1e9:.0f} GB", []
    return Timing(compiling, imports), [] if trains else [np.asarray(each) for each in results]


def _turn() -> tuple[float, float]:
    """Seconds a call, and the peak of memory so far."""
    calls, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < _TURN_SECONDS:
        _call()
        calls += 1
    return elapsed / calls, _peak_gigabytes()


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
