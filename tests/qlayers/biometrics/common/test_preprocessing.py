"""The inputs of a network: motion and scaling."""

import numpy as np
from numpy.testing import assert_allclose

from qlayers.biometrics.common.motion import motion
from qlayers.biometrics.common.scaling import Scaling
from qlayers.gaze.simulator import simulate_dataset
from tests.qlayers.gaze.test_preprocessing import recording

NAN = np.nan


def test_scaling():
    gaze = recording([[10.5, 20, 300, 11, 21, 310], [NAN] * 3 + [12, 22, 320], [NAN] * 6, [14, 24, 340] + [NAN] * 3])
    inputs, mask = Scaling.fit([gaze], "zscore", mask_missing=True)(gaze)
    assert_allclose(inputs[:, [0, 3]], [[-1, -1], [0, 1], [0, 0], [1, 0]])
    assert mask.tolist() == [True, True, False, True]
    inputs, mask = Scaling.fit([gaze], "maximum", mask_missing=False)(gaze)
    assert_allclose(inputs[:, 0], [0.75, 0, 0, 1])
    assert mask.all()


def test_motion_by_hand():
    heavy_tailed, plain = motion(recording([[0, 0, 4, 1, 0, 2], [3, 4, 8, 5, 4, 2], [NAN] * 3 + [5, 4, 2]]))
    assert_allclose(heavy_tailed["left_speed1"], [NAN, 5, NAN])
    assert_allclose(heavy_tailed["right_x_change2"], [NAN, NAN, 4])
    assert_allclose(heavy_tailed["offset_x_change1"], [NAN, -1, NAN])
    assert_allclose(plain["pupil_ratio"], np.log([2, 4, NAN]), rtol=1e-6)
    assert plain["left_lost"].tolist() == [0, 0, 1] and np.isnan(heavy_tailed["left_y_change4"]).all()


def test_motion_inputs_do_not_depend_on_place_brightness_or_units():
    first = recording(np.vstack([each.samples for each in simulate_dataset(3, 1, 5, seed=0).recordings]))
    elsewhere = recording(first.samples * [1, 1, 0.5, 1, 1, 0.5] + [90, -40, 0, 90, -40, 0])
    other_units = recording(first.samples / 32)
    inputs, _ = (scaling := Scaling.fit([first], "motion", True))(first)
    assert_allclose(scaling(elsewhere)[0], inputs, atol=2e-3)
    assert_allclose(Scaling.fit([other_units], "motion", True)(other_units)[0], inputs, atol=2e-3)
