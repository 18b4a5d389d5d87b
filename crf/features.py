"""Segment features: the sum, mean or maximum of frame features over a segment (Section 5), or their quantiles."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped

from crf.batching import broadcast_batch
from qlayers.magnitudes import without_overflow
from qlayers.masking import as_lengths, warn_of_lengths
from qlayers.quantile import quantile_pool

REDUCTIONS = ("sum", "mean", "max")
_NAMED_LEVELS = {"median": (0.5, 0.5), "iqr": (0.75, 0.25)}  # the level, and one whose quantile "iqr" subtracts
Reduction = str | float | Real[ArrayLike, ""]
Reductions = Reduction | Sequence[Reduction] | Shaped[ArrayLike, " F"]


def segment_features(
    x: Float[ArrayLike, "*batch T F"],
    max_duration: int,
    reductions: Reductions = "mean",
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
) -> Float[Array, "*batch T K F"]:
    """Reduces `x` over every candidate segment: [s, d - 1] is the one that starts at s and lasts d.

    `reductions` has one entry for all features, or one for each: "sum", "mean", "max", "median", "iqr" (the upper
    quartile less the lower), or a quantile's level from 0 to 1. A level may be traced, and has a gradient. Quantiles
    are those of `qlayers.quantile_pool`, and sort every candidate, so their time grows as T·K², and their memory as
    T·K. Segments that run past the end are zero.

    >>> segment_features(jnp.array([[1.0], [3.0], [2.0]]), 2, "max")[..., 0].tolist()
    [[1.0, 3.0], [3.0, 3.0], [2.0, 0.0]]
    >>> segment_features(jnp.array([[1.0], [9.0], [2.0]]), 3, "median")[0, :, 0].tolist()
    [1.0, 5.0, 2.0]
    """
    x, lengths = _checked(x, lengths)
    kinds, levels = _kinds_and_levels(reductions, x)
    if max_duration < 1:
        raise ValueError(f"max_duration is {max_duration}, but must be at least 1")
    one = functools.partial(_over_candidates, levels=levels, max_duration=max_duration, kinds=kinds)
    return jnp.vectorize(one, signature="(t,f),()->(t,k,f)")(*_same_batch({"x": (x, 2), "lengths": (lengths, 0)}))


def pool_segments(
    x: Float[ArrayLike, "*batch T F"],
    starts: Bool[ArrayLike, "*#batch T"] | Int[ArrayLike, "*#batch T"],
    reductions: Reductions = "mean",
    *,
    num_segments: int | None = None,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
) -> Float[Array, "*batch J F"]:
    """Reduces `x` over given segments, which begin at frame 0 and wherever `starts` is True.

    Returns the first `num_segments` of them, T by default, with zeros where a row has fewer. `reductions` is as for
    `segment_features`.

    >>> pool_segments(jnp.array([[1.0], [3.0], [5.0]]), jnp.array([True, False, True]))[:, 0].tolist()
    [2.0, 5.0, 0.0]
    """
    x, lengths = _checked(x, lengths)
    kinds, levels = _kinds_and_levels(reductions, x)
    starts = jnp.asarray(starts) > 0  # a padding of -1 starts nothing
    if starts.shape[-1:] != x.shape[-2:-1]:
        raise ValueError(f"starts has shape {starts.shape}, but x of shape {x.shape} needs (..., {x.shape[-2]})")
    count = x.shape[-2] if num_segments is None else num_segments
    one = functools.partial(_over_given, levels=levels, count=count, kinds=kinds)
    arrays = _same_batch({"x": (x, 2), "starts": (starts, 1), "lengths": (lengths, 0)})
    return jnp.vectorize(one, signature="(t,f),(t),()->(j,f)")(*arrays)


def _checked(x: ArrayLike, lengths: ArrayLike | None) -> tuple[Array, Array]:
    x = jnp.asarray(x)
    if x.ndim < 2:
        raise ValueError(f"x has shape {x.shape}, but needs (..., T, F)")
    if lengths is not None:
        warn_of_lengths(lengths, x.shape[-2], stacklevel=3)
    frames = jnp.asarray(x.shape[-2])
    lengths = jnp.minimum(as_lengths(frames if lengths is None else lengths), frames)
    return x.astype(jnp.result_type(x, float)), lengths


def _kinds_and_levels(
    reductions: Any, x: Float[Array, "*batch T F"]
) -> tuple[tuple[str, ...], Float[Array, "Q 2"] | None]:
    """Each feature's kind, which is static, and two levels for each feature that needs quantiles."""
    is_one = not isinstance(reductions, Iterable) or isinstance(reductions, str) or getattr(reductions, "ndim", 1) == 0
    entries = (reductions,) * x.shape[-1] if is_one else tuple(reductions)
    if len(entries) != x.shape[-1]:
        raise ValueError(f"reductions has shape ({len(entries)},), but x of shape {x.shape} needs ({x.shape[-1]},)")
    names = (*REDUCTIONS, *_NAMED_LEVELS)
    if unknown := {str(each) for each in entries if not (each in names if isinstance(each, str) else _is_level(each))}:
        raise ValueError(f"reductions holds {sorted(unknown)}, but may hold only {names} and levels from 0 to 1")
    kinds = tuple(each if isinstance(each, str) else "level" for each in entries)
    chosen = (entries[feature] for feature in _with_quantiles(kinds))
    pairs = [_NAMED_LEVELS[each] if isinstance(each, str) else (each, each) for each in chosen]
    return kinds, jnp.asarray(pairs, jnp.promote_types(x.dtype, jnp.float32)) if pairs else None


