"""How the CRF's handlers in C++ are called. Their operands are `lengths`, the `given` parts, and any `sources`."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array

from qlayers.kernels.compiling import SEMI_MARKOV
from qlayers.kernels.primitive import Kernel

# In the order of `Part` in potentials.h.
PARTS = (
    "frame",
    "segment",
    "boundary",
    "duration",
    "transition",
    "transition_at",
    "start",
    "end",
    "continuation",
    "overrun",
)
Reference = Callable[..., Sequence[Array]]
Shapes = Mapping[str, tuple[int, ...]]


def forward_backward(given: Shapes, wanted: Sequence[str], frames: int, reference: Reference) -> Kernel:
    """Returns log Z as a value and its offsets, and then its gradient for each wanted part."""
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((), (frames,), *(given[name] for name in wanted))]
    attributes = {"given": _numbers(given), "wanted": _numbers(wanted)}
    return Kernel(SEMI_MARKOV, "forward_backward", reference, results, attributes)


def viterbi(given: Shapes, frames: int, reference: Reference) -> Kernel:
    """Returns the fields of a `Segmentation` by state, and the edges that it takes."""
    indices, starts = (jax.ShapeDtypeStruct((frames,), dtype) for dtype in (jnp.int32, jnp.bool_))
    results = [indices, starts, jax.ShapeDtypeStruct((), jnp.float32), indices]
    return Kernel(SEMI_MARKOV, "viterbi", reference, results, {"given": _numbers(given)})


def _numbers(parts: Shapes | Sequence[str]) -> list[int]:
    return [PARTS.index(name) for name in parts if name != "sources"]
