"""Fits a network's dense layer in closed form, on windows of the training recordings."""

from collections.abc import Callable, Iterable, Iterator

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float, Int

from qlayers.biometrics.common.discriminant import SITTING_DISCOUNT, Discriminant
from qlayers.biometrics.common.labelled import Labelled
from qlayers.biometrics.common.scaling import Scaling
from qlayers.biometrics.identification.calibration import FEWEST_TO_COMPARE, validation_scores
from qlayers.biometrics.identification.networks.batches import Example, in_groups, windows
from qlayers.files.progress import progress_bar
from qlayers.gaze.recording import Recording

SHRINKAGES = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6)
_OVERLAP = 3
_ENOUGH_WINDOWS = 10_000  # past this, overlap adds time and nothing else


def fit_head(
    dense: nnx.Linear,
    features: Callable[[Iterable[Example]], Float[np.ndarray, "examples features"]],
    scaling: Scaling,
    training: Labelled,
    validation: Labelled,
    window: int,
    label: str,
    *,
    discount_sittings: bool = False,
) -> pd.DataFrame:
    """Sets the layer's weights. Returns a row for each setting, the chosen one first."""
    lengths = [len(recording.samples) for recording in training.recordings]
    # How a person varies shows only between windows, so a recording must give several.
    window = max(2, min(window, int(np.median(lengths)) // 2))
    overlap = int(np.clip(_ENOUGH_WINDOWS * window / sum(lengths), 1, _OVERLAP))

    def blocks(own: list[Recording]) -> Iterator[Float[np.ndarray, "windows features"]]:
        pieces = (piece for each in own for piece in windows(Example(*scaling(each)), window, overlap))
        return map(features, in_groups(pieces))

    people = progress_bar(label, training.by_person(lambda each: each), unit="person")
    discriminant = Discriminant.fit_in_blocks(map(blocks, people))
    held_out = features(Example(*scaling(each)) for each in validation.recordings)
    settings = [{"shrinkage": shrinkage} for shrinkage in SHRINKAGES]
    if discount_sittings and len(validation.people) >= FEWEST_TO_COMPARE:
        settings = [each | {"discount": discount} for discount in (0.0, SITTING_DISCOUNT) for each in settings]
    tried = _validate(discriminant, settings, held_out, validation.people)
    kernel, bias = discriminant.layer(**settings[tried.index[0]])
    nnx.update(dense, {"kernel": jnp.asarray(kernel, jnp.float32), "bias": jnp.asarray(bias, jnp.float32)})
    return tried


def _validate(
    discriminant: Discriminant,
    settings: list[dict[str, float]],
    features: Float[np.ndarray, "recordings features"],
    people: Int[np.ndarray, " recordings"],
) -> pd.DataFrame:
    """By the loss, which tells settings apart where a few errors cannot."""
    rows = [
        {**each, **validation_scores(features @ kernel + bias, people)}
        for each in settings
        for kernel, bias in [discriminant.layer(**each)]
    ]
    return pd.DataFrame(rows).sort_values("validation_loss", kind="stable")
