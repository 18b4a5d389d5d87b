"""A linear map, learned in closed form, after which the cosine tells people apart."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jaxtyping import Float, Int

from qlayers.biometrics.common.discriminant import Discriminant

# What changes between days does not average out over a long probe, so it counts three times in the variance.
_DAYS_WIDENED = 3**0.5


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
    ) -> None:
        """Makes one person's windows vary alike in all directions, and keeps those in which all windows vary most."""
        own = (people == person for person in np.unique(people))
        spread = Discriminant.fit(_days_widened(features[rows].astype(float), days[rows]) for rows in own)
        centre, whitening = spread.means.mean(0), spread.whitening(shrinkage)
        whitened = (features - centre) @ whitening
        widest = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, : self.projection.shape[1]]
        self.centre[...], self.projection[...] = (jnp.asarray(e, jnp.float32) for e in (centre, whitening @ widest))


def _days_widened(
    own: Float[np.ndarray, "windows features"], days: np.ndarray
) -> Float[np.ndarray, "windows features"]:
    of_the_day = pd.DataFrame(own).groupby(days).transform("mean").to_numpy()
    return own + (_DAYS_WIDENED - 1) * (of_the_day - own.mean(0))
