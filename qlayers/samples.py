"""Brings what any pooling function is given into one form, `[*batch, T, K]`, and its result back out of it."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Integer, Real, Shaped

from qlayers.masking import broadcasts_to, known_values, per_sample, valid_samples
from qlayers.segments import Segments

Axis = int | Sequence[int]


@dataclasses.dataclass(frozen=True)
class Samples:
    """`x` in at least float32. The groups that it is pooled in are its rows, or each row's `segments`."""

    x: Float[Array, "*batch T K"]
    valid: Bool[Array, "*batch T"]
    segments: Segments | None
    dtype: jnp.dtype
    first_axis: int
    has_filters: bool

    def sizes(self) -> Int[Array, "*groups"]:
        return self.valid.sum(-1) if self.segments is None else self.segments.sizes()

    def mean(self, values: Float[Array, "*batch T K"]) -> Float[Array, "*groups K"]:
        values = jnp.where(self.valid[..., None], values, 0)
        if self.segments is not None:
            return self.segments.mean(values)
        return values.sum(-2) / jnp.maximum(self.sizes(), 1)[..., None].astype(values.dtype)

    def result(self, pooled: Float[Array, "*groups K M"]) -> Float[Array, "*rest M"]:
        """In the caller's type, with the segments where the samples were."""
        if self.segments is not None:
            pooled = jnp.moveaxis(pooled, -3, self.first_axis)
        return (pooled if self.has_filters else pooled[..., 0, :]).astype(self.dtype)


def prepared(
    x: Real[ArrayLike, "*shape"],
    lengths: Int[ArrayLike, "..."] | None,
    mask: Bool[ArrayLike, "..."] | None,
    axis: Axis,
    segment_ids: Integer[ArrayLike, "..."] | None,
    num_segments: int | None,
) -> Samples:
    x = jnp.asarray(x)
    shape, dtype, axes = x.shape, jnp.result_type(x, float), pooled_axes(x.shape, axis)
    if lengths is not None and len(axes) > 1:
        raise ValueError(f"lengths counts along one axis, but axis is {axis}. Give a mask")
    has_filters = len(axes) < x.ndim
    if axes != (x.ndim - 2,):  # outside jit, each transposition copies x
        x = _joined_last(x, axes).mT if has_filters else _joined_last(x, axes)[:, None]
    x = x.astype(jnp.promote_types(dtype, jnp.float32))
    valid, segments = valid_samples(x, lengths, _laid_out("mask", mask, shape, axes)), None
    if segment_ids is not None:
        ids = per_sample("segment_ids", _as_ids(_laid_out("segment_ids", segment_ids, shape, axes)), x)
        count = _count_of(segment_ids, num_segments)
        valid &= (ids >= 0) & (ids < count)
        segments = Segments(jnp.where(valid, ids, count).astype(jnp.int32), count)
    elif num_segments is not None:
        raise ValueError("num_segments is given, but no segment_ids")
    return Samples(x, valid, segments, dtype, axes[0], has_filters)


def pooled_axes(shape: tuple[int, ...], axis: Axis) -> tuple[int, ...]:
    """In order, and counted from the front."""
    given = tuple(axis) if isinstance(axis, Sequence) else (axis,)
    if not given or not all(isinstance(each, numbers.Integral) for each in given):
        raise ValueError(f"axis is {axis}, but needs one integer or several, which are static under jit")
    if not all(-len(shape) <= each < len(shape) for each in given):
        raise ValueError(f"x has shape {shape}, but needs (..., T, K), or another axis than {axis}")
    if len(axes := {int(each) % len(shape) for each in given}) < len(given):
        raise ValueError(f"axis is {axis}, which names an axis of x twice")
    return tuple(sorted(axes))


def _joined_last(values: Shaped[Array, "*shape"], axes: Sequence[int]) -> Shaped[Array, "*rest T"]:
    moved = jnp.moveaxis(values, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :]))


def _laid_out(name: str, values: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """From the axes of an `x` of `shape`, less that of its filters, to `[*batch, T]`."""
    if values is None or axes == (len(shape) - 2,) or (len(axes) == 1 and np.ndim(values) == 1):
        return values
    filters = [each for each in range(len(shape)) if each not in axes][-1:]
    kept = [each for each in range(len(shape)) if each not in filters]
    values, wanted = jnp.asarray(values), tuple(shape[each] for each in kept)
    if not broadcasts_to(values.shape, wanted):
        raise ValueError(f"{name} has shape {values.shape}, but x of shape {shape} needs {wanted}")
    return _joined_last(jnp.broadcast_to(values, wanted), [kept.index(each) for each in axes])


def _as_ids(segment_ids: Any) -> Integer[Array, "..."]:
    ids = jnp.asarray(segment_ids)
    if ids.size and not jnp.issubdtype(ids.dtype, jnp.integer):
        raise ValueError(f"segment_ids has type {ids.dtype}, but needs integers")
    # A narrow type cannot hold the count, and narrowing a wide one could wrap an id into range.
    return ids if ids.dtype.itemsize > 4 else ids.astype(jnp.int32)


def _count_of(segment_ids: Any, num_segments: Any) -> Any:
    if jax.export.is_symbolic_dim(num_segments):
        return num_segments
    known = known_values(segment_ids if num_segments is None else num_segments)
    if known is None:
        raise ValueError("num_segments sets the result's shape, so under jit or vmap give it as a Python integer")
    if num_segments is None:
        return max(int(known.max()) + 1, 0) if known.size else 0
    if known.ndim or known.dtype.kind not in "iu" or known < 0:
        raise ValueError(f"num_segments is {num_segments}, but needs an integer of 0 or more")
    return int(known)
