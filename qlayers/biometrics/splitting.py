"""Splits recordings for closed-set identification, where the same people are in every part."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.biometrics.config import InputsConfig
from qlayers.files.errors import InputError, NotTrainableError, counted, some_of
from qlayers.gaze.recording import Dataset, Recording, composed, cut_as_asked
from qlayers.gaze.splits import PARTS, SplitFile, read_splits

Parts = dict[str, list[Recording]]
_DRAWS = 20


@dataclasses.dataclass(frozen=True)
class Split:
    parts: Parts
    people_left_out: list[str]
    recordings_not_named: int
    validates_on_ends: bool

    def table(self) -> pd.DataFrame:
        """Given back as `--splits`, this makes the same split."""
        columns = ("path", "subject", "stimulus", "session", "start", "end")
        rows = [[getattr(each, name) for name in columns] + [part] for part in PARTS for each in self.parts[part]]
        return pd.DataFrame(rows, columns=[*columns, "split"])


def split_dataset(dataset: Dataset, splits: Path | None, config: InputsConfig, seed: int, notes: list[str]) -> Split:
    """Applies the split file, or a seeded rule. Appends to `notes` what it did, and whom it left out."""
    file = None if splits is None else read_splits(splits, prefer="split", also=("start", "end"))
    recordings = _with_enough_videos(dataset, config.min_videos, notes)
    if file is None:
        parts, not_named = _seeded_parts(recordings, seed, notes), 0
    else:
        parts, not_named = _named_parts(dataset, file, notes)
        for part in ("train", "test"):
            if not parts[part]:
                raise NotTrainableError(
                    f"no recording is in the {part} part. Mark some as {part}, by the names that the data uses, "
                    f"such as subject {recordings[0].subject} or path {recordings[0].path}.",
                    splits,
                )

    eligible = _people(recordings)
    people = _usable_people(parts) & eligible
    if len(people) < 2:
        raise NotTrainableError(
            f"found {counted(len(people), 'person', 'people')} with both training and test recordings, and "
            "identification needs 2 or more. Add people, or split by stimulus or session rather than by subject.",
            splits or dataset.source,
        )
    if lacking := sorted(eligible - people):
        whom = counted(len(lacking), "person", "people")
        notes.append(f"Left out {whom} without both training and test recordings: {some_of(lacking)}")
    parts = {part: [each for each in parts[part] if each.subject in people] for part in PARTS}
    _refuse_shared_gaze(parts, dataset)
    if not parts["validation"]:
        parts = _hold_out_validation(parts, config.validation_share, seed, notes)
    if not parts["validation"]:
        raise NotTrainableError("the training recordings are too short to hold any out. Add more.", dataset.source)
    sizes = ", ".join(f"{len(parts[part]):,} {part}" for part in PARTS)
    notes.append(f"Using {len(people):,} people; recordings: {sizes}.")
    on_ends = bool({each.path for each in parts["train"]} & {each.path for each in parts["validation"]})
    return Split(parts, sorted(_people(dataset.recordings) - people), not_named, on_ends)


def _people(recordings: Sequence[Recording]) -> set[str]:
    return {recording.subject for recording in recordings}


def _usable_people(parts: Parts) -> set[str]:
    return _people(parts["train"]) & _people(parts["test"])


def _with_enough_videos(dataset: Dataset, least: int, notes: list[str]) -> list[Recording]:
    videos = defaultdict(set)
    for recording in dataset.recordings:
        videos[recording.subject].add(recording.stimulus or recording.path)
    few = sorted(subject for subject, seen in videos.items() if len(seen) < least)
    if few and len(videos) - len(few) < 2:
        raise NotTrainableError(
            f"the recipe keeps people who saw {least} videos, and fewer than 2 did; the most that anybody saw is "
            f"{max(map(len, videos.values()))}. Lower --inputs.min-videos, or add data.",
            dataset.source,
        )
    if few:
        notes.append(f"Left out {counted(len(few), 'person', 'people')} with under {least} videos: {some_of(few)}")
    return [recording for recording in dataset.recordings if recording.subject not in few]


def _named_parts(dataset: Dataset, file: SplitFile, notes: list[str]) -> tuple[Parts, int]:
    table, recordings = file.table, dataset.recordings
    if file.column == "fold":
        raise InputError(
            "train_biometrics does not cross-validate. Give a split column of train, validation and test.",
            table.path,
        )
    keys = file.keys_among(
        [key for key in ("path", "subject", "stimulus", "session") if any(getattr(each, key) for each in recordings)]
    )
    spans = np.full((len(table.lines), 2), math.nan)
    if keys == ["path"]:
        items: list[tuple] = [(dataset.locate(recording.path),) for recording in recordings]
        row_keys = _files_named(file, dataset, set(items))
        spans = table.numbers(["start", "end"], blank=math.nan)
    else:
        items = [tuple(getattr(recording, key) for key in keys) for recording in recordings]
        row_keys = list(zip(*(_as_the_data_spells(table.text(key), key, recordings) for key in keys), strict=True))

    parts: Parts = {part: [] for part in PARTS}
    not_named = 0
    for recording, rows in zip(recordings, file.rows_naming(items, row_keys, notes), strict=True):
        by_span = defaultdict(list)
        for row in rows:
            start, end = np.where(np.isnan(spans[row]), (0, math.inf), spans[row])
            if len(recording.cut(start, end).samples):
                by_span[start, end].append(row)
        not_named += not by_span
        for (start, end), same in by_span.items():
            span = cut_as_asked(recording, start, end, table.path, table.lines[same[0]])
            parts[file.agreed_value(same)].append(span)
    notes.append(f"Split by {' and '.join(keys)}, as {table.path.name} says.")
    if not_named:
        notes.append(f"Left out {counted(not_named, 'recording')} that {table.path.name} does not name.")
    return parts, not_named


def _as_the_data_spells(names: Sequence[str], label: str, recordings: Sequence[Recording]) -> list[str]:
    """Letter case matters only where the data needs it to tell two names apart."""
    spellings = defaultdict(set)
    for recording in recordings:
        spellings[getattr(recording, label).casefold()].add(getattr(recording, label))
    return [min(same) if len(same := spellings[name.casefold()]) == 1 else name for name in map(composed, names)]


def _files_named(file: SplitFile, dataset: Dataset, known: set[tuple]) -> list[tuple]:
    """A path may start from the data, from the split file or from the working folder."""
    found = []
    for name in (name.replace("\\", "/") for name in file.table.text("path")):
        readings = [
            (dataset.locate(name),),
            ((file.table.path.parent / name).resolve(),),
            (Path(name).resolve(),),
        ]
        found.append(next((reading for reading in readings if reading in known), readings[0]))
    return found


def _seeded_parts(recordings: Sequence[Recording], seed: int, notes: list[str]) -> Parts:
    """The paper's shares of 50%, 10% and 40%, by the first rule that keeps enough people."""
    rng = np.random.default_rng(seed)
    by_person = defaultdict(list)
    for recording in recordings:
        by_person[recording.subject].append(recording)
    enough = max(2, sum(len(own) > 1 for own in by_person.values()) / 2)

    for label in ("stimulus", "session"):
        groups = [getattr(recording, label) for recording in recordings]
        if all(groups) and len(set(groups)) > 1:
            # Not everybody saw everything, so some draws would lose many people.
            draws = (_deal(recordings, groups, rng) for _ in range(_DRAWS))
            parts = max(draws, key=lambda parts: len(_usable_people(parts)))
            if len(_usable_people(parts)) >= enough:
                notes.append(f"Split by {label}, with seed {seed}.")
                return parts

    dealt = [_deal(own, range(len(own)), rng) for own in by_person.values()]
    parts = {part: [recording for own in dealt for recording in own[part]] for part in PARTS}
    if len(_usable_people(parts)) >= 2:
        notes.append(f"Split by recording, with seed {seed}.")
        return parts

    notes.append(
        "Warning: split by time, since people have one recording each. Training and test share a sitting, "
        "so the error is optimistic."
    )
    shares = {"train": (0.0, 0.5), "validation": (0.5, 0.6), "test": (0.6, 1.0)}
    return {part: _portions(recordings, *shares[part]) for part in PARTS}


