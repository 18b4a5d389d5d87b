"""Times each operation on each path, at the sizes of the performance page."""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

import crf
import qlayers
from crf.checkup.checks import OPT_IN, Check
from crf.checkup.comparing import compiled_on, require_agreement
from crf.checkup.machine import Machine

POOLING_SIZES = ((8, 2850, 128, 16), (64, 300, 128, 16))  # B, T, K, M
CRF_SIZES = ((16, 1000, 32, 9), (4, 5000, 100, 5), (64, 50, 8, 9))  # B, T, K, C
_FEWEST_CALLS, _SECONDS = 5, 0.5
_TOLERANCE = 1e-3  # between two paths, over thousands of frames in float32

_Work = tuple[Callable[..., dict[str, Any]], list[np.ndarray]]


def timing_checks(machine: Machine) -> Iterator[Check]:
    """The opt-in kernel is only interpreted on a CPU, where its time says nothing."""
    kernels = [path for path in machine.paths if path != OPT_IN or machine.platform != "cpu"]
    usual = [path for path in kernels if path != OPT_IN]
    for name, work, sizes, paths in (
        ("pooling and gradient", _pooling, POOLING_SIZES, usual),
        ("log-partition and gradient", _log_partition, CRF_SIZES, kernels),
        ("Viterbi", _viterbi, CRF_SIZES, usual),
    ):
        for size in sizes:
            for path in paths:
                yield Check("timings", f"{name} {size}", path, functools.partial(_timed, path, work, size))


def _timed(path: str, work: Callable[..., _Work], size: tuple[int, ...]) -> str:
    """The median of warm calls. A kernel's time counts only if its results are those of XLA, which must be finite."""
    function, inputs = work(*size)
    call = compiled_on(path, function, *inputs)
    found = call()
    expected = dict(found if path == "xla" else compiled_on("xla", function, *inputs)())
    expected.pop("labels", None)  # among so many frames, rounding may choose between two paths
    require_agreement(found, expected, _TOLERANCE)
    seconds: list[float] = []
    while len(seconds) < _FEWEST_CALLS or sum(seconds) < _SECONDS:
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return f"{1000 * statistics.median(seconds):,.2f} ms"


def _pooling(B: int, T: int, K: int, M: int) -> _Work:
    def pooled(x: Array, levels: Array, weights: Array) -> dict[str, Array]:
        result, pullback = jax.vjp(qlayers.quantile_pool, x, levels)
        return dict(zip(("result", "gradient by x", "gradient by levels"), (result, *pullback(weights)), strict=True))

    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((B, T, K), np.float32), rng.standard_normal((B, K, M), np.float32)
    # No level falls near a sample, where rounding would decide which slope it gets.
    levels = (rng.integers(T - 1, size=(K, M)) + rng.uniform(0.1, 0.9, (K, M))) / (T - 1)
    return pooled, [x, levels.astype(np.float32), weights]


def _log_partition(*size: int) -> _Work:
    def with_gradient(*scores: Array) -> dict[str, Array]:
        result, pullback = jax.vjp(crf.log_partition, _potentials(*scores))
        (slopes,) = pullback(jnp.ones_like(result))
        return {"result": result} | {
            f"gradient by {name}": getattr(slopes, name) for name in ("frame", "duration", "transition")
        }

    return with_gradient, _scores(*size)


def _viterbi(*size: int) -> _Work:
    def best(*scores: Array) -> dict[str, Any]:
        path = crf.viterbi(_potentials(*scores))
        return {"score": path.score, "labels": path.labels}

    return best, _scores(*size)


def _potentials(frame: Any, duration: Any, transition: Any) -> crf.Potentials:
    return crf.Potentials(frame=frame, duration=duration, transition=transition)


def _scores(B: int, T: int, K: int, C: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in ((B, T, C), (K, C), (C, C))]
