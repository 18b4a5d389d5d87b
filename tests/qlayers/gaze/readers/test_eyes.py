"""Tables with a row for each eye."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qlayers import gaze
from qlayers.files.errors import InputError
from qlayers.files.messages import noting
from tests.clock_files import ROWS, read

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_pupil_cores_rows_for_both_eyes_go_to_each():
    rows = np.arange(1200)
    seconds, is_shared = 500 + rows / 240, rows % 600 >= 400
    eyes = [f"{t}-0 {t}-1" if both else f"{t}-{row % 2}" for row, t, both in zip(rows, seconds, is_shared, strict=True)]
    columns = {"gaze_timestamp": seconds, "confidence": 1, "norm_pos_x": seconds - 500, "norm_pos_y": 0.5}
    pd.DataFrame(columns | {"base_data": eyes}).to_csv("gaze_positions.csv", index=False)
    with noting(quiet=True) as said:
        (recording,) = gaze.read("gaze_positions.csv")
    assert recording.rate == pytest.approx(120, rel=0.001) and len(said) == 1 and "for both eyes" in next(iter(said))
    x = recording.samples[:, ::2]
    assert np.isnan(x).sum() <= 4  # pairs begin and end with one eye
    assert np.nanmax(np.abs(x - recording.seconds[:, None])) < 1.1 / 120


@pytest.mark.parametrize("rate", [100, 250, 1000])
def test_two_rows_for_each_time_need_the_eyes_column(rate):
    seconds, x, eye = ROWS // 2 / rate, ROWS // 2 + ROWS % 2 * 30, np.resize(["L", "R"], 1000)
    with pytest.raises(InputError, match=r"repeated times.*--columns\.eye"):
        read(seconds, x, eye=eye)
    (recording,), said = read(seconds, x, {"eye": "eye"}, eye=eye)
    assert (recording.rate, recording.channels[::2], said) == (rate, ("left_x", "right_x"), "")
    assert_array_equal(recording.samples[:, ::2], np.c_[:500, 30:530])


def test_eyes_in_turn_at_times_of_their_own_get_a_warning():
    assert "--columns.eye" in read(ROWS / 240, ROWS // 2 + ROWS % 2 * 30)[1]


@pytest.mark.parametrize("lag", [0, 0.3, 0.5])
@pytest.mark.parametrize("one_after_the_other", [False, True])
def test_eyes_are_paired_across_losses_and_trials(lag, one_after_the_other):
    rows = [(trial, tick, eye) for trial in (1, 2) for tick in range(40) for eye in (0, 1)]
    rows = [row for row in rows if row[1:] not in ((10, 0), (20, 1))]
    trial, tick, eye = np.transpose(sorted(rows, key=lambda row: row[2]) if one_after_the_other else rows)
    columns = {"eye": "eye", "eye_codes": "0,1", "trial": "n"}
    trials, _ = read((tick + lag * eye) / 120, tick + 100 * trial, columns, eye=eye, n=trial)
    for number, each in zip((1, 2), trials, strict=True):
        expected = np.c_[:40.0, :40.0] + 100 * number
        expected[10, 0] = expected[20, 1] = np.nan
        assert_array_equal(each.samples[:, ::2], expected)
