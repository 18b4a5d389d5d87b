"""A trained method with all that it needs to name people, and its place in a run folder."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from qlayers.biometrics.common.aggregation import levels_of
from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.scaling import Scaling
from qlayers.biometrics.common.seen import opening_of
from qlayers.biometrics.common.splitting import people_in
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.calibration import Calibration, Validation, validation_scores
from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.biometrics.identification.classical.method import ClassicalMethod
from qlayers.biometrics.identification.networks.method import NetworkMethod
from qlayers.biometrics.identification.sittings import Sitting, sittings_by_person, why_shared
from qlayers.gaze.recording import Recording
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.splitting import Fold


@dataclasses.dataclass(frozen=True)
class _Described:
    """What `model.json` holds.

    `seen` has, for the hash of each file that trained or validated, the spans that did. It also has their openings.
    `sittings` has each person's, of those same recordings. An older run has none.
    """

    subjects: list[str]
    inputs: Inputs
    calibration: Calibration
    validation: Validation
    seen: dict[str, list[tuple[float, float]]]
    scaling: Scaling | None = None
    sittings: dict[str, list[Sitting]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Identifier(_Described):
    method: NetworkMethod | ClassicalMethod

    @classmethod
    def fit(cls, fold: Fold[Recording], config: BiometricsConfig, fitting: Fitting) -> tuple[Self, pd.DataFrame]:
        subjects, inputs = sorted(people_in(fold.train)), Inputs.choose(fold, config)
        training, validation = (
            Labelled(inputs.of_all(part), _numbers(subjects, part)) for part in (fold.train, fold.validation)
        )
        method: NetworkMethod | ClassicalMethod
        if config.is_classical:
            method, history = CLASSICAL[config.method].fit(training, validation, config.seed)
        else:
            method, history = NetworkMethod.fit(training, validation, config, fitting)
        seen: dict[str, list[tuple[float, float]]] = {}
        for recording in (*fold.train, *fold.validation):
            seen.setdefault(recording.origin, []).append((recording.start, recording.end))
            seen[opening_of(recording)] = []
        scored, scaling = (method.scores(validation.recordings), validation.people), getattr(method, "scaling", None)
        calibration, scores = Calibration.fit(*scored), validation_scores(*scored)
        sittings = sittings_by_person([*fold.train, *fold.validation])
        return cls(subjects, inputs, calibration, scores, seen, scaling, sittings, method=method), history

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Self:
        """Tries the parts on a blank recording, since they must also fit each other."""
        stored, arrays = folder.read_json("model.json", _Described), folder.path / "model"
        inputs, people = stored.inputs, len(stored.subjects)
        blank = Recording(np.zeros((9, len(inputs.channels)), np.float32), tuple(inputs.channels), inputs.rate, "", "")
        method: NetworkMethod | ClassicalMethod
        if stored.scaling is None:
            method = CLASSICAL[config.method].restore(arrays)
            fits = method.score(blank).shape == (people,)
        else:
            method = NetworkMethod.restore(arrays, stored.scaling, people, config)
            fits = stored.scaling(blank)[0].shape[1] == len(stored.scaling.mean) == len(stored.scaling.deviation)
        if not fits or len(set(stored.subjects)) < people:
            raise ValueError("its people or channels are not those of the weights")
        return cls(**vars(stored), method=method)

    def save(self, folder: RunFolder) -> None:
        self.method.save(folder.path / "model")
        described = dataclasses.asdict(_Described(*(getattr(self, e.name) for e in dataclasses.fields(_Described))))
        folder.write_json("model.json", {name: value for name, value in described.items() if value is not None})

    @property
    def levels(self) -> Float[np.ndarray, "K M"] | None:
        """Those of its quantile layer, if it has one."""
        return levels_of(getattr(self.method.network, "pool", None)) if isinstance(self.method, NetworkMethod) else None

    def people_of(self, recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
        return _numbers(self.subjects, recordings)

    def has_seen(self, recording: Recording) -> bool:
        spans = self.seen.get(recording.origin, [])
        return opening_of(recording) in self.seen or any(
            start < recording.end and recording.start < end for start, end in spans
        )

    def why_sitting_is_shared(self, recording: Recording) -> str:
        """Empty if the recording is from another day than all that the model has of its person."""
        return why_shared(recording, self.sittings.get(recording.subject, []), same_file=recording.origin in self.seen)

    def scores(self, recordings: Sequence[Recording]) -> Float[np.ndarray, "recordings people"]:
        self.inputs.check(recordings)
        return self.method.scores(map(self.inputs, recordings))

    def log_probabilities(self, recordings: Sequence[Recording]) -> Float[np.ndarray, "recordings people"]:
        """For each whole recording, calibrated, in the order of `subjects`."""
        # In blocks, since a softmax makes several copies.
        scores = self.scores(recordings)
        return np.concatenate([self.calibration(block) for block in np.array_split(scores, 1 + scores.size // 2**22)])


def _numbers(subjects: list[str], recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
    number = {subject: person for person, subject in enumerate(subjects)}
    return np.array([number[recording.subject] for recording in recordings])
