"""Storage, for the state of training and for finished models."""

import contextlib
import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from qlayers.files.errors import InputError
from qlayers.files.messages import warn_of_storage
from qlayers.files.writing import replacing
from qlayers.runs import hosts
from qlayers.runs.stopping import signals_held

Arrays = TypeVar("Arrays")
Model = TypeVar("Model", bound=nnx.Module)

UNFINISHED = ".orbax-checkpoint-tmp"  # ends the name of a folder until it is whole
_CHECKSUM, _PROGRESS = "_sha256", "_progress"


class Progress(TypedDict):
    """The evaluations so far, and the sum of the losses since the last. A loss may have a value for each of copies."""

    history: list[dict[str, int | float | list[float]]]
    loss_sum: float | list[float]


class Checkpoints:
    """The two latest good states of one training, in a folder for each step. A save is whole when `save` returns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest_step = 0

    def save(self, step: int, state: Any, progress: Progress) -> None:
        if hosts.is_first():
            encoded = np.frombuffer(json.dumps(progress).encode(), np.uint8)
            _write(self.folder / str(step), _by_name(state) | {_PROGRESS: encoded})
            for entry in self.folder.iterdir():
                name = entry.name.removesuffix(UNFINISHED)
                if name.isdecimal() and entry.name not in (str(step), str(self.latest_step)):
                    shutil.rmtree(entry, ignore_errors=True)
        self.latest_step = step

    def restore(self, like: Any) -> tuple[Any, Progress] | None:
        """The latest state that is whole, or None if nothing was saved."""
        steps = sorted((int(each.name) for each in self.folder.glob("*") if each.name.isdecimal()), reverse=True)
        for step in steps:
            with contextlib.suppress(InputError), _if_damaged(self.folder, ""):
                arrays = _read(self.folder / str(step))
                restored = _like(like, arrays), TypeAdapter(Progress).validate_json(arrays[_PROGRESS].tobytes())
                if step != steps[0]:
                    damaged = self.folder / str(steps[0])
                    warn_of_storage(f"the checkpoint {damaged} is damaged. Going on from step {step}.")
                self.latest_step = step
                return restored
        if steps:
            cure = "Delete this folder to resume from the first step."
            raise InputError(f"every checkpoint here is damaged. {cure}", self.folder)
        return None


def save_model(folder: Path, model: nnx.Module) -> None:
    if hosts.is_first():
        _write(folder, _by_name(nnx.state(model)))
    hosts.copy_from_first(folder)


def restore_model(folder: Path, model: Model | Callable[[], Model]) -> Model:
    """Fills `model`. A function that builds one is only traced, since drawing weights takes seconds to compile."""
    filled: Any = model if isinstance(model, nnx.Module) else jax.eval_shape(model)
    with _if_damaged(folder, "Copy the whole run folder again."):
        nnx.update(filled, _like(nnx.state(filled), _read(folder)))
    return filled


def save_weights(file: Path, model: nnx.Module) -> None:
    """As one file, for a model that comes with the package."""
    with replacing(file, binary=True) as stream:
        np.savez_compressed(stream, **jax.device_get(_by_name(nnx.state(model))))


def restore_weights(file: Path, build: Callable[[], Model]) -> Model:
    model = jax.eval_shape(build)
    with _if_damaged(file, "Install the package again."), np.load(file) as arrays:
        nnx.update(model, _like(nnx.state(model), arrays))
    return model


def save_arrays(folder: Path, arrays: Any) -> None:
    """Stores a dataclass of NumPy arrays, whose shapes need not be known to open it."""
    folder.mkdir(exist_ok=True)
    with replacing(folder / "arrays.npz", binary=True) as file:
        np.savez_compressed(file, **vars(arrays))


def restore_arrays(folder: Path, kind: type[Arrays]) -> Arrays:
    with _if_damaged(folder, "Copy the whole run folder again."), np.load(folder / "arrays.npz") as arrays:
        return kind(**arrays)


def _by_name(tree: Any) -> dict[str, Any]:
    """Arrays under plain names, so that what is stored does not depend on Flax's or Optax's classes."""
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): leaf for path, leaf in leaves
    }


def _like(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    leaves = []
    for name, leaf in _by_name(tree).items():
        array = jax.device_put(arrays[name])
        leaves.append(jax.random.wrap_key_data(array) if _is_key(leaf) else array)
        if leaves[-1].shape != leaf.shape:
            raise ValueError(f"{name} has the shape {leaves[-1].shape}, not {leaf.shape}")
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _write(folder: Path, leaves: dict[str, Any]) -> None:
    """As NumPy arrays, which open on any devices."""
    arrays = {name: np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf) for name, leaf in leaves.items()}
    folder = folder.resolve()  # Orbax wants absolute paths
    unfinished = folder.with_name(folder.name + UNFINISHED)
    shutil.rmtree(unfinished, ignore_errors=True)
    try:
        with signals_held(), _checkpointer() as checkpointer:
            checkpointer.save(folder, arrays | {_CHECKSUM: _checksum(arrays)}, force=True)
    except Exception as error:
        shutil.rmtree(unfinished, ignore_errors=True)
        if (number := _error_number(error)) is None:
            raise
        raise OSError(number, os.strerror(number), str(folder)) from error


def _read(folder: Path) -> dict[str, np.ndarray]:
    with signals_held(), _checkpointer() as checkpointer:
        names = checkpointer.metadata(folder.resolve()).item_metadata.tree
        as_numpy = {name: ocp.RestoreArgs(restore_type=np.ndarray) for name in names}
        arrays = checkpointer.restore(folder.resolve(), restore_args=as_numpy)
    # Orbax does not notice a flipped bit in an array's data.
    if _CHECKSUM in arrays and not np.array_equal(arrays.pop(_CHECKSUM), _checksum(arrays)):
        raise ValueError("the checksum differs")
    return arrays


def _checkpointer() -> ocp.Checkpointer:
    """One that neither saves in the background nor waits for other hosts."""
    alone = ocp.options.MultiprocessingOptions(jax.process_index(), {jax.process_index()})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def _error_number(error: Exception) -> int | None:
    """TensorStore, under Orbax, gives the system's error only as words."""
    if isinstance(error, OSError):
        return error.errno
    named = (getattr(errno, word, None) for word in re.findall(r"\bE[A-Z]+\b", f"{error} {error.__cause__}"))
    return next(filter(None, named), None)


@contextlib.contextmanager
def _if_damaged(folder: Path, cure: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError, jax.errors.JaxRuntimeError):
        raise
    except Exception as error:  # Orbax raises a bare Exception for an array that it cannot read
        raise InputError(f"the stored weights are missing or damaged. {cure}", folder) from error
