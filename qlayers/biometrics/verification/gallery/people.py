"""Enrols, verifies, identifies and forgets people whom the model has never seen."""

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qlayers.biometrics.config import DEFAULT_FAR
from qlayers.biometrics.verification.gallery.database import NoGalleryError, Store, scrub, transaction
from qlayers.biometrics.verification.protocol.rates import rounded_up
from qlayers.biometrics.verification.protocol.scoring import Templates
from qlayers.biometrics.verification.protocol.thresholds import far_of_one
from qlayers.biometrics.verification.task import VerificationTask
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.files.errors import InputError, counted, some_of, suggestion
from qlayers.files.messages import left_out, note, noted, noting, warn
from qlayers.files.paths import PathLike, given_path
from qlayers.files.text import composed
from qlayers.gaze.loading.given import Data, read_given
from qlayers.gaze.loading.leaks import overlap
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import DEFAULT_SETTINGS, GazeSettings, revised
from qlayers.runs.folder import RunFolder
from qlayers.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Verification:
    """It is true if accepted: if the score exceeds the threshold. `seconds` is the length of the windows used.

    `notes` holds what was logged and warned of on the way.
    """

    accepted: bool
    score: float
    threshold: float
    seconds: float
    notes: list[str]

    def __bool__(self) -> bool:
        return self.accepted


@dataclasses.dataclass(frozen=True)
class Identification:
    """It is true if somebody was named.

    Attributes:
        subject: who it is. None if the person is unknown, or if there is no threshold.
        ranking: the best matches with their scores, the best first.
        threshold: what the best score had to exceed. None if the validation data cannot resolve it, as `notes` say.
        seconds: the length of the probe's windows that were used.
    """

    subject: str | None
    ranking: list[tuple[str, float]]
    threshold: float | None
    seconds: float
    notes: list[str]

    def __bool__(self) -> bool:
        return self.subject is not None


