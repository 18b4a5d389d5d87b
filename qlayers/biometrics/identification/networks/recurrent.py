"""The paper's recurrent network: gated recurrent units in layers of 64 and 128 (Section 4)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.networks.base import Network

UNITS = (64, 128)


class RecurrentNetwork(Network):
    def __init__(self, channels: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        self.lower = nnx.GRUCell(channels, UNITS[0], rngs=rngs)
        self.upper = nnx.GRUCell(*UNITS, rngs=rngs)
        super().__init__(UNITS[1], people, config, rngs=rngs)

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        """The upper layer's state after the last real sample."""

        def step(states: tuple[Array, Array], sample: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            values, is_real = sample
            lower, _ = self.lower(states[0], jnp.where(is_real, values, 0))
            upper, _ = self.upper(states[1], lower)
            return (lower, jnp.where(is_real, upper, states[1])), None

        start = jnp.zeros((len(x), UNITS[0])), jnp.zeros((len(x), UNITS[1]))
        (_, last), _ = jax.lax.scan(step, start, (jnp.swapaxes(x, 0, 1), real.T[..., None]))
        return last
