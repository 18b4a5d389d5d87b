"""What the two encoders have in common: their interface, and running them in batches."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float, Int

from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.verification.protocol.pairing import Sample
from qlayers.biometrics.verification.protocol.scoring import Encoding
from qlayers.files.progress import progress_bar
from qlayers.gaze.recording import Recording
from qlayers.runs.fetching import fetched
from qlayers.runs.loop import Fitting

_WINDOWS_AT_ONCE = 4


class Encoder(abc.ABC):
    """Turns windows of gaze into embeddings of length 1, and into quantile functions."""

    network: nnx.Module

    @classmethod
    @abc.abstractmethod
    def fit(
        cls, windows: Labelled, validation: Sample, config: BiometricsConfig, fitting: Fitting
    ) -> tuple[Self, pd.DataFrame]:
        """The trained encoder, and its history."""

    @classmethod
    @abc.abstractmethod
    def untrained(cls, description: dict[str, Any], rate: float, config: BiometricsConfig) -> Self: ...

    @abc.abstractmethod
    def description(self) -> dict[str, Any]:
        """All that it has learned besides the arrays of `network`, as JSON."""

    @property
    @abc.abstractmethod
    def levels(self) -> Float[np.ndarray, "K M"]: ...

    @abc.abstractmethod
    def __call__(self, windows: Sequence[Recording]) -> Encoding: ...

    def relearned(
        self, features: Float[np.ndarray, "windows features"], people: Int[np.ndarray, " windows"], days: np.ndarray
    ) -> Callable[[Encoding], Encoding] | None:
        """Embeds anew, by a metric from these windows alone. None if there is no metric apart from the network."""
        return None


def in_batches(function: Callable[..., Any], inputs: Callable[[Any], tuple], windows: Sequence[Any]) -> Any:
    """Runs `function` on the stacked `inputs` of a few windows at a time, always in one shape."""

    def start(first: int) -> Any:
        rows = [inputs(window) for window in windows[first : first + _WINDOWS_AT_ONCE]]
        rows += rows[-1:] * (_WINDOWS_AT_ONCE - len(rows))
        return function(*map(np.stack, zip(*rows, strict=True)))

    firsts = progress_bar("embedding", range(0, len(windows), _WINDOWS_AT_ONCE), leave=False, delay=5)
    outputs = fetched(map(start, firsts))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(windows)], *outputs)
