"""A trained encoder with all that it needs to compare gaze and to decide, and its place in a run folder."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

import jax
import numpy as np
import pandas as pd
from flax import nnx
from pydantic import Field, PositiveInt
from typing_extensions import TypedDict

from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.seen import opening_of
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.verification.encoders.base import Encoder
from qlayers.biometrics.verification.encoders.ekyt import EkytEncoder
from qlayers.biometrics.verification.encoders.quantile_encoder import QuantileEncoder
from qlayers.biometrics.verification.protocol.meetings import Meeting, sides_of
from qlayers.biometrics.verification.protocol.pairing import Sample, genuine_pairs
from qlayers.biometrics.verification.protocol.scoring import Scorer, Templates
from qlayers.biometrics.verification.protocol.screening import Screening
from qlayers.biometrics.verification.protocol.thresholds import Impostors, Thresholds
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.biometrics.verification.protocol.windows import bridged_within, ready_for, refuse_unusable, windows_of
from qlayers.biometrics.verification.reference import Reference
from qlayers.files.errors import InputError, only_if
from qlayers.files.messages import warn
from qlayers.gaze.clock import same_rate
from qlayers.gaze.recording import Recording
from qlayers.gaze.resampling import resample
from qlayers.runs.checkpoints import restore_arrays, restore_model, save_arrays, save_model
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.splitting import Fold

_ENCODERS: dict[str, type[Encoder]] = {"verify": QuantileEncoder, "ekyt": EkytEncoder}
_MOST_WINDOWS = 20_000  # 28 hours of training gaze, which keeps the memory in bounds
_CALIBRATE = "fit the model to this tracker with apply_biometrics calibrate"


class Comparison(TypedDict):
    """How one way to compare gaze did on the validation people."""

    comparison: str
    normalise: bool
    seconds: int
    validation_eer: float
    validation_d_prime: float
    genuine_pairs: PositiveInt


@dataclasses.dataclass(frozen=True)
class _Described:
    """What `model.json` holds. The fingerprint vouches for `encoder`."""

    inputs: Inputs
    encoder: dict[str, Any]
    impostors: Annotated[list[Impostors], Field(min_length=1)]
    people: PositiveInt
    comparisons: list[Comparison]
    seen: dict[str, str]
    strangest: float
    fingerprint: str
    screens: bool = False
    tracker_rate: Annotated[float, Field(ge=0, le=1e5)] = 0.0


@dataclasses.dataclass(frozen=True)
class Verifier:
    """
    Attributes:
        seen: the person of each file and each opening, by its hash, that trained or validated.
        strangest: the limit for a probe. Gaze that is far from all that the model knows, such as noise or repeated
            samples, is far in one direction, and so would match other gaze with the same fault.
        fingerprint: a hash of all that a template depends on.
        screening: notices quirks. Runs before format 3 have none.
        tracker_rate: if it was calibrated on a tracker slower than its inputs, all gaze passes through that rate.
    """

    inputs: Inputs
    encoder: Encoder
    scorer: Scorer
    thresholds: Thresholds
    comparisons: list[Comparison]
    seen: dict[str, str]
    strangest: float
    fingerprint: str = ""
    screening: Screening | None = None
    tracker_rate: float = 0.0

    @classmethod
    def fit(cls, fold: Fold[Recording], config: BiometricsConfig, fitting: Fitting) -> tuple[Self, pd.DataFrame]:
        inputs, rng = Inputs.choose(fold, config), np.random.default_rng(config.seed)
        training, validation = (_sample_of(part, inputs) for part in (fold.train, fold.validation))
        gaze = [training.gaze[index] for index in rng.permutation(len(training.gaze))[:_MOST_WINDOWS]]
        people = np.unique([window.subject for window in gaze], return_inverse=True)[1]
        encoder, history = _ENCODERS[config.method].fit(Labelled(gaze, people), validation, config, fitting)

        encoded = Encoded(validation, encoder(validation.gaze))
        reference = Reference.of(encoder, training, config.seed, encoded)
        if config.method == "verify":  # EKYT's embedding is not whitened, so quirks share its main axes with people
            reference = dataclasses.replace(reference, discounted=reference.screening.unnoticed)
        ways = itertools.product(["cosine", "wasserstein"] if len(encoder.levels) else ["cosine"], [True, False])
        scorers = {way: reference.scorer(encoder, *way) for way in ways}
        comparisons: list = [
            {"comparison": comparison, "normalise": normalise, "seconds": seconds}
            | encoded.summary(scorer, seconds)
            | {"genuine_pairs": genuine_pairs(validation.rounds_at(seconds))}
            for (comparison, normalise), scorer in scorers.items()
            for seconds in sorted({seconds for _, seconds in validation.rounds})
        ]
        scorer = scorers[config.verification.comparison, config.verification.normalise]
        meetings: Iterable[Meeting] = [Meeting(scorer, sides_of(encoded, scorer, config.seed))]
        if config.verification.comparison == "cosine":
            by_fold = reference.meetings_by_fold(encoder, encoded, config.verification.normalise, config.seed)
            meetings = itertools.chain(meetings, by_fold)
        judging = Thresholds.fit(meetings), comparisons, people_by_hash([*fold.train, *fold.validation])
        model = cls(inputs, encoder, scorer, *judging, reference.strangest(encoded.encoding))
        return dataclasses.replace(model, screening=reference.screening).fingerprinted(), history

    def fingerprinted(self) -> Self:
        return dataclasses.replace(self, fingerprint=_fingerprint(self.inputs, self.encoder, self.scorer))

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Self:
        stored, arrays = folder.read_json("model.json", _Described), folder.path / "model"
        encoder = _ENCODERS[config.method].untrained(stored.encoder, stored.inputs.rate, config)
        restore_model(arrays / "encoder", encoder.network)
        scorer, thresholds = restore_arrays(arrays, Scorer), Thresholds(stored.impostors, stored.people)
        if _fingerprint(stored.inputs, encoder, scorer) != stored.fingerprint:
            raise InputError("model.json does not belong to the weights. Copy the whole run folder again.", folder.path)
        rest = stored.comparisons, stored.seen, stored.strangest, stored.fingerprint
        screening = restore_arrays(arrays / "screening", Screening) if stored.screens else None
        return cls(stored.inputs, encoder, scorer, thresholds, *rest, screening, stored.tracker_rate)

    def save(self, folder: RunFolder) -> None:
        save_arrays(folder.path / "model", self.scorer)
        save_model(folder.path / "model" / "encoder", self.encoder.network)
        parts = self.inputs, self.encoder.description(), self.thresholds.impostors, self.thresholds.people
        rest = self.comparisons, self.seen, self.strangest, self.fingerprint
        described = _Described(*parts, *rest, self.screening is not None, self.tracker_rate)
        if self.screening is not None:
            save_arrays(folder.path / "model" / "screening", self.screening)
        folder.write_json("model.json", dataclasses.asdict(described))

    def has_seen(self, recording: Recording) -> bool:
        return recording.origin in self.seen or opening_of(recording) in self.seen

    def sample(self, recordings: Sequence[Recording]) -> Sample:
        self.inputs.check(recordings)
        refuse_slower(list(filter(self._taken.is_too_slow, recordings)), self._taken.rate)
        return _sample_of(recordings, self.inputs, self.tracker_rate)

    def note_resampling(self, recordings: Sequence[Recording]) -> None:
        self._taken.note_resampling(recordings)

    @property
    def _taken(self) -> Inputs:
        return dataclasses.replace(self.inputs, rate=self.tracker_rate) if self.tracker_rate else self.inputs

    def templates(self, recordings: Sequence[Recording]) -> Templates:
        """One for each recording. Gaze that must not be enrolled or probed raises `InputError`."""
        for recording in recordings:
            refuse_unusable(recording)
        sample = self.sample(recordings)
        for recording in sample.owned:  # resampling may have tipped it over a limit
            refuse_unusable(recording)
        encoded = Encoded(sample, self.encoder(sample.gaze))
        for recording, fault in self.unlike(encoded).items():
            raise InputError(
                f"this is unlike all the gaze that the model knows{fault}, so impostors would match it. Check the "
                f"tracker, its filter, the units and the screen, or {_CALIBRATE}.",
                recording.path,
            )
        return encoded.templates(self.scorer, list(sample.owned.values()))

    def unlike(self, encoded: Encoded) -> dict[Recording, str]:
        """The recordings to refuse, each with how it differs if that is known."""
        faults = {}
        for recording, windows in encoded.sample.owned.items():
            if not windows:
                continue
            own = encoded.encoding.take(np.array(windows))
            is_strange = own.strangeness is not None and np.median(own.strangeness) > self.strangest
            if self.screening is not None and (quirk := self.screening.quirk_of(own.measurable)):
                faults[recording] = f", most of all in {quirk}"
            elif is_strange or not np.isfinite(own.embeddings).all() or not own.embeddings.any():
                faults[recording] = ""
        return faults

    def warn_of_few_people(self) -> None:
        if self.thresholds.people < 10:
            warn(f"the thresholds rest on {self.thresholds.people} people, and may be far off.")

    def warn_of_no_screening(self) -> None:
        if self.screening is None:
            warn(
                "this run is from an earlier version. It accepts impostors more often than asked, and far more often "
                f"on another tracker or with other settings. Train again, or {_CALIBRATE}."
            )


def people_by_hash(recordings: Sequence[Recording]) -> dict[str, str]:
    return {key: each.subject for each in recordings for key in (each.origin, opening_of(each))}


def _sample_of(recordings: Sequence[Recording], inputs: Inputs, tracker_rate: float = 0.0) -> Sample:
    ready = (ready_for(each, tracker_rate or inputs.rate) for each in recordings)
    if tracker_rate:
        ready = (_interpolated(resample(each, tracker_rate), inputs.rate) for each in ready)
    return Sample.of(inputs.of_all(ready))


def _interpolated(recording: Recording, rate: float) -> Recording:
    """The last window reaches back from the end. It must start on a real sample too, or it would look like no other."""
    whole = bridged_within(recording, windows_of(recording))  # at the faster rate, one lost sample is a long gap
    faster, between = resample(whole, rate), round(rate / recording.rate)
    return faster.take(np.arange(len(faster.samples) // between * between))


def refuse_slower(recordings: Sequence[Recording], rate: float, error: type[InputError] = InputError) -> None:
    """Interpolated recordings would resemble each other, whoever made them."""
    for recording in recordings:
        if recording.rate < rate and not same_rate(recording.rate, rate):
            raise error(
                f"the model works at {rate:g} Hz, but the recording has {recording.rate:g} Hz. Record faster, or train "
                f"with --inputs.rate {recording.rate:g}{only_if(error is InputError, f', or {_CALIBRATE}')}.",
                recording.path,
            )


def _fingerprint(inputs: Inputs, encoder: Encoder, scorer: Scorer) -> str:
    """Stored galleries hold it, so it must never change for a stored model."""
    arrays = [*jax.tree.leaves(nnx.state(encoder.network)), scorer.levels, scorer.spreads, scorer.cohort]
    arrays += [scorer.unnoticed, scorer.usual] if len(scorer.unnoticed) else []
    digests = sorted(hashlib.sha256(np.asarray(array, "<f4").tobytes()).hexdigest() for array in arrays)
    parts = [inputs.rate, inputs.channels, inputs.in_degrees, encoder.description(), digests]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
