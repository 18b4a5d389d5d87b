"""How the eyes move, as channels that need no screen geometry.

Position and pupil size themselves are left out: they follow what a video shows, and how bright it is.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qlayers.gaze.channels import column
from qlayers.gaze.names import eyes_among
from qlayers.gaze.recording import Recording

_Signal = Float[np.ndarray, " T"]


class Motion(NamedTuple):
    """
    Attributes:
        heavy_tailed: changes over time and the offset between the eyes, in which saccades would drown all else.
        plain: the ratio of the pupils, and where each eye is lost.
    """

    heavy_tailed: dict[str, _Signal]
    plain: dict[str, _Signal]


def lags_at(rate: float) -> tuple[int, int, int]:
    """In samples, from the tracker's noise to a whole saccade."""
    longest = max(4, round(rate / 30))
    return 1, round(math.sqrt(longest)), longest


def motion(recording: Recording) -> Motion:
    """Which channels there are depends only on the names of the recording's, so every recording gives the same."""
    eyes = eyes_among(recording.channels)
    gaze = {f"{eye}{axis}": column(recording, f"{eye}{axis}") for eye in eyes for axis in "xy"}
    pupils = {name: _log(column(recording, name)) for name in recording.channels if name.endswith("pupil")}
    both = {"left_", "right_"} <= set(eyes)
    offsets = {f"offset_{axis}": gaze[f"left_{axis}"] - gaze[f"right_{axis}"] for axis in "xy" if both}

    changes: dict[str, _Signal] = {}
    for lag in lags_at(recording.rate):
        changes |= {f"{name}_change{lag}": _change(each, lag) for name, each in (gaze | pupils | offsets).items()}
        changes |= {f"{eye}speed{lag}": np.hypot(*(changes[f"{eye}{a}_change{lag}"] for a in "xy")) for eye in eyes}

    ratio = {"pupil_ratio": np.subtract(*pupils.values())} if len(pupils) == 2 else {}
    lost = {f"{eye}lost": np.isnan(gaze[f"{eye}x"]).astype(np.float32) for eye in eyes}
    return Motion(changes | offsets, ratio | lost)


def _change(signal: _Signal, lag: int) -> _Signal:
    change = np.full_like(signal, np.nan)
    change[lag:] = signal[lag:] - signal[:-lag]
    return change


def _log(pupil: _Signal) -> _Signal:
    return np.log(np.where(pupil > 0, pupil, np.nan))
