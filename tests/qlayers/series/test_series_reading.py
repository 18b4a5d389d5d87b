import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qlayers import InputError
from qlayers.series.reading import read_collection

CUBE = np.arange(30.0).reshape(3, 5, 2)
RAGGED = [CUBE[0], CUBE[1, :3], CUBE[2, :4]]


def assert_read(found, expected):
    for one, other in zip(found.series, expected, strict=True):
        assert_array_equal(one, other)
        assert one.shape == other.shape and one.dtype.kind == "f"


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        list,
        iter,
        jnp.asarray,
        np.ndarray.tolist,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(object),
        lambda x: pd.Series(list(x)),
        lambda x: [pd.DataFrame(each).astype("Int64") for each in x],
    ],
)
def test_every_form_gives_time_by_channels(form):
    assert_read(read_collection(form(CUBE), None), CUBE)
    assert_read(read_collection(form(CUBE.mT), True), CUBE)
    assert_read(read_collection(form(CUBE[..., 0]), None), CUBE[..., :1])


@pytest.mark.parametrize("channels_first", [None, False, True])
def test_the_rows_of_a_table_are_series_in_either_order(channels_first):
    assert_read(read_collection(pd.DataFrame(CUBE[..., 0]), channels_first), CUBE[..., :1])


def test_missing_steps_at_the_ends_are_padding():
    padded = np.full((3, 7, 2), np.nan)
    padded[0, 1:6], padded[1, :3], padded[2, 3:] = RAGGED
    assert_read(read_collection(padded, None), RAGGED)
    assert_read(read_collection(np.ma.masked_equal(np.nan_to_num(padded, nan=-1).astype(int), -1), None), RAGGED)


@pytest.mark.parametrize(
    ("X", "channels_first", "fitted"),
    [
        (CUBE.mT, None, None),
        (CUBE.mT[:, :1], None, None),
        ([each.T for each in RAGGED], None, None),
        (RAGGED, True, None),
        (CUBE.mT, False, 2),
    ],
)
def test_swapped_axes_are_refused(X, channels_first, fitted):
    with pytest.raises(InputError, match=r"swapped\. Pass channels_first=True"):
        read_collection(X, channels_first, fitted_channels=fitted)


def test_more_channels_than_steps_pass_once_the_order_is_given_or_fitted():
    assert_read(read_collection(CUBE.mT, False), CUBE.mT)
    assert_read(read_collection(CUBE.mT, None, fitted_channels=5), CUBE.mT)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "holds no series"),
        (None, "of type NoneType"),
        ("data.csv", "of type str"),
        ({"a": CUBE[0]}, "of type dict"),
        (np.arange(5.0), r"one series is \[x\]"),
        (CUBE[0], r"one series of several is \[x\]"),
        (CUBE[None], r"series 0 has shape \(3, 5, 2\)"),
        ([CUBE[0], None], "series 1 is None"),
        ([CUBE[0], CUBE[0, :0]], "series 1 .* 0 sample"),
        ([CUBE[0], np.ones((4, 3))], "series 1 has 4 steps of 3 channels, but those of fit had 2"),
        ([CUBE[0], CUBE[0] + np.inf], "series 1 needs finite numbers"),
        ([CUBE[0], [["a", "b"]]], "series 1 needs finite numbers"),
        ([pd.DataFrame({"time": pd.date_range("2020", periods=5), "x": 1.0})], "series 0 needs finite numbers"),
        ([pd.DataFrame(CUBE[0], columns=list(names)) for names in ("xy", "yx")], "series 1 has the columns y, x"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(InputError, match=message):
        read_collection(X, None, fitted_channels=2)
