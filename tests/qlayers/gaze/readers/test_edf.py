"""EDF files, against what eyelinkio's own reader makes of its test files."""

import sys
from pathlib import Path

import eyelinkio
import numpy as np
import pytest
from numpy.testing import assert_allclose

from qlayers import biometrics, gaze
from qlayers.files.errors import InputError

FILES = Path(eyelinkio.__file__).parent / "tests" / "data"


def test_samples_agree_with_eyelinkio_and_the_pause_is_kept(capfd):
    first, second = gaze.read(FILES / "test_raw.edf")
    assert capfd.readouterr() == ("", "") and second.start > first.end + 1
    expected = eyelinkio.read_edf(FILES / "test_raw.edf")["samples"].T
    assert_allclose(np.concatenate([first.samples, second.samples])[:, :2], expected[:, :2], atol=0.051)


@pytest.mark.parametrize(
    ("name", "expected", "messages"),
    [
        ("test_raw.edf", "1000 Hz, left eye", "101"),
        ("test_2_raw.edf", "1000 Hz, left eye", "48"),
        ("test_raw_binocular.edf", "500 Hz, both eyes", "14,983"),
    ],
)
def test_check_tells_rate_eyes_and_messages(name, expected, messages):
    said = biometrics.check(data=FILES / name)
    assert f"EyeLink EDF, {expected}" in said and f"Messages: {messages}." in said


def test_a_damaged_file_and_a_missing_extra(tmp_path, monkeypatch):
    (file := tmp_path / "Zoë.edf").write_bytes((FILES / "test_raw.edf").read_bytes()[:300])
    with pytest.raises(InputError, match=r"Zoë\.edf: .*(damaged|no samples)"):
        gaze.read(file)
    monkeypatch.setitem(sys.modules, "eyelinkio", None)
    with pytest.raises(InputError, match="needs the extra edf"):
        gaze.read(file)
