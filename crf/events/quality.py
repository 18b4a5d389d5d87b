"""How good a recording is, and why its events may not be trusted."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from crf.events.detector import Found
from qlayers.files.errors import counted, some_of
from qlayers.files.messages import warn
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.recording import Recording

_MOST_LOSS = 0.25
_MOST_NOISE = 1.0  # degrees, as the root mean square of the steps
_RATES = (29.0, 2020.0)
_SHORTEST_USUAL_FIXATION = 0.08  # seconds, at the median
_FEWEST_FIXATIONS = 5  # to judge by


@dataclasses.dataclass(frozen=True)
class Quality:
    """
    Attributes:
        rate: samples a second by the file's own times, between its gaps.
        loss: the share of the recording's time without gaze, in missing samples or in rows that are absent.
        precision: the root mean square of the steps from sample to sample, in the median fixation.
        units: of the precision.
        doubts: why its events are not to be trusted.
    """

    rate: float
    loss: float
    precision: float
    units: str
    doubts: list[str]

    @classmethod
    def of(cls, found: Found, names: Sequence[str]) -> Self:
        recording, labelling = in_degrees(found.recording), found.labelling
        position, steps = mean_gaze(recording).astype(float), np.diff(recording.seconds)
        unbroken = steps < 1.5 / recording.rate
        # Late rows are made up for by early ones, so only a real pause counts against the rate.
        running = steps[steps < max(0.05, 2.5 / recording.rate)]
        rate = len(running) / running.sum() if running.sum() else recording.rate
        loss = max(0.0, 1 - np.isfinite(position).all(1).sum() / ((recording.end - recording.start) * recording.rate))
        fixates = labelling.labels == (names.index("fixation") if "fixation" in names else len(names))
        within = fixates[1:] & ~labelling.starts[1:] & unbroken
        squares = pd.Series((np.diff(position, axis=0)[within] ** 2).sum(1))
        precision = squares.groupby(np.cumsum(labelling.starts)[1:][within]).mean().dropna().median() ** 0.5
        events = labelling.segments(found.signal, names)
        durations = events["duration"][events["label"] == "fixation"]
        noise = precision * (1 if recording.in_degrees else found.degrees)
        is_broken_up = len(durations) >= _FEWEST_FIXATIONS and durations.median() < _SHORTEST_USUAL_FIXATION
        faults = {
            f"over {_MOST_LOSS:.0%} of it is lost": loss > _MOST_LOSS,
            f"its noise is over {_MOST_NOISE:g}°": noise > _MOST_NOISE,
            "its rate is not between 30 and 2000 Hz": not _RATES[0] <= recording.rate <= _RATES[1],
            f"most of its fixations are under {1e3 * _SHORTEST_USUAL_FIXATION:g} ms": is_broken_up,
        }
        return cls(rate, loss, precision, recording.units, [*found.doubts, *(each for each in faults if faults[each])])


def warn_of_doubts(found: Sequence[Found], qualities: Sequence[Quality]) -> None:
    paths = defaultdict(list)
    for each, quality in zip(found, qualities, strict=True):
        for doubt in quality.doubts:
            paths[doubt].append(each.recording.path)
    for doubt, own in paths.items():
        warn(f"events may be unreliable in {counted(len(own), 'recording')} ({some_of(own)}): {doubt}.")


def warn_of_copies(recordings: Sequence[Recording]) -> None:
    """A file that was exported or copied twice would count its person twice."""
    firsts: dict[str, Recording] = {}
    pairs = [(firsts.setdefault(each.digest, each).path, each.path) for each in recordings]
    if copies := [f"{first} and {path}" for first, path in pairs if first != path]:
        warn(f"the same gaze is in two files, and counts twice: {some_of(copies)}. Remove the copies.")
