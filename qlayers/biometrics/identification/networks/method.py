"""A network as a method of identification: training it, scoring with it and storing it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import log_softmax

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.scaling import Scaling
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.networks.base import Network
from qlayers.biometrics.identification.networks.batches import (
    Batch,
    Example,
    TrainingBatches,
    in_groups,
    over_batches,
    windows,
)
from qlayers.biometrics.identification.networks.fusion import weigh_saccades
from qlayers.biometrics.identification.networks.head import fit_head
from qlayers.biometrics.identification.networks.recurrent import RecurrentNetwork
from qlayers.biometrics.identification.networks.saccade_model import SaccadeModel
from qlayers.biometrics.identification.networks.table1 import Table1Network
from qlayers.biometrics.identification.networks.wide import WideNetwork
from qlayers.files.messages import warn
from qlayers.gaze.loading.overflow import Overflow
from qlayers.gaze.recording import Recording
from qlayers.masking import valid_samples
from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.loop import Fitting, Objective
from qlayers.runs.precision import with_precision

ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "wide": WideNetwork,
    "table1": Table1Network,
    "table1-pooled": Table1Network,
    "gru": RecurrentNetwork,
}
_LONGEST_PIECE = 16_384  # samples; a longer recording is scored in pieces, so that memory stays bounded
_COSINES_PER_FILTER = 4


@dataclasses.dataclass(frozen=True)
class NetworkMethod:
    network: Network
    scaling: Scaling
    config: BiometricsConfig
    saccades: SaccadeModel | None = None

    @classmethod
    def untrained(cls, scaling: Scaling, people: int, config: BiometricsConfig) -> Self:
        architecture = ARCHITECTURES[config.network.architecture]
        network = architecture(len(scaling.mean), people, config.network, rngs=nnx.Rngs(config.seed))
        return cls(with_precision(network, config.precision), scaling, config)

    @classmethod
    def fit(
        cls, training: Labelled, validation: Labelled, config: BiometricsConfig, fitting: Fitting
    ) -> tuple[Self, pd.DataFrame]:
        convolves_positions = config.inputs.scaling != "motion" and config.network.architecture != "gru"
        if config.precision == "bfloat16" and convolves_positions:
            warn(
                "bfloat16 rounds the positions that this network takes in, so their small steps vanish. "
                "Use --precision float32, or --inputs.scaling motion."
            )
        scaling = Scaling.fit(training.recordings, config.inputs.scaling, config.inputs.mask_missing)
        method = cls.untrained(scaling, int(training.people.max()) + 1, config)
        history, tried = [], pd.DataFrame()
        if config.network.head != "discriminant-only":
            history.append(method._descend(training, validation, fitting))
        if config.network.head != "gradient":
            window = round(config.network.window_seconds * training.recordings[0].rate)
            features = functools.partial(method._outputs, _features)
            dense, discount = method.network.dense, config.network.discount_sittings
            tried = fit_head(
                dense, features, scaling, training, validation, window, fitting.label, discount_sittings=discount
            )
        if config.network.saccades:
            method, shares = method._with_saccades(training, validation)
            # The shares were tried with the chosen head, and the other heads without saccades.
            if len(tried):
                chosen = tried.iloc[0].drop(shares.columns, errors="ignore")
                shares = pd.concat([shares.assign(**chosen), tried[1:].assign(saccade_share=0.0)])
            tried = shares
        return method, pd.concat([*history, tried] if len(tried) else history)

    def _with_saccades(self, training: Labelled, validation: Labelled) -> tuple[Self, pd.DataFrame]:
        saccades = _untrained_saccades(self.network.dense.out_features, self.config)
        saccades.learn(training, self.config.seed)
        of_saccades = np.stack([saccades(each) for each in validation.recordings])
        weight, tried = weigh_saccades(self.scores(validation.recordings), of_saccades, validation.people)
        saccades.scale_by(weight)
        return dataclasses.replace(self, saccades=saccades), tried

    def scores(self, recordings: Iterable[Recording]) -> Float[np.ndarray, "recordings people"]:
        """Logits."""
        of_saccades = []

        def examples() -> Iterator[Example]:  # the recordings come only once
            for recording in recordings:
                if self.saccades is not None:
                    of_saccades.append(self.saccades(recording))
                yield Example(*self.scaling(recording))

        scores = self._outputs(_logits, examples())
        for row, added in zip(scores, of_saccades, strict=False):
            row += added
        return scores

    def _outputs(
        self, function: Callable[[Network, Batch], Float[Array, "B outputs"]], examples: Iterable[Example]
    ) -> Float[np.ndarray, "examples outputs"]:
        """A maximum grows with the length and a recurrent state forgets, so those see crops, as in training."""
        network = self.config.network
        by_crops = network.aggregation == "maximum" or network.architecture == "gru"
        length, means = self.config.training.crop if by_crops else 0, []
        for group in in_groups(examples):
            pieces = [windows(each, length or _LONGEST_PIECE) for each in group]
            outputs = over_batches(functools.partial(function, self.network), [each for own in pieces for each in own])
            ends = np.cumsum([len(own) for own in pieces])
            means.append(np.stack([own.mean(0) for own in np.split(outputs, ends[:-1])]))
        return np.concatenate(means)

    def _descend(self, training: Labelled, validation: Labelled, fitting: Fitting) -> pd.DataFrame:
        watched, overflow, examples = _sample_like(validation, training, self.config.seed), Overflow(), []
        for recording, person in zip(*training, strict=True):
            inputs, mask = self.scaling(recording)
            examples.append(Example(overflow(inputs), overflow(mask), person))

        def validate(_: Any) -> dict[str, float]:
            scores = log_softmax(self.scores(validation.recordings), axis=1)
            return {
                "train_error": np.mean(self.scores(watched.recordings).argmax(1) != watched.people),
                "validation_loss": -scores[np.arange(len(scores)), validation.people].mean(),
                "validation_error": np.mean(scores.argmax(1) != validation.people),
            }

        batches = TrainingBatches(examples, self.config.training, self.config.seed)
        objective = Objective(training_loss, batches, batches.steps_per_epoch, validate)
        table = fitting.descend(self.network, objective, self.config.training, self.config.seed)
        return table.assign(epoch=table["step"] / batches.steps_per_epoch)

    def save(self, folder: Path) -> None:
        save_model(folder, self.network)
        if self.saccades is not None:
            save_model(folder / "saccades", self.saccades)

    @classmethod
    def restore(cls, folder: Path, scaling: Scaling, people: int, config: BiometricsConfig) -> Self:
        network = restore_model(folder, lambda: cls.untrained(scaling, people, config).network)
        if not config.network.saccades:
            return cls(network, scaling, config)
        return cls(network, scaling, config, restore_model(folder / "saccades", _untrained_saccades(people, config)))


def _untrained_saccades(people: int, config: BiometricsConfig) -> SaccadeModel:
    return SaccadeModel(_COSINES_PER_FILTER * config.network.filters, people)


def training_loss(network: Network, batch: Batch, key: PRNGKeyArray) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The cross-entropy with and without the penalty, over the rows that hold any gaze."""
    inputs, mask, lengths, people = map(jnp.asarray, batch)
    logits = network(inputs, lengths=lengths, mask=mask, dropout_key=key)
    counts = mask.any(-1)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, people)
    loss = losses.sum(where=counts) / jnp.maximum(counts.sum(), 1)
    return loss + network.penalty(), loss


@jax.jit
def _logits(network: Network, batch: Batch) -> Float[Array, "B people"]:
    inputs, mask, lengths, _ = map(jnp.asarray, batch)
    return network(inputs, lengths=lengths, mask=mask)


@jax.jit
def _features(network: Network, batch: Batch) -> Float[Array, "B features"]:
    inputs, mask, lengths, _ = map(jnp.asarray, batch)
    return network.features(inputs, valid_samples(inputs, lengths, None), valid_samples(inputs, lengths, mask))


def _sample_like(validation: Labelled, training: Labelled, seed: int) -> Labelled:
    """As many pieces of the training data, and as long, so that the two errors can be compared."""
    chosen = np.random.default_rng(seed).permutation(len(training.people))[: len(validation.people)]
    seconds = float(np.median([each.end - each.start for each in validation.recordings]))
    recordings = [training.recordings[index] for index in chosen]
    return Labelled([each.cut(each.start, each.start + seconds) for each in recordings], training.people[chosen])
