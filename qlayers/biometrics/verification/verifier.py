"""A trained encoder with all that it needs to compare gaze and to decide, and its place in a run folder."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Sequence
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
from qlayers.biometrics.verification.protocol.pairing import Sample, genuine_pairs
from qlayers.biometrics.verification.protocol.scoring import COHORT, Scorer, Templates
from qlayers.biometrics.verification.protocol.thresholds import Impostors, Thresholds
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.biometrics.verification.protocol.windows import refuse_unusable
from qlayers.files.errors import InputError
from qlayers.files.messages import warn
from qlayers.gaze.clock import same_rate
from qlayers.gaze.recording import Recording
from qlayers.runs.checkpoints import restore_arrays, restore_model, save_arrays, save_model
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.splitting import Fold

_ENCODERS: dict[str, type[Encoder]] = {"verify": QuantileEncoder, "ekyt": EkytEncoder}
_MOST_WINDOWS = 20_000  # 28 hours of training gaze, which keeps the memory in bounds
_ROOM_FOR_STRANGERS = 1.5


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


@dataclasses.dataclass(frozen=True)
class Verifier:
    """
    Attributes:
        seen: the person of each file and each opening, by its hash, that trained or validated.
        strangest: the limit for a probe. Gaze that is far from all that the model knows, such as noise or repeated
            samples, is far in one direction, and so would match other gaze with the same fault.
        fingerprint: a hash of all that a template depends on.
    """

    inputs: Inputs
    encoder: Encoder
    scorer: Scorer
    thresholds: Thresholds
    comparisons: list[Comparison]
    seen: dict[str, str]
    strangest: float
    fingerprint: str

    @classmethod
    def fit(cls, fold: Fold[Recording], config: BiometricsConfig, fitting: Fitting) -> tuple[Self, pd.DataFrame]:
        inputs, rng = Inputs.choose(fold, config), np.random.default_rng(config.seed)
        training, validation = (Sample.of(inputs.of_all(part)) for part in (fold.train, fold.validation))
        gaze = [training.gaze[index] for index in rng.permutation(len(training.gaze))[:_MOST_WINDOWS]]
        people = np.unique([window.subject for window in gaze], return_inverse=True)[1]
        encoder, history = _ENCODERS[config.method].fit(Labelled(gaze, people), validation, config, fitting)

        cohort, encoded = encoder(gaze[:COHORT]), Encoded(validation, encoder(validation.gaze))
        ways = itertools.product(["cosine", "wasserstein"] if len(encoder.levels) else ["cosine"], [True, False])
        scorers = {way: Scorer.fit(cohort, people[:COHORT], encoder.levels, *way) for way in ways}
        comparisons: list = [
            {"comparison": comparison, "normalise": normalise, "seconds": seconds}
            | encoded.summary(scorer, seconds)
            | {"genuine_pairs": genuine_pairs(validation.rounds_at(seconds))}
            for (comparison, normalise), scorer in scorers.items()
            for seconds in sorted({seconds for _, seconds in validation.rounds})
        ]
        scorer = scorers[config.verification.comparison, config.verification.normalise]
        seen = {key: e.subject for e in (*fold.train, *fold.validation) for key in (e.origin, opening_of(e))}
        thresholds = Thresholds.fit(encoded, scorer, config.seed)
        known = [each.strangeness for each in (cohort, encoded.encoding) if each.strangeness is not None]
        strangest = _ROOM_FOR_STRANGERS * float(np.percentile(np.concatenate(known), 99)) if known else 0.0
        fingerprint = _fingerprint(inputs, encoder, scorer)
        return cls(inputs, encoder, scorer, thresholds, comparisons, seen, strangest, fingerprint), history

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Self:
        stored, arrays = folder.read_json("model.json", _Described), folder.path / "model"
        encoder = _ENCODERS[config.method].untrained(stored.encoder, stored.inputs.rate, config)
        restore_model(arrays / "encoder", encoder.network)
        scorer, thresholds = restore_arrays(arrays, Scorer), Thresholds(stored.impostors, stored.people)
        if _fingerprint(stored.inputs, encoder, scorer) != stored.fingerprint:
            raise InputError("model.json does not belong to the weights. Copy the whole run folder again.", folder.path)
        rest = stored.comparisons, stored.seen, stored.strangest, stored.fingerprint
        return cls(stored.inputs, encoder, scorer, thresholds, *rest)

    def save(self, folder: RunFolder) -> None:
        save_arrays(folder.path / "model", self.scorer)
        save_model(folder.path / "model" / "encoder", self.encoder.network)
        parts = self.inputs, self.encoder.description(), self.thresholds.impostors, self.thresholds.people
        described = _Described(*parts, self.comparisons, self.seen, self.strangest, self.fingerprint)
        folder.write_json("model.json", dataclasses.asdict(described))

    def has_seen(self, recording: Recording) -> bool:
        return recording.origin in self.seen or opening_of(recording) in self.seen

    def sample(self, recordings: Sequence[Recording]) -> Sample:
        self.inputs.check(recordings)
        refuse_slower(list(filter(self.inputs.is_too_slow, recordings)), self.inputs.rate)
        return Sample.of(self.inputs.of_all(recordings))

    def templates(self, recordings: Sequence[Recording]) -> Templates:
        """One for each recording. Gaze that must not be enrolled or probed raises `InputError`."""
        for recording in recordings:
            refuse_unusable(recording)
        sample = self.sample(recordings)
        for recording in sample.owned:  # resampling may have tipped it over a limit
            refuse_unusable(recording)
        encoding = self.encoder(sample.gaze)
        for recording, own in sample.owned.items():
            is_strange = encoding.strangeness is not None and np.median(encoding.strangeness[own]) > self.strangest
            if is_strange or not np.isfinite(encoding.embeddings[own]).all() or not encoding.embeddings[own].any():
                raise InputError(
                    "this is unlike all the gaze that the model was trained on, so a score would mean nothing. Check "
                    "the tracker, its filter and the units, or train on recordings like this one.",
                    recording.path,
                )
        return Encoded(sample, encoding).templates(self.scorer, list(sample.owned.values()))

    def warn_of_few_people(self) -> None:
        if self.thresholds.people < 10:
            warn(f"the thresholds rest on {self.thresholds.people} validation people, and may be far off.")


def refuse_slower(recordings: Sequence[Recording], rate: float, error: type[InputError] = InputError) -> None:
    """Interpolated recordings would resemble each other, whoever made them."""
    for recording in recordings:
        if recording.rate < rate and not same_rate(recording.rate, rate):
            raise error(
                f"the model works at {rate:g} Hz, but the recording has {recording.rate:g} Hz. Record faster, or train "
                f"with --inputs.rate {recording.rate:g}.",
                recording.path,
            )


def _fingerprint(inputs: Inputs, encoder: Encoder, scorer: Scorer) -> str:
    """Stored galleries hold it, so what goes into it must never change."""
    arrays = [*jax.tree.leaves(nnx.state(encoder.network)), scorer.levels, scorer.spreads, scorer.cohort]
    digests = sorted(hashlib.sha256(np.asarray(array, "<f4").tobytes()).hexdigest() for array in arrays)
    parts = [inputs.rate, inputs.channels, inputs.in_degrees, encoder.description(), digests]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
