"""Builds the kernels with the address and undefined-behaviour sanitizers, and runs the tests of odd shapes on them.

python -m tests.kernels.sanitized    # Linux, with GCC
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from qlayers.kernels.compiling import ROOT, compile_into

BUILT = ROOT / "build/sanitized"
FLAGS = ["-O1", "-g1", "-UNDEBUG", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def runtime(name):
    return subprocess.check_output([os.environ.get("CXX", "c++"), f"-print-file-name={name}"], text=True).strip()


if __name__ == "__main__":
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        compile_into(BUILT, FLAGS)
        # Python is not built with the sanitizer, so that must be loaded first. Python frees little at its end.
        preloaded = {
            "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
            "ASAN_OPTIONS": "detect_leaks=0",
        }
        os.execve(sys.executable, sys.orig_argv, os.environ | preloaded | {"JAX_PLATFORMS": "cpu"})

    from qlayers.kernels import library

    library.ROOT = BUILT
    assert library.instruction_set(), "the sanitized kernels do not load"
    sys.exit(
        pytest.main(
            ["-q", "--capture=sys", "--jaxtyping-packages=", str(Path(__file__).with_name("test_odd_shapes.py"))]
        )
    )
