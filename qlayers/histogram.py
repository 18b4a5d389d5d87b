"""Learnable histograms: the mean over time of each bin's response."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Integer, Real

from qlayers.magnitudes import HEADROOM, ratio
from qlayers.masking import per_filter
from qlayers.samples import Axis, Samples, prepared

_REACH = 32  # widths from its centre, beyond which either bin responds with 0, in float64 too


def triangular_histogram_pool(
    x: Real[ArrayLike, "*shape"],
    centres: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    widths: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "..."] | None = None,
    axis: Axis = -2,
    segment_ids: Integer[ArrayLike, "..."] | None = None,
    num_segments: int | None = None,
) -> Float[Array, "*rest M"]:
    """The histogram of Wang et al.: the mean of `max(0, 1 - |x - centre| / width)`. Their w is 1 / width.

    Widths are positive. A row with no valid sample gives zeros. See `quantile_pool` for the other arguments.

    >>> triangular_histogram_pool(jnp.array([[0.0], [0.5]]), jnp.array([0.0, 1.0]), jnp.ones(2)).tolist()
    [[0.75, 0.25]]
    """
    samples = prepared(x, lengths, mask, axis, segment_ids, num_segments)
    return _histogram(lambda distance: jax.nn.relu(1 - jnp.abs(distance)), samples, centres, widths)


def gaussian_histogram_pool(
    x: Real[ArrayLike, "*shape"],
    centres: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    widths: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    *,
    lengths: Int[ArrayLike, "*#batch"] | None = None,
    mask: Bool[ArrayLike, "..."] | None = None,
    axis: Axis = -2,
    segment_ids: Integer[ArrayLike, "..."] | None = None,
    num_segments: int | None = None,
) -> Float[Array, "*rest M"]:
    """The histogram of Sedighi and Fridrich: the mean of `exp(-(x - centre)² / width²)`.

    Widths are positive. A row with no valid sample gives zeros. See `quantile_pool` for the other arguments.

    >>> gaussian_histogram_pool(jnp.array([[0.0], [100.0]]), jnp.zeros(1), jnp.ones(1)).tolist()
    [[0.5]]
    """
    samples = prepared(x, lengths, mask, axis, segment_ids, num_segments)
    return _histogram(lambda distance: jnp.exp(-jnp.square(distance)), samples, centres, widths)


def _histogram(
    response: Callable[[Array], Array],
    samples: Samples,
    centres: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
    widths: Float[ArrayLike, " M"] | Float[ArrayLike, "K M"],
) -> Float[Array, "*rest M"]:
    x = samples.x
    centres, widths = per_filter("centres", centres, x), per_filter("widths", widths, x)
    if centres.shape != widths.shape:
        raise ValueError(f"centres has {centres.shape[-1]} bins, but widths has {widths.shape[-1]}")
    valid_x = jnp.where(samples.valid[..., None], x, 0)

    @jax.checkpoint  # one bin at a time, and none stored: memory does not grow with M
    def share(bin: tuple[Float[Array, " K"], Float[Array, " K"]]) -> Float[Array, "*groups K"]:
        centre, width = (lax.expand_dims(each, range(x.ndim - 1)) for each in bin)
        shrink = jnp.where(width > 1, 1 / HEADROOM, 1)  # a wide bin may reach further than the largest float
        offset, width = valid_x * shrink - centre * shrink, width * shrink
        # Left in, a huge or infinite sample would make the gradient 0 * inf.
        far = jnp.abs(offset) / _REACH > width
        return samples.mean(jnp.where(far, 0, response(ratio(jnp.where(far, 0, offset), width))))

    return samples.result(jnp.moveaxis(lax.map(share, (centres.T, widths.T)), 0, -1))
