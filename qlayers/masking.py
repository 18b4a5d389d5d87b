"""The arguments that all pooling functions share: above all, which samples of a padded batch count."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped


def as_lengths(lengths: Int[ArrayLike, "*batch"]) -> Int[Array, "*batch"]:
    lengths = jnp.asarray(lengths)
    if lengths.size and not jnp.issubdtype(lengths.dtype, jnp.integer):
        raise ValueError(f"lengths has type {lengths.dtype}, but needs integers: the real frames of each row")
    return lengths.astype(jnp.int32)


def warn_of_lengths(lengths: Any, steps: int, stacklevel: int) -> None:
    """Lengths outside 0 to T are clipped. That is most often a slip, such as a stride left out."""
    known = known_values(lengths)
    if known is None or known.dtype.kind not in "iu" or jax.export.is_symbolic_dim(steps):
        return
    if (outside := known[(known < 0) | (known > steps)]).size:
        message = f"lengths holds {outside[0]}, but a row has from 0 to T = {steps} steps. It is clipped to that"
        warnings.warn(message, stacklevel=stacklevel + 1)


def _warn_of_weights(mask: Any, stacklevel: int) -> None:
    known = None if getattr(mask, "dtype", None) == np.bool_ else known_values(mask)
    if known is not None and (weights := known[(known != 0) & (known != 1)]).size:
        message = f"mask holds {weights[0]}, but is no weight: every sample whose mask is not 0 counts in full"
        warnings.warn(message, stacklevel=stacklevel + 1)


def known_values(values: Any) -> np.ndarray | None:
    """The values, unless they are being traced or lie on other hosts."""
    for leaf in jax.tree.leaves(values):
        if isinstance(leaf, jax.core.Tracer) or not getattr(leaf, "is_fully_addressable", True):
            return None
    return np.asarray(values)


def valid_samples(
    x: Real[Array | np.ndarray, "*batch T K"],
    lengths: Int[ArrayLike, "*#batch"] | None,
    mask: Bool[ArrayLike, "*#batch T"] | None,
) -> Bool[Array, "*batch T"]:
    """True for the samples that lie inside `lengths` and under a true `mask`."""
    batch, steps = x.shape[:-2], x.shape[-2]
    valid = jnp.ones((*batch, steps), bool)
    if lengths is not None:
        warn_of_lengths(lengths, steps, stacklevel=4)
        lengths = as_lengths(lengths)
        if not broadcasts_to(lengths.shape, batch):
            raise ValueError(f"lengths has shape {lengths.shape}, but x of shape {x.shape} needs {batch}")
        valid &= jnp.broadcast_to(jnp.arange(steps), valid.shape) < jnp.broadcast_to(lengths, batch)[..., None]
    if mask is not None:
        _warn_of_weights(mask, stacklevel=4)
        valid &= per_sample("mask", jnp.asarray(mask, bool), x)
    return valid


def per_sample(
    name: str, values: Shaped[Array, "..."], x: Real[Array | np.ndarray, "*batch T K"]
) -> Shaped[Array, "*batch T"]:
    if values.shape[-1:] != x.shape[-2:-1] or not broadcasts_to(values.shape, x.shape[:-1]):
        raise ValueError(f"{name} has shape {values.shape}, but x of shape {x.shape} needs {x.shape[:-1]}")
    return jnp.broadcast_to(values, x.shape[:-1])


def per_filter(
    name: str, values: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"] | Sequence[float], x: Float[Array, "*batch T K"]
) -> Float[Array, "K M"]:
    values, filters = jnp.asarray(values), x.shape[-1]
    if values.ndim == 0 or values.shape[:-1] not in ((), (filters,)):
        raise ValueError(f"{name} has shape {values.shape}, but x of shape {x.shape} needs (M,) or ({filters}, M)")
    return jnp.broadcast_to(values.astype(jnp.result_type(values, x)), (filters, values.shape[-1]))


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)