def _is_level(entry: Any) -> bool:
    """A traced level's value is not known. Out of range, it gives NaN."""
    if isinstance(entry, jax.core.Tracer):
        return entry.ndim == 0
    level = np.asarray(entry)
    is_real = jnp.issubdtype(level.dtype, jnp.floating) or level.dtype.kind in "iu"
    return level.ndim == 0 and is_real and bool(0 <= level <= 1)


def _with_quantiles(kinds: tuple[str, ...]) -> list[int]:
    return [feature for feature, kind in enumerate(kinds) if kind not in REDUCTIONS]


def _same_batch(arrays: dict[str, tuple[Array, int]]) -> list[Array]:
    batch = broadcast_batch(
        {name: each[0] for name, each in arrays.items()}, {name: each[1] for name, each in arrays.items()}
    )
    return [jnp.broadcast_to(array, (*batch, *array.shape[array.ndim - own :])) for array, own in arrays.values()]


@functools.partial(jax.jit, static_argnames=("max_duration", "kinds"))
def _over_candidates(
    x: Float[Array, "T F"],
    length: Int[Array, ""],
    levels: Float[Array, "Q 2"] | None,
    max_duration: int,
    kinds: tuple[str, ...],
) -> Float[Array, "T K F"]:
    # Each segment is summed afresh: differences of one long prefix sum would lose precision.
    lasted = jnp.arange(max_duration)[None, :, None]
    last = jnp.arange(x.shape[0])[:, None, None] + lasted
    windows = jnp.where(last < length, x.at[last[..., 0]].get(mode="clip"), 0)
    sums, maxima = functools.partial(jnp.cumsum, axis=1), functools.partial(lax.associative_scan, jnp.maximum, axis=1)
    reduced = _reduced(windows, kinds, sums, lasted + 1, maxima, _quantiles_of_prefixes, levels)
    return jnp.where(last < length, reduced, 0).astype(x.dtype)


def _quantiles_of_prefixes(windows: Float[Array, "T K Q"], levels: Float[Array, "Q M"]) -> Float[Array, "T K Q M"]:
    starts, longest, features = windows.shape
    # Every start counts as a filter, since the kernel sorts filters side by side.
    columns = windows.swapaxes(0, 1).reshape(longest, starts * features)
    levels = jnp.broadcast_to(levels, (starts, *levels.shape)).reshape(starts * features, levels.shape[1])

    @jax.checkpoint  # one duration at a time, and none stored: memory does not grow as K²
    def lasting(duration: Int[Array, ""]) -> Float[Array, "columns M"]:
        return quantile_pool(columns, levels, lengths=duration)

    quantiles = lax.map(lasting, jnp.arange(1, longest + 1))
    return quantiles.reshape(longest, starts, features, levels.shape[1]).swapaxes(0, 1)


@functools.partial(jax.jit, static_argnames=("count", "kinds"))
def _over_given(
    x: Float[Array, "T F"],
    starts: Bool[Array, " T"],
    length: Int[Array, ""],
    levels: Float[Array, "Q 2"] | None,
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
    quantiles = functools.partial(quantile_pool, segment_ids=segment, num_segments=count)
    reduced = _reduced(real, kinds, sums, jnp.maximum(durations, 1), maxima, quantiles, levels)
    return jnp.where(durations > 0, reduced, 0).astype(x.dtype)


def _reduced(
    x: Float[Array, "*frames F"],
    kinds: tuple[str, ...],
    sums: Callable[[Array], Array],
    durations: Int[Array, "... 1"],
    maxima: Callable[[Array], Array],
    quantiles: Callable[[Array, Array], Array],
    levels: Float[Array, "Q 2"] | None,
) -> Float[Array, "*segments F"]:
    """Each feature's own kind of reduction."""
    x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    kind = np.expand_dims(np.array(kinds), tuple(range(x.ndim - 1)))
    reduced = without_overflow(lambda x: sums(x) / jnp.where(kind == "mean", durations, 1), x)
    if "max" in kinds:
        # The gradient finds a maximum by equality, so XLA must not compute the frames twice and round them apart.
        reduced = jnp.where(kind == "max", maxima(lax.optimization_barrier(x)), reduced)
    if levels is None:
        return reduced
    chosen = np.array(_with_quantiles(kinds))
    found = quantiles(x[..., chosen], levels if "iqr" in kinds else levels[:, :1])
    return reduced.at[..., chosen].set(found[..., 0] - jnp.where(kind[..., chosen] == "iqr", found[..., -1], 0))
