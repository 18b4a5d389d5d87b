"""From pixels to degrees of visual angle."""

import dataclasses

import numpy as np
from jaxtyping import Float, Real

from qlayers.files.errors import InputError

SIZES = ("width_px", "height_px", "width_mm", "height_mm", "distance_mm")
PIXELS, FRACTIONS, DEGREES, UNKNOWN_UNITS = "pixels", "fractions", "degrees", "unknown units"


@dataclasses.dataclass(frozen=True)
class Screen:
    """`zero_x` and `zero_y` say where the position (0, 0) lies, in fractions of the screen from its corner."""

    width_px: float
    height_px: float
    width_mm: float
    height_mm: float
    distance_mm: float
    zero_x: float = 0.0
    zero_y: float = 0.0

    def __post_init__(self) -> None:
        for name in SIZES:
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"the screen's {name} is {getattr(self, name):g}. Give a positive size.")

    def degrees(self, pixels: Real[np.ndarray, "T 2"]) -> Float[np.ndarray, "T 2"]:
        """The angle on each axis, for an eye opposite the centre."""
        centre = (0.5 - self.zero_x, 0.5 - self.zero_y)
        from_centre = (pixels / (self.width_px, self.height_px) - centre) * (self.width_mm, self.height_mm)
        return np.degrees(np.arctan(from_centre / self.distance_mm))
