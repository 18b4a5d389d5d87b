"""Says by name who cannot both enrol and probe, and what they lack."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from qlayers.biometrics.common.splitting import by_person
from qlayers.biometrics.verification.protocol.pairing import CONDITIONS, Sample, roles_of
from qlayers.biometrics.verification.protocol.windows import WINDOW, windows_of
from qlayers.files.errors import only_if, some_of
from qlayers.gaze.recording import Recording


def _lack_of(given: Sequence[Recording], kept: Sequence[Recording]) -> str:
    """What keeps one person from having two sessions, if anything. Of the `given` recordings, some were `kept`."""
    if _sessions(kept) > 1:
        return ""
    unit = "session" if any(each.session for each in given) else "recording"
    if not (usable := list(filter(windows_of, given))):
        return f"{WINDOW} s of usable gaze"
    if not kept:
        return "the videos that --inputs.min-stimuli asks for"
    if _sessions(usable) > 1:
        return f"a second {unit} that is no copy of the first"
    return f"{WINDOW} s of usable gaze in a second {unit}" if _sessions(given) > 1 else f"a second {unit}"


def lacks_of(given: Iterable[Recording], kept: Iterable[Recording]) -> dict[str, str]:
    """By person, for those without two sessions."""
    own = by_person(kept)
    lacks = {person: _lack_of(recordings, own[person]) for person, recordings in by_person(given).items()}
    return {person: lack for person, lack in lacks.items() if lack}


def unpaired(sample: Sample) -> dict[str, str]:
    """By person, for those with two sessions whose spans never meet, or meet nobody else's."""
    paired = {
        person
        for enrolments, probes in sample.rounds_at(WINDOW)
        for person in {e.recording.subject for e in enrolments} & {e.recording.subject for e in probes}
    }
    roles = roles_of(list(sample.owned))
    enrolling = by_person(roles["enrol"])
    probing = by_person(each for condition in CONDITIONS for each in roles[condition])

    def places(recordings: list[Recording]) -> set[int]:
        return {span.place for each in recordings for span in sample.spans(each, WINDOW)}

    alone = probing.keys() - paired
    able = {person for person in alone if places(enrolling[person]) & places(probing[person])}
    lacks = dict.fromkeys(alone - able, f"usable gaze in the same {WINDOW} s of both sessions")
    if len(able | paired) > 1:  # otherwise it is the others who lack something
        lacks |= dict.fromkeys(able, f"another person who probes on the same visit, and in the same {WINDOW} s")
    return lacks


def in_words(lacks: dict[str, str]) -> str:
    """Such as "Ada, Grace lack a second session; Joan lacks 5 s of usable gaze"."""
    people = defaultdict(list)
    for person in sorted(lacks):
        people[lacks[person]].append(person)
    return "; ".join(
        f"{some_of(own)}{only_if(own[4:], f' ({len(own):,} people)')} lack{only_if(not own[1:], 's')} {lack}"
        for lack, own in people.items()
    )


def _sessions(recordings: Sequence[Recording]) -> int:
    return sum(map(bool, roles_of(recordings).values()))
