"""Which path a call takes: a kernel, or plain XLA."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, Literal, cast, get_args

import jax
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs

from qlayers.kernels.library import fault, instruction_set
from qlayers.kernels.primitive import kernel_p

Kernels = Literal["auto", "xla", "native", "pallas"]
_VARIABLE = "QLAYERS_KERNELS"
# Part of the key of `jax.jit`, so a change traces again.
_asked = jax.make_user_context(os.environ.get(_VARIABLE, "").strip().lower() or "auto")


@contextlib.contextmanager
def use_kernels(kernels: Kernels) -> Iterator[None]:
    """Forces a path, for this thread and the `with` block. The environment variable QLAYERS_KERNELS does so throughout.

    Args:
        kernels: "auto" takes the C++ kernels where they serve, and "xla" never does. "native" always does, and raises
            `ValueError` if they are not built, on an accelerator, or for float64. "pallas" takes the CRF's GPU kernel
            for the forward and backward pass where that fits, interpreted on a CPU, and is "auto" for the rest.

    >>> import crf
    >>> with use_kernels("xla"):
    ...     kernels_of(crf.viterbi, crf.Potentials(frame=np.zeros((5, 2), np.float32)))
    'xla'
    """
    with _asked(_checked(kernels, "kernels")):
        yield


def kernels_of(function: Callable[..., Any], *arguments: Any, **options: Any) -> str:
    """The path that a call would take: "pallas" or "native" if it runs such a kernel at all, and else "xla".

    The function is traced, and not run. It may be one of ours, its gradient, or a whole network.
    """
    paths = set(_paths_in(jax.make_jaxpr(lambda: function(*arguments, **options))().jaxpr))
    return next((path for path in ("pallas", "native") if path in paths), "xla")


def _paths_in(program: Jaxpr) -> Iterator[str]:
    yield from (equation.params["kernel"].path for equation in program.eqns if equation.primitive is kernel_p)
    for inner in subjaxprs(program):
        yield from _paths_in(inner)


def asked() -> Kernels:
    return _checked(_asked.value, _VARIABLE)


def available() -> tuple[str, ...]:
    """The paths that can run on the default device."""
    on_cpu, on_cuda = _device().platform == "cpu", "cuda" in _device().client.platform_version.lower()
    can = {"xla": True, "native": on_cpu and instruction_set() is not None, "pallas": on_cpu or on_cuda}
    return tuple(path for path, runs in can.items() if runs)


def takes_native(dtype: np.dtype, shape: tuple[Any, ...]) -> bool:
    """For arrays of this type and these sizes."""
    if asked() == "xla" or not has_work(shape):
        return False
    if asked() != "native":
        return dtype == np.float32 and "native" in available()
    if dtype != np.float32:
        raise ValueError(f'"native" kernels were asked for, but they compute in float32, and this call in {dtype}')
    return True


def has_work(shape: tuple[Any, ...]) -> bool:
    """An empty array needs no kernel, and symbolic sizes are for an export, which takes none."""
    return all(not jax.export.is_symbolic_dim(size) and size > 0 for size in shape)


def _checked(kernels: str, name: str) -> Kernels:
    if kernels not in get_args(Kernels):
        raise ValueError(f"{name} is {kernels!r}, but must be one of {', '.join(get_args(Kernels))}")
    if kernels != "auto" and kernels not in available():
        cause = fault() if _device().platform == "cpu" else f"those do not run on the device, {_device().device_kind}"
        raise ValueError(f"{name} is {kernels!r}, but {cause}")
    return cast(Kernels, kernels)


def _device() -> Any:
    default = jax.config.values["jax_default_device"]
    return jax.local_devices(backend=default)[0] if default is None or isinstance(default, str) else default
