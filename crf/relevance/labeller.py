"""A fitted model that gives each viewed title one label, alone or in a vote."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from pydantic import PositiveFloat

import crf
from crf.relevance.columns import LABELS
from crf.relevance.config import FeaturesConfig
from crf.relevance.model import Inputs, VisitCRF
from crf.relevance.visits import Visits

TITLE_COLUMNS = ("assgNo", "titleNo", "predicted", "probability", *(f"p_{name}" for name in LABELS))
_ASSIGNMENTS_AT_ONCE = 32


class Decisions(NamedTuple):
    """Laid out as `Visits.titles`."""

    labels: Int[np.ndarray, "A G"]
    probabilities: Float[np.ndarray, "A G labels"]

    def table(self, visits: Visits) -> pd.DataFrame:
        viewed = visits.viewed
        labels, probabilities = self.labels[viewed], self.probabilities[viewed]
        assignments, own = np.repeat(visits.assignments, viewed.sum(1)), probabilities[np.arange(len(labels)), labels]
        columns = (assignments, visits.titles[viewed], labels, own, *probabilities.T)
        return pd.DataFrame(dict(zip(TITLE_COLUMNS, columns, strict=True)))


@dataclasses.dataclass(frozen=True)
class Standardisation:
    mean: list[float]
    deviation: list[PositiveFloat]

    def __post_init__(self) -> None:
        if len(self.mean) != len(self.deviation):
            raise ValueError("each feature needs a mean and a deviation")

    @classmethod
    def fit(cls, training: Visits) -> Self:
        features = training.features[training.real].astype(float)
        deviation = features.std(0)
        return cls(features.mean(0).tolist(), np.where(deviation > 1e-6, deviation, 1).tolist())

    def inputs(self, visits: Visits, states_per_label: int) -> Inputs:
        features = np.where(visits.real[..., None], (visits.features - self.mean) / self.deviation, 0)
        roles, lengths = visits.roles(states_per_label), visits.real.sum(1, dtype=np.int32)
        return Inputs(features.astype(np.float32), roles, visits.groups, visits.visit_labels, lengths)


@dataclasses.dataclass(frozen=True)
class Labeller:
    model: VisitCRF
    features: FeaturesConfig
    standardisation: Standardisation

    def decide(self, visits: Visits) -> Decisions:
        inputs = self.standardisation.inputs(visits, self.model.config.states_per_label)
        count, titles = visits.titles.shape
        # Batches of one shape compile once, and bound the memory that tied decoding takes.
        batches = np.arange(-(-count // _ASSIGNMENTS_AT_ONCE) * _ASSIGNMENTS_AT_ONCE).reshape(-1, _ASSIGNMENTS_AT_ONCE)
        decoded = [_decode(self.model, Inputs(*(part[rows % count] for part in inputs)), titles) for rows in batches]
        return Decisions(*(np.concatenate(parts)[:count] for parts in zip(*decoded, strict=True)))


@jax.jit(static_argnames="titles")
def _decode(model: VisitCRF, inputs: Inputs, titles: int) -> tuple[Int[Array, "A G"], Float[Array, "A G labels"]]:
    potentials, ties = model(inputs), model.ties(inputs, titles)
    probabilities = crf.marginals(potentials, lengths=inputs.lengths, ties=ties).frame
    of_title = inputs.groups[:, :, None] == np.arange(titles)
    if model.config.decoding == "by_title":
        labels = probabilities.argmax(-1)
    else:
        labels = jnp.asarray(crf.viterbi(potentials, lengths=inputs.lengths, ties=ties).labels)
    at_first_visit = jax.vmap(lambda values, visit: values[visit])
    return at_first_visit(labels, of_title.argmax(1)), at_first_visit(probabilities, of_title.argmax(1))


def vote(members: Sequence[Decisions]) -> Decisions:
    """The majority's label. A tie goes to the highest mean probability."""
    probabilities = np.mean([member.probabilities for member in members], axis=0)
    votes = sum(member.labels[..., None] == np.arange(len(LABELS)) for member in members)
    return Decisions((votes + probabilities / 2).argmax(-1), probabilities)
