"""What every network has: features of a whole recording, dropout, and a dense layer."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from qlayers.biometrics.config import NetworkConfig
from qlayers.masking import valid_samples

GLOROT = nnx.initializers.glorot_uniform()


class Network(nnx.Module):
    def __init__(self, features: int, people: int, config: NetworkConfig, *, rngs: nnx.Rngs) -> None:
        self.dropout = nnx.Dropout(config.dropout)
        self.dense = nnx.Linear(features, people, kernel_init=GLOROT, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "B T channels"],
        *,
        lengths: Int[Array, " B"] | None = None,
        mask: Bool[Array, "B T"] | None = None,
        dropout_key: PRNGKeyArray | None = None,
    ) -> Float[Array, "B people"]:
        """Logits. Nothing past `lengths` is seen; `mask` only keeps samples out of the aggregation."""
        features = self.features(x, valid_samples(x, lengths, None), valid_samples(x, lengths, mask))
        return self.dense(self.dropout(features, deterministic=dropout_key is None, rngs=dropout_key))

    def features(
        self, x: Float[Array, "B T channels"], real: Bool[Array, "B T"], counted: Bool[Array, "B T"]
    ) -> Float[Array, "B features"]:
        raise NotImplementedError

    def penalty(self) -> Float[Array, ""]:
        return jnp.zeros(())
