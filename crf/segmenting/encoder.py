"""A small convolutional encoder. It takes long context from coarse levels, where that is cheap."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from crf.segmenting.config import POOLED, EncoderConfig

_Hidden = Float[Array, "B T width"]


class _Block(nnx.Module):
    """A residual convolution of three taps."""

    def __init__(self, width: int, dilation: int, rngs: nnx.Rngs) -> None:
        gentle = nnx.initializers.variance_scaling(0.3, "fan_in", "normal")
        self.taps = nnx.Conv(width, width, 3, kernel_dilation=dilation, kernel_init=gentle, rngs=rngs)
        self.dilation = dilation

    def __call__(self, x: _Hidden, valid: Bool[Array, "B T 1"], kept: Float[Array, "B 1 width"] | float) -> _Hidden:
        return x + self.taps(jnp.where(valid, nnx.relu(x) * kept, 0))


class Encoder(nnx.Module):
    """Blocks, then the same at a quarter of the resolution, then blocks again. T is a multiple of `period`."""

    def __init__(self, in_features: int, config: EncoderConfig, *, rngs: nnx.Rngs, level: int = 0) -> None:
        self.width, self.dropout = config.width * (2 if level else 1), config.dropout
        self.entry = nnx.Linear(in_features, self.width, rngs=rngs)
        coarsest = level == config.levels - 1
        before = [2**layer for layer in range(config.depth)] if coarsest else [1, 2]
        self.before = nnx.List([_Block(self.width, dilation, rngs) for dilation in before])
        self.after = nnx.List([_Block(self.width, dilation, rngs) for dilation in ([] if coarsest else [2, 1])])
        self.coarser = None if coarsest else Encoder(POOLED * self.width, config, rngs=rngs, level=level + 1)
        self.exit = None if self.coarser is None else nnx.Linear(self.coarser.width, POOLED * self.width, rngs=rngs)

    @property
    def period(self) -> int:
        """Shifting the input by this many frames shifts the output alike."""
        return 1 if self.coarser is None else POOLED * self.coarser.period

    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], key: PRNGKeyArray | None = None) -> _Hidden:
        """With a `key`, whole channels drop out. Padding has no effect on the other frames."""
        rows, frames, _ = x.shape
        valid = (jnp.arange(frames)[None] < lengths[:, None])[..., None]
        kept: Array | list[float] = [1.0] * (len(self.before) + len(self.after))
        if key is not None and self.dropout:
            own, key = jax.random.split(key)
            kept = jax.random.bernoulli(own, 1 - self.dropout, (len(kept), rows, 1, self.width)) / (1 - self.dropout)

        x = self.entry(x)
        for index, block in enumerate(self.before):
            x = block(x, valid, kept[index])
        if self.coarser is not None and self.exit is not None:
            folded = jnp.where(valid, nnx.relu(x), 0).reshape(rows, frames // POOLED, -1)
            x += self.exit(self.coarser(folded, -(-lengths // POOLED), key)).reshape(x.shape)
        for index, block in enumerate(self.after, len(self.before)):
            x = block(x, valid, kept[index])
        return nnx.relu(x)
