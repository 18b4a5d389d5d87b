"""Splits recordings for verification, where nobody is in two parts."""

from pathlib import Path

import numpy as np
import pandas as pd

from qlayers.biometrics.common.splitting import people_in, split_file, with_counts, with_enough_stimuli
from qlayers.biometrics.config import InputsConfig
from qlayers.biometrics.verification.protocol.checks import note_lacks, note_protocol, refuse_untestable, usable
from qlayers.biometrics.verification.protocol.lacks import in_words, lacks_of
from qlayers.biometrics.verification.protocol.pairing import Sample, roles_of
from qlayers.files.errors import NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import note
from qlayers.files.tables import place_of
from qlayers.gaze.loading.leaks import without_repeats
from qlayers.gaze.loading.named_parts import named_parts
from qlayers.gaze.recording import Dataset, Parts, Recording, keys_of
from qlayers.runs.splitting import Fold, Split

_TEST_SHARE = 0.3


def split_by_person(
    dataset: Dataset, splits: Path | pd.DataFrame | None, config: InputsConfig, seed: int
) -> Split[Recording]:
    """By the user's parts or folds, or by a seeded rule."""
    rng, eligible = np.random.default_rng(seed), people_in(with_enough_stimuli(dataset, config.min_stimuli))
    parts, not_named, by_fold, source = {"train": dataset.recordings}, 0, False, place_of(splits) or dataset.source
    if splits is not None:
        parts, not_named = named_parts(dataset, file := split_file(splits))
        _refuse_shared_people(parts, by_fold=(by_fold := file.column == "fold"), source=source)
    kept = set(usable([each for own in parts.values() for each in own if each.subject in eligible]))
    given = parts
    parts = without_repeats({name: [e for e in own if e in kept] for name, own in parts.items()}, dataset.source)
    lacks = {name: lacks_of(given[name], own) for name, own in parts.items()}
    if splits is None:
        parts["train"], parts["test"] = _hold_out(parts["train"], _TEST_SHARE, rng)
        note(f"Split by subject, with seed {seed}.")

    def lacks_outside(fold: str) -> dict[str, str]:
        """Of the people who train, or are held out from those."""
        names = parts.keys() - {fold} if by_fold else ["train"]
        return {person: lack for name in names for person, lack in lacks[name].items()}

    def check(recordings: list[Recording], what: str, own: dict[str, str] | None, fold: str = "") -> None:
        """A part that was held out has no lacks of its `own`, but is short of people because of the others'."""
        refuse_untestable(sample := Sample.of(recordings), what, source, lacks_outside(fold) if own is None else own)
        note_lacks(sample, what, own or {})

    for name in filter(parts.get, parts) if by_fold else ["test"]:
        check(parts[name], f"fold {name}" if by_fold else "the test part", None if splits is None else lacks[name])
    if not by_fold and not parts["train"]:
        raise _too_few_to_train([], "", source, lacks_outside(""))

    def hold_out(fold: Fold[Recording]) -> Fold[Recording]:
        train, validation = _hold_out(fold.train, config.validation_share, rng)
        note(f"Held {counted(len(people_in(validation)), 'person', 'people')} out for validation.")
        return Fold(fold.name, train, validation, fold.test)

    split = Split.of(parts, keys_of, by_fold=by_fold, noun="recording", source=source, hold_out=hold_out)
    for fold in split.folds:
        outside = only_if(fold.name, f" outside fold {fold.name}")
        own = lacks["validation"] if not by_fold and parts.get("validation") else None
        check(fold.validation, f"the validation part{outside}", own, fold.name)
        if len(people_in(fold.train)) < 2:
            raise _too_few_to_train(fold.train, outside, source, lacks_outside(fold.name))
    tested = [each for fold in split.folds for each in fold.test]
    shown = split.stored.parts | {"test": tested}
    people = ", ".join(f"{len(people_in(own)):,} {part}" for part, own in shown.items())
    note(f"People: {people}; recordings: {', '.join(f'{len(own):,} {part}' for part, own in shown.items())}.")
    note_protocol(tested)
    return with_counts(split, dataset, not_named)


def _too_few_to_train(
    train: list[Recording], outside: str, source: Path | None, lacks: dict[str, str]
) -> NotTrainableError:
    left = people_in(train)
    lacking = in_words({person: lack for person, lack in lacks.items() if person not in left})
    return NotTrainableError(
        f"{f'only {some_of(left)} is' if left else 'nobody is'} left to train on{outside}, and 2 people are needed "
        f"besides 2 each for validation and test{only_if(lacking, f': {lacking}')}. Add people.",
        source,
    )


def _refuse_shared_people(parts: Parts, *, by_fold: bool, source: Path | None) -> None:
    part_of: dict[str, str] = {}
    for part, recordings in parts.items():
        for person in sorted(people_in(recordings)):
            if (first := part_of.setdefault(person, part)) != part:
                both = f"fold {first} and fold {part}" if by_fold else f"the {first} and the {part} part"
                raise NotTrainableError(
                    f"{person} is in both {both}, but verification is tested on people whom the model has never "
                    "seen. Split by subject, or leave out --splits.",
                    source,
                )


def _hold_out(
    training: list[Recording], share: float, rng: np.random.Generator
) -> tuple[list[Recording], list[Recording]]:
    """The recordings that stay, and those that leave. Only people who can both enrol and probe do."""
    roles = roles_of(training)
    candidates = sorted(people_in(roles["same_day"] + roles["later_day"]))
    count = max(2, round(min(share * len(people_in(training)), len(candidates) / 2)))
    held = {candidates[index] for index in rng.permutation(len(candidates))[:count]}
    return [each for each in training if each.subject not in held], [each for each in training if each.subject in held]
