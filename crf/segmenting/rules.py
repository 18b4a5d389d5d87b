"""What a user knows of the labels beforehand, as constraints on the CRF."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

import crf
from crf.potentials import sizes_of


@dataclasses.dataclass(frozen=True)
class Rules:
    """The labels that do not occur, and each label's fewest frames if any has a limit."""

    left_out: tuple[int, ...] = ()
    shortest: tuple[int, ...] = ()

    def constrain(self, potentials: crf.Potentials) -> crf.Potentials:
        if self.left_out:
            assert potentials.frame is not None
            is_out = np.isin(sizes_of(potentials).label_of_state, self.left_out)
            potentials = potentials.replace(frame=jnp.where(is_out[None, None], -jnp.inf, potentials.frame))
        if self.shortest:
            potentials = crf.limit_durations(_with_durations_to(max(self.shortest), potentials), shortest=self.shortest)
        return potentials

    def allow(self, lengths: Int[np.ndarray, " runs"], labels: int) -> Bool[np.ndarray, "runs labels"]:
        """Which labels are not too long for each run."""
        return lengths[:, None] >= np.array(self.shortest or [1] * labels)


def _with_durations_to(frames: int, potentials: crf.Potentials) -> crf.Potentials:
    """The same distribution, with a score of its own for each duration up to `frames`."""
    assert potentials.duration is not None and potentials.overrun is not None
    beyond = jnp.arange(1, frames - len(potentials.duration) + 1)[:, None] * potentials.overrun[None]
    return potentials.replace(duration=jnp.concatenate([potentials.duration, potentials.duration[-1:] + beyond]))
