"""From recordings to labelled sequences: whose labels count, in which units, at which rate, and in which part."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crf.events.config import EventsConfig
from crf.events.front import GazeFront, as_signal
from crf.segmenting.report import Wording
from crf.segmenting.sequences import Signal
from crf.segmenting.splitting import FEWEST_SEQUENCES, PIECES, Parts, seeded_parts
from crf.segmenting.task import Corpus
from qlayers.files.errors import InputError, NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import left_out, note, warn
from qlayers.files.splits import read_splits
from qlayers.files.tables import place_of
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.clock import same_rate
from qlayers.gaze.geometry import way_to_degrees
from qlayers.gaze.labels import EVENTS, TRACKER, UNKNOWN
from qlayers.gaze.loading.leaks import without_repeats
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.recording import Dataset, Recording

_PREFERRED_CODERS = ("handlabeller_final", "RA", TRACKER)
_HIGHEST_RATE = 500.0
_TRACE_SECONDS = 4


def gaze_corpus(dataset: Dataset, splits: Path | pd.DataFrame | None, config: EventsConfig) -> Corpus:
    coder = _choose_coder(dataset, config.labels.coder)
    dataset = dataclasses.replace(dataset, recordings=_labelled(dataset, coder))
    file = None if splits is None else read_splits(splits, prefer="fold", also=("start", "end"))
    groups = {"train": dataset.recordings} if file is None else named_parts(dataset, file)[0]
    groups = without_repeats(groups, dataset.source)
    if cut := file is None and len(groups["train"]) < FEWEST_SEQUENCES:
        groups = {"train": [piece for each in groups["train"] for piece in _pieces(each)]}
    kept = Overflow().fields_of
    groups = {
        name: [kept(in_degrees(each)) for each in group if len(_known(each, coder))] for name, group in groups.items()
    }
    recordings = [each for group in groups.values() for each in group]
    if not recordings:
        raise NotTrainableError(
            "no row names a recording with labels. Check its keys against the data.", place_of(splits)
        )

    degrees, rate = _share_units(recordings, dataset.source), _choose_rate(recordings, config.inputs.rate)
    counts = sum(np.bincount(_known(each, coder), minlength=len(EVENTS)) for each in recordings)
    used = np.flatnonzero(counts)
    note(f"Labelled samples: {', '.join(f'{counts[event]:,} {EVENTS[event]}' for event in used)}.")  # type: ignore[index]
    label_of_event = np.full(len(EVENTS) + 1, UNKNOWN, np.int8)  # the last is for UNKNOWN itself
    label_of_event[used] = range(len(used))

    def signal(recording: Recording) -> Signal:
        return kept(as_signal(recording, rate, label_of_event[recording.events[coder]]))

    parts: Parts = {name: list(map(signal, group)) for name, group in groups.items()}
    if file is None:
        parts = seeded_parts(parts["train"], config.split, config.seed, cut=cut)
    return Corpus(
        parts,
        bool(config.split.folds) if file is None else file.column == "fold",
        tuple(EVENTS[event] for event in used),
        functools.partial(
            GazeFront.fit, rate=rate, scales=config.inputs.scales, in_degrees=degrees, units=recordings[0].units
        ),
        Wording(
            "Gaze events", "s", "xy", "degrees" if degrees else "the tracker's units", round(_TRACE_SECONDS * rate)
        ),
        lambda segments: segments.drop(columns=["start", "end"]).rename(columns={"label": "trial_type"}),
    )


def _choose_coder(dataset: Dataset, wanted: str) -> str:
    coders = sorted({coder for each in dataset.recordings for coder in each.events})
    if not coders:
        raise NotTrainableError(
            "no recording has labelled events. Give GazeCom, Lund or a tracker's export with its events, or leave "
            "out --data to train on simulated gaze.",
            dataset.source,
        )
    if not wanted:
        coder = next((each for each in _PREFERRED_CODERS if each in coders), coders[0])
    elif named := [
        each for each in coders if wanted.casefold() in (each.casefold(), each.removeprefix("handlabeller").strip("_"))
    ]:
        coder = named[0]
    else:
        raise InputError(f"the data has no labels by {wanted}. Choose from: {', '.join(coders)}.", "--labels.coder")
    others = [each for each in coders if each != coder]
    note(f"Labels: {coder}" + only_if(others, f" (--labels.coder can also be {', '.join(others)})") + ".")
    return coder


def _known(recording: Recording, coder: str) -> np.ndarray:
    labels = recording.events.get(coder, np.full(len(recording.samples), UNKNOWN))
    return labels[(labels != UNKNOWN) & np.isfinite(mean_gaze(recording)).all(1)]


def _labelled(dataset: Dataset, coder: str) -> list[Recording]:
    labelled = {each: bool(len(_known(each, coder))) for each in dataset.recordings}
    if not any(labelled.values()):
        raise NotTrainableError(f"every label by {coder} is unknown. Give another --labels.coder.", dataset.source)
    if others := [each.path for each in labelled if not labelled[each]]:
        left_out(f"{counted(len(others), 'recording')} without labels by {coder}: {some_of(others, 2)}")
    return [each for each in labelled if labelled[each]]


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
