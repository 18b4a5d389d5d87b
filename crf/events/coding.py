"""Which labels count as the truth: one coder's from the recordings, or a table of intervals."""

import dataclasses

import numpy as np
from jaxtyping import Int8

from crf.events.intervals import CODER, NAMES, OTHER, with_intervals
from crf.segmenting.sequences import runs_of
from qlayers.files.errors import InputError, NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import left_out, note
from qlayers.files.tables import TableLike
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.labels import TRACKER, UNKNOWN
from qlayers.gaze.recording import Dataset, Recording

_LONGEST_OTHER = 1.0  # seconds between fixations; in a longer gap the coder may not have looked
_PREFERRED_CODERS = ("handlabeller_final", "RA", TRACKER)


def coded(dataset: Dataset, wanted: str, intervals: TableLike | None) -> tuple[Dataset, str]:
    """The recordings that have labels, and the coder under whose name they hold them, as indices into `NAMES`."""
    if intervals is not None and wanted:
        raise InputError("the labels come either from a coder in the data or from a table of intervals. Give one.")
    if intervals is None:
        coder = _choose_coder(dataset, wanted)
    else:
        dataset, coder = with_intervals(dataset, intervals), CODER
    recordings = _labelled(dataset, coder)
    used = {NAMES[label] for each in recordings for label in np.unique(known_labels(each, coder))}
    movements = used if intervals is None else used - {"blink", "noise"}
    if len(movements) == 1 and (intervals is not None or used == {"fixation"}):
        note(f"The only movement that is labelled is {min(movements)}, so what lies between counts as {OTHER}.")
        longest = _LONGEST_OTHER if "fixation" in used else np.inf
        recordings = [dataclasses.replace(e, events={coder: _with_other(e, coder, longest)}) for e in recordings]
    return dataclasses.replace(dataset, recordings=recordings), coder


def known_labels(recording: Recording, coder: str) -> Int8[np.ndarray, " known"]:
    labels = recording.events.get(coder, np.full(len(recording.samples), UNKNOWN, np.int8))
    return labels[(labels != UNKNOWN) & np.isfinite(mean_gaze(recording)).all(1)]


def _with_other(recording: Recording, coder: str, longest: float) -> Int8[np.ndarray, " T"]:
    labels, seconds = recording.events[coder].copy(), recording.seconds
    for run in runs_of(labels == UNKNOWN):
        if run.start and run.stop < len(labels) and seconds[run.stop] - seconds[run.start] <= longest:
            labels[run] = NAMES.index(OTHER)
    return labels


def _choose_coder(dataset: Dataset, wanted: str) -> str:
    coders = sorted({coder for each in dataset.recordings for coder in each.events})
    if not coders:
        raise NotTrainableError(
            "no recording has labelled events. Give --labels.intervals or --columns.event, or a tracker's export with "
            "its events. To label gaze without training, use apply_scrf with no --model.",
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


def _labelled(dataset: Dataset, coder: str) -> list[Recording]:
    labelled = {each: bool(len(known_labels(each, coder))) for each in dataset.recordings}
    if not any(labelled.values()):
        raise NotTrainableError(f"every label by {coder} is unknown. Give another --labels.coder.", dataset.source)
    if others := [each.path for each in labelled if not labelled[each]]:
        left_out(f"{counted(len(others), 'recording')} without labels by {coder}: {some_of(others, 2)}")
    return [each for each in labelled if labelled[each]]
