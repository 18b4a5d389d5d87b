"""Gaze that is in the data twice, as a copy or as overlapping spans, would make the error look lower."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import left_out, warn
from qlayers.gaze.recording import Parts, Recording


def without_repeats(parts: Parts, source: Path | None) -> Parts:
    """Refuses the same gaze in two parts or under two people, and keeps one of each copy within a part."""
    placed = [(part, recording) for part, recordings in parts.items() for recording in recordings]
    for pair in _suspects([recording for _, recording in placed]):
        (part, one), (other_part, other) = (placed[index] for index in sorted(pair))
        if (part, one.subject) != (other_part, other.subject) and overlap(one, other):
            raise NotTrainableError(
                f"{one.path} ({one.subject}, {part}) and {other.path} ({other.subject}, {other_part}) hold the "
                "same gaze. Remove one of them.",
                source,
            )

    kept = {part: list({each.digest: each for each in recordings}.values()) for part, recordings in parts.items()}
    staying = set().union(*kept.values())
    if copies := [each.path for _, each in placed if each not in staying]:
        left_out(f"{counted(len(copies), 'copy', 'copies')} of other recordings: {some_of(copies)}")
    sides = [{each.origin for each in own} for part, own in kept.items() if part != "validation"]  # or all folds
    if sum(map(len, sides)) > len(set().union(*sides)):
        warn("training and test have parts of the same files, and so of the same sessions. The error is optimistic.")
    return kept


def distinct(recordings: list[Recording], source: Path | None) -> list[Recording]:
    return without_repeats({"test": recordings}, source)["test"]


def _suspects(recordings: Sequence[Recording]) -> Iterator[tuple[int, int]]:
    """Each copy with the first of its kind, and the spans of a file that meet. All pairs would take quadratic time."""
    first_of_kind: dict[tuple[int, str], int] = {}
    for index, each in enumerate(recordings):
        if (first := first_of_kind.setdefault((len(each.samples), each.digest), index)) != index:
            yield first, index
    running: dict[str, list[int]] = defaultdict(list)
    for index, each in sorted(enumerate(recordings), key=lambda pair: pair[1].start):
        earlier = [other for other in running[each.origin] if recordings[other].end > each.start]
        yield from ((other, index) for other in earlier)
        running[each.origin] = [*earlier, index]


def _end(recording: Recording) -> float:
    """On a clock that jitters, the next trial may begin less than a step after this one's last row."""
    return recording.end - (0 if recording.times is None else 1 / recording.rate - 1e-9)


def overlap(one: Recording, other: Recording) -> bool:
    in_time = one.origin == other.origin and one.start < _end(other) and other.start < _end(one)
    return in_time or (len(one.samples) == len(other.samples) and one.digest == other.digest)
