"""What the models make of the rate that a clock really has."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from crf.events.front import as_signal
from qlayers import gaze
from qlayers.biometrics.common.inputs import Inputs
from qlayers.biometrics.verification.protocol.windows import refuse_unusable
from qlayers.biometrics.verification.verifier import refuse_slower
from qlayers.files.errors import InputError
from qlayers.files.messages import noting
from qlayers.gaze.loading.description import describe
from qlayers.gaze.recording import Dataset
from tests.clock_files import INVISIBLE, ROWS, read

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_rates_that_differ_by_a_hair_are_one_rate():
    (slower,), (faster,) = read(ROWS / 60.4)[0], read(ROWS / 60.9)[0]
    for rate in (60.0, 60.4, 60.9):
        inputs = Inputs(rate, ["x", "y"], [], units="unknown units", has_true_rate=True)
        with noting() as said:
            inputs.note_resampling([slower, faster])
        refuse_slower([slower, faster], rate)
        for each in (slower, faster):
            assert (inputs(each).rate, inputs(each).samples[:, 0].tolist()) == (rate, list(ROWS)) and not said
            assert_array_equal(as_signal(each, rate).frames, ROWS)
    assert "at 60.4 to 60.9 Hz" in describe(Dataset([slower, faster], None))


def test_a_model_that_stored_250_hz_for_uneven_steps_gets_rows_repeated():
    (uneven,), (even,) = read(INVISIBLE)[0], read(ROWS / 200)[0]
    stored = Inputs(250, ["x", "y"], [], units="unknown units")
    for recording in (uneven, gaze.from_frame(gaze.to_frame(uneven))):
        x = stored(recording).samples[:, 0]
        assert not stored.is_too_slow(recording) and set(x) == set(ROWS[:-1]) and len(x) == 1249
    assert stored.is_too_slow(even) and dataclasses.replace(stored, has_true_rate=True).is_too_slow(uneven)


def test_others_files_in_gazebases_format_have_their_own_rate():
    pd.DataFrame({"n": np.round(ROWS / 0.12), "x": ROWS, "y": 1}).to_csv("a.csv")
    (recording,) = gaze.read("a.csv")
    assert (recording.rate, recording.samples[:, 0].tolist()) == (120, list(ROWS))
    assert not Inputs(125, ["x", "y"], []).is_too_slow(recording)  # the rate of its steps of 8 ms


@pytest.mark.parametrize("rate", [60, 120, 1000])
def test_single_lost_samples_leave_gaze_usable(rate):
    (recording,) = gaze.simulate(people=1, videos=1, seconds=10, rate=rate)
    rng = np.random.default_rng(0)
    x = np.nan_to_num(recording.samples[:, 0], nan=500) + rng.normal(size=len(recording.samples))
    refuse_unusable(gaze.from_arrays(np.where(np.arange(len(x)) % 12 == 5, np.nan, x), x, rate=rate))
    with pytest.raises(InputError, match="broken up by gaps"):
        refuse_unusable(gaze.from_arrays(np.where(np.arange(len(x)) % 5 == 1, np.nan, x), x, rate=rate))
