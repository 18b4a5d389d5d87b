"""The filters' weights, as the recipe `verify` imports them."""

from qlayers.random_filters import sparse_normal

__all__ = ["sparse_normal"]
