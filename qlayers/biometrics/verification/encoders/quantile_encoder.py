"""The encoder of the recipe `verify`: quantiles of random filters, beside the mean embedding of the saccades."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.saccades import MOST_SACCADES, saccades_of
from qlayers.biometrics.common.scaling import Scaling
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.verification.encoders.base import Encoder, in_batches
from qlayers.biometrics.verification.encoders.filters import LEVELS, FilterBank, band_means
from qlayers.biometrics.verification.encoders.projection import Projection
from qlayers.biometrics.verification.encoders.saccade_network import (
    DIMENSIONS,
    SaccadeBatches,
    SaccadeNetwork,
    SaccadeTrainee,
    saccade_loss,
)
from qlayers.biometrics.verification.protocol.pairing import Sample
from qlayers.biometrics.verification.protocol.scoring import Encoding, Scorer, unit_length
from qlayers.biometrics.verification.protocol.trials import Encoded
from qlayers.biometrics.verification.protocol.windows import clear_of_gaps, flickered
from qlayers.gaze.recording import Recording
from qlayers.global_pooling import average_pool
from qlayers.quantile import quantile_pool
from qlayers.runs.loop import Fitting, Objective
from qlayers.runs.precision import with_precision

_COMPARED = slice(2, None, 4)  # the levels that the Wasserstein distance gets
_SHARES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_ENOUGH_FOR_STATISTICS = 500  # windows
_FILTER_SHRINKAGE, _SACCADE_SHRINKAGE = 0.2, 0.5
_ENOUGH_TO_WEIGH = 40  # people; fewer leave too many directions unexplored
_USUAL_SACCADES = 28  # few windows have more
_AS_GOOD = 0.97  # of the best d'
_Metrics = tuple[Projection, Projection]  # of the filters, and of the saccades


class _Branches(nnx.Module):
    def __init__(self, channels: int, rate: float, config: BiometricsConfig) -> None:
        rngs, settings = nnx.Rngs(config.seed), config.verification
        self.filters = FilterBank(channels, config.network.filters, rate, rngs=rngs)
        self.saccades = SaccadeNetwork(settings.members, config.network.dropout, rngs=rngs)
        self.filter_metric = Projection(self.filters.features, settings.dimensions)
        self.saccade_metric = Projection(settings.members * DIMENSIONS, settings.dimensions)
        with_precision(self, config.precision)


@dataclasses.dataclass(frozen=True)
class QuantileEncoder(Encoder):
    """`saccade_share` is that branch's weight in a cosine. At a low rate a saccade has no shape, and it is small.

    `weighs` says how the filters' metric was learned, so that it is learned alike from a part of the people.
    """

    network: _Branches
    scaling: Scaling
    saccade_share: float
    weighs: bool = False

    @classmethod
    def fit(
        cls, windows: Labelled, validation: Sample, config: BiometricsConfig, fitting: Fitting
    ) -> tuple[Self, pd.DataFrame]:
        some = windows.recordings[:: max(1, len(windows.people) // _ENOUGH_FOR_STATISTICS)]
        scaling = Scaling.fit(some, config.inputs.scaling, config.inputs.mask_missing)
        weighs = len(set(windows.people)) >= _ENOUGH_TO_WEIGH
        encoder = cls(_Branches(len(scaling.mean), some[0].rate, config), scaling, 0.0, weighs)
        history = _train_saccades(encoder.network.saccades, windows, validation, config, fitting)
        encoder._learn_metrics(windows)

        branches = encoder._branches(validation.gaze)
        tried = [
            {"saccade_share": share} | Encoded(validation, _joined(*branches, share)).summary(Scorer.cosine())
            for share in (_SHARES if len(history) else [0.0])
        ]
        tried = _best_first(tried)
        encoder = dataclasses.replace(encoder, saccade_share=tried[0]["saccade_share"])
        return encoder, pd.concat([history, pd.DataFrame(tried)])

    @classmethod
    def untrained(cls, description: dict[str, Any], rate: float, config: BiometricsConfig) -> Self:
        scaling = Scaling(**description["scaling"])
        return cls(_Branches(len(scaling.mean), rate, config), scaling, description["saccade_share"])

    def description(self) -> dict[str, Any]:
        return {"scaling": dataclasses.asdict(self.scaling), "saccade_share": self.saccade_share}

    @property
    def levels(self) -> Float[np.ndarray, "K M"]:
        filters = len(self.scaling.mean) + sum(conv.out_features for conv in self.network.filters.convs)
        return np.tile(LEVELS[_COMPARED], (filters + len(self.network.saccades.members) * DIMENSIONS, 1))

    def __call__(self, windows: Sequence[Recording]) -> Encoding:
        return _joined(*self._branches(windows), self.saccade_share)

    def _scaled(self, window: Recording) -> tuple[Float[np.ndarray, "T C"], Bool[np.ndarray, " T"]]:
        return self.scaling(window)[0], clear_of_gaps(window) | (not self.scaling.mask_missing)

    def _learn_metrics(self, windows: Labelled) -> None:
        """Some windows count again with a flicker, so that the metrics take no notice of bridged gaps."""
        gaze = [*windows.recordings, *map(flickered, windows.recordings[::4])]
        people, days = np.concatenate([windows.people, windows.people[::4]]), np.array([each.day for each in gaze])
        # The quantile functions are dropped as they come, since they would take most of a run's memory.
        filters = in_batches(lambda *batch: _encode_filters(self.network.filters, *batch)[0], self._scaled, gaze)
        means = in_batches(lambda *batch: _encode_saccades(self.network.saccades, *batch)[0], _padded_saccades, gaze)
        _learn(self._metrics, filters, _unit_members(means), people, days, self.weighs)

    def relearned(
        self, features: Float[np.ndarray, "windows features"], people: Int[np.ndarray, " windows"], days: np.ndarray
    ) -> Callable[[Encoding], Encoding]:
        metrics, edge = nnx.clone(self._metrics), [self.network.filters.features]
        filters, saccades = np.hsplit(features, edge)
        _learn(metrics, filters, saccades, people, days, self.weighs)

        def embed(encoding: Encoding) -> Encoding:
            branches = _projected(metrics, *np.hsplit(encoding.measurable, edge))
            return encoding._replace(embeddings=_weighted(*branches, self.saccade_share))

        return embed

    @property
    def _metrics(self) -> _Metrics:
        return self.network.filter_metric, self.network.saccade_metric

    def _branches(self, windows: Sequence[Recording]) -> tuple[Encoding, Encoding]:
        filters = Encoding(*in_batches(functools.partial(_encode_filters, self.network.filters), self._scaled, windows))
        saccades = _saccade_encoding(self.network.saccades, windows)
        of_filters, of_saccades = _projected(self._metrics, filters.embeddings, saccades.embeddings)
        return (
            Encoding(of_filters, filters.quantiles, features=filters.embeddings),
            Encoding(of_saccades, saccades.quantiles, features=saccades.embeddings),
        )


def _best_first(tried: list[dict[str, float]]) -> list[dict[str, float]]:
    """By d', which a few people pin down better than the EER. `tried` has the shares in rising order.

    If each branch alone tells people apart, the most even share wins among those that are nearly as good as the best.
    """
    scores = [row["validation_d_prime"] for row in tried]
    both_help = min(scores[0], scores[-1]) > max(scores[0], scores[-1]) / 2
    enough = max(scores) * (_AS_GOOD if both_help else 1)
    return sorted(tried, key=lambda row: (-min(row["validation_d_prime"], enough), abs(row["saccade_share"] - 0.55)))


def _learn(
    metrics: _Metrics,
    filters: Float[np.ndarray, "windows F"],
    saccades: Float[np.ndarray, "windows S"],
    people: Int[np.ndarray, " windows"],
    days: np.ndarray,
    weigh: bool,
) -> None:
    """The saccade networks were trained to tell these very people apart, so their directions are not weighed again."""
    metrics[0].learn(filters, people, days, _FILTER_SHRINKAGE, weigh=weigh)
    if (kept := saccades.any(1)).any():
        metrics[1].learn(saccades[kept], people[kept], days[kept], _SACCADE_SHRINKAGE)


def _projected(
    metrics: _Metrics, filters: Float[np.ndarray, "windows F"], saccades: Float[np.ndarray, "windows S"]
) -> tuple[np.ndarray, np.ndarray]:
    """Windows with no saccade stay at zero. Moved by the metric's centre, they would all match each other."""
    return metrics[0](filters), np.where(saccades.any(1, keepdims=True), metrics[1](saccades), 0)


