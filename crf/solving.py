"""The sum over all paths and the best path, each by a kernel where one serves, and else by the recursion in XLA."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Self

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int

from crf.batching import by_row
from crf.kernels import native
from crf.paths import Segmentation, trace_back
from crf.potentials import AXES, Potentials, given_parts, sizes_of
from crf.recursion import Edges, Total, sweep
from crf.semirings import Best, Sum
from qlayers.kernels.choice import asked, has_work, takes_native
from qlayers.kernels.primitive import Kernel


def summed_paths(potentials: Potentials, lengths: Int[Array, "*rows"], edges: Edges | None = None) -> Total:
    """As `sweep` in `Sum`."""
    (call, operands), lengths = _Call.of(potentials, lengths, edges), lengths.astype(jnp.int32)
    if call.takes_pallas():
        call = dataclasses.replace(call, in_pallas=True)
    elif not call.takes_native():
        return sweep(potentials, lengths, Sum(), edges=edges).total
    value, offsets = _summed(call, lengths, operands)
    return Total(value[..., None], offsets)


def best_path(
    potentials: Potentials, lengths: Int[Array, "*rows"], edges: Edges | None = None
) -> tuple[Segmentation, Int[Array, "*rows T"]]:
    """By state, and with the edge by which each later segment was entered."""
    (call, operands), lengths = _Call.of(potentials, lengths, edges), lengths.astype(jnp.int32)
    if call.takes_native():
        kernel = native.viterbi(call.shapes, call.frames, call.on_operands(_best_in_xla))
        *path, taken = kernel(lengths, *call.for_each_row(operands), batch_axes=lengths.ndim)
    else:
        *path, taken = by_row(functools.partial(_best_in_xla, edges=edges))(potentials, lengths)
    return Segmentation(*path), taken


def _best_in_xla(potentials: Potentials, length: Int[Array, ""], edges: Edges | None) -> list[Array]:
    paths, taken = trace_back(sweep(potentials, length, Best(), edges=edges), length, edges)
    dtypes = (jnp.int32, jnp.bool_, paths.score.dtype, jnp.int32)
    return [field[0].astype(dtype) for field, dtype in zip((*paths, taken), dtypes, strict=True)]


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    """All but the values of a kernel's operands. `shapes` are those of one row."""

    shapes: dict[str, tuple[int, ...]]
    rows: tuple[int, ...]
    frames: int
    dtype: jnp.dtype
    in_pallas: bool = False

    @classmethod
    def of(cls, potentials: Potentials, lengths: Int[Array, "*rows"], edges: Edges | None) -> tuple[Self, list[Array]]:
        sizes, parts = sizes_of(potentials), given_parts(potentials)
        if edges is not None:
            parts |= {
                name: part for name in ("transition", "transition_at") if (part := getattr(edges, name)) is not None
            }
        shapes = {name: part.shape[-len(AXES[name]) :] for name, part in parts.items()}
        if edges is not None:
            parts["sources"], shapes["sources"] = edges.sources.astype(jnp.int32), edges.sources.shape
        return cls(shapes, lengths.shape, sizes.frames, sizes.dtype), list(parts.values())

    @property
    def sizes(self) -> tuple[int, ...]:
        return sum(self.shapes.values(), self.rows)

    def takes_native(self) -> bool:
        return takes_native(self.dtype, self.sizes)

    def takes_pallas(self) -> bool:
        if asked() != "pallas" or self.dtype != jnp.float32 or "sources" in self.shapes or not has_work(self.sizes):
            return False
        from crf.kernels import pallas  # slow to import

        return pallas.why_not(self.shapes) is None

    def for_each_row(self, operands: Sequence[Array]) -> list[Array]:
        """So devices add up the gradient of shared scores once, after the kernel."""
        shapes = self.shapes.values()
        return [jnp.broadcast_to(each, self.rows + shape) for each, shape in zip(operands, shapes, strict=True)]

    def on_operands(self, function: Callable[[Potentials, Array, Edges | None], list[Array]]) -> native.Reference:
        def reference(length: Array, *operands: Array) -> list[Array]:
            parts, edges = dict(zip(self.shapes, operands, strict=True)), None
            if "sources" in parts:
                edges = Edges(parts.pop("sources"), parts.pop("transition", None), parts.pop("transition_at", None))
            return function(Potentials().replace(**parts), length, edges)

        return reference

    def forward_backward(self, wanted: Sequence[str]) -> Kernel:
        @self.on_operands
        def total(potentials: Potentials, length: Array, edges: Edges | None) -> list[Array]:
            value, offsets = sweep(potentials, length, Sum(), edges=edges, rows_outside=max(self.rows, default=1)).total
            return [value[0], offsets]

        def reference(length: Array, *operands: Array) -> list[Array]:
            places = [1 + list(self.shapes).index(name) for name in wanted]
            with_offsets = jax.value_and_grad(lambda *each: tuple(total(*each)), places, has_aux=True)
            results, gradients = with_offsets(length, *operands) if wanted else (total(length, *operands), ())
            return [*results, *gradients]

        kernel = native.forward_backward(self.shapes, wanted, self.frames, reference)
        if not self.in_pallas:
            return kernel
        from crf.kernels.on_cards import PallasKernel

        return PallasKernel(**vars(kernel))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _summed(
    call: _Call, lengths: Int[Array, "*rows"], operands: list[Array]
) -> tuple[Float[Array, "*rows"], Float[Array, "*rows T"]]:
    value, offsets = call.forward_backward(())(lengths, *call.for_each_row(operands), batch_axes=lengths.ndim)
    return value, offsets


@functools.partial(_summed.defjvp, symbolic_zeros=True)
def _summed_jvp(call: _Call, primals: tuple, tangents: tuple) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The slope of log Z along a part is its expected use. That is linear in the tangent, so JAX can transpose it."""
    lengths, operands = primals
    moving = {
        name: tangent
        for name, tangent in zip(call.shapes, tangents[1], strict=True)
        if name in AXES and not isinstance(tangent, SymbolicZero)
    }
    kernel = call.forward_backward(list(moving))
    value, offsets, *uses = kernel(lengths, *call.for_each_row(operands), batch_axes=lengths.ndim)
    slope = jnp.zeros_like(value)
    for use, tangent in zip(uses, moving.values(), strict=True):
        used = jnp.where(use == 0, 0, _like(use, tangent))  # the tangent of padding may be NaN
        slope += (use * used).sum(tuple(range(lengths.ndim, use.ndim)))
    return (value, offsets), (slope, jnp.zeros_like(offsets))


def _like(use: Float[Array, "*shape"], tangent: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """Broadcast, and on the same mesh: JAX cannot transpose a `where` over an array that knows of none."""
    return jnp.broadcast_to(tangent, use.shape) + jnp.zeros_like(use)
