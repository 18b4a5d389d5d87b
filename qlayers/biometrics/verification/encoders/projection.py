"""A linear map, learned in closed form, after which the cosine tells people apart."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.linalg
from flax import nnx
from jaxtyping import Float, Int

from qlayers.biometrics.common.discriminant import Discriminant

# What changes between days does not average out over a long probe, so it counts three times in the variance.
_DAYS_WIDENED = 3**0.5
# Added to the variance within a person, as a share of its mean, and to that between people, as a share of the former.
_WITHIN_FLOOR, _BETWEEN_FLOOR = 0.3, 0.1


class Projection(nnx.Module):
    def __init__(self, features: int, dimensions: int) -> None:
        self.centre = nnx.Variable(jnp.zeros(features, jnp.float32))
        self.projection = nnx.Variable(jnp.zeros((features, min(dimensions, features)), jnp.float32))

    def __call__(self, features: Float[np.ndarray, "windows features"]) -> Float[np.ndarray, "windows dimensions"]:
        return (features - np.asarray(self.centre[...])) @ np.asarray(self.projection[...])

    def learn(
        self,
        features: Float[np.ndarray, "windows features"],
        people: Int[np.ndarray, " windows"],
        days: np.ndarray,
        shrinkage: float,
        *,
        weigh: bool = False,
    ) -> None:
        """Makes one person's windows vary alike in all directions, and keeps those in which all windows vary most.

        `weigh` then favours those in which people differ, which takes many people to tell.
        """
        rows = [people == person for person in np.unique(people)]
        by_person = [_days_widened(features[own].astype(float), days[own]) for own in rows]
        spread = Discriminant.fit(by_person)
        centre, whitening = spread.means.mean(0), spread.whitening(shrinkage)
        whitened = (features - centre) @ whitening
        kept = whitening @ np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, : self.projection.shape[1]]
        if weigh:
            kept = kept @ _weights([(own - centre) @ kept for own in by_person])
        self.centre[...], self.projection[...] = jnp.asarray(centre, jnp.float32), jnp.asarray(kept, jnp.float32)


def _weights(by_person: list[Float[np.ndarray, "_windows D"]]) -> Float[np.ndarray, "D D"]:
    """Each direction as it counts in the likelihood ratio of two windows, if people and their windows are Gaussian."""
    means = np.stack([own.mean(0) for own in by_person])
    residuals = np.concatenate([own - own.mean(0) for own in by_person])
    within = residuals.T @ residuals / len(residuals)
    within += (_WITHIN_FLOOR * within.diagonal().mean() + 1e-9) * np.eye(len(within))
    ratios, directions = scipy.linalg.eigh(means.T @ means / len(means), within)
    ratios = ratios + _BETWEEN_FLOOR
    return directions * np.sqrt(ratios / (1 + 2 * ratios))


def _days_widened(
    own: Float[np.ndarray, "windows features"], days: np.ndarray
) -> Float[np.ndarray, "windows features"]:
    of_the_day = pd.DataFrame(own).groupby(days).transform("mean").to_numpy()
    return own + (_DAYS_WIDENED - 1) * (of_the_day - own.mean(0))
