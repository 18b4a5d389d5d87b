"""Whether a test may come from a sitting that the model has learned from, and so looks better than another day will."""

from collections.abc import Collection, Iterable

from qlayers.gaze.recording import Recording

# The day and the session, each empty if it is unknown.
Sitting = tuple[str, str]

_FILE = "some of a person's recordings are from the same file"
_DAY = "some of a person's recordings are from the same day"
_SESSION = "some of a person's recordings are from the same session"
_UNKNOWN = "not all days are known"


def sittings_by_person(recordings: Iterable[Recording]) -> dict[str, list[Sitting]]:
    found: dict[str, set[Sitting]] = {}
    for recording in recordings:
        found.setdefault(recording.subject, set()).add((recording.day, recording.session))
    return {subject: sorted(own) for subject, own in found.items()}


def why_shared(tested: Recording, learned: Collection[Sitting], *, same_file: bool) -> str:
    """Empty only if the days are known to differ. Then nothing else counts, since each day may have a session 1."""
    possible = [(day, session) for day, session in learned if not day or not tested.day or day == tested.day]
    if learned and not possible:
        return ""
    if same_file:
        return _FILE
    if tested.day and any(day == tested.day for day, _ in possible):
        return _DAY
    return _SESSION if tested.session and any(session == tested.session for _, session in possible) else _UNKNOWN


def notice(reasons: Collection[str]) -> str:
    if not (given := [reason for reason in (_FILE, _DAY, _SESSION, _UNKNOWN) if reason in reasons]):
        return ""
    return (
        f"Training and test data may share recording conditions: {', and '.join(given)}. A model can recognise the "
        "tracker's calibration, the lighting and the noise, so expect more errors on another day."
    )
