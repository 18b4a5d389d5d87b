"""The precision in which a model's convolutions and dense layers are computed."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from qlayers.runs.config import Precision

Model = TypeVar("Model", bound=nnx.Module)


def with_precision(model: Model, precision: Precision) -> Model:
    """Changes no parameter, so a checkpoint opens in either precision.

    Left to itself, a GPU multiplies float32 with 11 significant bits and a TPU with 8. That loses the small steps of
    a position in any layer that carries one, and a discriminant's large weights no longer cancel.
    """
    for _, module in nnx.iter_graph(model):
        if isinstance(module, nnx.Conv) and precision == "bfloat16":
            module.conv_general_dilated = _convolve_in_bfloat16
        elif isinstance(module, nnx.Conv | nnx.Linear):
            module.precision = "highest"
    return model


def _convolve_in_bfloat16(
    x: Float[Array, "B T inputs"], kernel: Float[Array, "taps inputs filters"], *arguments: Any, **options: Any
) -> Float[Array, "B steps filters"]:
    """Flax's own `dtype` would also round the bias, and hand bfloat16 on to normalisation and pooling."""
    outputs = jax.lax.conv_general_dilated(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), *arguments, **options)
    return outputs.astype(x.dtype)
