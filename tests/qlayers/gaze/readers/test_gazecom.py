import io
import lzma

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import interp1d
from scipy.io import arff

from qlayers.files.errors import InputError
from qlayers.gaze.loading.datasets import read_dataset
from tests.gazecom_files import HEADER

NAN = np.nan
ROWS = "1000,10.5,20,1\n5000,11,21,0\n9100,0,0,1\n13000,13,23,1\n17000,?,?,1\n20900,15,25,0.5\n"
SAMPLES = [[10.5, 20], [NAN] * 2, [NAN] * 2, [13, 23], [NAN] * 2, [15, 25]]


def read(tmp_path, text):
    (tmp_path / "AAF_st_petri_gate.arff").write_bytes(text.encode())
    return read_dataset(tmp_path).recordings[0]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS,
        (HEADER + ROWS).lower().replace("\n", "\r\n\r\n"),
        "\ufeff" + HEADER.replace(" x ", " 'X' ") + "% a comment\n" + ROWS.strip(),
        HEADER + ROWS.replace(",", "\t"),
        HEADER + ROWS.replace(",", ";").replace(".", ","),
        HEADER + ROWS + "25000,1",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    recording = read(tmp_path, text)
    assert (recording.subject, recording.stimulus, recording.rate) == ("AAF", "st_petri_gate", 250)
    assert_array_equal(recording.samples, SAMPLES)
    assert_allclose(recording.screen.degrees(np.array([[640, 480], [1280, 0]])), [[0, 0], [17.69, -13.45]], atol=0.01)


def test_a_pause_is_missing_gaze(tmp_path):
    samples = read(tmp_path, HEADER + ROWS + "220900,16,26,1\n224900,17,27,1\n").samples
    assert len(samples) == 57 and np.isnan(samples[8:53]).all() and samples[55:, 0].tolist() == [16, 17]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ROWS, "no @DATA line"),
        (HEADER.replace(" y ", " z ") + ROWS, "one @ATTRIBUTE line for y"),
        (HEADER + ROWS.replace("13000", "300"), "line 18: time 300 follows 9100"),
        (HEADER + ROWS.replace("13,23", "13,abc"), "line 18: .*abc"),
        (HEADER + "0.004,1,1,1\n0.008,1,1,1\n", "time in microseconds"),
        (HEADER.replace("627", "0") + ROWS, "line 7: distance_mm is '0'"),
        (HEADER + "0,0,0,1\n4000,5,5,0\n", "every sample is missing"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, expected):
    with pytest.raises(InputError, match=rf"AAF_st_petri_gate\.arff.*{expected}"):
        read(tmp_path, text)


@pytest.mark.parametrize(("subject", "rate"), [("AAF", 250), ("SSK", 500)])
def test_real_files_agree_with_scipy(real_data, subject, rate):
    file = sorted((real_data / "gazecom").glob(f"*/{subject}_*"))[0]
    (recording,) = read_dataset(file).recordings
    rows, _ = arff.loadarff(io.StringIO(lzma.decompress(file.read_bytes()).decode()))
    seconds = (rows["time"] - rows["time"][0]) / 1e6
    assert recording.rate == rate and recording.end == pytest.approx(seconds[-1], abs=2 / rate)
    x = np.where((rows["confidence"] > 0) & ((rows["x"] != 0) | (rows["y"] != 0)), rows["x"], NAN)
    # Just before and just after a tick, since two rows can be equally near.
    ticks = np.arange(len(recording.samples)) / rate
    either = [interp1d(seconds, x, "nearest", fill_value="extrapolate")(ticks + shift) for shift in (-1e-8, 1e-8)]
    agrees = np.isclose(recording.samples[:, 0], either, equal_nan=True).any(0)
    in_pause = np.diff(seconds, append=seconds[-1])[np.searchsorted(seconds, ticks, "right") - 1] > 0.02
    assert (agrees | in_pause).all() and in_pause.mean() < 0.1
