"""Shape annotations are enforced under pytest, and nowhere else."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import Array, Float, TypeCheckError, jaxtyped

import crf
import qlayers
from qlayers import gaze
from tests.shapes import checked

WRONG = {
    "a function of qlayers": lambda: qlayers.quantile_pool(np.zeros((5, 3)), np.zeros((4, 2))),
    "a function of crf": lambda: crf.segment_features(np.zeros(5), 2),
    "a method": lambda: gaze.Screen(1280, 960, 400, 300, 627).degrees(np.zeros((5, 1))),
    "a dataclass": lambda: crf.Potentials(frame=np.zeros((5, 3)), transition=np.zeros((4, 4))),
    "a named tuple": lambda: crf.to_segments(crf.Segmentation(jnp.zeros(5, int), jnp.zeros(4, bool), jnp.zeros(()))),
}


@pytest.mark.parametrize("what", WRONG)
def test_arguments_are_checked(what):
    with pytest.raises(TypeCheckError):
        WRONG[what]()


def test_results_are_checked():
    @jaxtyped(typechecker=checked)
    def transposed(x: Float[Array, "T K"]) -> Float[Array, "T K"]:
        return x.T

    transposed(jnp.zeros((2, 2)))
    with pytest.raises(TypeCheckError, match="return value"):
        transposed(jnp.zeros((2, 3)))


def test_a_result_is_checked_though_such_arguments_have_passed():
    @jaxtyped(typechecker=checked)
    def positive(x: Float[np.ndarray, " T"]) -> Float[np.ndarray, " T"]:
        calls.append(x)
        return x[x > 0]

    calls = []
    positive(np.ones(3))
    with pytest.raises(TypeCheckError, match="return value"):
        positive(np.zeros(3))
    assert len(calls) == 2


def test_users_pay_for_no_check():
    script = """
import sys, crf, qlayers
assert not any(hasattr(each, "__wrapped__") for each in (qlayers.quantile_pool, crf.to_segments))
assert "beartype" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
