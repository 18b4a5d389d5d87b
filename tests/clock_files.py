"""Tables of gaze on a given clock. Each row's x is its number, so a sample that is dropped, repeated or moved shows."""

import numpy as np
import pandas as pd

from qlayers import gaze
from qlayers.files.messages import noting

ROWS = np.arange(1000)
INVISIBLE = np.cumsum(np.resize([8, 4, 4, 4], 1000)) / 1e3


def read(seconds, x=None, columns=(), **more):
    """The recordings of a file, which its DataFrame must give too, and all that was said of it."""
    frame = pd.DataFrame({"time": seconds, "x": np.arange(len(seconds)) if x is None else x, "y": 1.0} | more)
    frame.to_csv("a.csv", index=False)
    options = {"columns": {"time_unit": "s", **dict(columns)}}
    with noting(quiet=True) as said:
        recordings = gaze.read("a.csv", settings=options)
    with noting(quiet=True) as also:
        in_memory = gaze.read(frame, settings=options)
    assert [(each.digest, each.rate) for each in in_memory] == [(each.digest, each.rate) for each in recordings]
    assert [each.replace("DataFrame", "a.csv") for each in also] == list(said)
    return recordings, " ".join(said)
