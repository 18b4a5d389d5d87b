"""How XLA compiles: as for a user in the pure functions' tests and doctests, and with less effort in all others."""

import contextlib
import functools
import os
from unittest import mock

import jax
import pytest
from jax._src import compiler

PURE_FOLDERS = {"qlayers", "crf", "tests/qlayers", "tests/crf", "tests/kernels"}
PURE_PAGES = {"docs/start.md", "docs/crf.md", "docs/kernels.md", "docs/quantile-layers.md"}
QUICK = {
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
_holds_quick_code = False


def pytest_sessionstart(session):
    """Half of a first run is compiling. JAX knows a program by its code, options and version, so none goes stale."""
    if cache := getattr(session.config, "cache", None):
        kept = {
            "jax_compilation_cache_dir": str(cache.mkdir("compiled")),
            "jax_persistent_cache_min_compile_time_secs": 0,
        }
        for name, value in kept.items():
            jax.config.update(name, value)
            os.environ[name.upper()] = str(value)  # for the processes that tests start


def is_pure(item):
    file = item.nodeid.partition("::")[0]
    return file in PURE_PAGES or file.rpartition("/")[0] in PURE_FOLDERS


@functools.cache
def _is_known(option):
    """XLA's options come and go."""
    try:
        jax.jit(lambda: 0, compiler_options={option: QUICK[option]})()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@contextlib.contextmanager
def _compiling_quickly(item):
    quick, usual = {option: value for option, value in QUICK.items() if _is_known(option)}, compiler.get_compile_options
    if item.get_closest_marker("unoptimised"):
        quick["xla_backend_optimization_level"] = 0

    def options(*arguments, env_options_overrides=None, **keywords):
        return usual(*arguments, env_options_overrides=quick | (env_options_overrides or {}), **keywords)

    flags = [os.environ.get("XLA_FLAGS", ""), *(f"--{option}={value}".lower() for option, value in quick.items())]
    with mock.patch.object(compiler, "get_compile_options", options), pytest.MonkeyPatch.context() as patch:
        # This process has read its flags for good, so these reach only the processes that a test starts.
        patch.setenv("XLA_FLAGS", " ".join(flags).strip())
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    global _holds_quick_code
    if is_pure(item) and _holds_quick_code:
        jax.clear_caches()
    _holds_quick_code = not is_pure(item)
    with contextlib.nullcontext() if is_pure(item) else _compiling_quickly(item):
        return (yield)
