"""Random filters over how the eyes move, summed up by quantile pooling, under a metric learned in closed form."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from qlayers.biometrics.networks.discriminant import Discriminant
from qlayers.biometrics.networks.wide import sparse_normal
from qlayers.quantile import quantile_pool

_TAPS = 7
_SPACINGS = (0.001, 0.002, 0.004, 0.01)  # seconds between taps
_POOLED_RATE = 250  # Hz; neighbouring outputs add little but time
# Saccades fill about 3% of the time at each end of a filter's range, and fixations the rest.
_BANDS, _PER_BAND = np.array([0, 0.03, 0.5, 0.97, 1]), 8
LEVELS = np.linspace(_BANDS[:-1], _BANDS[1:], 2 * _PER_BAND + 1, axis=1, dtype=np.float32)[:, 1::2].ravel()
_SHRINKAGE = 0.2


class FilterBank(nnx.Module):
    def __init__(self, channels: int, filters: int, dimensions: int, rate: float, *, rngs: nnx.Rngs) -> None:
        self.stride = max(1, round(rate / _POOLED_RATE))
        shares = [len(share) for share in np.array_split(range(filters), len(_SPACINGS))]
        dilations = [max(1, round(spacing * rate)) for spacing in _SPACINGS]
        options: dict = {"use_bias": False, "kernel_init": sparse_normal, "precision": "highest", "rngs": rngs}
        self.convs = nnx.List(
            nnx.Conv(channels, count, _TAPS, self.stride, kernel_dilation=gap, padding=_TAPS // 2 * gap, **options)
            for count, gap in zip(shares, dilations, strict=True)
            if count
        )
        features = (channels + filters) * (len(_BANDS) - 1)
        self.centre = nnx.Variable(jnp.zeros(features, jnp.float32))
        self.projection = nnx.Variable(jnp.zeros((features, min(dimensions, features)), jnp.float32))

    def quantiles(self, x: Float[Array, "B T channels"], counted: Bool[Array, "B T"]) -> Float[Array, "B K LEVELS"]:
        outputs = jnp.concatenate([x[:, :: self.stride], *(conv(x) for conv in self.convs)], -1)
        return quantile_pool(outputs, LEVELS, mask=counted[:, :: self.stride])

    def embed(self, features: Float[Array, "B features"]) -> Float[Array, "B dimensions"]:
        return jnp.matmul(features - self.centre[...][None], self.projection[...], precision="highest")

    def learn_metric(
        self, features: Float[np.ndarray, "windows features"], people: Int[np.ndarray, " windows"]
    ) -> None:
        """Makes one person's windows vary alike in all directions, and keeps those in which all windows vary most."""
        spread = Discriminant.fit(features[people == person].astype(float) for person in np.unique(people))
        centre, whitening = spread.means.mean(0), spread.whitening(_SHRINKAGE)
        whitened = (features - centre) @ whitening
        widest = np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, : self.projection.shape[1]]
        self.centre[...], self.projection[...] = (jnp.asarray(e, jnp.float32) for e in (centre, whitening @ widest))


def band_means(quantiles: Float[Array, "B K LEVELS"]) -> Float[Array, "B features"]:
    """A band's mean is far less noisy than a single quantile."""
    return quantiles.reshape(len(quantiles), -1, _PER_BAND).mean(-1)
