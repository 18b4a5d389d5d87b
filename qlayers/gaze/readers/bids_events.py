"""The tracker's events and messages in BIDS, from the `_physioevents` table beside an eye's samples."""

from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.files.errors import InputError, some_of
from qlayers.files.headers import Header
from qlayers.files.long_tables import LongTable
from qlayers.files.messages import warn
from qlayers.files.text import read_head
from qlayers.gaze.readers.bids_files import columns_of, events_file_of, field_of, metadata_of
from qlayers.gaze.settings import PER_SECOND, usual_spelling


def onset_source(file: Path, columns: list[str]) -> str:
    """The column whose values the onsets of events are. Without one, they are the numbers of rows."""
    about = metadata_of(events_file_of(file), "physioevents") if events_file_of(file).is_file() else {}
    source = str(about.get("OnsetSource", about.get("ForeignIndexColumn", ""))).strip().casefold()
    if source not in (*columns, "", "n/a"):
        cure = f"Correct it to one of {some_of(columns, 8)}."
        raise InputError(
            f"its OnsetSource is {source}, which is no column of {file.name}. {cure}", events_file_of(file)
        )
    return source if source in columns else ""


def add_events(
    file: Path, cells: pd.DataFrame, eye: str, stamps: Float[np.ndarray, " T"] | None
) -> list[tuple[float, str]]:
    """Adds the tracker's events to `cells`, and returns its messages with their times."""
    events_file = events_file_of(file)
    if events_file == file or not events_file.is_file() or not "".join(read_head(events_file)).strip():
        return []
    about = metadata_of(events_file, "physioevents")
    columns = columns_of(events_file, about, ("onset",))
    numbers = [column for column in columns if column in ("onset", "duration", "blink")]
    texts = [column for column in columns if column in ("trial_type", "message")]
    table = LongTable(events_file, Header(0, "\t", columns), numbers, texts).read(events_file.name)
    seconds = cells["time"].to_numpy()
    clock = np.arange(len(seconds)) if stamps is None else stamps
    step = (seconds[-1] - seconds[0]) / (clock[-1] - clock[0]) if clock[-1] > clock[0] else 1.0
    given = table.numbers(["onset"])[:, 0]
    onsets = np.interp(given, clock, seconds) + np.minimum(given - clock[0], 0) * step
    onsets += np.maximum(given - clock[-1], 0) * step
    durations, blinks = table.numbers(["duration", "blink"], blank=0).T
    kinds = np.where(blinks == 1, "blink", [kind.strip().casefold() for kind in table.text("trial_type")])
    if per_second := PER_SECOND.get(str(usual_spelling(field_of(about, "duration", "Units")))):
        durations = durations / per_second
    elif _are_too_long(durations, onsets, kinds, seconds[-1]):
        # The specification's own example counts durations as it does onsets.
        if step > 0.5 or _are_too_long(durations := durations * step, onsets, kinds, seconds[-1]):
            cure = "Give the Units of duration in its JSON file."
            raise InputError(f"the durations cannot be seconds, since the events would overlap. {cure}", events_file)
        warn(
            f"the durations in {events_file.name} cannot be seconds, since the events would overlap. They were read "
            "in the unit of the onsets. Give the Units of duration in its JSON file."
        )
    if strange := sorted(set(kinds) - {"fixation", "saccade", "blink", "n/a", ""}):
        warn(f"{events_file.name} has events of no known type ({some_of(strange)}), read as unknown.")
    events = np.full(len(seconds), "", object)
    for kind in ("fixation", "saccade", "blink"):
        spans = np.column_stack([onsets, onsets + durations])[kinds == kind]
        for first, stop in np.searchsorted(seconds, spans - 1e-6):
            events[first:stop] = kind
    cells[f"{eye}event"] = pd.Series(events, cells.index, object)
    said = [text.strip() for text in table.text("message")]
    return [(time - 1e-6, text) for time, text in zip(onsets, said, strict=True) if text not in ("", "n/a")]


def _are_too_long(
    durations: Float[np.ndarray, " N"], onsets: Float[np.ndarray, " N"], kinds: np.ndarray, end: float
) -> bool:
    """A fixation or a saccade ends before the next of either begins, and no saccade lasts seconds."""
    moves = np.flatnonzero(np.isin(kinds, ("fixation", "saccade")) & (durations > 0))
    moves = moves[np.argsort(onsets[moves], kind="stable")]
    room = np.diff(onsets[moves], append=max(end, onsets.max()) + 1)
    too_long = (durations[moves] > 2 * room + 0.01) | ((kinds[moves] == "saccade") & (durations[moves] > 2))
    return bool(too_long.sum() > len(moves) / 2)
