"""Turns any batch axes into one axis of rows, after checking their shapes."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from crf.potentials import AXES, Potentials, given_parts, sizes_of
from qlayers.masking import as_lengths

Lengths = Int[ArrayLike, "*#batch"] | None
Result = TypeVar("Result")


def per_frame(name: str, values: ArrayLike, potentials: Potentials) -> Array:
    """`values` as an array, which must have one entry per frame."""
    values, frames = jnp.asarray(values), sizes_of(potentials).frames
    if values.shape[-1:] != (frames,):
        raise ValueError(f"{name} has shape {values.shape}, but the potentials need (..., {frames})")
    return values


def broadcast_batch(arrays: dict[str, Array], own_axes: dict[str, int]) -> tuple[int, ...]:
    """The batch shape that the arrays share, once each has set its own trailing axes aside."""
    batches = {name: array.shape[: array.ndim - own_axes[name]] for name, array in arrays.items()}
    for name, batch in batches.items():
        for other, other_batch in batches.items():
            if any(a != b and 1 not in (a, b) for a, b in zip(batch[::-1], other_batch[::-1], strict=False)):
                raise ValueError(
                    f"{name} has shape {arrays[name].shape} and {other} has shape {arrays[other].shape}, "
                    f"but their batch axes {batch} and {other_batch} do not broadcast"
                )
    return jnp.broadcast_shapes(*batches.values())


def over_batch(
    function: Callable[..., Result],
    potentials: Potentials,
    lengths: Lengths,
    key: PRNGKeyArray | None = None,
    /,
    **vectors: Array | None,
) -> Result:
    """Calls `function(potentials, lengths, **vectors)` with the batch axes, if there are any, flattened into rows.

    Each of `vectors` has one axis of its own, but `allowed` has two. A part that all rows share gets no axis of rows.
    Vectors that are None are not passed on. Given a `key`, each sequence gets its own as a further keyword.
    """
    given = {name: vector for name, vector in vectors.items() if vector is not None}
    sizes = sizes_of(potentials)
    parts = {name: part.astype(sizes.dtype) for name, part in given_parts(potentials).items()}
    lengths = jnp.clip(as_lengths(sizes.frames if lengths is None else lengths), 0, sizes.frames)
    arrays = parts | given | {"lengths": lengths}
    own_axes = {name: len(AXES[name]) for name in parts} | dict.fromkeys(given, 1) | {"lengths": 0, "allowed": 2}
    batch = broadcast_batch(arrays, own_axes)
    if key is not None:
        arrays["key"] = given["key"] = jax.random.split(key, batch)
        own_axes["key"] = key.ndim

    def flatten(name: str) -> Array:
        own = arrays[name].shape[arrays[name].ndim - own_axes[name] :]
        if not batch or (name in parts and own == arrays[name].shape):  # shared by all rows, and not copied
            return arrays[name]
        return jnp.broadcast_to(arrays[name], (*batch, *own)).reshape(math.prod(batch), *own)

    rows = potentials.replace(**{name: flatten(name) for name in parts})
    results = function(rows, flatten("lengths"), **{name: flatten(name) for name in given})
    return jax.tree.map(lambda leaf: leaf.reshape(*batch, *leaf.shape[1:]), results) if batch else results


def by_row(function: Callable[..., Result]) -> Callable[..., Result]:
    """Lets a function of a lone sequence take rows, as `over_batch` gives them."""

    def mapped(potentials: Potentials, lengths: Int[Array, "*rows"], **vectors: Array) -> Result:
        if lengths.ndim == 0:
            return function(potentials, lengths, **vectors)
        own = {name: part for name, part in given_parts(potentials).items() if part.ndim > len(AXES[name])}
        return jax.vmap(lambda own, length, vectors: function(potentials.replace(**own), length, **vectors))(
            own, lengths, vectors
        )

    return mapped
