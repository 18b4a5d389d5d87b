"""Whether recordings can be tested by the protocol, and what a user should know of that test."""

from collections.abc import Iterator
from pathlib import Path

from qlayers.biometrics.common.splitting import by_person, people_in
from qlayers.biometrics.verification.protocol.lacks import in_words, lacks_of, unpaired
from qlayers.biometrics.verification.protocol.pairing import Sample, roles_of
from qlayers.biometrics.verification.protocol.windows import WINDOW, windows_of
from qlayers.files.errors import NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import left_out, note, warn
from qlayers.gaze.loading.leaks import overlap
from qlayers.gaze.recording import Recording


def usable(recordings: list[Recording]) -> list[Recording]:
    kept = {recording: bool(windows_of(recording)) for recording in recordings}
    if lost := [each.path for each in recordings if not kept[each]]:
        left_out(f"{counted(len(lost), 'recording')} without {WINDOW} s of usable gaze: {some_of(lost)}")
    return [each for each in recordings if kept[each]]


def refuse_untestable(sample: Sample, what: str, source: Path | None, lacks: dict[str, str]) -> None:
    """`lacks` may know of people, and of recordings, that did not get into the sample."""
    for own, probe in _own_pairs(list(sample.owned)):
        if overlap(own, probe):
            raise NotTrainableError(
                f"{own.subject} would enrol on {own.path} and probe with {probe.path}, which share gaze. Give start "
                "and end times that do not overlap.",
                source,
            )
    if not sample.rounds_at(WINDOW):
        people = sorted(people_in(sample.owned))
        lacking = in_words(lacks_of(sample.owned, sample.owned) | lacks | unpaired(sample))
        raise NotTrainableError(
            f"{what} has {counted(len(people), 'person', 'people')}{only_if(people, f' ({some_of(people)})')}, and "
            f"needs 2 or more with two sessions or recordings each, of at least {WINDOW} s"
            f"{only_if(lacking, f': {lacking}')}. Add people or recordings, or split by subject.",
            source,
        )


def note_lacks(sample: Sample, what: str, lacks: dict[str, str]) -> None:
    if lacks := lacks | unpaired(sample):
        note(f"In {what}, {counted(len(lacks), 'person', 'people')} cannot be verified: {in_words(lacks)}.")


def note_protocol(recordings: list[Recording]) -> None:
    if idle := len(recordings) - sum(map(len, roles_of(recordings).values())):
        note(f"Of the test people, {counted(idle, 'recording')} from other sessions neither enrol nor probe.")
    if not all(each.session for each in recordings):
        warn(
            "not every recording has a session, so a person's first of a day enrols and the second probes. If "
            "both were recorded in one go, the errors are optimistic."
        )
    elif any(one.origin == other.origin for one, other in _own_pairs(recordings)):
        warn("some people enrol and probe on one file, and so in one session. The errors are optimistic.")


def _own_pairs(recordings: list[Recording]) -> Iterator[tuple[Recording, Recording]]:
    """Each probe with each enrolment of its person."""
    roles = roles_of(recordings)
    enrolling = by_person(roles.pop("enrol"))
    return ((own, probe) for probes in roles.values() for probe in probes for own in enrolling[probe.subject])
