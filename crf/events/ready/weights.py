"""Opens the ready detector."""

import functools
from pathlib import Path

from crf.events.adaptive import AdaptiveFront
from crf.events.config import EventsConfig
from crf.segmenting.segmenter import Segmenter, network_builder
from qlayers.gaze.names import EVENTS
from qlayers.gaze.screen import DEGREES
from qlayers.runs.checkpoints import restore_weights
from qlayers.runs.recipes import resolve_config

WEIGHTS = Path(__file__).with_name("weights.npz")
CONFIG = resolve_config(EventsConfig, Path(__file__).with_name("recipe.toml"), {})
FRONT = AdaptiveFront("adaptive", CONFIG.inputs.rate, in_degrees=True, knows_edges=False, units=DEGREES, degrees=1.0)
NAMES = tuple(name for name in EVENTS if name != "noise")


@functools.cache
def ready_model() -> Segmenter:
    network = restore_weights(WEIGHTS, network_builder(FRONT, len(NAMES), CONFIG, repeats=False))
    return Segmenter(network, FRONT, NAMES, CONFIG.model)
