"""Data parallelism: every device holds all the weights, and some rows of each batch."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding

from qlayers.files.errors import InputError, only_if
from qlayers.kernels.choice import asked, available
from qlayers.kernels.library import fault


@dataclasses.dataclass(frozen=True)
class Devices:
    """Those of all hosts. With a single device there is no `mesh`, and arrays are left as they are.

    The compiler divides up the step as it is written for one device. So a loss that compares rows, batch statistics
    and dropout come out the same, and no loss has to know of filler rows.
    """

    mesh: Mesh | None
    batch_axis: int

    @classmethod
    def available(cls, batch_axis: int) -> Self:
        several = jax.device_count() > 1
        return cls(Mesh(np.array(jax.devices()), ("rows",), (AxisType.Auto,)) if several else None, batch_axis)

    def put_whole(self, tree: Any) -> Any:
        return tree if self.mesh is None else jax.tree.map(lambda leaf: self._put(leaf, by_rows=False), tree)

    def put_batch(self, batch: Any) -> Any:
        """JAX stores only even shares. Other arrays go whole to each device, and `divided` cuts them there."""
        if (mesh := self.mesh) is None:
            return batch
        return jax.tree.map(lambda leaf: self._put(leaf, by_rows=self._rows(leaf) % mesh.size == 0), batch)

    def divided(self, batch: Any) -> Any:
        """Under `jit`, where shares may be uneven."""
        if self.mesh is None:
            return batch
        shardings = jax.tree.map(lambda leaf: self._sharding(by_rows=self._rows(leaf) > 1), batch)
        return jax.lax.with_sharding_constraint(batch, shardings)

    def whole(self, tree: Any) -> Any:
        """Under `jit`."""
        return tree if self.mesh is None else jax.lax.with_sharding_constraint(tree, self._sharding(by_rows=False))

    def local(self, tree: Any) -> Any:
        """A copy of whole arrays that this process can compute with by itself."""
        return tree if self.mesh is None else jax.device_put(jax.device_get(tree))

    def _rows(self, leaf: Any) -> int:
        return np.shape(leaf)[self.batch_axis] if np.ndim(leaf) > self.batch_axis else 1

    def _sharding(self, *, by_rows: bool) -> NamedSharding:
        assert self.mesh is not None
        return NamedSharding(self.mesh, jax.P(*[None] * self.batch_axis, "rows") if by_rows else jax.P())

    def _put(self, leaf: Any, *, by_rows: bool) -> jax.Array:
        array = np.asarray(leaf)
        return jax.make_array_from_callback(array.shape, self._sharding(by_rows=by_rows), lambda index: array[index])


def describe_device() -> str:
    """Each command says this once."""
    try:
        kernels = asked()
    except ValueError as error:
        raise InputError(f"{error}.") from None
    device, count, hosts = jax.local_devices()[0], jax.device_count(), jax.process_count()
    kind = only_if(device.device_kind != device.platform, f" ({device.device_kind})")
    is_slower = device.platform == "cpu" and kernels != "xla" and "native" not in available()
    return (
        f"Device: {device.platform}{kind}"
        + only_if(count > 1, f", {count} of them")
        + only_if(hosts > 1, f" on {hosts} hosts")
        + only_if(kernels != "auto", f", with {kernels} kernels as asked")
        + only_if(is_slower, f". This is the slower path: {fault()}.")
    )
