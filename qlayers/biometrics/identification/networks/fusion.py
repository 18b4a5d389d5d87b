"""Weighs the scores of the saccades against those of a network, on validation data."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from qlayers.biometrics.identification.calibration import (
    FEWEST_TO_COMPARE,
    Calibration,
    validation_losses,
    validation_scores,
)

SHARES = (0.0, 0.25, 0.5, 0.75)


def weigh_saccades(
    of_network: Float[np.ndarray, "recordings people"],
    of_saccades: Float[np.ndarray, "recordings people"],
    people: Int[np.ndarray, " recordings"],
) -> tuple[float, pd.DataFrame]:
    """The factor on the saccades' scores, and a row for each share, the chosen one first.

    A share is of calibrated scores, so that saccades which tell little count for little. Validation data is mostly
    from the day of training, which flatters the network. So the largest share wins whose loss is within a standard
    error of the least, if there are recordings enough to tell.
    """
    unit = Calibration.fit(of_network, people).sharpness / Calibration.fit(of_saccades, people).sharpness
    shares = SHARES if of_saccades.any() else SHARES[:1]
    weights = [share / (1 - share) / unit for share in shares]
    losses = np.stack([validation_losses(of_network + weight * of_saccades, people) for weight in weights])
    excess = losses - losses[losses.mean(1).argmin()]
    tolerance = excess.std(1) / np.sqrt(len(people)) if len(people) >= FEWEST_TO_COMPARE else 0
    chosen = int(np.flatnonzero(excess.mean(1) <= tolerance)[-1])
    rows = [
        {"saccade_share": share, **validation_scores(of_network + weight * of_saccades, people)}
        for share, weight in zip(shares, weights, strict=True)
    ]
    return weights[chosen], pd.DataFrame([rows.pop(chosen), *rows])
