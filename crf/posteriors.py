"""Marginal probabilities, as the gradient of a log-partition function."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from crf.exporting import register_for_export
from crf.potentials import AXES, Potentials, Sizes, given_parts, sizes_of


class Marginals(NamedTuple):
    """How often a segmentation uses each part of the potentials, in expectation. Zero in padding.

    Attributes:
        frame: the probability that frame t has label c.
        boundary: the probability that a segment of label c starts at t.
        duration: the expected number of segments of label c that last d + 1.
        transition: the expected number of times that each transition is made. With `ties`, only if the
            potentials score transitions.
        segment: on request, the probability of the segment of label c that starts at s and lasts d + 1.
        transition_at: on request, the probability of each transition into a segment that starts at s.
    """

    frame: Float[Array, "*batch T C"]
    boundary: Float[Array, "*batch T C"]
    duration: Float[Array, "*batch K C"]
    transition: Float[Array, "*batch C C"] | None = None
    segment: Float[Array, "*batch T K C"] | None = None
    transition_at: Float[Array, "*batch T C C"] | None = None


register_for_export(Marginals)


def expected_use(
    log_partition: Callable[[Potentials], Float[Array, "*rows"]],
    potentials: Potentials,
    rows: tuple[int, ...],
    names: list[str],
    by_state: bool,
) -> dict[str, Array]:
    """The backward pass of `log_partition`, for the named parts of each row's potentials."""
    sizes, parts = sizes_of(potentials), given_parts(potentials)
    zero = jnp.zeros((), sizes.dtype)
    wanted = {name: jnp.broadcast_to(parts.get(name, zero), rows + sizes.shape_of(name)) for name in names}
    use = jax.grad(lambda wanted: log_partition(potentials.replace(**wanted)).sum())(wanted)

    # Every frame has one state. What its total differs from 1 is rounding that the backward pass gathered.
    total = use["frame"].sum(-1)
    total = jnp.where(total == 0, 1, total)
    for name in names:
        by_time = AXES[name][0] == "T"
        if by_time:
            use[name] /= jnp.expand_dims(total, range(total.ndim, use[name].ndim))
        if not by_state and potentials.modes is not None:
            use[name] = _sum_modes(use[name], AXES[name].count("C"), sizes)
        if by_time:
            use[name] -= jax.lax.stop_gradient(jnp.maximum(use[name] - 1, 0))
    return use


def _sum_modes(use: Float[Array, "*by_state C"], state_axes: int, sizes: Sizes) -> Float[Array, "*by_label L"]:
    for axis in range(-state_axes, 0):
        summed = jax.ops.segment_sum(jnp.moveaxis(use, axis, 0), sizes.label_of_state, sizes.labels)
        use = jnp.moveaxis(summed, 0, axis)
    return use
