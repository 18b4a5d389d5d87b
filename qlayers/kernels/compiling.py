"""Compiles the C++ kernels. Installing runs this before any dependency is there, so it imports none.

python -m qlayers.kernels.compiling    # in a checkout, after a change to the C++
"""

import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
POOLING, SEMI_MARKOV = Path("qlayers/kernels/pooling.cc"), Path("crf/kernels/semi_markov.cc")
SOURCES = (POOLING, SEMI_MARKOV)
BASELINE, AVX2 = "baseline", "avx2"
_FLAGS = ["-std=c++17", "-O3", "-DNDEBUG", "-ffp-contract=fast", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]


def instruction_sets() -> dict[str, list[str]]:
    """Each gets a library of its own, with these flags. The baseline is SSE2 on x86-64, and NEON on Arm."""
    return {BASELINE: []} | ({AVX2: ["-mavx2", "-mfma"]} if platform.machine() == "x86_64" else {})


def library_of(source: Path, instruction_set: str) -> Path:
    """It is named after the C++, so that one left over from other code is never loaded."""
    return source.with_name(f"lib{source.stem}-{instruction_set}-{_digest()}.so")


@functools.cache
def _digest() -> str:
    files = [file for source in SOURCES for file in (ROOT / source, *sorted((ROOT / source.parent).glob("*.h")))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def include_flags() -> list[str]:
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise FileNotFoundError("jaxlib, which has XLA's headers, is not installed")
    return ["-I", str(ROOT), "-isystem", str(Path(jaxlib.origin).with_name("include"))]


def compile_into(root: Path, flags: Sequence[str] = ()) -> list[Path]:
    """Returns the libraries, relative to `root`. Raises `OSError` or `CalledProcessError` without a fit compiler."""
    compiler = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, *include_flags(), *flags]

    def compile_one(source: Path, instruction_set: str) -> Path:
        library = library_of(source, instruction_set)
        (root / source.parent).mkdir(parents=True, exist_ok=True)
        for earlier in (root / source.parent).glob(f"lib{source.stem}-{instruction_set}-*.so"):
            earlier.unlink()
        own = instruction_sets()[instruction_set]
        subprocess.run([*compiler, *own, str(ROOT / source), "-o", str(root / library)], check=True)
        return library

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [pool.submit(compile_one, source, each) for source in SOURCES for each in instruction_sets()]
    return [build.result() for build in builds]


if __name__ == "__main__":
    compile_into(ROOT, ["-Wall", "-Wextra", "-Werror"])
