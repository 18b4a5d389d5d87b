"""From a series in any units, with gaps, to the float32 that the filters read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_LARGEST = 1e30  # leaves float32 room for a filter's sum


class Statistics(NamedTuple):
    mean: Float[np.ndarray, " channels"]
    deviation: Float[np.ndarray, " channels"]


def statistics_of(series: Sequence[Float[np.ndarray, "_ channels"]]) -> Statistics:
    """In units of each channel's largest value, so that no square overflows and a constant has no deviation at all."""
    peak = np.max([np.fmax.reduce(np.abs(each), initial=0) for each in series], 0).astype(float)
    unit = np.where(peak > 0, peak, 1)
    count = np.maximum(sum((~np.isnan(each)).sum(0) for each in series), 1)
    mean = sum(np.nansum(each / unit, 0) for each in series) / count
    deviation = np.sqrt(sum(np.nansum((each / unit - mean) ** 2, 0) for each in series) / count)
    return Statistics(mean * unit, np.where(deviation > 0, deviation, 1) * unit)


def standardised(values: Float[np.ndarray, "T channels"], statistics: Statistics) -> Float[np.ndarray, "T channels"]:
    """Rounds only after the offset has gone, which would otherwise take all of float32's digits."""
    with np.errstate(over="ignore"):
        return np.clip((values - statistics.mean) / statistics.deviation, -_LARGEST, _LARGEST).astype(np.float32)


def bridged(values: Float[np.ndarray, "T channels"]) -> Float[np.ndarray, "T channels"]:
    """Draws a line over each gap, since a filter would take any constant for two jumps. An empty channel is 0."""
    missing, filled = np.isnan(values), values.copy()
    for channel in np.flatnonzero(missing.any(0)):
        gaps, known = np.flatnonzero(missing[:, channel]), np.flatnonzero(~missing[:, channel])
        filled[gaps, channel] = np.interp(gaps, known, values[known, channel]) if known.size else 0
    return filled
