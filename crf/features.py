"""Segment features: the sum, mean or maximum of frame features over a segment (Section 5)."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crf.batching import broadcast_batch
from qlayers.magnitudes import without_overflow
from qlayers.masking import as_lengths, warn_of_lengths

REDUCTIONS = ("sum", "mean", "max")


def segment_features(
    x: Float[ArrayLike, "*batch T F"],
    max_duration: int,
    reductions: str | Sequence[str] = "mean",
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
) -> Float[Array, "*batch T K F"]:
    """Reduces `x` over every candidate segment: [s, d - 1] is the one that starts at s and lasts d.

    `reductions` is "sum", "mean" or "max", for all features or for each. Segments that run past the end are zero.

    >>> segment_features(jnp.array([[1.0], [3.0], [2.0]]), 2, "max")[..., 0].tolist()
    [[1.0, 3.0], [3.0, 3.0], [2.0, 0.0]]
    """
    x, lengths, kinds = _checked(x, lengths, reductions)
    if max_duration < 1:
        raise ValueError(f"max_duration is {max_duration}, but must be at least 1")
    one = functools.partial(_over_candidates, max_duration=max_duration, kinds=kinds)
    return jnp.vectorize(one, signature="(t,f),()->(t,k,f)")(*_same_batch({"x": (x, 2), "lengths": (lengths, 0)}))


def pool_segments(
    x: Float[ArrayLike, "*batch T F"],
    starts: Bool[ArrayLike, "*#batch T"] | Int[ArrayLike, "*#batch T"],
    reductions: str | Sequence[str] = "mean",
    *,
    num_segments: int | None = None,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
) -> Float[Array, "*batch J F"]:
    """Reduces `x` over given segments, which begin at frame 0 and wherever `starts` is True.

    Returns the first `num_segments` of them, T by default, with zeros where a row has fewer.

    >>> pool_segments(jnp.array([[1.0], [3.0], [5.0]]), jnp.array([True, False, True]))[:, 0].tolist()
    [2.0, 5.0, 0.0]
    """
    x, lengths, kinds = _checked(x, lengths, reductions)
    starts = jnp.asarray(starts) > 0  # a padding of -1 starts nothing
    if starts.shape[-1:] != x.shape[-2:-1]:
        raise ValueError(f"starts has shape {starts.shape}, but x of shape {x.shape} needs (..., {x.shape[-2]})")
    one = functools.partial(_over_given, count=x.shape[-2] if num_segments is None else num_segments, kinds=kinds)
    arrays = _same_batch({"x": (x, 2), "starts": (starts, 1), "lengths": (lengths, 0)})
    return jnp.vectorize(one, signature="(t,f),(t),()->(j,f)")(*arrays)


def _checked(
    x: ArrayLike, lengths: ArrayLike | None, reductions: str | Sequence[str]
) -> tuple[Array, Array, tuple[str, ...]]:
    x = jnp.asarray(x)
    if x.ndim < 2:
        raise ValueError(f"x has shape {x.shape}, but needs (..., T, F)")
    kinds = (reductions,) * x.shape[-1] if isinstance(reductions, str) else tuple(reductions)
    if len(kinds) != x.shape[-1]:
        raise ValueError(f"reductions has shape ({len(kinds)},), but x of shape {x.shape} needs ({x.shape[-1]},)")
    if unknown := set(kinds) - set(REDUCTIONS):
        raise ValueError(f"reductions holds {sorted(unknown)}, but may hold only {REDUCTIONS}")
    if lengths is not None:
        warn_of_lengths(lengths, x.shape[-2], stacklevel=3)
    frames = jnp.asarray(x.shape[-2])
    lengths = jnp.minimum(as_lengths(frames if lengths is None else lengths), frames)
    return x.astype(jnp.result_type(x, float)), lengths, kinds


def _same_batch(arrays: dict[str, tuple[Array, int]]) -> list[Array]:
    batch = broadcast_batch(
        {name: each[0] for name, each in arrays.items()}, {name: each[1] for name, each in arrays.items()}
    )
    return [jnp.broadcast_to(array, (*batch, *array.shape[array.ndim - own :])) for array, own in arrays.values()]


@functools.partial(jax.jit, static_argnames=("max_duration", "kinds"))
def _over_candidates(
    x: Float[Array, "T F"], length: Int[Array, ""], max_duration: int, kinds: tuple[str, ...]
) -> Float[Array, "T K F"]:
    # Each segment is summed afresh: differences of one long prefix sum would lose precision.
    lasted = jnp.arange(max_duration)[None, :, None]
    last = jnp.arange(x.shape[0])[:, None, None] + lasted
    windows = jnp.where(last < length, x.at[last[..., 0]].get(mode="clip"), 0)
    sums, maxima = functools.partial(jnp.cumsum, axis=1), functools.partial(lax.associative_scan, jnp.maximum, axis=1)
    reduced = _reduced(windows, kinds, sums, lasted + 1, maxima)
    return jnp.where(last < length, reduced, 0).astype(x.dtype)


@functools.partial(jax.jit, static_argnames=("count", "kinds"))
def _over_given(
    x: Float[Array, "T F"],
    starts: Bool[Array, " T"],
    length: Int[Array, ""],
    count: int,
    kinds: tuple[str, ...],
) -> Float[Array, "J F"]:
    t = jnp.arange(x.shape[0])
    segment = jnp.where(t < length, jnp.cumsum(starts & (t > 0)), count)  # an index out of range is dropped
    real = jnp.where((t < length)[:, None], x, 0)
    durations = jax.ops.segment_sum(jnp.ones_like(t), segment, count)[:, None]
    sums, maxima = (
        functools.partial(each, segment_ids=segment, num_segments=count)
        for each in (jax.ops.segment_sum, jax.ops.segment_max)
    )
    return jnp.where(durations > 0, _reduced(real, kinds, sums, jnp.maximum(durations, 1), maxima), 0).astype(x.dtype)


def _reduced(
    x: Float[Array, "*frames F"],
    kinds: tuple[str, ...],
    sums: Callable[[Array], Array],
    durations: Int[Array, "... 1"],
    maxima: Callable[[Array], Array],
) -> Float[Array, "*segments F"]:
    """Each feature's own kind of reduction."""
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    kind = np.expand_dims(np.array(kinds), tuple(range(x.ndim - 1)))
    added = without_overflow(lambda x: sums(x) / jnp.where(kind == "mean", durations, 1), x)
    if "max" not in kinds:
        return added
    # The gradient finds a maximum by equality, so XLA must not compute the frames twice and round them apart.
    return jnp.where(kind == "max", maxima(lax.optimization_barrier(x)), added)
