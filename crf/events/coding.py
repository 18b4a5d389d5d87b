"""Which labels count as the truth: one coder's from the recordings, or a table of intervals."""

import dataclasses

import numpy as np
from jaxtyping import Int8

from crf.events.intervals import CODER, with_intervals
from qlayers.files.errors import InputError, NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import left_out, note
from qlayers.files.tables import TableLike
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.labels import EVENTS, TRACKER, UNKNOWN
from qlayers.gaze.recording import Dataset, Recording

OTHER = "other"  # all that is no fixation, to a coder who marked nothing else
NAMES = (*EVENTS, OTHER)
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
    if all((known_labels(each, coder) == EVENTS.index("fixation")).all() for each in recordings):
        note(f"Only fixations are labelled, so what lies between them counts as {OTHER}.")
        recordings = [dataclasses.replace(each, events={coder: _with_other(each.events[coder])}) for each in recordings]
    return dataclasses.replace(dataset, recordings=recordings), coder


def known_labels(recording: Recording, coder: str) -> Int8[np.ndarray, " known"]:
    labels = recording.events.get(coder, np.full(len(recording.samples), UNKNOWN, np.int8))
    return labels[(labels != UNKNOWN) & np.isfinite(mean_gaze(recording)).all(1)]


def _with_other(labels: Int8[np.ndarray, " T"]) -> Int8[np.ndarray, " T"]:
    """Before the first fixation and after the last, the coder may not have looked."""
    marked = labels != UNKNOWN
    between = np.logical_or.accumulate(marked) & np.logical_or.accumulate(marked[::-1])[::-1]
    return np.where(between & ~marked, np.int8(NAMES.index(OTHER)), labels)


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
