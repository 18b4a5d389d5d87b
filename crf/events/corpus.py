"""From recordings to labelled sequences: whose labels count, in which units, at which rate, and in which part."""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crf.events.adaptive import AdaptiveFront, adaptive_signal
from crf.events.coding import coded, known_labels
from crf.events.config import EventsConfig
from crf.events.front import GazeFront, as_signal
from crf.events.intervals import NAMES
from crf.events.tuning import require_ready_shape, start_from_ready
from crf.segmenting.report import Wording
from crf.segmenting.sequences import Signal
from crf.segmenting.splitting import FEWEST_SEQUENCES, PIECES, Parts, seeded_parts
from crf.segmenting.task import Corpus
from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import note, warn
from qlayers.files.splits import read_splits
from qlayers.files.tables import TableLike, place_of
from qlayers.gaze.channels import in_degrees
from qlayers.gaze.clock import same_rate
from qlayers.gaze.geometry import way_to_degrees
from qlayers.gaze.labels import UNKNOWN
from qlayers.gaze.loading.leaks import without_repeats
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.recording import Dataset, Recording

_HIGHEST_RATE = 500.0
_TRACE_SECONDS = 4


def gaze_corpus(
    dataset: Dataset, splits: Path | pd.DataFrame | None, config: EventsConfig, intervals: TableLike | None = None
) -> Corpus:
    if config.tuning.from_ready:
        require_ready_shape(config)
    dataset, coder = coded(dataset, config.labels.coder, intervals)
    file = None if splits is None else read_splits(splits, prefer="fold", also=("start", "end"))
    groups = {"train": dataset.recordings} if file is None else named_parts(dataset, file)[0]
    groups = without_repeats(groups, dataset.source)
    if cut := file is None and len(groups["train"]) < FEWEST_SEQUENCES:
        groups = {"train": [piece for each in groups["train"] for piece in _pieces(each)]}
    kept = Overflow().fields_of
    groups = {
        name: [kept(in_degrees(each)) for each in group if len(known_labels(each, coder))]
        for name, group in groups.items()
    }
    recordings = [each for group in groups.values() for each in group]
    if not recordings:
        raise NotTrainableError(
            "no row names a recording with labels. Check its keys against the data.", place_of(splits)
        )

    degrees, rate = _share_units(recordings, dataset.source), _choose_rate(recordings, config.inputs.rate)
    about: dict = {"rate": rate, "in_degrees": degrees, "units": recordings[0].units}
    fit_front: Callable = functools.partial(AdaptiveFront.fit, **about)
    signal_of: Callable = adaptive_signal
    if not config.inputs.adapts:
        fit_front, signal_of = functools.partial(GazeFront.fit, scales=config.inputs.scales, **about), as_signal
    counts = sum(np.bincount(known_labels(each, coder), minlength=len(NAMES)) for each in recordings)
    used = np.flatnonzero(counts)
    note(f"Labelled samples: {', '.join(f'{counts[event]:,} {NAMES[event]}' for event in used)}.")  # type: ignore[index]
    label_of_event = np.full(len(NAMES) + 1, UNKNOWN, np.int8)  # the last is for UNKNOWN itself
    label_of_event[used] = range(len(used))

    def signal(recording: Recording) -> Signal:
        return kept(signal_of(recording, rate, label_of_event[recording.events[coder]]))

    parts: Parts = {name: list(map(signal, group)) for name, group in groups.items()}
    if file is None:
        parts = seeded_parts(parts["train"], config.split, config.seed, cut=cut)
    return Corpus(
        parts,
        bool(config.split.folds) if file is None else file.column == "fold",
        tuple(NAMES[event] for event in used),
        fit_front,
        Wording(
            "Gaze events", "s", "xy", "degrees" if degrees else "the tracker's units", round(_TRACE_SECONDS * rate)
        ),
        lambda segments: segments.drop(columns=["start", "end"]).rename(columns={"label": "trial_type"}),
        start_from_ready if config.tuning.from_ready else None,
    )


def _pieces(recording: Recording) -> list[Recording]:
    edges = np.linspace(recording.start, recording.end, PIECES + 1)
    return [recording.cut(start, end) for start, end in itertools.pairwise(edges)]


def _share_units(recordings: Sequence[Recording], source: Path | None) -> bool:
    """Whether the positions are in degrees."""
    others = [each for each in recordings if not each.in_degrees]
    if len(units := sorted({each.units for each in recordings})) > 1:
        raise NotTrainableError(
            f"the recordings are in {' and '.join(units)}, and the screen's geometry is unknown for "
            f"{some_of(each.path for each in others)}. {way_to_degrees(others[0])}",
            source,
        )
    if others:
        warn(
            "the screen's geometry is unknown, so the model suits this tracker's own units alone. "
            + way_to_degrees(others[0])
        )
    return not others


def _choose_rate(recordings: Sequence[Recording], wanted: float) -> float:
    rates = collections.Counter(sorted(each.rate for each in recordings))

    def count_at(rate: float) -> int:
        return sum(count for each, count in rates.items() if same_rate(each, rate))

    rate = wanted or min(max(rates, key=count_at), _HIGHEST_RATE)
    if others := len(recordings) - count_at(rate):
        note(f"The model runs at {rate:g} Hz, so {counted(others, 'recording is', 'recordings are')} resampled.")
    return rate
