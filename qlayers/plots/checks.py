"""What a plot says if it is given the wrong thing."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def require(given: Mapping[str, Any] | pd.DataFrame, key: str, expected: str) -> None:
    if key not in given:
        raise ValueError(f"this plot needs {expected}, but there is no {key} in what was given")
