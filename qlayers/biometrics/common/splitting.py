"""What the splits of identification and of verification have in common."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import left_out
from qlayers.files.splits import SplitFile, read_splits
from qlayers.gaze.recording import Dataset, Recording
from qlayers.runs.splitting import Split


def people_in(recordings: Iterable[Recording]) -> set[str]:
    return {recording.subject for recording in recordings}


def by_person(recordings: Iterable[Recording]) -> defaultdict[str, list[Recording]]:
    own = defaultdict(list)
    for recording in recordings:
        own[recording.subject].append(recording)
    return own


def split_file(splits: Path | pd.DataFrame) -> SplitFile:
    return read_splits(splits, prefer="split", also=("start", "end"))


def with_counts(split: Split[Recording], dataset: Dataset, not_named: int) -> Split[Recording]:
    absent = people_in(dataset.recordings) - people_in(split.stored.items)
    return dataclasses.replace(split, left_out={"people_left_out": len(absent), "recordings_not_in_splits": not_named})


def with_enough_stimuli(dataset: Dataset, least: int) -> list[Recording]:
    videos = defaultdict(set)
    for recording in dataset.recordings:
        videos[recording.subject].add(recording.stimulus or recording.path)
    few = {subject for subject, seen in videos.items() if len(seen) < least}
    if few and len(videos) - len(few) < 2:
        raise NotTrainableError(
            f"the recipe keeps people who saw {least} videos, and fewer than 2 did; the most that anybody saw is "
            f"{max(map(len, videos.values()))}. Lower --inputs.min-stimuli, or add data.",
            dataset.source,
        )
    if few:
        whom = counted(len(few), "person", "people")
        left_out(f"{whom} with under {least} videos: {some_of(sorted(few))}")
    return [recording for recording in dataset.recordings if recording.subject not in few]