def _deal(recordings: Sequence[Recording], groups: Sequence[Hashable], rng: np.random.Generator) -> Parts:
    names = list(dict.fromkeys(groups))
    test, validation = round(0.4 * len(names)), round(0.1 * len(names))
    hand = ["test"] * test + ["validation"] * validation + ["train"] * (len(names) - test - validation)
    part_of = dict(zip(names, rng.permutation(hand), strict=True))
    pairs = list(zip(recordings, groups, strict=True))
    return {part: [recording for recording, group in pairs if part_of[group] == part] for part in PARTS}


def _portions(recordings: Sequence[Recording], since: float, until: float) -> list[Recording]:
    cuts = [each.cut(*np.interp((since, until), (0, 1), (each.start, each.end))) for each in recordings]
    return [cut for cut in cuts if cut.has_gaze]


def _hold_out_validation(parts: Parts, share: float, seed: int, notes: list[str]) -> Parts:
    """Whole videos if training can spare them, else the end of each training recording."""
    training = parts["train"]
    videos = sorted({recording.stimulus for recording in training} - {""})
    held = set(np.random.default_rng(seed).permutation(videos)[: round(share * len(videos))])
    kept = [recording for recording in training if recording.stimulus not in held]
    if held and _people(kept) == _people(training):
        notes.append(f"Held {counted(len(held), 'training video')} out for validation.")
        return parts | {"train": kept, "validation": [each for each in training if each.stimulus in held]}
    notes.append(f"Held the last {share:.0%} of each training recording out for validation.")
    spare = [recording for recording in training if _portions([recording], 0, 1 - share)]
    kept = [(_portions([recording], 0, 1 - share) or [recording])[0] for recording in training]
    return parts | {"train": kept, "validation": _portions(spare, 1 - share, 1)}


def _refuse_shared_gaze(parts: Parts, dataset: Dataset) -> None:
    """The same samples in two parts, as a copy or as overlapping spans, would make the error look lower."""
    copies, spans = defaultdict(list), defaultdict(list)
    for part in PARTS:
        for recording in parts[part]:
            copies[recording.digest].append((part, recording))
            spans[dataset.locate(recording.path)].append((part, recording))
    for same_samples, groups in ((True, copies.values()), (False, spans.values())):
        pairs = itertools.chain.from_iterable(itertools.combinations(group, 2) for group in groups)
        for (part, one), (other_part, other) in pairs:
            if part != other_part and (same_samples or (one.start < other.end and other.start < one.end)):
                raise NotTrainableError(
                    f"{one.path} in the {part} part and {other.path} in the {other_part} part hold the same gaze. "
                    "Remove one of them.",
                    dataset.source,
                )
