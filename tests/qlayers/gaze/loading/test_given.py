"""DataFrames and recordings, against the same data in files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qlayers import InputError, biometrics, gaze

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::qlayers.InputWarning")]

GAZEBASE = "n,x,y,val,dP,lab\n0,1,2,0,900,1\n1,1.5,2,0,900,-1\n2,2,2,4,900,2\n3,2.5,2,0,900,2\n"
GAZEPOINT = "TIME,BPOGX,BPOGY,BPOGV\n0,0.1,0.2,1\n0.01,0.1,0.2,0\n0.02,0.3,0.2,0\n0.03,0.4,0.2,1\n"


@pytest.mark.parametrize(("text", "expected"), [(GAZEBASE, [1, 2.5]), (GAZEPOINT, [0.1, 0.4])])
def test_a_trackers_table_may_be_a_frame(tmp_path, text, expected):
    (tmp_path / "export.csv").write_text(text)
    (recording,) = gaze.read(pd.read_csv("export.csv"))
    assert_array_equal(recording.samples[:, 0], np.float32([expected[0], np.nan, np.nan, expected[1]]))


def test_a_fault_in_it_names_no_file():
    with pytest.raises(InputError, match=r"^DataFrame with its header as line 1, line 3: x is 'left'"):
        gaze.read(pd.DataFrame({"n": [0, 1], "x": [1, "left"], "y": 2}))


def test_the_columns_that_are_named_count_in_what_to_frame_gave():
    frame = gaze.to_frame(gaze.simulate(people=1, videos=1, seconds=4)[0])
    frame = frame.assign(who="Ada", trial=frame.index // 60)
    found = gaze.read(frame, settings={"columns.subject": "who", "columns.trial": "trial"})
    assert [each.subject for each in found] == ["Ada", "Ada"] and gaze.read(frame)[0].subject == "person01"


def test_a_recording_without_a_name_gets_the_same_one_in_any_order():
    some = [gaze.from_arrays(*each, rate=30) for each in np.random.default_rng(0).normal(size=(3, 2, 9))]
    names = [each.path for each in gaze.read(some)]
    assert len(set(names)) == 3 and [each.path for each in gaze.read(some[::-1])] == names[::-1]


def test_a_model_knows_its_training_gaze_in_a_slice_of_the_table():
    watched = gaze.simulate(people=4, videos=3, seconds=6)
    table = pd.concat(gaze.to_frame(each).assign(who=each.subject, video=each.stimulus) for each in watched)
    settings = {"columns.time_unit": "s", "columns.subject": "who", "columns.stimulus": "video", "network.filters": 4}
    settings |= {"columns.units": "pixels"}
    split = pd.DataFrame({"stimulus": ["video01", "video02"], "split": ["train", "test"]}, dtype="category")
    run = biometrics.train(data=table, splits=split, settings=settings)
    assert "Left out 4 recordings that the model was trained" in " ".join(
        biometrics.evaluate(run, table[table["video"] != "video02"])["notes"]
    )
    assert biometrics.evaluate(run, watched)["simulated"] and not run.metrics["simulated"]
    assert biometrics.train(data=watched, splits=split, settings=settings).metrics["simulated"]
