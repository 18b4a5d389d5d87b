from .alignment import align, sequence_log_prob
from .bio import from_bio, to_bio
from .constraints import allow_long_segments, forbid_transitions, limit_durations, pin_boundaries, pin_labels
from .features import pool_segments, segment_features
from .inference import entropy, k_best, log_partition, log_prob, marginals, sample, viterbi
from .layers import SemiMarkovCRF, SemiMarkovHead
from .paths import Segmentation, to_segments
from .posteriors import Marginals
from .potentials import Potentials
from .streaming import viterbi_finish, viterbi_init, viterbi_step
from .ties import Ties

__all__ = [
    "Marginals",
    "Potentials",
    "Segmentation",
    "SemiMarkovCRF",
    "SemiMarkovHead",
    "Ties",
    "align",
    "allow_long_segments",
    "entropy",
    "forbid_transitions",
    "from_bio",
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
    "to_bio",
    "to_segments",
    "viterbi",
    "viterbi_finish",
    "viterbi_init",
    "viterbi_step",
]
