"""From pixels to degrees of visual angle."""

import dataclasses

import numpy as np
from jaxtyping import Float


@dataclasses.dataclass(frozen=True)
class Screen:
    width_px: float
    height_px: float
    width_mm: float
    height_mm: float
    distance_mm: float

    def degrees(self, pixels: Float[np.ndarray, "T 2"]) -> Float[np.ndarray, "T 2"]:
        """The angle on each axis, for an eye opposite the centre."""
        from_centre = (pixels / (self.width_px, self.height_px) - 0.5) * (self.width_mm, self.height_mm)
        return np.degrees(np.arctan(from_centre / self.distance_mm))
