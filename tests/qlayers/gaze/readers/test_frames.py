"""Recordings from DataFrames and arrays, and back."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import gaze
from qlayers.files.errors import InputError
from qlayers.gaze.channels import mean_gaze

NAN = np.nan


def test_a_recording_goes_to_a_frame_and_back():
    frame = pd.DataFrame({"ms": [0, 2, 4], "px": [1, None, 3], "py": [4, 5, 6], "kind": ["fixation", None, "saccade"]})
    columns = {"time": "ms", "time_unit": "ms", "x": "px", "y": "py", "units": "pixels", "event": "kind"}
    screen = gaze.Screen(1280, 960, 400, 300, 627)
    recording = gaze.from_frame(frame.convert_dtypes(), columns, screen=screen, subject="007")
    table = gaze.to_frame(recording)
    assert_allclose(table[["time", "x", "y"]], [[0, 1, 4], [0.002, NAN, NAN], [0.004, 3, 6]])
    assert table["event_kind"].dropna().tolist() == ["fixation", "saccade"]
    back = gaze.from_frame(table)
    assert (back.digest, back.rate, back.subject, back.screen) == (recording.digest, 500, "007", screen)
    assert back.events["kind"].tolist() == [0, -1, 1]


@pytest.mark.parametrize(("named", "expected"), [({}, [[5, 7], [6, 8]]), ({"x": "X", "y": "Y"}, [[1, 3], [2, 4]])])
def test_columns_that_differ_only_in_letter_case_are_told_apart(named, expected):
    frame = pd.DataFrame({"X": [1, 2], "Y": [3, 4], "x": [5, 6], "y": [7, 8]})
    assert gaze.from_frame(frame, {"rate": 60} | named).samples.tolist() == expected


def test_a_recording_from_arrays():
    both = gaze.from_arrays([[1, 3], [2, 4]], [[5, 7], [6, 8]], rate=60, units="degrees")
    assert mean_gaze(both).tolist() == [[2, 6], [3, 7]] and both.in_degrees and both.rate == 60
    timed = gaze.from_arrays([1, 2, 3], [1, 2, 3], seconds=[7, 7.02, 7.06], pupil=[9, 0, 9])
    assert_array_equal(timed.samples, [[1, 1, 9], [2, 2, NAN], [NAN] * 3, [3, 3, 9]])
    for wrong, expected in (
        ({"y": [1]}, "shapes"),
        ({"y": ["a", "b"]}, "numbers"),
        ({"rate": None}, "rate or seconds"),
    ):
        with pytest.raises(InputError, match=expected):
            gaze.from_arrays(**{"x": [1, 2], "y": [1, 2], "rate": 60} | wrong)
