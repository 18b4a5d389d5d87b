"""Tables of one's own."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crf.cli import train_scrf
from qlayers import gaze
from qlayers.biometrics.cli import train_biometrics
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from tests.qlayers.gaze.readers.test_vendors import documented_mapping

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NAN = np.nan


def read(text, **columns):
    Path("a.csv").write_text(text)
    (recording,) = gaze.read("a.csv", settings={"columns": {"time_unit": "ms"} | columns})
    return recording


def read_both(frame, **columns):
    recording = read(frame.to_csv(index=False), **columns)
    (same,) = gaze.read(frame, settings={"columns": {"time_unit": "ms"} | columns})
    assert (same.digest, same.rate, same.units) == (recording.digest, recording.rate, recording.units)
    return recording


@pytest.mark.parametrize("above", ["", "Monday, room 2\n\n", "t,a,b,ok\n"])
@pytest.mark.parametrize("separator", [",", "\t", " ", ";"])
def test_columns_by_position(above, separator):
    rows = "".join(f"{round(row / 0.3)},{600.5 + row},400.5,1\n" for row in range(60))
    recording = read((above + rows).replace(",", separator), time="#1", x="#2", y="#3")
    assert (recording.rate, len(recording.samples), recording.samples[0, 0]) == (300, 60, 600.5)
    with pytest.raises(InputError, match="'#1' to '#4'"):
        read((above + rows).replace(",", separator), time="#1", x="#2", y="#0")


@pytest.mark.parametrize("form", ["2020-01-01T23:59:59.{:07}+01:00", "2020-01-01 10:00:00.{:07}", "10:00:00.{:07}", ""])
@pytest.mark.parametrize("unit", ["", "ms"])
def test_times_as_dates(form, unit):
    ticks = np.round(np.arange(60) * 1e7 / 60).astype(int)
    times = list(map(form.format, ticks)) if form else pd.to_datetime(100 * ticks + 10**18)
    recording = read_both(pd.DataFrame({"time": times, "x": 0.25, "y": 0.5}), time="time", time_unit=unit)
    assert (recording.rate, len(recording.samples)) == (60, 60)


def test_the_manuals_own_example():
    page = (Path(__file__).parents[4] / "docs" / "formats.md").read_text("utf-8")
    recording = read(re.search(r"(?s)```text\n(.*?)```", page)[1], **documented_mapping("A headset")["columns"])
    assert_allclose(recording.samples[:, ::2], [[9.84, 9.18], [NAN, 12.09]], atol=0.01)
    assert (recording.rate, recording.events["label"].tolist()) == (200, [0, 1])


def test_a_time_that_is_no_date_is_named():
    with pytest.raises(InputError, match="line 3: time is 'noon'"):
        read("time,x,y\n10:00:00.00,1,2\nnoon,1,2\n")


@pytest.mark.parametrize("ahead", [1, -1])
def test_a_direction_becomes_degrees(ahead):
    across, up = np.radians([[10, -30, 0], [0, 20, 0]])
    length = np.array([1, 2, 0])
    vector = {"x": np.sin(across) * np.cos(up), "y": np.sin(up), "z": ahead * np.cos(across) * np.cos(up)}
    recording = read_both(pd.DataFrame(vector).mul(length, axis=0).assign(time=[0, 5, 10]), z="z")
    assert_allclose(recording.samples, [[10, 0], [-30, 20], [NAN, NAN]], atol=1e-5)
    assert (recording.units, recording.rate) == ("degrees", 200)


@pytest.mark.parametrize(
    ("cells", "codes"),
    [([1, 0, 1], ()), ([True, False, True], ()), (["Valid", None, "valid"], ()), ([0, 4, 1.0], "0,1")],
)
def test_a_validity_column(cells, codes):
    frame = pd.DataFrame({"time": [0, 4, 8], "x": 1, "y": 2, "pupil": 3, "ok": cells})
    assert_array_equal(read_both(frame, valid="ok", valid_codes=codes).samples, [[1, 2, 3], [NAN] * 3, [1, 2, 3]])


def test_validity_codes_are_not_guessed():
    with pytest.raises(InputError, match=r"line 3: ok is '4'.*--columns\.valid-codes"):
        read("time,x,y,ok\n0,1,2,0\n4,1,2,4\n", valid="ok")
    with pytest.warns(InputWarning, match="Does 0 mean valid"):
        read("time,x,y,ok\n0,1,2,0\n4,1,2,0\n8,1,2,1\n", valid="ok")


@pytest.mark.parametrize("codes", ["1=fixation,-1=Blink,0=unknown", {1: "fixation", -1: "blink", 0: "unknown"}])
def test_label_codes(codes):
    text = "time,x,y,e\n0,1,2,1\n2,1,2,-1.0\n4,1,2,0\n"
    with noting() as said:
        assert read(text, event="e", event_codes=codes).events["e"].tolist() == [0, 4, -1] and not said
    with pytest.warns(InputWarning, match=r"--columns\.event-codes"):
        assert not read(text, event="e").events
    Path("c.toml").write_text('[columns]\ntime_unit = "ms"\nevent = "e"\n[columns.event_codes]\n-1 = "blink"\n')
    assert gaze.read("a.csv", config="c.toml")[0].events["e"].tolist() == [-1, 4, -1]
    with pytest.raises(InputError, match="event_codes has 1=rest"):
        read(text, event="e", event_codes="1=rest")


@pytest.mark.parametrize("command", [train_biometrics, train_scrf])
@pytest.mark.parametrize("header", ["time (ms),head_x,head_y,GazeLeftX,GazeLeftY\n", ""])
def test_check_prints_a_block_that_reads_the_table(command, header, capsys):
    Path("a.csv").write_text(header + "".join(f"{4 * n},1,2,1,2\n" for n in range(9)))
    with pytest.raises(SystemExit, match="2"):
        command(["--check", "--data", "a.csv"])
    advice, _, block = capsys.readouterr().err.partition("\n\n")
    assert ("head_x, head_y" if header else "#1, #2") in advice and "head" not in block
    Path("c.toml").write_text(block)
    (recording,) = gaze.read("a.csv", config="c.toml")
    assert (recording.rate, recording.samples.tolist()) == (250, [[1, 2]] * 9)


def test_a_table_of_pupils_has_no_gaze_position():
    Path("a.txt").write_text("Subject Time Trial Pupil A B C D E F\n" + "1 4 1 4.5 1 1 1 1 1 1\n" * 5)
    for data in ("a.txt", "."):
        with pytest.raises(InputError, match="no gaze position"):
            gaze.read(data)


def test_a_cut_last_number_gets_a_warning():
    with pytest.warns(InputWarning, match="line 4.*cut inside its last number"):
        read("time,x,y\n0,1000,500\n4,1000,500\n8,1000,5")
    with noting() as said:
        read("time,x,y\n0,1000,500\n4,1000,500\n8,1000,501")
    assert not said


def test_thousands_are_found_across_chunks():
    rows = "".join(f"{row};{998 if row < 9000 else '1.002'};5;{'padding' * 20}\n" for row in range(9100))
    with pytest.raises(InputError, match=r"line 9002: x is '1\.002' beside 998"):
        read("time;x;y;note\n" + rows)


def test_a_misspelt_column_of_a_manifest_gets_a_warning():
    read("time,x,y\n0,1,2\n4,1,2\n")
    Path("m.csv").write_text("path,subject,start_s,gender\na.csv,A,0.1,f\n")
    with noting(quiet=True) as said:
        gaze.read("m.csv", settings={"columns.time_unit": "ms"})
    assert list(said) == ["Warning: start_s in m.csv is no known column, and was ignored. Did you mean start?"]
