"""Fits a network's dense layer in closed form, on windows of the training recordings."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float, Int
from tqdm.auto import tqdm

from qlayers.biometrics.calibration import validation_scores
from qlayers.biometrics.networks.batches import Example, windows
from qlayers.biometrics.networks.discriminant import Discriminant
from qlayers.runs.loop import refresh_seconds

SHRINKAGES = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6)
_OVERLAP = 3
_ENOUGH_WINDOWS = 10_000  # past this, overlap adds time and nothing else


def fit_head(
    dense: nnx.Linear,
    features: Callable[[Sequence[Example]], Float[np.ndarray, "examples features"]],
    training: Sequence[Example],
    validation: Sequence[Example],
    window: int,
    label: str,
) -> pd.DataFrame:
    """Sets the layer's weights. Returns a row for each shrinkage, the chosen one first."""
    lengths = [len(example.inputs) for example in training]
    # How a person varies shows only between windows, so a recording must give several.
    window = max(2, min(window, int(np.median(lengths)) // 2))
    overlap = int(np.clip(_ENOUGH_WINDOWS * window / sum(lengths), 1, _OVERLAP))
    people = tqdm(range(dense.out_features), label, unit="person", mininterval=refresh_seconds())
    discriminant = Discriminant.fit(
        features([piece for each in training if each.person == person for piece in windows(each, window, overlap)])
        for person in people
    )
    tried = _validate(discriminant, features(validation), np.array([each.person for each in validation]))
    kernel, bias = discriminant.layer(tried["shrinkage"].iloc[0])
    nnx.update(dense, {"kernel": jnp.asarray(kernel, jnp.float32), "bias": jnp.asarray(bias, jnp.float32)})
    return tried


def _validate(
    discriminant: Discriminant,
    features: Float[np.ndarray, "recordings features"],
    people: Int[np.ndarray, " recordings"],
) -> pd.DataFrame:
    """By the loss, which tells settings apart where a few errors cannot."""
    rows = [
        {"shrinkage": shrinkage} | validation_scores(features @ kernel + bias, people)
        for shrinkage in SHRINKAGES
        for kernel, bias in [discriminant.layer(shrinkage)]
    ]
    return pd.DataFrame(rows).sort_values("validation_loss", kind="stable")
