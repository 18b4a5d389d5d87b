"""Scores a model against a user's own labels, without training."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crf.events.coding import coded
from crf.events.detector import Detector, EventsRun, Found
from crf.events.intervals import NAMES, OTHER
from crf.events.quality import Quality, warn_of_doubts
from crf.events.rules import EventRules
from crf.segmenting.metrics import Agreement
from crf.segmenting.sequences import UNKNOWN, Signal, runs_of
from qlayers.files.messages import warn
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import TableLike, given_table
from qlayers.gaze.channels import mean_gaze
from qlayers.gaze.loading.given import Data, given_sources, read_given
from qlayers.gaze.names import EVENTS
from qlayers.gaze.settings import revised
from qlayers.runs.results import refuse_to_replace, write_result

COLUMNS = (
    *("trial_type", "kappa", "f1", "event_f1", "samples", "true_events", "predicted_events"),
    *("onset_error", "offset_error"),
)
_NONE = len(NAMES)  # a sample that the model put in no event
_WORTH_SAYING = 0.01  # of the samples


def score(
    data: Data,
    *,
    run: EventsRun | None = None,
    intervals: TableLike | None = None,
    coder: str = "",
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    leave_out: str | Iterable[str] = (),
    shortest: str | Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """How well a model agrees with your labels, over the samples that have both gaze and a label.

    Args:
        data: recordings, as for `apply`, whose other arguments this shares.
        run: a run folder, or what `train` or `load` returned. The default is the ready detector.
        intervals: a table of labelled events, with `onset`, `duration`, `trial_type` and `path`.
        coder: without `intervals`, whose labels in the recordings count.

    Returns:
        A row for each of your labels: Cohen's `kappa` and `f1` by sample, `event_f1`, counts, and the mean absolute
        `onset_error` and `offset_error` of matched events in seconds.
    """
    detector, sources = Detector.of(run), given_sources(data)
    rules, names = EventRules.of(detector.model, leave_out, shortest), detector.model.names
    intervals = None if intervals is None else given_table(intervals, "--labels.intervals")
    dataset = read_given(sources, revised(detector.reading, config, settings), even=False, cached=True)
    if (target := path_if_given(out, "--out")) is not None:
        inputs = [*sources, intervals, *(dataset.locate(each.path) for each in dataset.recordings)]
        refuse_to_replace(target, COLUMNS, inputs=inputs, run=detector.folder, overwrite=overwrite)
    dataset, coder = coded(dataset, coder, intervals)
    found = detector.find(dataset.recordings, rules)
    warn_of_doubts(found, [Quality.of(each, names) for each in found])

    signals, predictions = zip(*(piece for each in found for piece in _coded_pieces(each, coder)), strict=True)
    used = {NAMES[label] for signal in signals for label in np.unique(signal.truth[signal.scored])}
    meant = [OTHER if OTHER in used and name not in used else name for name in names]
    lookup = np.array([*map(NAMES.index, meant), NAMES.index(OTHER) if OTHER in used else _NONE])  # last: UNKNOWN
    agreement = Agreement.of(signals, [lookup[each] for each in predictions], _NONE + 1)
    _warn_of_unused(agreement.confusion.sum(0))
    return write_result(target, _table(agreement.scores([*NAMES, "none"])), simulated=detector.simulated)


def _coded_pieces(found: Found, coder: str) -> Iterator[tuple[Signal, np.ndarray]]:
    """Each labelled stretch with the model's labels, so that no event is joined across time that was not coded."""
    signal, truth = found.signal, found.recording.events[coder]
    by_row = (signal.frames, signal.onsets, signal.offsets, np.isfinite(mean_gaze(found.recording)).all(1), truth)
    for rows in runs_of(truth != UNKNOWN):
        yield Signal(signal.keys, signal.values, *(each[rows] for each in by_row)), found.labelling.labels[rows]


def _warn_of_unused(counts: np.ndarray) -> None:
    for label, name in enumerate(EVENTS):
        if not counts[label].any() and (share := counts[:, label].sum() / counts.sum()) > _WORTH_SAYING:
            cure = f"--leave-out {name} makes it choose among the rest."
            warn(f"the model calls {share:.0%} of the samples {name}, which your labels lack. {cure}")


def _table(scores: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        (
            name,
            *(scores[key][name] for key in ("kappa", "f1", "event_f1", "samples")),
            *(scores["events"][name][side] for side in ("true", "predicted")),
            *((scores[key][name] or {}).get("mean_absolute") for key in ("onset_error", "offset_error")),
        )
        for name in scores["f1"]
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(("kappa", *COLUMNS[-2:]), float)).round(4)
