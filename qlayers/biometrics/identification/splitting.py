"""Splits recordings for closed-set identification, where the same people are in every part."""

from collections import Counter
from pathlib import Path

import pandas as pd

from qlayers.biometrics.common.splitting import people_in, split_file, with_counts, with_enough_stimuli
from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.identification.split_rules import hold_out_validation, seeded_parts, usable_people
from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import left_out, note
from qlayers.files.tables import place_of
from qlayers.gaze.loading.leaks import without_repeats
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.recording import Dataset, Parts, Recording, keys_of
from qlayers.runs.splitting import Fold, Split


def split_dataset(
    dataset: Dataset, splits: Path | pd.DataFrame | None, config: InputsConfig, seed: int
) -> Split[Recording]:
    """By the user's parts or folds, or by a seeded rule."""
    file = None if splits is None else split_file(splits)
    recordings, source = with_enough_stimuli(dataset, config.min_stimuli), place_of(splits) or dataset.source
    by_fold = file is not None and file.column == "fold"
    if file is None:
        parts, not_named = seeded_parts(recordings, config.validation_share, seed), 0
    else:
        parts, not_named = named_parts(dataset, file)
        for part in (part for part in ("train", "test") if not by_fold and not parts[part]):
            raise NotTrainableError(
                f"no recording is in the {part} part. Mark some as {part}, by the names that the data uses, "
                f"such as subject {recordings[0].subject} or path {recordings[0].path}.",
                source,
            )
    people = _testable(parts, people_in(recordings), by_fold=by_fold, source=source)
    parts = {name: [each for each in own if each.subject in people] for name, own in parts.items()}

    def hold_out(fold: Fold[Recording]) -> Fold[Recording]:
        if not (fold := hold_out_validation(fold, config.validation_share, seed)).validation:
            raise NotTrainableError("the training recordings are too short to hold any out. Add more.", dataset.source)
        return fold

    parts = without_repeats(parts, dataset.source)
    split = Split.of(parts, keys_of, by_fold=by_fold, noun="recording", source=source, hold_out=hold_out)
    sizes = ", ".join(f"{size:,} {part}" for part, size in split.sizes().items())
    note(f"Using {len(people):,} people; recordings: {f'{len(split.table):,}' if by_fold else sizes}.")
    return with_counts(split, dataset, not_named)


def validates_on_ends(fold: Fold[Recording]) -> bool:
    return bool({each.path for each in fold.train} & {each.path for each in fold.validation})


def _testable(parts: Parts, eligible: set[str], *, by_fold: bool, source: Path | None) -> set[str]:
    """Whoever is in two folds is in the training part of every fold, so all models choose among the same people."""
    if by_fold:
        folds = Counter(person for own in parts.values() for person in people_in(own))
        people, what = {person for person in eligible if folds[person] > 1}, "recordings in two folds"
    else:
        people, what = usable_people(parts) & eligible, "both training and test recordings"
    if len(people) < 2:
        raise NotTrainableError(
            f"found {counted(len(people), 'person', 'people')} with {what}, and identification needs 2 or more. "
            "Add people, or split by stimulus or session rather than by subject.",
            source,
        )
    if lacking := sorted(eligible - people):
        left_out(f"{counted(len(lacking), 'person', 'people')} without {what}: {some_of(lacking)}")
    return people
