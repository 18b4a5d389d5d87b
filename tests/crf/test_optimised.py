"""The pure functions are tested as users run them: with XLA's default options, and so with its optimisations."""

import os
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from jax._src import compiler

import crf
from tests.compiling import is_pure


def test_xla_optimises_here():
    with mock.patch.object(compiler, "compile_or_get_cached", wraps=compiler.compile_or_get_cached) as compiling:
        jax.jit(lambda frame: crf.log_partition(crf.Potentials(frame=frame)))(np.zeros((2, 2)))
    _, _, _, options, *_ = compiling.call_args.args
    assert options.executable_build_options.debug_options.xla_backend_optimization_level == 3
    assert not options.executable_build_options.debug_options.xla_llvm_disable_expensive_passes
    assert not options.env_option_overrides and "--xla_cpu" not in os.environ.get("XLA_FLAGS", "")


@pytest.mark.parametrize(
    ("file", "pure"),
    [
        ("tests/crf/test_inference.py", True),
        ("tests/qlayers/test_quantile.py", True),
        ("crf/inference.py", True),
        ("qlayers/quantile.py", True),
        ("docs/crf.md", True),
        ("tests/crf/events/test_events.py", False),
    ],
)
def test_it_does_so_for_all_their_tests_and_doctests(file, pure):
    assert is_pure(SimpleNamespace(nodeid=f"{file}::test")) == pure
