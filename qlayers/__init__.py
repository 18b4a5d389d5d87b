"""Quantile pooling (Abdelwahab and Landwehr) and its rivals: pure functions, and Flax modules over them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qlayers.global_pooling import average_pool, max_pool
from qlayers.histogram import gaussian_histogram_pool, triangular_histogram_pool
from qlayers.quantile import quantile_pool
from qlayers.wasserstein import wasserstein_distance

if TYPE_CHECKING:
    from qlayers.layers import AverageLayer, GaussianHistogramLayer, MaxLayer, QuantileLayer, TriangularHistogramLayer

__all__ = [
    "AverageLayer",
    "GaussianHistogramLayer",
    "MaxLayer",
    "QuantileLayer",
    "TriangularHistogramLayer",
    "average_pool",
    "gaussian_histogram_pool",
    "max_pool",
    "quantile_pool",
    "triangular_histogram_pool",
    "wasserstein_distance",
]


def __getattr__(name: str) -> Any:
    # Flax is slow to import, and the pure functions do not need it.
    if name in __all__:
        return getattr(import_module("qlayers.layers"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
