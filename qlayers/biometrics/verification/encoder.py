"""What the two encoders have in common: their interface, running them in batches, and their gradient steps."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float
from tqdm.auto import tqdm

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.labelled import Labelled
from qlayers.biometrics.verification.protocol import Sample
from qlayers.biometrics.verification.scoring import Encoding
from qlayers.gaze.recording import Recording
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Objective, fit, refresh_seconds

_WINDOWS_AT_ONCE = 4


class Encoder(abc.ABC):
    """Turns windows of gaze into embeddings of length 1, and into quantile functions."""

    network: nnx.Module

    @classmethod
    @abc.abstractmethod
    def fit(
        cls, windows: Labelled, validation: Sample, config: BiometricsConfig, folder: RunFolder, label: str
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


def in_batches(function: Callable[..., Any], inputs: Callable[[Any], tuple], windows: Sequence[Any]) -> Any:
    """Runs `function` on the stacked `inputs` of a few windows at a time, always in one shape."""
    outputs = []
    firsts = range(0, len(windows), _WINDOWS_AT_ONCE)
    for first in tqdm(firsts, "embedding", leave=False, delay=5, mininterval=refresh_seconds()):
        rows = [inputs(window) for window in windows[first : first + _WINDOWS_AT_ONCE]]
        rows += rows[-1:] * (_WINDOWS_AT_ONCE - len(rows))
        outputs.append(jax.device_get(function(*map(np.stack, zip(*rows, strict=True)))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(windows)], *outputs)


def descend(
    trainee: nnx.Module, objective: Objective, config: BiometricsConfig, folder: RunFolder, label: str
) -> pd.DataFrame:
    history = fit(
        trainee,
        objective,
        config.training,
        seed=config.seed,
        checkpoints=folder.path / "checkpoints",
        label=label,
        on_evaluation=lambda history: folder.write_table("history.csv", pd.DataFrame(history)),
    )
    return pd.DataFrame(history)
