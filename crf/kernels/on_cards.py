"""Puts the Pallas kernel in the place of the one in C++, with the same operands and results."""

import math
from collections.abc import Callable
from typing import Any

from jax.interpreters import mlir
from jaxtyping import Array

from crf.kernels import pallas
from crf.kernels.native import PARTS
from qlayers.kernels.primitive import Kernel


class PallasKernel(Kernel):
    path = "pallas"
    platforms = ("cuda", "cpu")

    def lowering(self, context: Any, platform: str, batch_axes: int) -> Callable[..., Any]:
        given, wanted = (tuple(PARTS[part] for part in self.attributes[name]) for name in ("given", "wanted"))

        def launch(lengths: Array, *operands: Array) -> list[Array]:
            rows = math.prod(lengths.shape)
            parts = {
                name: each.reshape(rows, *each.shape[batch_axes:]) for name, each in zip(given, operands, strict=True)
            }
            value, offsets, use = pallas.forward_backward(parts, lengths.ravel(), wanted, interpret=platform == "cpu")
            results = value, offsets, *(use[name] for name in wanted)
            return [each.reshape(lengths.shape + each.shape[1:]) for each in results]

        return mlir.lower_fun(launch, multiple_results=True)
