"""How a stored model knows the gaze that it was trained on."""

import hashlib

import numpy as np

from qlayers.gaze.recording import Recording

_SAMPLES = 50


def opening_of(recording: Recording) -> str:
    """A hash of the first gaze, which a trial keeps when it is taken out of its file or table.

    Where that is too plain to tell recordings apart, all the samples count.
    """
    first = recording.samples[np.isfinite(recording.samples).any(1)][:_SAMPLES]
    first = np.nan_to_num(first)
    if len(np.unique(first, axis=0)) < _SAMPLES // 2:
        return recording.digest[:32]
    return hashlib.sha256(first.tobytes()).hexdigest()[:32]
