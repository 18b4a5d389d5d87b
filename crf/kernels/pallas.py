"""Launches the CRF's forward and backward pass as one Pallas kernel, with a program for each row.

The back end is Triton, though JAX deprecates it. Mosaic GPU reduces along an axis only in layouts that are
chosen by hand, whose tiles are far larger than a few states, and JAX 0.10.2 cannot interpret those.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Float32, Int32

from crf.kernels.pallas_passes import Sizes, both_passes, workspace_shapes

# The ring and the transitions are each a tile in registers. A thread holds several tiles at once.
_MOST_IN_A_TILE = 4096
_MOST_STATES = 64
_MOST_WARPS = 8
_ENTRIES_FOR_A_WARP = 128
_BY_FRAME = ("frame", "segment", "boundary", "transition_at", "continuation")


def why_not(shapes: dict[str, tuple[int, ...]]) -> str | None:
    """Why the kernel does not cover parts of these shapes, which have no axis of rows. None if it does."""
    if any(jax.export.is_symbolic_dim(extent) for shape in shapes.values() for extent in shape):
        return "the Pallas kernel needs fixed shapes"
    sizes = _sizes_of(shapes)
    if sizes.states > _MOST_STATES:
        return f"the Pallas kernel holds at most {_MOST_STATES} states, not {sizes.states}"
    if sizes.max_duration > (longest := _MOST_IN_A_TILE // sizes.lanes):
        return (
            f"with {sizes.states} states, the Pallas kernel holds durations up to {longest}, not {sizes.max_duration}"
        )
    return None


def forward_backward(
    parts: dict[str, Float32[Array, "B ..."]], lengths: Int32[Array, " B"], wanted: tuple[str, ...], *, interpret: bool
) -> tuple[Float32[Array, " B"], Float32[Array, "B T"], dict[str, Float32[Array, "B ..."]]]:
    """`value` and `offsets`, where log Z is `value + offsets.sum(-1)`, and the gradient of each wanted part."""
    shapes = {name: part.shape[1:] for name, part in parts.items()}
    if reason := why_not(shapes):
        raise ValueError(reason)
    sizes, (rows,) = _sizes_of(shapes), lengths.shape

    def by_row(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((rows, *shape), jnp.float32)

    results = by_row(()), by_row((sizes.frames,)), {name: by_row(shapes[name]) for name in wanted}
    # Triton has no scratch memory, so the workspace is a further output.
    workspace = {name: by_row(shape) for name, shape in workspace_shapes(sizes).items()} if wanted else {}
    # Outputs start uninitialised, and the kernel does not visit padding. So the results overwrite zeros.
    zeros = jax.tree.map(lambda result: jnp.zeros(result.shape, result.dtype), results)
    # A card checks no bounds.
    inputs, outputs = (zeros, parts, jnp.clip(lengths, 0, sizes.frames)), (*results, workspace)
    largest_tile = sizes.lanes * max(sizes.slots, sizes.lanes)

    value, offsets, gradients, _ = pl.pallas_call(
        functools.partial(_kernel, sizes=sizes, interpret=interpret),
        out_shape=outputs,
        grid=(rows,),
        in_specs=jax.tree.map(_one_row, inputs),
        out_specs=jax.tree.map(_one_row, outputs),
        input_output_aliases={index: index for index in range(len(jax.tree.leaves(zeros)))},
        # With more stages, Triton would prefetch the workspace, which the same kernel writes.
        compiler_params=triton.CompilerParams(
            num_warps=min(pl.cdiv(largest_tile, _ENTRIES_FOR_A_WARP), _MOST_WARPS), num_stages=1
        ),
        interpret=interpret,
        name="semi_markov_forward_backward",
    )(*inputs)
    return value, offsets, gradients


def _kernel(_zeros: Any, *refs: Any, sizes: Sizes, interpret: bool) -> None:
    # The interpreter has one thread, and no rule for a barrier.
    both_passes(*refs, sizes=sizes, barrier=(lambda: None) if interpret else triton.debug_barrier)


def _one_row(array: Array | jax.ShapeDtypeStruct) -> pl.BlockSpec:
    return pl.BlockSpec((None, *array.shape[1:]), lambda row: (row, *[jnp.int32(0)] * (array.ndim - 1)))


def _sizes_of(shapes: dict[str, tuple[int, ...]]) -> Sizes:
    frames, *_, states = next(shapes[name] for name in _BY_FRAME if name in shapes)
    max_duration = next((shapes[name][-2] for name in ("segment", "duration") if name in shapes), 1)
    return Sizes(frames, min(max_duration, frames), states, overruns="overrun" in shapes)
