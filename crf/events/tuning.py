"""Starts a user's model from the ready detector's weights."""

from collections.abc import Sequence

import jax
import numpy as np
from flax import nnx

from crf.events.config import EventsConfig
from crf.events.intervals import OTHER
from crf.events.ready.weights import CONFIG, ready_model
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import Signal
from qlayers.files.errors import InputError
from qlayers.files.sections import flag_of, flatten

_SHAPE = (
    *("inputs.rate", "inputs.any_tracker", "inputs.scales", "encoder.levels", "encoder.width", "encoder.depth"),
    *("model.kind", "model.max_duration", "model.long_segments", "model.modes"),
)
_NEAREST = {"noise": "blink", OTHER: "saccade"}  # for the labels that the ready detector lacks


def require_ready_shape(config: EventsConfig) -> None:
    given, ready = (flatten(each.model_dump()) for each in (config, CONFIG))
    for field in (field for field in _SHAPE if given[field] != ready[field]):
        cure = "Use --config events-tuned, and leave this as it is."
        raise InputError(
            f"the ready detector's weights need {ready[field]}, not {given[field]}. {cure}", flag_of(field)
        )


def start_from_ready(model: Segmenter, _: Sequence[Signal]) -> None:
    """The encoder is taken whole, and of the rest the scores of the labels that `model` has."""
    ready, modes = ready_model(), CONFIG.model.modes
    labels = np.array([ready.names.index(_NEAREST.get(name, name)) for name in model.names])
    states = (labels[:, None] * modes + np.arange(modes)).ravel()
    weights = nnx.to_pure_dict(nnx.state(ready.network))
    encoder = weights.pop("encoder")
    weights = jax.tree.map(lambda scores: scores[..., states], weights)
    weights["crf"]["transition"] = weights["crf"]["transition"][states]
    nnx.update(model.network, weights | {"encoder": encoder})
