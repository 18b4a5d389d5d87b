"""Reductions over the samples that share a segment id. Nothing here takes memory for segments times samples."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from qlayers.selection import from_keys, to_keys


@functools.partial(jax.tree_util.register_dataclass, data_fields=["ids"], meta_fields=["count"])
@dataclasses.dataclass(frozen=True)
class Segments:
    """Each sample's segment, of `count`. A sample that is in none has the id `count`."""

    ids: Int[Array, "*batch T"]
    count: int

    def sizes(self) -> Int[Array, "*batch S"]:
        return self._reduce(jax.ops.segment_sum, jnp.ones_like(self.ids)[..., None])[..., 0]

    def maximum(self, x: Float[Array, "*batch T K"]) -> Float[Array, "*batch S K"]:
        return self._reduce(jax.ops.segment_max, x)

    def mean(self, x: Float[Array, "*batch T K"]) -> Float[Array, "*batch S K"]:
        """A scatter adds one sample at a time, and drifts over a long segment. A second pass takes that back."""
        sizes = jnp.maximum(self.sizes(), 1)[..., None].astype(x.dtype)
        rough = self._reduce(jax.ops.segment_sum, lax.stop_gradient(x)) / sizes
        rough = jnp.where(jnp.isfinite(rough), rough, 0)
        rest = x - jnp.take_along_axis(rough, self.ids[..., None], -2, mode="fill", fill_value=0)
        return rough + self._reduce(jax.ops.segment_sum, rest) / sizes

    def order_statistics(
        self, x: Float[Array, "*batch T K"], ranks: Int[Array, "*batch S R K"]
    ) -> Float[Array, "*batch S R K"]:
        """As `qlayers.order_statistics` gives for rows, from one sort by segment and value."""
        keys = to_keys(lax.stop_gradient(x), self.ids < self.count).mT
        ids = jnp.broadcast_to(self.ids[..., None, :], keys.shape)
        places = lax.broadcasted_iota(jnp.int32, keys.shape, keys.ndim - 1)
        ordered = _in_order(x.mT, *lax.sort((ids, keys, places), num_keys=2)).mT

        def at(places: Int[Array, "*batch S R K"]) -> Float[Array, "*batch S R K"]:
            return jnp.take_along_axis(ordered, lax.collapse(places, -3, -1), -2, mode="clip").reshape(places.shape)

        sizes = self.sizes()
        first = jnp.broadcast_to((sizes.cumsum(-1) - sizes)[..., None, None], ranks.shape)
        return at(jnp.where(jnp.isnan(at(first[..., :1, :])), first, first + ranks))  # a NaN sorts first

    def _reduce(self, reduction: Callable[..., Array], x: Real[Array, "*batch T K"]) -> Real[Array, "*batch S K"]:
        of_row = functools.partial(reduction, num_segments=self.count + 1)  # a scatter into nothing has no derivative
        return jnp.vectorize(of_row, signature="(t,k),(t)->(s,k)")(x, self.ids)[..., :-1, :]


@jax.custom_jvp
def _in_order(
    x: Float[Array, "*rows T"], ids: Int[Array, "*rows T"], keys: Int[Array, "*rows T"], order: Int[Array, "*rows T"]
) -> Float[Array, "*rows T"]:
    """`x` at `order`, where it has these `ids` and `keys`. The ties within a segment share their derivative."""
    return from_keys(keys, x.dtype)


@_in_order.defjvp
def _in_order_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    x, ids, keys, order = primals
    differs = (ids != jnp.roll(ids, 1, -1)) | (keys != jnp.roll(keys, 1, -1))
    ties = Segments(differs.at[..., 0].set(False).cumsum(-1, dtype=jnp.int32), x.shape[-1])
    sums = ties._reduce(jax.ops.segment_sum, jnp.take_along_axis(tangents[0], order, -1)[..., None])[..., 0]
    shares = sums / jnp.maximum(ties.sizes(), 1).astype(x.dtype)
    return _in_order(*primals), jnp.take_along_axis(shares, ties.ids, -1)
