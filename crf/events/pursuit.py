"""Adapts the ready detector's belief in pursuit to each recording.

Drift within one fixation can look like a slow pursuit. It is less likely to be one in a recording that shows hardly
any clear pursuit, as on a still picture.
"""

import numpy as np
from jaxtyping import Bool
from scipy.special import expit, logit

from crf.segmenting.rules import Rules
from crf.segmenting.windows import Decoded
from qlayers.gaze.names import EVENTS

_FIXATION, _PURSUIT = EVENTS.index("fixation"), EVENTS.index("pursuit")
_TRAINED_SHARE = 0.12  # of the slow movements that the detector learned from
_CAUTION = 0.6  # in log-odds: real drift looks more like pursuit than simulated drift does
_PRIOR_SECONDS = 3.0  # how much gaze the trained share counts for
_ITERATIONS = 20


def with_own_prior(decoded: Decoded, seen: Bool[np.ndarray, " T"], rate: float, rules: Rules) -> Decoded:
    """Finds the share of pursuit by expectation maximisation. Only doubtful pursuits change, to fixations."""
    if {_FIXATION, _PURSUIT} & set(rules.left_out):
        return decoded
    first = np.flatnonzero(decoded.starts)
    lengths, labels = np.diff(first, append=len(seen)), decoded.labels[first]
    votes = np.add.reduceat(decoded.probabilities * seen[:, None], first) + 1e-9
    evidence = np.log(votes[:, _PURSUIT] / votes[:, _FIXATION]) - logit(_TRAINED_SHARE) - _CAUTION
    seconds = np.add.reduceat(seen, first, dtype=float) * np.isin(labels, (_FIXATION, _PURSUIT)) / rate
    share = _TRAINED_SHARE
    for _ in range(_ITERATIONS):
        pursued = expit(evidence + logit(share)) @ seconds + _PRIOR_SECONDS * _TRAINED_SHARE
        share = min(_TRAINED_SHARE, pursued / (seconds.sum() + _PRIOR_SECONDS))
    drifts = (labels == _PURSUIT) & (evidence + logit(share) < 0) & rules.allow(lengths, votes.shape[1])[:, _FIXATION]
    labels, probabilities = np.repeat(np.where(drifts, _FIXATION, labels), lengths), decoded.probabilities.copy()
    slow = probabilities[:, _FIXATION] + probabilities[:, _PURSUIT]
    weighed = probabilities[:, _PURSUIT] * np.exp(logit(share) - logit(_TRAINED_SHARE) - _CAUTION)
    probabilities[:, _PURSUIT] = slow * weighed / (weighed + probabilities[:, _FIXATION] + 1e-30)
    probabilities[:, _FIXATION] = slow - probabilities[:, _PURSUIT]
    return Decoded.by_runs(labels, probabilities)
