"""Quantile pooling (Abdelwahab and Landwehr): a pure function, and a Flax module over it."""

from typing import TYPE_CHECKING, Any

from qlayers.quantile import quantile_pool

if TYPE_CHECKING:
    from qlayers.layers import QuantileLayer

__all__ = ["QuantileLayer", "quantile_pool"]


def __getattr__(name: str) -> Any:
    # Flax is slow to import, and the pure functions do not need it.
    if name == "QuantileLayer":
        from qlayers.layers import QuantileLayer

        return QuantileLayer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
