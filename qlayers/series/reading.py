"""From the forms in which people hold time series to a list of (time, channels) arrays."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.utils import check_array

from qlayers.files.errors import InputError, counted, some_of

_FORMS = "a list of series, an array (series, time), or an array (series, time, channels)"
_ORDERS = "Pass channels_first=True for (channels, time), as in aeon, and channels_first=False for (time, channels)."


class Collection(NamedTuple):
    """
    Attributes:
        series: without the steps at either end at which every channel is NaN, which are padding, unless `keep_ends`.
        names: of the channels, if the series are DataFrames.
    """

    series: list[Float[np.ndarray, "_ channels"]]
    names: list[str] | None

    @property
    def channels(self) -> int:
        return self.series[0].shape[1]


def read_collection(
    X: Any, channels_first: bool | None, *, fitted_channels: int | None = None, keep_ends: bool = False
) -> Collection:
    """If `channels_first` is None, time comes first, and shapes that suggest otherwise are refused."""
    items = _items(X)
    series = [_series(item, f"series {index}", bool(channels_first)) for index, item in enumerate(items)]
    _check_channels([each.shape for each in series], fitted_channels, is_flat=np.ndim(items[0]) == 1)
    if channels_first is None and fitted_channels is None:
        _check_order([each.shape for each in series])
    return Collection(series if keep_ends else list(map(_unpadded, series)), None if channels_first else _names(items))


def _items(X: Any) -> list[Any]:
    if hasattr(X, "__array__") and not hasattr(X, "ndim"):
        X = np.asarray(X)
    if sparse.issparse(X) or getattr(X, "ndim", 1) > 1:
        return list(_numbers(X, "X"))
    if isinstance(X, str | Mapping) or not isinstance(X, Iterable) or getattr(X, "ndim", 1) == 0:
        raise InputError(f"X is of type {type(X).__name__}, but needs to be {_FORMS}.")
    if not (items := list(X)):
        raise InputError("X holds no series.")
    if np.isscalar(items[0]):
        raise InputError(f"X holds single values, but needs to be {_FORMS}. Reshape your data: one series is [x].")
    return items


def _numbers(values: Any, name: str) -> Float[np.ndarray, "..."]:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    # scikit-learn's check takes longer than a short series' features.
    if type(values) is np.ndarray and values.dtype.kind == "f" and values.size and not np.isinf(values).any():
        return values
    try:
        return check_array(
            values, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan", ensure_2d=False, allow_nd=True
        )
    except (ValueError, np.exceptions.DTypePromotionError) as error:
        raise InputError(f"{name} needs finite numbers, with NaN for what is missing. {error}") from error


def _series(item: Any, name: str, channels_first: bool) -> Float[np.ndarray, "T channels"]:
    if item is None or np.isscalar(item):
        raise InputError(f"{name} is {item!r}, but needs to be an array.")
    values = _numbers(item, name)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"{name} has shape {values.shape}, but needs (time,) or (time, channels), and some values.")
    return values[:, None] if values.ndim == 1 else values.T if channels_first else values


def _check_channels(shapes: list[tuple[int, ...]], fitted: int | None, *, is_flat: bool) -> None:
    wanted, source = (shapes[0][1], "series 0 has") if fitted is None else (fitted, "those of fit had")
    for index, (steps, channels) in enumerate(shapes):
        if channels == wanted:
            continue
        cure = ""
        if is_flat and channels == 1:
            cure = "Each row of a 2-D X is a series of one channel, so one series of several is [x]."
        elif all(length == (fitted or steps) for length, _ in shapes):
            cure = f"The axes seem to be swapped. {_ORDERS}"
        found = f"{counted(steps, 'step')} of {counted(channels, 'channel')}"
        raise InputError(f"series {index} has {found}, but {source} {counted(wanted, 'channel')}. {cure}".strip())


def _check_order(shapes: list[tuple[int, ...]]) -> None:
    longest, channels = max(shapes)
    if channels > longest:
        found = f"{counted(channels, 'channel')} and at most {counted(longest, 'step')}"
        raise InputError(f"the series have {found}, so their axes may be swapped. {_ORDERS}")


def _unpadded(values: Float[np.ndarray, "T channels"]) -> Float[np.ndarray, "kept channels"]:
    (present,) = np.nonzero(~np.isnan(values).all(1))
    return values[present[0] : present[-1] + 1] if present.size else values[:0]


def _names(items: list[Any]) -> list[str] | None:
    named = {index: [*map(str, item.columns)] for index, item in enumerate(items) if hasattr(item, "columns")}
    first = next(iter(named.values()), None)
    for index, names in named.items():
        check_names(names, first, f"series {index} has", "an earlier one has")
    return first


def check_names(names: list[str] | None, wanted: list[str] | None, subject: str, source: str) -> None:
    """Channels go by their place, so columns in another order would silently be taken for each other."""
    if names and wanted and names != wanted:
        found, expected = zip(*(pair for pair in zip(names, wanted, strict=True) if pair[0] != pair[1]), strict=True)
        raise InputError(f"{subject} the columns {some_of(found)} where {source} {some_of(expected)}. Make them agree.")
