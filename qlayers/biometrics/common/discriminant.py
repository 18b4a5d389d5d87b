"""Linear discriminant analysis with shrinkage: a dense layer in closed form, which needs few examples.

scikit-learn's wants all examples in memory, and starts again for each shrinkage.
"""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np
from jaxtyping import Float

SITTING_DISCOUNT = 3.0
_VARIANCE_FLOOR = 1e-6  # a feature that never varies must not get an endless weight


@dataclasses.dataclass(frozen=True)
class Discriminant:
    """People as Gaussians with one covariance, kept as its deviations and the eigenvectors of its correlations."""

    means: Float[np.ndarray, "people features"]
    deviations: Float[np.ndarray, " features"]
    spreads: Float[np.ndarray, " features"]
    directions: Float[np.ndarray, "features features"]

    @classmethod
    def fit(cls, people: Iterable[Float[np.ndarray, "examples features"]]) -> Self:
        return cls.fit_in_blocks([own] for own in people)

    @classmethod
    def fit_in_blocks(cls, people: Iterable[Iterable[Float[np.ndarray, "examples features"]]]) -> Self:
        """Takes each person's examples a block at a time, so that they need not fit in memory together."""
        means, scatter, count = [], np.zeros(()), 0
        for blocks in people:
            centres, sizes = [], []
            for block in blocks:
                centres.append(block.mean(0))
                sizes.append(len(block))
                residuals = block - centres[-1]
                scatter = scatter + residuals.T @ residuals
            means.append(np.average(centres, 0, np.divide(sizes, sum(sizes))))
            if len(centres) > 1:
                between = (centres - means[-1]) * np.sqrt(sizes)[:, None]
                scatter += between.T @ between
            count += sum(sizes)
        deviations = np.sqrt(scatter.diagonal() / count + _VARIANCE_FLOOR)
        spreads, directions = np.linalg.eigh(scatter / count / np.outer(deviations, deviations))
        return cls(np.stack(means), deviations, spreads, directions)

    def whitening(self, shrinkage: float) -> Float[np.ndarray, "features features"]:
        """Evens out how one person varies, with the correlations shrunk by this share towards none."""
        return self.directions / self.deviations[:, None] / np.sqrt((1 - shrinkage) * self.spreads + shrinkage)

    def layer(
        self, shrinkage: float, discount: float = 0.0
    ) -> tuple[Float[np.ndarray, "features people"], Float[np.ndarray, " people"]]:
        """Kernel and bias of the log-likelihoods or, with a `discount`, of the agreement with each person's direction.

        Examples from one sitting cannot show how sittings differ. But what sets people furthest apart, such as the
        tracker's noise, also moves most between sittings. So a discount adds the people's covariance to that of the
        examples, scaled to be that many times as large along the average direction in which people differ.
        """
        centre = self.means.mean(0)
        whitening = self.whitening(shrinkage)
        whitened = (self.means - centre) @ whitening
        if discount and whitened.any():
            between = whitened.T @ whitened
            between *= discount * min(len(whitened) - 1, len(between)) / between.trace()
            weights = np.linalg.solve(np.eye(len(between)) + between, whitened.T)
            lengths = np.sqrt((weights * whitened.T).sum(0))
            kernel = whitening @ (weights / np.where(lengths > 0, lengths, 1))
            return kernel, -centre @ kernel
        kernel = whitening @ whitened.T
        return kernel, -np.square(whitened).sum(1) / 2 - centre @ kernel
