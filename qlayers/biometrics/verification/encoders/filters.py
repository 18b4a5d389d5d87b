"""Random filters over how the eyes move, summed up by their quantiles."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.quantile import quantile_pool
from qlayers.random_filters import sparse_normal

_TAPS = 7
_SPACINGS = (0.001, 0.002, 0.004, 0.01)  # seconds between taps
_POOLED_RATE = 250  # Hz; neighbouring outputs add little but time
# Saccades fill about 3% of the time at each end of a filter's range, and fixations the rest.
_BANDS, _PER_BAND = np.array([0, 0.03, 0.5, 0.97, 1]), 8
LEVELS = np.linspace(_BANDS[:-1], _BANDS[1:], 2 * _PER_BAND + 1, axis=1, dtype=np.float32)[:, 1::2].ravel()


class FilterBank(nnx.Module):
    def __init__(self, channels: int, filters: int, rate: float, *, rngs: nnx.Rngs) -> None:
        self.stride = max(1, round(rate / _POOLED_RATE))
        shares = [len(share) for share in np.array_split(range(filters), len(_SPACINGS))]
        dilations = [max(1, round(spacing * rate)) for spacing in _SPACINGS]
        options: dict = {"use_bias": False, "kernel_init": sparse_normal, "rngs": rngs}
        self.convs = nnx.List(
            nnx.Conv(channels, count, _TAPS, self.stride, kernel_dilation=gap, padding=_TAPS // 2 * gap, **options)
            for count, gap in zip(shares, dilations, strict=True)
            if count
        )
        self.features = (channels + filters) * (len(_BANDS) - 1)

    def __call__(self, x: Float[Array, "B T channels"], counted: Bool[Array, "B T"]) -> Float[Array, "B K LEVELS"]:
        outputs = jnp.concatenate([x[:, :: self.stride], *(conv(x) for conv in self.convs)], -1)
        return quantile_pool(outputs, LEVELS, mask=counted[:, :: self.stride])


def band_means(quantiles: Float[Array, "B K LEVELS"]) -> Float[Array, "B features"]:
    """A band's mean is far less noisy than a single quantile."""
    return quantiles.reshape(len(quantiles), -1, _PER_BAND).mean(-1)
