"""What a user knows of the labels beforehand, as constraints on the CRF."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

import crf
from crf.potentials import sizes_of


@dataclasses.dataclass(frozen=True)
class Rules:
    """The labels that do not occur, and each label's fewest frames if any has a limit.

    The first and the last segment may be shorter, since they began before the sequence or go on after it.
    """

    left_out: tuple[int, ...] = ()
    shortest: tuple[int, ...] = ()

    def without_left_out(self, potentials: crf.Potentials) -> crf.Potentials:
        if not self.left_out:
            return potentials
        assert potentials.frame is not None
        is_out = np.isin(sizes_of(potentials).label_of_state, self.left_out)
        return potentials.replace(frame=jnp.where(is_out[None, None], -jnp.inf, potentials.frame))

    def best_labels(self, potentials: crf.Potentials, lengths: Int[Array, " B"]) -> Int[Array, "B T"]:
        """The best path that keeps to `shortest`. Frames are added at both ends, into which segments run for free."""
        frame, boundary, duration, overrun = (
            potentials.frame,
            potentials.boundary,
            potentials.duration,
            potentials.overrun,
        )
        assert frame is not None and boundary is not None and duration is not None and overrun is not None
        added, frames = max(len(duration), *self.shortest), frame.shape[1]
        places, around = jnp.arange(-added, frames + added)[None, :, None], ((0, 0), (added, added), (0, 0))
        is_real = (places >= 0) & (places < lengths[:, None, None])
        beyond = jnp.arange(1, added - len(duration) + 1)[:, None] * overrun[None]
        longer = potentials.replace(
            frame=jnp.where(is_real, jnp.pad(frame, around), -overrun[None, None]),
            boundary=jnp.where(is_real & (places > 0), jnp.pad(boundary, around), -jnp.inf)
            .at[:, 0]
            .set(boundary[:, 0]),
            duration=jnp.concatenate([duration, duration[-1:] + beyond]),
        )
        path = crf.viterbi(crf.limit_durations(longer, shortest=self.shortest), lengths=lengths + 2 * added)
        return jnp.asarray(path.labels[:, added:-added])

    def allow(self, lengths: Int[np.ndarray, " runs"], labels: int) -> Bool[np.ndarray, "runs labels"]:
        """The labels for which each of a sequence's runs is long enough."""
        allowed = lengths[:, None] >= np.array(self.shortest or [1] * labels)
        allowed[[0, -1]] = True
        return allowed
