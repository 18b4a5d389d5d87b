"""The one model behind every recipe: a CRF whose segments are visits to titles.

The data tell whether a visit is a title's first, a later one or its last. So of the paper's six or nine states
only three are open to any visit: the visit's role picks the weights, and the CRF picks the label and mode.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

import crf
from crf.relevance.columns import LABELS
from crf.relevance.config import ModelConfig

_VARIANCE_FLOOR = 1e-2  # of z-scored features


class Inputs(NamedTuple):
    """Z-scored `Visits`, as the model takes them."""

    features: Float[Array | np.ndarray, "A J F"]
    roles: Int[Array | np.ndarray, "A J"]
    groups: Int[Array | np.ndarray, "A J"]
    labels: Int[Array | np.ndarray, "A J"]
    lengths: Int[Array | np.ndarray, " A"]


class VisitCRF(nnx.Module):
    """Linear scores of a visit's features. `copies` adds leading axes of independent models."""

    def __init__(self, features: int, config: ModelConfig, *, copies: tuple[int, ...] = (), rngs: nnx.Rngs) -> None:
        self.config = config
        roles, states = config.states_per_label, len(LABELS) * config.modes
        # Modes that began equal would stay equal. All copies begin alike, so that they compare fairly.
        weights = (0.1 if config.modes > 1 else 0.0) * jax.random.normal(rngs.params(), (roles, features, states))
        self.weights = nnx.Param(jnp.tile(weights, (*copies, 1, 1, 1)))
        self.bias = nnx.Param(jnp.zeros((*copies, roles, states)))
        self.squares = nnx.Param(jnp.zeros_like(self.weights[...])) if config.kind == "hmm" else None
        self.start = nnx.Param(jnp.zeros((*copies, states))) if config.transitions else None
        self.transition = nnx.Param(jnp.zeros((*copies, roles, roles, states, states))) if config.transitions else None

    def __call__(self, inputs: Inputs) -> crf.Potentials:
        """Potentials with the batch axes [*copies, A]."""
        role = jax.nn.one_hot(inputs.roles, self.config.states_per_label)
        by_role = role[..., None] * inputs.features[:, :, None]
        frame = _product("ajrf,...rfs->...ajs", by_role, self.weights[...]) + self.bias[...][..., inputs.roles, :]
        if self.squares is not None:
            frame += _product("ajrf,...rfs->...ajs", by_role**2, self.squares[...])
        potentials = crf.Potentials(frame=frame, modes=(self.config.modes,) * len(LABELS))
        if self.transition is None or self.start is None:
            return potentials
        pair = jnp.roll(role, 1, axis=1)[..., None] * role[:, :, None]
        transition_at = _product("ajqr,...qrst->...ajst", pair, self.transition[...])
        return potentials.replace(transition_at=transition_at, start=self.start[...][..., None, :])

    def ties(self, inputs: Inputs, titles: int) -> crf.Ties:
        return crf.Ties(inputs.groups, titles, max_counts=self.config.label_counts or None)

    def log_likelihood(self, inputs: Inputs, titles: int) -> Float[Array, "*copies A"]:
        """Equation 3, with the modes summed out. It is `-inf` where the labels break `label_counts`."""
        ties = self.ties(inputs, titles) if self.config.tied_training else None
        return crf.log_prob(self(inputs), inputs.labels, lengths=inputs.lengths, ties=ties)

    def segments_right(self, inputs: Inputs, titles: int) -> Int[Array, "*copies A"]:
        """How many segments have their true label as the likeliest, under the distribution that is trained."""
        ties = self.ties(inputs, titles) if self.config.tied_training else None
        return (crf.marginals(self(inputs), lengths=inputs.lengths, ties=ties).frame.argmax(-1) == inputs.labels).sum(
            -1
        )

    def squared_norm(self) -> Float[Array, "*copies"]:
        norm = jnp.square(self.weights[...]).sum((-3, -2, -1))
        if self.transition is not None and self.start is not None:
            norm += jnp.square(self.transition[...]).sum((-4, -3, -2, -1)) + jnp.square(self.start[...]).sum(-1)
        return norm


def _product(subscripts: str, inputs: Array, weights: Array) -> Array:
    return jnp.einsum(subscripts, inputs, weights, precision="highest")  # accelerators round by default


def fit_hmm(model: VisitCRF, inputs: Inputs) -> None:
    """Sets the scores to an HMM's log-probabilities. A Gaussian's is linear in a feature and its square."""
    assert model.squares is not None and model.start is not None and model.transition is not None
    roles, real = model.config.states_per_label, inputs.labels >= 0
    mean, variance = np.zeros(model.weights.shape), np.ones(model.weights.shape)
    for role, label in np.ndindex(roles, len(LABELS)):
        own = inputs.features[(inputs.roles == role) & (inputs.labels == label)]
        if len(own) > 1:
            mean[role, :, label], variance[role, :, label] = own.mean(0), own.var(0) + _VARIANCE_FLOOR
    model.weights[...] = jnp.asarray(mean / variance)
    model.squares[...] = jnp.asarray(-0.5 / variance)
    seen = np.isin(np.arange(len(LABELS)), inputs.labels)
    model.bias[...] = jnp.asarray(
        np.where(seen, -0.5 * (mean**2 / variance + np.log(2 * np.pi * variance)).sum(1), -np.inf)
    )

    moves, starts = (
        np.ones(model.transition.shape),
        1 + np.bincount(inputs.labels[:, 0], minlength=len(LABELS)),
    )
    sides = (inputs.roles[:, :-1], inputs.roles[:, 1:], inputs.labels[:, :-1], inputs.labels[:, 1:])
    np.add.at(moves, tuple(side[real[:, 1:]] for side in sides), 1)
    model.transition[...] = jnp.asarray(np.log(moves / moves.sum((1, 3), keepdims=True)))
    model.start[...] = jnp.asarray(np.log(starts / starts.sum()))
