"""Storage, for the state of training and for finished models."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx

from qlayers.files.errors import InputError

Arrays = TypeVar("Arrays")


def _by_name(tree: Any) -> dict[str, jax.Array]:
    """Arrays under plain names, so that what is stored does not depend on Flax's or Optax's classes."""
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf for path, leaf in leaves
    }


def _like(tree: Any, arrays: dict[str, jax.Array]) -> Any:
    # Restored arrays are tied to a device, and would compile every step once more.
    leaves = [jax.numpy.asarray(jax.device_get(arrays[name])) for name in _by_name(tree)]
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


@contextlib.contextmanager
def _if_damaged(folder: Path, cure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax raises a bare Exception for an array that it cannot read
        raise InputError(f"the stored weights are missing or damaged. {cure}", folder) from error


class Checkpoints:
    """The two latest states of one training. A save is whole when `save` returns."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._folder = folder
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)  # Orbax wants absolute paths

    def save(self, step: int, state: Any, progress: dict[str, Any]) -> None:
        items = ocp.args.Composite(state=ocp.args.StandardSave(_by_name(state)), progress=ocp.args.JsonSave(progress))
        self._manager.save(step, args=items)

    def restore(self, like: Any) -> tuple[int, Any, dict[str, Any]] | None:
        """The latest step with its state, on the devices of `like`, or None if nothing was saved."""
        if (step := self._manager.latest_step()) is None:
            return None
        items = ocp.args.Composite(state=ocp.args.StandardRestore(_by_name(like)), progress=ocp.args.JsonRestore())
        with _if_damaged(self._folder / str(step), "Delete this folder to resume from an earlier step."):
            restored = self._manager.restore(step, args=items)
            return step, _like(like, restored["state"]), restored["progress"]

    def close(self) -> None:
        self._manager.close()


def save_model(folder: Path, model: nnx.Module) -> None:
    with ocp.StandardCheckpointer() as checkpointer:  # leaving waits for the save
        checkpointer.save(folder.resolve(), _by_name(nnx.state(model)), force=True)


def save_arrays(folder: Path, arrays: Any) -> None:
    """Stores a dataclass of NumPy arrays, whose shapes need not be known to open it."""
    folder.mkdir(exist_ok=True)
    np.savez_compressed(folder / "arrays.npz", **vars(arrays))


def restore_arrays(folder: Path, kind: type[Arrays]) -> Arrays:
    with _if_damaged(folder, "Copy the whole run folder again."), np.load(folder / "arrays.npz") as arrays:
        return kind(**arrays)


def restore_model(folder: Path, model: nnx.Module) -> None:
    state = nnx.state(model)
    with _if_damaged(folder, "Copy the whole run folder again."), ocp.StandardCheckpointer() as checkpointer:
        nnx.update(model, _like(state, checkpointer.restore(folder.resolve(), _by_name(state))))
