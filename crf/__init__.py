"""Exact inference in semi-Markov conditional random fields: pure functions, and Flax modules over them."""

from typing import TYPE_CHECKING, Any

from crf.inference import log_partition, log_prob, marginals, viterbi
from crf.paths import Path
from crf.posteriors import Marginals
from crf.potentials import Potentials

if TYPE_CHECKING:
    from crf.layers import SemiMarkovCRF

__all__ = [
    "Marginals",
    "Path",
    "Potentials",
    "SemiMarkovCRF",
    "log_partition",
    "log_prob",
    "marginals",
    "viterbi",
]


def __getattr__(name: str) -> Any:
    # What is public and not yet imported is a Flax module. Flax is slow to import, so it waits until now.
    if name in __all__:
        from crf import layers

        return getattr(layers, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
