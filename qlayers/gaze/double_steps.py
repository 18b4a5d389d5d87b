"""What the gaze itself says of a clock's double steps, where the times cannot tell losses from rounding."""

import numpy as np
from jaxtyping import Float

from qlayers.gaze.steps import timer_skips, usual_step

MILLISECOND_RATE = 1000.0
_BESIDE, _ACROSS = 4, 9  # rows on each side of a double step that measure its length, and the gaze's direction
_LOG_ODDS = 4  # by which gaze must speak for losses


def skips_are_losses(seconds: Float[np.ndarray, " T"], samples: Float[np.ndarray, "T channels"]) -> bool:
    """Whether the `timer_skips` of a millisecond are samples that a tracker of 1000 Hz has lost.

    The times are those of a slower tracker, rounded. But a saccade goes twice as far in a step that has lost a sample.
    """
    steps = np.diff(seconds)
    if not timer_skips(steps) or abs(usual_step(steps) * MILLISECOND_RATE - 1) > 1e-3:
        return False
    after = np.flatnonzero(np.round(steps * MILLISECOND_RATE) == 2) + 1
    after = after[(after >= _ACROSS) & (after + _ACROSS <= len(samples))]
    offsets = np.arange(_BESIDE)
    centred = offsets - offsets.mean()
    sides = samples[after[:, None] + np.array([offsets - _BESIDE, offsets])[:, None]].astype(float)
    slopes = np.einsum("sdrc,r->dc", sides, centred) / (2 * centred @ centred)
    jumps = sides[1].mean(1) - sides[0].mean(1)  # over _BESIDE steps, or one more
    excess = np.nan_to_num(jumps - (_BESIDE + 0.5) * slopes)
    travel = np.nan_to_num(samples[after + _ACROSS - 1] - samples[after - _ACROSS])
    if not (travel * excess).any():
        return False
    units = np.maximum(np.sqrt(np.square(excess).mean(0)), 1e-12)  # so that pupils and positions can be summed
    votes, expected = ((travel * e / units**2).sum(1) for e in (excess, np.nan_to_num(jumps) / (2 * _BESIDE + 1)))
    sizes = np.hypot(votes, expected)
    weights = 1 / np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.95))  # or a blink would outvote the saccades
    # Losses give votes around `expected`, and rounding around its negative.
    log_odds = 2 * (weights @ votes) * max(weights @ expected, 0) / np.square(weights * votes).sum()
    return bool(log_odds > _LOG_ODDS)
