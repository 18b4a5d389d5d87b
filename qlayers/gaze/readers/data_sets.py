"""The public data sets are held to stricter rules than a tracker's export: a faulty row is refused, and not mended."""

from typing import Any

import numpy as np
from jaxtyping import Float

from qlayers.files.errors import InputError
from qlayers.files.tables import Table
from qlayers.gaze.channels import LARGEST
from qlayers.gaze.clock import ONE_BLOCK, measured_rate, median_rate, same_rate
from qlayers.gaze.double_steps import skips_are_losses
from qlayers.gaze.readers.row_times import no_rate, spread_repeats
from qlayers.gaze.spacing import NOMINAL_RATES

_LONGEST_GAP = 60.0  # seconds in a data set; more is a typing error rather than lost gaze


def data_set_clock(
    table: Table, column: str, per_second: float, position: Float[np.ndarray, "rows 2"], *, is_original: bool = False
) -> dict[str, Any]:
    """The fields of `Exported` for the clock of a public data set, whose times rise and whose rate is nominal.

    Others' files in its format may have any rate, unless this one `is_original`.
    """
    stamps = table.numbers([column])[:, 0]
    seconds = stamps / per_second - stamps[0] / per_second
    steps = np.diff(stamps) / per_second
    for row in np.flatnonzero((steps < 0) | (steps > _LONGEST_GAP)):
        raise table.error(
            row + 1,
            f"{column} {stamps[row + 1]:.0f} follows {stamps[row]:.0f}. Time must rise, by {_LONGEST_GAP:g} s at most: "
            "correct the row, or split the file here.",
        )
    if not (rate := measured_rate(spread := spread_repeats(seconds, ONE_BLOCK), ONE_BLOCK)):
        raise InputError(no_rate(column, per_second), table.path)
    nominal = median_rate(np.median(steps, keepdims=True))
    if nominal in NOMINAL_RATES and (is_original or same_rate(nominal, rate) or skips_are_losses(seconds, position)):
        return {"times": seconds, "rate": nominal, "median_rate": nominal}
    return {"times": spread - spread[0], "rate": rate, "median_rate": nominal}


def refuse_huge(table: Table, values: Float[np.ndarray, "rows ..."], what: str) -> None:
    for row, *_ in np.argwhere(np.abs(values) > LARGEST):
        raise table.error(row, f"a value is too large for {what}. Correct it, or remove the row.")
