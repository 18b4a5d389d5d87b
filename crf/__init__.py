"""Exact inference in semi-Markov conditional random fields: pure functions, and Flax modules over them."""

from typing import TYPE_CHECKING, Any

from crf.alignment import align, sequence_log_prob
from crf.constraints import (
    allow_long_segments,
    forbid_transitions,
    limit_durations,
    pin_boundaries,
    pin_labels,
)
from crf.features import pool_segments, segment_features
from crf.inference import entropy, k_best, log_partition, log_prob, marginals, sample, viterbi
from crf.paths import Path, to_segments
from crf.posteriors import Marginals
from crf.potentials import Potentials
from crf.ties import Ties

if TYPE_CHECKING:
    from crf.layers import SemiMarkovCRF, SemiMarkovHead

__all__ = [
    "Marginals",
    "Path",
    "Potentials",
    "SemiMarkovCRF",
    "SemiMarkovHead",
    "Ties",
    "align",
    "allow_long_segments",
    "entropy",
    "forbid_transitions",
    "k_best",
    "limit_durations",
    "log_partition",
    "log_prob",
    "marginals",
    "pin_boundaries",
    "pin_labels",
    "pool_segments",
    "sample",
    "segment_features",
    "sequence_log_prob",
    "to_segments",
    "viterbi",
]


def __getattr__(name: str) -> Any:
    # What is public and not yet imported is a Flax module. Flax is slow to import, so it waits until now.
    if name in __all__:
        from crf import layers

        return getattr(layers, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
