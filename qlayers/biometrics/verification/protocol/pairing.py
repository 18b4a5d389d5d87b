"""Which spans of gaze are scored against which.

People enrol on the first session of their earliest day. They probe with the second session of that day, and of their
latest. Each span of a probe meets the span at the same place of every enrolled person.
"""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from qlayers.biometrics.verification.protocol.windows import NEARLY, WINDOW, Window, windows_of
from qlayers.files.errors import NotTrainableError, some_of
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.recording import Recording

SECONDS = (5, 10, 30, 60)
_ENOUGH_PEOPLE = 100
CONDITIONS = {"same_day": "same day", "later_day": "later day"}


class Span(NamedTuple):
    """The `place`-th stretch of a recording. `windows` are indices into a `Sample`'s."""

    recording: Recording
    place: int
    windows: list[int]


class Round(NamedTuple):
    """Spans at one place: every probe meets every enrolment."""

    enrolments: list[Span]
    probes: list[Span]


@dataclasses.dataclass(frozen=True)
class Sample:
    """Some people's recordings, cut into windows. `owned` lists each recording's."""

    windows: list[Window]
    owned: dict[Recording, list[int]]

    @classmethod
    def of(cls, recordings: Sequence[Recording]) -> Self:
        windows: list[Window] = []
        owned, overflow = {}, Overflow()
        for recording in recordings:
            own = [window._replace(gaze=overflow.fields_of(window.gaze)) for window in windows_of(recording)]
            owned[recording] = list(range(len(windows), len(windows) + len(own)))
            windows += own
        return cls(windows, owned)

    def at_most(self, windows: int, of_a_recording: int, rng: np.random.Generator) -> Self:
        """The beginnings of random recordings, until there are that many windows. Then only people who lack any."""
        recordings, kept, owned, people = list(self.owned), list[Window](), {}, set[str]()
        for recording in (recordings[index] for index in rng.permutation(len(recordings))):
            own = self.owned[recording][:of_a_recording]
            if own and (len(kept) < windows or (recording.subject not in people and len(people) < _ENOUGH_PEOPLE)):
                owned[recording] = list(range(len(kept), len(kept) + len(own)))
                kept += [self.windows[index] for index in own]
                people.add(recording.subject)
        return type(self)(kept, owned)

    @functools.cached_property
    def gaze(self) -> list[Recording]:
        return [window.gaze for window in self.windows]

    def spans(self, recording: Recording, seconds: int) -> list[Span]:
        """Those that the recording nearly fills, and of which at least half is usable."""
        by_place = defaultdict(list)
        for index in self.owned[recording]:
            by_place[self.windows[index].place * WINDOW // seconds].append(index)
        return [
            Span(recording, place, own)
            for place, own in by_place.items()
            if len(recording.samples) >= (place + NEARLY) * round(seconds * recording.rate)
            and sum(self.windows[index].seconds for index in own) >= NEARLY * seconds / 2
        ]

    @functools.cached_property
    def rounds(self) -> dict[tuple[str, int], list[Round]]:
        """By condition and seconds, where two people have a genuine pair. Stimuli match, unless that loses pairs."""
        roles = roles_of(list(self.owned))
        found = {
            (condition, seconds): max(
                (list(self._rounds(roles["enrol"], roles[condition], seconds, by)) for by in (True, False)),
                key=genuine_pairs,
            )
            for condition in CONDITIONS
            for seconds in SECONDS
        }
        return {key: rounds for key, rounds in found.items() if any(len(_on_both_sides(each)) > 1 for each in rounds)}

    def rounds_at(self, seconds: int) -> list[Round]:
        return [each for (_, length), own in self.rounds.items() if length == seconds for each in own]

    def _rounds(
        self, enrolling: Sequence[Recording], probing: Sequence[Recording], seconds: int, by_stimulus: bool
    ) -> Iterator[Round]:
        """The recordings of two sessions meet in their order. `by_stimulus`, those of one stimulus meet first."""
        shared = {each.stimulus for each in enrolling} & {each.stimulus for each in probing}
        rounds: Mapping[Hashable, Round] = defaultdict(lambda: Round([], []))
        for side, recordings in enumerate((enrolling, probing)):
            earlier: Counter = Counter()
            for recording in recordings:
                stimulus = recording.stimulus if by_stimulus and recording.stimulus in shared else ""
                for span in self.spans(recording, seconds):
                    rounds[stimulus, earlier[recording.subject, stimulus], span.place][side].append(span)
                earlier[recording.subject, stimulus] += 1
        return (each for each in rounds.values() if all(each))


def roles_of(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    """The recordings that `enrol`, and those that probe in each condition. Without sessions, each is its own."""
    _refuse_unordered_days(recordings)
    visits: dict[str, dict] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for each in sorted(recordings, key=lambda each: (*_order_of(each), each.first)):
        session = tuple(_natural(each.session)) if each.session else each
        visits[each.subject][tuple(_natural(each.day))][session].append(each)
    roles: dict[str, list[Recording]] = {role: [] for role in ("enrol", *CONDITIONS)}
    for own in visits.values():
        earliest, *later = ([*sessions.values()] for sessions in own.values())
        roles["enrol"] += earliest[0]
        roles["same_day"] += earliest[1] if len(earliest) > 1 else []
        roles["later_day"] += later[-1][:2][-1] if later else []
    return roles


def _order_of(recording: Recording) -> list[list[str | int]]:
    return [_natural(name) for name in (recording.day, recording.session, recording.stimulus, recording.path)]


def _natural(name: str) -> list[str | int]:
    """So that 10 follows 9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def _refuse_unordered_days(recordings: Sequence[Recording]) -> None:
    days = sorted({recording.day for recording in recordings})
    forms = {tuple(_natural(day)[::2]) for day in days}
    numbers = [re.findall(r"\d+", day) for day in days]
    if len(days) > 1 and (
        len(forms) > 1 or not all(len(own) == 1 or (len(own) == 3 and len(own[0]) == 4) for own in numbers)
    ):
        raise NotTrainableError(
            f"the order of the days is unclear: {some_of(repr(day) for day in days)}. "
            "Give every recording's day in one form: a number, or a date such as 2024-01-31, with no time."
        )


def genuine_pairs(rounds: Sequence[Round]) -> int:
    return sum(len(_on_both_sides(each)) for each in rounds)


def _on_both_sides(spans: Round) -> set[str]:
    return set.intersection(*({span.recording.subject for span in side} for side in spans))