def _train_saccades(
    network: SaccadeNetwork,
    windows: Labelled,
    validation: Sample,
    config: BiometricsConfig,
    fitting: Fitting,
) -> pd.DataFrame:
    shape = config.verification.members, config.training.batch_size, config.verification.group
    batches = SaccadeBatches(windows, shape, config.seed)
    if not len(batches.saccades):
        return pd.DataFrame()
    network.adapt_to(batches.saccades[:: 1 + len(batches.saccades) // 10_000])

    def validate(_: SaccadeTrainee) -> dict[str, float]:
        encoding = _saccade_encoding(network, validation.gaze)
        return Encoded(validation, encoding).summary(Scorer.cosine())

    trainee = SaccadeTrainee(network, batches.people, rngs=nnx.Rngs(config.seed + 1))
    objective = Objective(saccade_loss, batches, batches.steps_per_epoch, validate, batch_axis=1)
    return fitting.descend(trainee, objective, config.training, config.seed)


def _weighted(
    filters: Float[np.ndarray, "windows F"], saccades: Float[np.ndarray, "windows S"], share: float
) -> Float[np.ndarray, "windows F+S"]:
    return np.hstack([(1 - share) ** 0.5 * unit_length(filters), share**0.5 * unit_length(saccades)])


def _joined(filters: Encoding, saccades: Encoding, share: float) -> Encoding:
    return Encoding(
        _weighted(filters.embeddings, saccades.embeddings, share),
        np.hstack([filters.quantiles, saccades.quantiles]),
        np.linalg.norm(filters.embeddings, axis=1),
        np.hstack([filters.measurable, saccades.measurable]),
    )


def _saccade_encoding(network: SaccadeNetwork, windows: Sequence[Recording]) -> Encoding:
    means, quantiles = in_batches(functools.partial(_encode_saccades, network), _padded_saccades, windows)
    return Encoding(_unit_members(means), quantiles)


def _unit_members(means: Float[np.ndarray, "windows features"]) -> Float[np.ndarray, "windows features"]:
    return unit_length(means.reshape(-1, DIMENSIONS)).reshape(means.shape)


def _padded_saccades(window: Recording) -> tuple[Float[np.ndarray, "MOST_SACCADES STEPS 2"], int]:
    found = saccades_of(window)[:MOST_SACCADES]
    padded = np.zeros((MOST_SACCADES, *found.shape[1:]), found.dtype)
    padded[: len(found)] = found
    return padded, len(found)


@jax.jit
def _encode_filters(
    bank: FilterBank, x: Float[Array, "B T C"], counted: Bool[Array, "B T"]
) -> tuple[Float[Array, "B features"], Float[Array, "B K M"]]:
    quantiles = bank(x, counted)
    return band_means(quantiles), quantiles[..., _COMPARED]


def _encode_saccades(
    network: SaccadeNetwork, steps: Float[np.ndarray, "B MOST_SACCADES STEPS 2"], counts: Int[np.ndarray, " B"]
) -> tuple[Array, Array]:
    """The networks are spared most of the padding, at the price of a second compilation."""
    return _pooled_saccades(network, steps[:, :_USUAL_SACCADES] if counts.max() <= _USUAL_SACCADES else steps, counts)


@jax.jit
def _pooled_saccades(
    network: SaccadeNetwork, steps: Float[Array, "B S STEPS 2"], counts: Int[Array, " B"]
) -> tuple[Array, Array]:
    outputs = network(steps).reshape(*steps.shape[:2], -1)
    outputs = jnp.pad(outputs, ((0, 0), (0, MOST_SACCADES - steps.shape[1]), (0, 0)))  # so that sums round alike
    return (average_pool(outputs, lengths=counts)[..., 0], quantile_pool(outputs, LEVELS[_COMPARED], lengths=counts))
