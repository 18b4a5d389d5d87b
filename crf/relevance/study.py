"""The paper's Table 1 and its claims, tested by paired differences."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crf.relevance.metrics import Estimate, Scores

# On the challenge's validation set, which is not available.
PAPER_ACCURACY = {
    "3NL": 0.710,
    "3N2ML": 0.715,
    "3NLT": 0.689,
    "6NL": 0.718,
    "9NL": 0.732,
    "9N2ML": 0.708,
    "9NLT": 0.694,
    "HMM": 0.662,
    "vote-3NL-6NL-9NL": 0.721,
    "vote-HMM-6NL-9NL": 0.723,
    "vote-HMM-3NL-6NL": 0.719,
}
_CRFS = ("3NL", "3N2ML", "3NLT", "6NL", "6NLT", "9NL", "9N2ML", "9NLT")
# Each claim, whether it says that the first of a pair is better, and its pairs.
_CLAIMS = (
    ("CRFs beat the HMM", True, [(name, "HMM") for name in _CRFS]),
    ("Visit states help", True, [("6NL", "3NL"), ("9NL", "3NL")]),
    ("Modes do not help", False, [("3N2ML", "3NL"), ("9N2ML", "9NL")]),
    ("Transitions do not help", False, [("3NLT", "3NL"), ("6NLT", "6NL"), ("9NLT", "9NL")]),
    # Beside the member that the paper found best.
    (
        "Votes are no better",
        False,
        [("vote-3NL-6NL-9NL", "9NL"), ("vote-HMM-6NL-9NL", "9NL"), ("vote-HMM-3NL-6NL", "6NL")],
    ),
)


class Finding(NamedTuple):
    claim: str
    comparison: str
    difference: Estimate
    verdict: str


def findings_of(scores: Scores, systems: Mapping[str, Sequence[str]]) -> list[Finding]:
    """Every comparison for which the study ran both sides."""
    findings = []
    for claim, claims_gain, pairs in _CLAIMS:
        for one, other in pairs:
            if one in systems and other in systems:
                gain = scores.difference(one, other)
                verdict = _verdict(gain.low, gain.high) if claims_gain else "contradicted" if gain.low > 0 else "held"
                findings.append(Finding(claim, f"{one} minus {other}", gain, verdict))
    for name, members in systems.items():
        if len(members) > 1 and set(members) <= set(systems) and len(scores.folds) > 1:
            excess = scores.excess_spread(name, members)
            comparison = f"spread of {name}"
            findings.append(Finding("Votes are steadier", comparison, excess, _verdict(-excess.high, -excess.low)))
    return findings


def _verdict(low: float, high: float) -> str:
    return "held" if low > 0 else "contradicted" if high < 0 else "not shown"