class Gallery:
    """The templates of enrolled people, in one file that only its owner can read. Bad input raises `InputError`.

    Args:
        path: the file, which the first enrolment creates.
        run: the folder of a `verify` or `ekyt` run, or what `train` or `load` returned. Without it, the gallery can
            only list and forget people.
        config: a TOML file with `[reading]`, `[columns]` or `[screen]`. The default is to read as in training.
        settings: fields of those sections to override, such as `{"screen.distance_mm": 600}`.
    """

    def __init__(
        self,
        path: PathLike,
        run: PathLike | Run | None = None,
        *,
        config: PathLike | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.path = given_path(path, "--gallery")
        self._verifier: Verifier | None = None
        self._notes: list[str] = []
        self._everybody: dict[bytes, list[tuple[Sequence[str], Templates]]] = {}  # of one revision at most
        self._settings = DEFAULT_SETTINGS
        if run is not None:
            run = VerificationTask.opened(run)
            if RunFolder(run.path).owns(self.path):
                raise InputError("this is part of the run. Give another file as --gallery.", self.path)
            self._verifier = run.model
            with noting() as notes:
                note(run.heading)
                run.model.warn_of_few_people()
                run.model.warn_of_no_screening()
                self._settings = revised(run.config, config, settings)
            self._notes = list(notes)

    @property
    def subjects(self) -> list[str]:
        with contextlib.suppress(NoGalleryError), transaction(self.path, self._fingerprint) as store:
            return store.subjects()
        return []

    def enrol(self, data: Data, *, subject: str | None = None) -> dict[str, float]:
        """Adds recordings to their people's templates: all of them or, on any error, none.

        Args:
            data: files, folders, manifests, `Recording`s or DataFrames.
            subject: whose they all are. Left out, the file names or the manifest say it.

        Returns:
            For each of these people, the seconds of gaze that their template now holds.
        """
        recordings = _named(_read(data, self._settings), subject)
        new, totals = self._model.templates(recordings), {}
        with transaction(self.path, self._fingerprint, write=True, create=True) as store:
            rows: dict[str, list[int]] = defaultdict(list)
            for row, recording in enumerate(recordings):
                rows[recording.subject] += [row] if _claim(store, recording) else []
            for name, own in rows.items():
                parts = [
                    Templates(*(column[own] for column in new)),
                    *(old for _, old in store.templates(new.vectors.shape[1], name)),
                ]
                joined = self._model.scorer.joined(parts)
                store.put([name], joined)
                totals[name] = float(joined.seconds[0])
        self._model.note_resampling(recordings)
        return dict(sorted(totals.items()))

    @noting()
    def verify(self, data: Data, *, subject: str, far: float = DEFAULT_FAR) -> Verification:
        """Decides whether recordings are of the enrolled `subject`.

        Args:
            data: one person's recordings, which count together.
            subject: who they claim to be.
            far: the share of impostors that may be accepted.
        """
        subject, model = _name(subject), self._model
        recordings, probe = self._probe(data, far)
        with transaction(self.path, self._fingerprint) as store:
            _, enrolled = next(store.templates(probe.vectors.shape[1], subject), (None, None))
            _warn_of_replays(store, recordings)
        if enrolled is None:
            raise self._not_enrolled(subject)
        lengths = float(enrolled.seconds[0]), float(probe.seconds[0])
        if (threshold := model.thresholds(*lengths, far)) is None:
            raise InputError(
                f"the thresholds were set on too few people to ensure a false acceptance rate of {far:g}. "
                + _lowest(model.thresholds.lowest_far),
                "--far",
            )
        score = float(model.scorer(enrolled, probe)[0, 0])
        return Verification(score > threshold, score, threshold, lengths[1], [*self._notes, *noted()])

    @noting()
    def identify(self, data: Data, *, far: float = DEFAULT_FAR, top: int = 5) -> Identification:
        """Ranks the gallery, and names the best match if it is good enough for a gallery of this size.

        The templates stay in memory, and are read again only after the file has changed.

        Args:
            data: one person's recordings, which count together.
            far: the share of strangers that may be taken for anybody in the gallery.
            top: how many people to rank.
        """
        if top < 1:
            raise InputError(f"{top} people cannot be ranked. Give 1 or more.", "--top")
        model, (recordings, probe) = self._model, self._probe(data, far)
        with transaction(self.path, self._fingerprint) as store:
            revision = store.revision()
            everybody = self._everybody.get(revision) or list(store.templates(probe.vectors.shape[1]))
            self._everybody = {revision: everybody}
            _warn_of_replays(store, recordings)
        scored = [(names, each.seconds, model.scorer(each, probe)[:, 0]) for names, each in everybody]
        if not scored:
            raise InputError("nobody is enrolled here. Enrol somebody first.", self.path)
        subjects = [name for names, _, _ in scored for name in names]
        seconds, scores = (np.concatenate([each[column] for each in scored]) for column in (1, 2))
        best = np.argsort(-scores, kind="stable")[:top]
        ranking, lengths = [(subjects[i], float(scores[i])) for i in best], (seconds[best[0]], float(probe.seconds[0]))

        each_far = far_of_one(far, len(subjects))
        if (threshold := model.thresholds(*lengths, each_far)) is None:
            lowest = model.thresholds.lowest_far
            note(
                f"This only ranks. Among {counted(len(subjects), 'person', 'people')}, a false match rate of {far:g} "
                f"needs {each_far:.2g} for each, and the model has no threshold for less than {lowest:.2g}. "
                + _lowest(1 - (1 - min(lowest, 1)) ** len(subjects))
            )
        named = threshold is not None and ranking[0][1] > threshold
        return Identification(
            ranking[0][0] if named else None, ranking, threshold, lengths[1], [*self._notes, *noted()]
        )

    def forget(self, subject: str) -> None:
        """Removes a person, and leaves no trace of them in the file."""
        with transaction(self.path, self._fingerprint, write=True) as store:
            removed = store.remove(_name(subject))
        self._everybody = {}
        scrub(self.path)  # in any case, so that a second call finishes one that was killed
        if not removed:
            raise self._not_enrolled(_name(subject))

    @property
    def _model(self) -> Verifier:
        if self._verifier is None:
            raise InputError("this needs the gallery's model. Open it as Gallery(path, run).", self.path)
        return self._verifier

    @property
    def _fingerprint(self) -> str | None:
        return None if self._verifier is None else self._verifier.fingerprint

    def _probe(self, data: Data, far: float) -> tuple[list[Recording], Templates]:
        if not 0 < far < 1:
            raise InputError(f"{far:g} is not a rate. Give a fraction between 0 and 1, such as 0.01 for 1%.", "--far")
        given = _read(data, self._settings)
        recordings: list[Recording] = []
        _refuse_several_people(given, "Give one person's.")
        for recording in given:
            if any(overlap(recording, earlier) for earlier in recordings):
                left_out(f"{recording.path}, which repeats other gaze of the probe.")
            else:
                recordings.append(recording)
        probe = self._model.scorer.joined([self._model.templates(recordings)])
        self._model.note_resampling(recordings)
        return recordings, probe

    def _not_enrolled(self, subject: str) -> InputError:
        cure = suggestion(subject, self.subjects, otherwise="Check the name.")
        return InputError(f"{subject} is not enrolled here. {cure}", self.path)


def _read(data: Data, settings: GazeSettings) -> list[Recording]:
    """The longest first, so that it is the one to count where two overlap."""
    return sorted(read_given(data, settings).recordings, key=lambda each: each.start - each.end)


def _name(subject: str, source: str = "--subject") -> str:
    if not isinstance(subject, str) or not subject.strip() or re.search("[\x00-\x1f\ud800-\udfff]", subject.strip()):
        raise InputError(f"{subject!r} is no name. Give plain text, with no tab or line break.", source)
    return composed(subject.strip())


def _named(recordings: list[Recording], subject: str | None) -> list[Recording]:
    if subject is not None:
        _refuse_several_people(recordings, "Give one person's, or leave out --subject to enrol each by that name.")
        return [dataclasses.replace(each, subject=_name(subject)) for each in recordings]
    for recording in recordings:
        if not recording.subject:
            raise InputError("nothing says whose gaze this is. Give --subject.", recording.path)
    return [dataclasses.replace(each, subject=_name(each.subject, each.path)) for each in recordings]


def _refuse_several_people(recordings: Sequence[Recording], cure: str) -> None:
    if len(named := sorted({each.subject for each in recordings} - {""})) > 1:
        raise InputError(f"by their names these recordings are of several people: {some_of(named)}. {cure}", "--data")


def _claim(store: Store, recording: Recording) -> bool:
    """Whether the gaze is new to the gallery. The same command again must not count it twice."""
    owner = store.owner_of(recording)
    if owner is None:
        store.record(recording)
    elif owner == recording.subject:
        left_out(f"{recording.path}: {owner} is already enrolled with this gaze, or part of it.")
    else:
        raise InputError(f"{owner} is enrolled with this gaze. Give another recording, or forget them.", recording.path)
    return owner is None


def _warn_of_replays(store: Store, recordings: Sequence[Recording]) -> None:
    if replayed := [each.path for each in recordings if store.owner_of(each) is not None]:
        warn(f"this gaze was enrolled, so a match proves nothing: {some_of(replayed)}")


def _lowest(far: float) -> str:
    rounded = rounded_up(far)
    return f"{f'Give --far {rounded:f} or more, or train' if rounded < 1 else 'Train'} or calibrate with more people."
