import io
import lzma

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qlayers.files.errors import InputError
from qlayers.gaze.loading.datasets import read_dataset

NAN = np.nan
FILE = """n,x,y,val,dP,lab,xT,yT
0,1.5,-2.25,0,900,1,NaN,NaN
1,2.5,-2,0,901,2,NaN,NaN
2,NaN,NaN,4,0,-1,NaN,NaN
3,7,7,0,20,-1,NaN,NaN
4,8,8,4,800,0,NaN,NaN
5,3,-1,0,0,1,NaN,NaN
"""
SAMPLES = [[1.5, -2.25, 900], [2.5, -2, 901], [NAN] * 3, [NAN] * 3, [NAN] * 3, [3, -1, NAN]]


def read(tmp_path, text):
    (tmp_path / "S_3007_S2_TEX.csv").write_bytes(text.encode())
    return read_dataset(tmp_path).recordings[0]


@pytest.mark.parametrize(
    "text",
    [
        FILE,
        FILE.upper().replace("\n", "\r\n\r\n"),
        FILE.replace("NaN", ""),
        FILE.replace(",", ";").replace(".", ","),
        "\ufeffReading, round 3\n" + FILE.replace(",", "\t"),
        FILE + "6,3.",
        FILE.replace("dP", "D P"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    recording = read(tmp_path, text)
    assert (recording.subject, recording.day, recording.session, recording.stimulus) == ("007", "3", "2", "TEX")
    assert recording.rate == 1000 and recording.in_degrees
    assert_array_equal(recording.samples, SAMPLES)
    assert recording.in_saccade.tolist() == [False, True, False, False, False, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FILE.replace(",y,", ",z,"), "y"),
        (FILE.replace("2.5,", "inf,"), "line 3: x is 'inf'"),
        (FILE.replace("2.5,", "abc,"), "line 3: x is 'abc'"),
        (FILE.replace("\n3,", "\n1,"), "line 5: n 1 follows 2"),
        (FILE.replace("\n3,", "\nNaN,"), "line 5: n is"),
        ("n,x,y\n0,NaN,NaN\n1,NaN,NaN\n", "every sample is missing"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, expected):
    with pytest.raises(InputError, match=rf"S_3007_S2_TEX\.csv.*{expected}"):
        read(tmp_path, text)


def test_a_file_under_another_name_is_known_by_its_header(tmp_path):
    (tmp_path / "probe.csv").write_text(FILE)
    assert_array_equal(read_dataset(tmp_path / "probe.csv", labelled=False).recordings[0].samples, SAMPLES)


def test_a_real_file_agrees_with_pandas(real_data):
    file = sorted((real_data / "gazebase").rglob("S_*"))[0]
    rows = pd.read_csv(io.BytesIO(lzma.decompress(file.read_bytes())))
    expected = rows[["x", "y"]].where((rows["val"] == 0) & (rows["lab"] != -1)).to_numpy(np.float32)
    assert_array_equal(read_dataset(file).recordings[0].samples[:, :2], expected)
