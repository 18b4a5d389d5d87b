"""Fits one model by regularised likelihood, and chooses the regularisation inside the training data.

Copies of the model, one for each inner fold and each weight of the penalty, train side by side in one loop.
They share no parameter and Adam acts on each alone, so this equals training them one by one.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from crf.relevance.columns import LABELS
from crf.relevance.config import ModelConfig, RelevanceConfig
from crf.relevance.labeller import Labeller, Standardisation
from crf.relevance.lineup import Member
from crf.relevance.model import Inputs, VisitCRF, fit_hmm
from crf.relevance.visits import Visits
from qlayers.runs.loop import Fitting, Loss, Objective, fit

HISTORY_COLUMNS = ["step", "train_loss", "validation_loss", "regularisation"]
_LENGTH_GROUPS = 3


class _Share(NamedTuple):
    """Assignments of about one length, and how much each counts for each copy."""

    inputs: Inputs
    weights: Float[Array | np.ndarray, "A copies"]


def can_learn_from(model: ModelConfig, visits: Visits) -> Bool[np.ndarray, " A"]:
    """False for assignments whose labels break the label counts, and so have no likelihood."""
    counts = (visits.labels[..., None] == np.arange(len(LABELS))).sum(1)
    return (counts <= (model.label_counts if model.tied_training and model.label_counts else np.inf)).all(1)


def fit_labeller(
    member: Member,
    visits: Visits,
    train: Bool[np.ndarray, " A"],
    held_out: Bool[np.ndarray, "inner A"],
    config: RelevanceConfig,
    fitting: Fitting,
) -> tuple[Labeller, pd.DataFrame]:
    """The model of `train`, and its learning curve. A copy validates on each row of `held_out`, and learns the rest."""
    standardisation = Standardisation.fit(visits.select(train))
    inputs = standardisation.inputs(visits, member.model.states_per_label)
    build = functools.partial(VisitCRF, visits.features.shape[-1], member.model)
    model = build(rngs=nnx.Rngs(config.seed))
    if member.model.kind == "hmm":
        fit_hmm(model, Inputs(*(array[train] for array in inputs)))
        return Labeller(model, member.features, standardisation), pd.DataFrame(columns=HISTORY_COLUMNS)

    usable, titles = can_learn_from(member.model, visits), visits.titles.shape[1]
    trains = np.vstack([train & ~held_out, train]) & usable  # the last copy is the one kept
    validates = np.vstack([held_out, np.zeros_like(train)]) & usable
    training = _shares(member.model, inputs, trains / np.maximum(trains @ inputs.lengths, 1)[:, None])
    validation = _shares(member.model, inputs, validates / max((validates @ inputs.lengths).sum(), 1))

    penalties = member.model.regularisation
    copies = build(copies=(len(trains), len(penalties)), rngs=nnx.Rngs(config.seed))
    criterion = "validation_loss" if member.model.choose_by == "likelihood" else "validation_error"

    def validate(copies: VisitCRF) -> dict[str, Array]:
        scores = {"validation_loss": _losses(copies, validation, titles).sum(0)}
        return scores if criterion in scores else scores | {criterion: _errors(copies, validation, titles)}

    objective = Objective(_loss_for(titles), batch_at=lambda _: training, steps_per_epoch=1, validate=validate)
    history = fit(
        copies, objective, config.training, seed=config.seed, checkpoints=fitting.checkpoints, label=fitting.label
    )
    best = int(np.argmin(history[-1][criterion]))
    nnx.update(model, jax.tree.map(lambda weights: weights[-1, best], nnx.state(copies)))
    curve = [(row["step"], row["train_loss"][best], row["validation_loss"][best], penalties[best]) for row in history]
    return Labeller(model, member.features, standardisation), pd.DataFrame(curve, columns=HISTORY_COLUMNS)


def _shares(model: ModelConfig, inputs: Inputs, weights: Float[np.ndarray, "copies A"]) -> list[_Share]:
    """Few assignments are long, and the others should not be padded to them.

    Every fold holds all assignments, at weight 0 if it must not learn from them, so that all compile as one.
    """
    if not model.transitions and not model.tied_training:  # visits are independent, so each is a row of its own
        row, visit = np.nonzero(inputs.groups >= 0)
        features, roles, groups, labels = (array[row, visit, None] for array in inputs[:-1])
        inputs, weights = Inputs(features, roles, groups, labels, np.ones(len(row), np.int32)), weights[:, row]
    group = np.minimum(np.log2(inputs.lengths.max() / inputs.lengths).astype(int), _LENGTH_GROUPS - 1)
    shares = []
    for rows in (group == each for each in np.unique(group)):
        longest = inputs.lengths[rows].max()
        cut = Inputs(*(array[rows, :longest] if array.ndim > 1 else array[rows] for array in inputs))
        shares.append(_Share(cut, weights[:, rows].T.astype(np.float32)))
    return jax.device_put(shares)


@jax.jit(static_argnames="titles")
def _losses(copies: VisitCRF, shares: list[_Share], titles: int) -> Float[Array, "copies penalties"]:
    """The negative log-likelihood, per segment."""
    losses = []
    for inputs, weights in shares:
        weights = weights.T[:, None]
        losses.append(-(weights * jnp.where(weights > 0, copies.log_likelihood(inputs, titles), 0)).sum(-1))
    return jnp.stack(losses).sum(0)


@jax.jit(static_argnames="titles")
def _errors(copies: VisitCRF, shares: list[_Share], titles: int) -> Float[Array, " penalties"]:
    right = [(weights.T[:, None] * copies.segments_right(inputs, titles)).sum((0, 2)) for inputs, weights in shares]
    return 1 - jnp.stack(right).sum(0)


@functools.cache  # the loop compiles once for each function object
def _loss_for(titles: int) -> Loss:
    def loss(copies: VisitCRF, shares: list[_Share], key: PRNGKeyArray) -> tuple[Array, Array]:
        losses = _losses(copies, shares, titles)
        penalties = jnp.array(copies.config.regularisation)[None] * copies.squared_norm() / 2
        return (losses + penalties).sum(), losses[-1]

    return loss
