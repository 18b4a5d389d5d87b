"""Loads the compiled kernels, in the best instruction set that this processor has."""

import ctypes
import functools
from pathlib import Path

import jax

from qlayers.kernels.compiling import AVX2, BASELINE, POOLING, ROOT, SOURCES, library_of


def instruction_set() -> str | None:
    """None if the kernels were not built, or do not load."""
    return _opened()[0]


def fault() -> str:
    """Why there are no kernels, and the cure."""
    if not (ROOT / library_of(POOLING, BASELINE)).exists():
        return "the C++ kernels are not built. Install qlayers-crf again with GCC or Clang on the PATH"
    return f"the C++ kernels do not load ({_opened()[1]}). Install qlayers-crf again with this environment's compiler"


@functools.cache
def _opened() -> tuple[str | None, str]:
    try:
        best = AVX2 if _loaded(POOLING, BASELINE).supports_avx2() else BASELINE
        for source in SOURCES:
            _loaded(source, best)
    except OSError as error:
        return None, str(error)
    return best, ""


def calls_so_far() -> int:
    """How often a kernel has run. It shows which path a compiled program really took."""
    best = instruction_set()
    return sum(_loaded(source, best).calls_so_far() for source in SOURCES) if best else 0


def target_of(source: Path, handler: str) -> str:
    """The name by which XLA calls a handler."""
    return _registered(source, handler, instruction_set())


@functools.cache
def _registered(source: Path, handler: str, instruction_set: str) -> str:
    name = f"qlayers_{handler}_{instruction_set}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(_loaded(source, instruction_set), handler)))
    jax.ffi.register_ffi_target_as_batch_partitionable(name)
    return name


@functools.cache
def _loaded(source: Path, instruction_set: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(ROOT / library_of(source, instruction_set)))
