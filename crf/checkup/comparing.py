"""Runs a function on a given path, and holds its results against others."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import qlayers
from crf.checkup.checks import CheckFailedError


def compiled_on(path: str, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """A call of `function` that waits for its results. It fails if the function takes another path."""
    on_device = jax.device_put(arguments)
    with qlayers.use_kernels(path):  # type: ignore[arg-type]
        if (taken := qlayers.kernels_of(function, *on_device)) != path:
            raise CheckFailedError(f"it takes the path {taken}")
        executable = jax.jit(function).lower(*on_device).compile()
    return lambda: jax.block_until_ready(executable(*on_device))


def require_agreement(found: dict[str, Any], expected: dict[str, Any], tolerance: float) -> str:
    """An error counts as a share of its array's largest value. Labels and flags must be equal."""
    errors = {name: _error(np.asarray(found[name]), np.asarray(values)) for name, values in expected.items()}
    for name, error in errors.items():
        if not error <= tolerance:
            raise CheckFailedError(f"{name}: error {error:.0e}, over {tolerance:.0e}")
    return f"error {max(errors.values()):.0e}"


def _error(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return float((found != expected).any())
    return float(np.abs(found - expected).max() / (np.abs(expected).max() or 1))
