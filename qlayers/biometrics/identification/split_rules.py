"""Seeded rules that split recordings, where the user has not."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from qlayers.biometrics.common.splitting import by_person, people_in
from qlayers.files.errors import counted
from qlayers.files.messages import note
from qlayers.files.splits import PARTS
from qlayers.gaze.recording import Parts, Recording
from qlayers.runs.splitting import Fold

_DRAWS = 20
_TEST_SHARE = 0.4


def usable_people(parts: Parts) -> set[str]:
    return people_in(parts["train"]) & people_in(parts["test"])


def seeded_parts(recordings: Sequence[Recording], validation_share: float, seed: int) -> Parts:
    """By the first rule that keeps enough people. As in the paper, 40% is for the test."""
    rng, people = np.random.default_rng(seed), by_person(recordings).values()
    enough = max(2, sum(len(own) > 1 for own in people) / 2)

    for label in ("stimulus", "session"):
        groups = [getattr(recording, label) for recording in recordings]
        if all(groups) and len(set(groups)) > 1:
            # Not everybody saw everything, so some draws would lose many people.
            draws = (_deal(recordings, groups, validation_share, rng) for _ in range(_DRAWS))
            parts = max(draws, key=lambda parts: len(usable_people(parts)))
            if len(usable_people(parts)) >= enough:
                note(f"Split by {label}, with seed {seed}.")
                return parts

    # Whole files first, and only then the spans that a manifest cuts from them.
    for unit in (lambda each: each.path, lambda each: (each.path, each.first)):
        dealt = [_deal(own, [unit(recording) for recording in own], validation_share, rng) for own in people]
        parts = {part: [recording for own in dealt for recording in own[part]] for part in PARTS}
        if len(usable_people(parts)) >= 2:
            note(f"Split by recording, with seed {seed}.")
            return parts

    note("Split by time, since people have one recording each.")
    edges = 0.0, 1 - _TEST_SHARE - validation_share, 1 - _TEST_SHARE, 1.0
    return {part: _portions(recordings, *span) for part, span in zip(PARTS, itertools.pairwise(edges), strict=True)}


def _deal(
    recordings: Sequence[Recording], groups: Sequence[Hashable], validation_share: float, rng: np.random.Generator
) -> Parts:
    names = list(dict.fromkeys(groups))
    test = round(_TEST_SHARE * len(names))
    validation = min(round(validation_share * len(names)), len(names) - test - 1)
    hand = ["test"] * test + ["validation"] * validation + ["train"] * (len(names) - test - validation)
    part_of = dict(zip(names, rng.permutation(hand), strict=True))
    pairs = list(zip(recordings, groups, strict=True))
    return {part: [recording for recording, group in pairs if part_of[group] == part] for part in PARTS}


def _portions(recordings: Sequence[Recording], since: float, until: float) -> list[Recording]:
    cuts = [each.cut(*np.interp((since, until), (0, 1), (each.start, each.end))) for each in recordings]
    return [cut for cut in cuts if cut.has_gaze]


def hold_out_validation(fold: Fold[Recording], share: float, seed: int) -> Fold[Recording]:
    """Whole videos if training can spare them, else the end of each training recording."""
    training = fold.train
    videos = sorted({recording.stimulus for recording in training} - {""})
    held = set(np.random.default_rng(seed).permutation(videos)[: round(share * len(videos))])
    kept = [recording for recording in training if recording.stimulus not in held]
    if held and people_in(kept) == people_in(training):
        note(f"Held {counted(len(held), 'training video')} out for validation.")
        return Fold(fold.name, kept, [each for each in training if each.stimulus in held], fold.test)
    note(f"Held the last {share:.0%} of each training recording out for validation.")
    spare = [recording for recording in training if _portions([recording], 0, 1 - share)]
    kept = [(_portions([recording], 0, 1 - share) or [recording])[0] for recording in training]
    return Fold(fold.name, kept, _portions(spare, 1 - share, 1), fold.test)
