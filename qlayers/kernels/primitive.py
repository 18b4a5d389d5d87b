"""The JAX primitive behind every kernel. Where a kernel cannot serve, it is the XLA function that it stands in for.

That is so in an export, on another platform, and for a derivative that no kernel computes. The kernel takes any
leading batch axes, so `vmap` adds one, and devices divide them.
"""

import dataclasses
import functools
import itertools
import string
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from qlayers.kernels.library import target_of


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A handler in C++.

    Attributes:
        reference: the same in plain XLA, for one row.
        results: the shapes and types of one row's.
        attributes: lists of integers for the handler.
        transposed: for a kernel that is linear in its first operand, gives the one that takes a cotangent there.
    """

    source: Path
    handler: str
    reference: Callable[..., Sequence[Array]] = dataclasses.field(repr=False)
    results: Sequence[jax.ShapeDtypeStruct] = dataclasses.field(repr=False)
    attributes: Mapping[str, Sequence[int]] = dataclasses.field(default_factory=dict)
    transposed: Callable[[], "Kernel"] | None = dataclasses.field(default=None, repr=False)
    path: ClassVar[str] = "native"
    platforms: ClassVar[tuple[str, ...]] = ("cpu",)

    def __call__(self, *operands: Array, batch_axes: int) -> list[Array]:
        """All operands have the same batch axes."""
        return kernel_p.bind(*_varying_alike(_sharded_alike(operands, batch_axes)), kernel=self, batch_axes=batch_axes)

    def in_xla(self, batch_axes: int) -> Callable[..., Sequence[Array]]:
        return functools.reduce(lambda function, _: jax.vmap(function), range(batch_axes), self.reference)

    def lowering(self, context: Any, platform: str, batch_axes: int) -> Callable[..., Any]:
        divisible = {
            "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(batch_axes)}),
            "sdy.sharding_rule": _sharding_rule(context.avals_in, context.avals_out, batch_axes),
        }
        rule = jax.ffi.ffi_lowering(target_of(self.source, self.handler), extra_attributes=divisible)
        return functools.partial(rule, **{name: np.array(each, np.int32) for name, each in self.attributes.items()})


def _sharded_alike(operands: Sequence[Array], batch_axes: int) -> Sequence[Array]:
    """With explicit sharding, all operands are divided by rows alone, as the one whose rows are divided most."""
    shardings = [jax.typeof(operand).sharding for operand in operands]
    if not any(any(sharding.spec) for sharding in shardings):
        return operands
    like = max(shardings, key=lambda sharding: (sum(map(bool, sharding.spec[:batch_axes])), any(sharding.spec)))
    with jax.sharding.use_abstract_mesh(like.mesh):
        return jax.sharding.reshard(list(operands), like.update(spec=jax.P(*like.spec[:batch_axes])))


def _varying_alike(operands: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, a primitive's operands must differ between the same devices."""
    varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    missing = [tuple(frozenset().union(*varying) - own) for own in varying]
    return [lax.pcast(each, axes, to="varying") if axes else each for each, axes in zip(operands, missing, strict=True)]


def _sharding_rule(operands: Sequence[Any], results: Sequence[Any], batch_axes: int) -> Any:
    """Tells Shardy that all arrays share their batch axes, and that no other axis may be divided."""
    names = itertools.chain(string.ascii_lowercase[8:], (f"z_{number}" for number in itertools.count(1)))
    batch = {next(names): size for size in operands[0].shape[:batch_axes]}
    whole: dict[str, int] = {}

    def axes(array: Any) -> str:
        own = {next(names): size for size in array.shape[batch_axes:]}
        whole.update(own)
        return f"[{', '.join(batch | own)}]"

    mapping = "->".join(f"({', '.join(map(axes, arrays))})" for arrays in (operands, results))
    sizes = ", ".join(f"{name}={size}" for name, size in (batch | whole).items())
    replicated = ", ".join(whole)
    return mlir.ir.Attribute.parse(
        f"#sdy.op_sharding_rule<{mapping} {{{sizes}}} need_replication={{{replicated}}}, custom>"
    )


kernel_p = Primitive("qlayers_kernel")
kernel_p.multiple_results = True


@kernel_p.def_impl
def _run(*operands: Array, **settings: Any) -> list[Array]:
    with jax.disable_jit(False):
        return jax.jit(functools.partial(kernel_p.bind, **settings))(*operands)


@kernel_p.def_abstract_eval
def _result_types(*operands: Any, kernel: Kernel, batch_axes: int) -> list[Any]:
    like = min(operands, key=lambda operand: operand.sharding.mesh.empty)  # a constant may know of no mesh

    def typed(result: jax.ShapeDtypeStruct) -> Any:
        sharding = like.sharding.update(spec=jax.P(*like.sharding.spec[:batch_axes], *[None] * result.ndim))
        shape = like.shape[:batch_axes] + result.shape
        return like.update(shape=shape, dtype=result.dtype, weak_type=False, sharding=sharding)

    return [typed(result) for result in kernel.results]


def _lower(context: Any, *operands: Any, kernel: Kernel, batch_axes: int) -> Any:
    """An export must run without this package."""
    module = context.module_context
    platform, *others = context.platforms or module.platforms
    if module.lowering_parameters.for_export or others or platform not in kernel.platforms:
        return mlir.lower_fun(kernel.in_xla(batch_axes), multiple_results=True)(context, *operands)
    return kernel.lowering(context, platform, batch_axes)(context, *operands)


def _batch(
    mapped: Any, operands: Sequence[Array], axes: Sequence[int | None], *, kernel: Kernel, batch_axes: int
) -> tuple:
    if all(axis is None for axis in axes):
        return kernel(*operands, batch_axes=batch_axes), [None] * len(kernel.results)
    in_front = [
        batching.bdim_at_front(operand, axis, mapped.size, mesh_axis=mapped.explicit_mesh_axis)
        for operand, axis in zip(operands, axes, strict=True)
    ]
    return kernel(*in_front, batch_axes=batch_axes + 1), [0] * len(kernel.results)


def _jvp(operands: Sequence[Array], tangents: Sequence[Any], *, kernel: Kernel, batch_axes: int) -> tuple:
    if kernel.transposed is not None:
        linear = functools.partial(kernel, batch_axes=batch_axes)
        return linear(*operands), linear(ad.instantiate_zeros(tangents[0]), *operands[1:])
    moving = {index: tangent for index, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)}

    def reference(moved: dict[int, Array]) -> list[Array]:
        return list(kernel.in_xla(batch_axes)(*(moved.get(index, each) for index, each in enumerate(operands))))

    results, slopes = jax.jvp(reference, ({index: operands[index] for index in moving},), (moving,))
    return results, [
        ad.Zero(jax.typeof(result).to_tangent_aval()) if slope.dtype == jax.float0 else slope
        for result, slope in zip(results, slopes, strict=True)
    ]


def _transpose(cotangents: Sequence[Any], _: Any, *fixed: Array, kernel: Kernel, batch_axes: int) -> list[Array | None]:
    assert kernel.transposed is not None
    (cotangent,) = map(ad.instantiate_zeros, cotangents)
    return [*kernel.transposed()(cotangent, *fixed, batch_axes=batch_axes), *[None] * len(fixed)]


mlir.register_lowering(kernel_p, _lower)
batching.fancy_primitive_batchers[kernel_p] = _batch
ad.primitive_jvps[kernel_p] = _jvp
ad.primitive_transposes[kernel_p] = _transpose
