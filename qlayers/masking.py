"""Which samples of a padded batch count."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int


def as_lengths(lengths: Int[ArrayLike, "*batch"]) -> Int[Array, "*batch"]:
    lengths = jnp.asarray(lengths)
    if lengths.size and not jnp.issubdtype(lengths.dtype, jnp.integer):
        raise ValueError(f"lengths has type {lengths.dtype}, but needs integers: the real frames of each row")
    return lengths.astype(jnp.int32)


def valid_samples(
    x: Float[Array, "*batch T K"],
    lengths: Int[ArrayLike, "*#batch"] | None,
    mask: Bool[ArrayLike, "*#batch T"] | None,
) -> Bool[Array, "*batch T"]:
    """True for the samples that lie inside `lengths` and under a true `mask`."""
    batch, steps = x.shape[:-2], x.shape[-2]
    valid = jnp.ones((*batch, steps), bool)
    if lengths is not None:
        lengths = as_lengths(lengths)
        if not _broadcasts_to(lengths.shape, batch):
            raise ValueError(f"lengths has shape {lengths.shape}, but x of shape {x.shape} needs {batch}")
        valid &= jnp.broadcast_to(jnp.arange(steps), valid.shape) < jnp.broadcast_to(lengths, batch)[..., None]
    if mask is not None:
        mask = jnp.asarray(mask, bool)
        if mask.shape[-1:] != (steps,) or not _broadcasts_to(mask.shape, valid.shape):
            raise ValueError(f"mask has shape {mask.shape}, but x of shape {x.shape} needs {valid.shape}")
        valid &= jnp.broadcast_to(mask, valid.shape)
    return valid


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)
