"""A trained network with all that it needs to name people, and its place in a run folder."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from qlayers.biometrics.batches import Batch, Example, scoring_batches
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.network import QuantileNetwork
from qlayers.gaze.recording import Recording
from qlayers.gaze.scaling import Scaling
from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class Identifier:
    network: QuantileNetwork
    scaling: Scaling
    subjects: list[str]
    channels: list[str]
    rate: float

    @classmethod
    def untrained(cls, training: Sequence[Recording], config: BiometricsConfig) -> Self:
        subjects, channels = sorted({recording.subject for recording in training}), list(training[0].channels)
        network = QuantileNetwork(len(channels), len(subjects), config.network, rngs=nnx.Rngs(config.seed))
        scaling = Scaling.fit(training, config.inputs.scaling, config.inputs.mask_missing)
        return cls(network, scaling, subjects, channels, training[0].rate)

    @classmethod
    def restore(cls, folder: RunFolder, config: BiometricsConfig) -> Self:
        stored = folder.read_json("model.json")
        subjects, channels = stored["subjects"], stored["channels"]
        network = QuantileNetwork(len(channels), len(subjects), config.network, rngs=nnx.Rngs(0))
        restore_model(folder.path / "model", network)
        return cls(network, Scaling(**stored["scaling"]), subjects, channels, stored["rate"])

    def save(self, folder: RunFolder) -> None:
        save_model(folder.path / "model", self.network)
        described = {"subjects": self.subjects, "channels": self.channels, "rate": self.rate}
        folder.write_json("model.json", described | {"scaling": dataclasses.asdict(self.scaling)})

    def people_of(self, recordings: Sequence[Recording]) -> list[int]:
        index = {subject: person for person, subject in enumerate(self.subjects)}
        return [index[recording.subject] for recording in recordings]

    def log_probabilities(self, recordings: Sequence[Recording]) -> Float[np.ndarray, "recordings people"]:
        """For each whole recording, in the order of `subjects`."""
        scores = np.zeros((len(recordings), len(self.subjects)))
        for indices, batch in scoring_batches([Example(*self.scaling(recording)) for recording in recordings]):
            scores[indices] = np.asarray(_log_probabilities(self.network, batch))[: len(indices)]
        return scores


@nnx.jit
def _log_probabilities(network: QuantileNetwork, batch: Batch) -> Float[Array, "B people"]:
    inputs, mask, lengths, _ = map(jnp.asarray, batch)
    return jax.nn.log_softmax(network(inputs, lengths=lengths, mask=mask))


def training_loss(
    network: QuantileNetwork, batch: Batch, key: PRNGKeyArray
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The cross-entropy with and without the penalty, over the rows that hold any gaze."""
    inputs, mask, lengths, people = map(jnp.asarray, batch)
    logits = network(inputs, lengths=lengths, mask=mask, dropout_key=key)
    counts = mask.any(-1)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, people)
    loss = losses.sum(where=counts) / jnp.maximum(counts.sum(), 1)
    return loss + network.penalty(), loss
