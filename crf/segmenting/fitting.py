"""Fits the encoder and the CRF together."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PRNGKeyArray

import crf
from crf.potentials import AXES, given_parts
from crf.segmenting.batches import Batch, Batches
from crf.segmenting.config import SegmentingConfig
from crf.segmenting.network import Network, frame_log_softmax
from crf.segmenting.orders import has_repeats, order_only_clips
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import UNKNOWN, FrontEnd, Signal, folded, order_of
from qlayers.runs.loop import Fitting, Loss, Objective

# Replaces a new model's random weights. It gets the training sequences too, in the model's frames.
Initialise = Callable[[Segmenter, Sequence[Signal]], None]
_VALIDATION_BATCHES = 12


def fit_segmenter(
    training: Sequence[Signal],
    validation: Sequence[Signal],
    front: FrontEnd,
    names: Sequence[str],
    config: SegmentingConfig,
    fitting: Fitting,
    initialise: Initialise | None = None,
) -> tuple[Segmenter, pd.DataFrame]:
    training, validation = ([folded(each, front.stride) for each in part] for part in (training, validation))
    if frames := config.training.order_only_frames:
        training, validation = (
            [clip for each in part for clip in order_only_clips(each, frames)] for part in (training, validation)
        )
    segmenter = Segmenter.untrained(front, names, config, repeats=any(map(has_repeats, (*training, *validation))))
    if initialise is not None:
        initialise(segmenter, training)
    network, held_out = segmenter.network, []
    batches = Batches(training, front, config.training, network.period)
    if validation:
        source, rng = Batches(validation, front, config.training, network.period), np.random.default_rng(config.seed)
        held_out = [source.draw(rng, augment=False) for _ in range(min(_VALIDATION_BATCHES, source.steps_per_epoch))]

    def validate(network: Network) -> dict[str, float]:
        losses = [_validation_loss(network, batch) for batch in held_out]
        return {"validation_loss": float(np.mean(losses))} if losses else {}

    def batch_at(step: int) -> Batch:
        return batches.draw(np.random.default_rng((config.seed, step)))

    objective = Objective(
        loss_for(config.training.frame_loss, config.training.frame_loss_prior),
        batch_at,
        batches.steps_per_epoch,
        validate,
    )
    return segmenter, fitting.descend(network, objective, config.training, config.seed)


def start_from_counts(segmenter: Segmenter, training: Sequence[Signal]) -> None:
    """Sets the transitions to how often they occur a frame. From zero, many steps go to unlearning tiny segments."""
    network, labels, modes = segmenter.network, len(segmenter.names), segmenter.config.modes
    if network.crf is None or network.overrun is None:
        return
    counts, frames = np.ones((labels, labels)), np.full(labels, labels)
    for truth in (each.frame_labels() for each in training):
        order = order_of(truth)
        np.add.at(counts, (order[:-1], order[1:]), 1)
        frames += np.bincount(truth[truth != UNKNOWN], minlength=labels)
    rates = np.log(counts / frames[:, None] / modes)
    network.crf.transition[...] = jnp.asarray(rates.repeat(modes, 0).repeat(modes, 1), jnp.float32)


def negative_log_likelihood(potentials: crf.Potentials, batch: Batch) -> Float[Array, ""]:
    """A frame's share of Equation 3, or of Equation 4 if only the order of labels is known."""
    if batch.orders is not None:
        return -crf.sequence_log_prob(potentials, batch.orders, lengths=batch.lengths).sum() / batch.lengths.sum()
    if potentials.transition is None:
        return _frame_loss(potentials, batch)
    assert batch.labels is not None
    return -crf.log_prob(potentials, batch.labels, lengths=batch.lengths).sum() / batch.lengths.sum()


@functools.cache  # the loop compiles once for each function object
def loss_for(frame_loss: float, prior: float) -> Loss:
    def loss(network: Network, batch: Batch, key: PRNGKeyArray) -> tuple[Array, Array]:
        potentials = network(jnp.asarray(batch.features), jnp.asarray(batch.lengths), key)
        if jax.device_count() > 1:
            potentials = _copied_to_rows(potentials, len(batch.lengths))
        likelihood = negative_log_likelihood(potentials, batch)
        if network.crf is None:
            return likelihood, likelihood
        by_frame = (
            _frame_loss(potentials, batch) if batch.orders is None else _aligned_frame_loss(potentials, batch, prior)
        )
        return likelihood + frame_loss * by_frame, likelihood

    return loss


def _copied_to_rows(potentials: crf.Potentials, rows: int) -> crf.Potentials:
    """The gradient of a score that rows share would be summed across devices at every frame, and not once."""
    shared = {name: part for name, part in given_parts(potentials).items() if part.ndim == len(AXES[name])}
    return potentials.replace(**{name: jnp.broadcast_to(part, (rows, *part.shape)) for name, part in shared.items()})


def _frame_loss(potentials: crf.Potentials, batch: Batch) -> Float[Array, ""]:
    """The loss of a softmax of the frame scores. It teaches the encoder inside long events, where the CRF is sure."""
    assert batch.labels is not None
    right = jnp.take_along_axis(frame_log_softmax(potentials), jnp.maximum(batch.labels, 0)[..., None], -1)[..., 0]
    return -right.sum(where=batch.labels >= 0) / batch.lengths.sum()


def _aligned_frame_loss(potentials: crf.Potentials, batch: Batch, prior: float) -> Float[Array, ""]:
    """The same, summed over the ways to stretch an order of labels over the frames.

    Equation 4 is content once the order is right, and lets one label swallow the frames of the others. Dividing by
    each label's share of the frames takes that gain away, so the boundaries settle where the signal changes.
    """
    assert batch.orders is not None
    scores = frame_log_softmax(potentials)
    real = (jnp.arange(scores.shape[1])[None] < batch.lengths[:, None])[..., None]
    shares = jax.lax.stop_gradient(jnp.exp(scores).mean((0, 1), where=real, keepdims=True))
    stretched = crf.Potentials(frame=scores - prior * jnp.log(shares + 1e-6), overrun=jnp.zeros(scores.shape[-1]))
    log_z = crf.log_partition(stretched, lengths=batch.lengths)
    return -(crf.sequence_log_prob(stretched, batch.orders, lengths=batch.lengths) + log_z).sum() / batch.lengths.sum()


@jax.jit
def _validation_loss(network: Network, batch: Batch) -> Float[Array, ""]:
    return negative_log_likelihood(network(jnp.asarray(batch.features), jnp.asarray(batch.lengths)), batch)
