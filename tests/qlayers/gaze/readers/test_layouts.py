"""Each maker's layout, as text, packed, in another encoding and as a sheet."""

import gzip
import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qlayers import gaze
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from qlayers.gaze.channels import column
from tests.diem_files import write_diem
from tests.export_files import EXPORTS, LOST, ROWS
from tests.eyelink_files import block_start

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def read(name, file="a.txt", encoding="utf-8", **settings):
    Path(file).write_bytes(EXPORTS[name].text.encode(encoding))
    return gaze.read(file, settings=settings)


def assert_is(recording, name):
    export = EXPORTS[name]
    assert (recording.format, recording.rate, recording.units) == (export.format, export.rate, export.units)
    expected = [np.nan if row in LOST else export.x * (1 + row / 100) for row in ROWS]
    assert_allclose(column(recording, export.channel), expected, rtol=1e-6)


@pytest.mark.parametrize("name", EXPORTS)
def test_a_layout_needs_no_settings_and_gives_no_warning(name):
    with noting() as said:
        (recording,) = read(name)
    assert_is(recording, name)
    assert not said and recording.subject == ("Ada" if "Ada" in EXPORTS[name].text else "")


def test_what_else_the_layouts_give():
    assert read("Pro Lab, two decimal marks")[0].samples[0].tolist() == pytest.approx([600.5, 500.5, 3.201])
    assert read("Studio 2")[0].geometry == {"width_px": 1280, "height_px": 1024}
    assert read("PyGaze", screen={"distance_mm": 600})[0].screen == gaze.Screen(1920, 1080, 528, 297, 600)
    assert read("Core, eyes in turn")[0].samples[0].tolist() == pytest.approx([0.1, 0.5, 0.45, 0.5])
    (viewer,) = read("Data Viewer", "a.xls")
    assert viewer.channels == ("right_x", "right_y", "right_pupil") and list(np.flatnonzero(viewer.in_saccade)) == [
        *LOST
    ]


def test_a_message_that_is_written_early_counts_at_its_time():
    (trial,) = read("PyGaze", reading={"trial_start": "start_trial"})
    assert trial.start == pytest.approx(31 / 120)


def test_a_header_may_come_again_with_a_new_clock():
    Path("a.txt").write_text(EXPORTS["Studio 2, nine columns"].text * 2)
    with pytest.warns(InputWarning, match="starts again"):
        for recording in gaze.read("a.txt"):
            assert_is(recording, "Studio 2, nine columns")


def test_a_folder_gives_each_recording_once():
    Path("surfaces").mkdir()
    Path("gazedata.gz").write_bytes(gzip.compress(EXPORTS["Glasses 3"].text.encode()))
    Path("gaze_positions.csv").write_text(core := EXPORTS["Core, older"].text)
    Path("pupil_positions.csv").write_text(core.replace("base_data", "diameter"))
    Path("surfaces/gaze_positions_on_surface_a.csv").write_text(EXPORTS["Core, surface"].text)
    pd.read_csv("gaze_positions.csv").to_parquet("gaze_positions.parquet")
    Path("a.asc").write_text(block_start(1) + "1\t2\t3\t4\n")
    Path("surfaces/a.edf").write_bytes(b"SR_RESEARCH")
    Path("eeg.edf").write_bytes(b"0       ")
    assert [each.path for each in gaze.read(".")] == ["a.asc", "gaze_positions.csv", "gazedata.gz"]


def test_another_encoding_is_named_and_a_manifest_stays_in_utf8():
    with pytest.raises(InputError, match=r"a\.txt.*--reading\.encoding"):
        read("Data Viewer", encoding="utf-16")
    Path("m.csv").write_text("path,stimulus\na.txt,Straße\n", "utf-8")
    for data in ("a.txt", ".", "m.csv"):
        (recording,) = gaze.read(data, settings={"reading.encoding": "UTF-16"})
        assert_is(recording, "Data Viewer")
    assert recording.stimulus == "Straße"
    with pytest.raises(InputError, match="not utf-16 text"):
        read("Data Viewer", reading={"encoding": "utf-16"})
    with pytest.raises(InputError, match="no such text encoding"):
        read("Data Viewer", reading={"encoding": "zip"})


@pytest.mark.parametrize(("file", "package"), [("a.xlsx", "python_calamine"), ("a.parquet", "pyarrow")])
def test_sheets(file, package, monkeypatch):
    table = pd.read_csv(io.StringIO(EXPORTS["Pro Lab, glasses"].text), sep="\t")
    (table.to_excel if file.endswith("xlsx") else table.to_parquet)(file, index=False)
    assert_is(gaze.read(file)[0], "Pro Lab, glasses")
    Path(file).write_bytes(Path(file).read_bytes()[:-50])
    with pytest.raises(InputError, match="damaged"):
        gaze.read(file)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"needs the extra (excel|parquet)\. .*pip install"):
        gaze.read(file)


def test_only_diems_rows_make_a_diem_file():
    file = write_diem(Path("diem"), people=1, videos=1)[0]
    Path("a.dat").write_bytes(file.read_bytes())
    assert gaze.read("a.dat")[0].format == "DIEM"
    assert_is(read("Studio 2, nine columns", file.name)[0], "Studio 2, nine columns")
    Path("a.txt").write_text("".join(f"{4 * row} 1 2 3 1 1 2 3 1\n" for row in ROWS))
    with pytest.raises(InputError, match="no known format"):
        gaze.read("a.txt")


def test_a_damaged_line_of_glasses():
    Path("gazedata").write_text((text := EXPORTS["Glasses 3"].text)[:-9])
    with pytest.warns(InputWarning, match="line 60, is cut short"):
        assert len(gaze.read("gazedata")[0].samples) == 59
    Path("gazedata").write_text(text.replace("[0.505, 0.4]", "7"))
    with pytest.raises(InputError, match="line 2: "):
        gaze.read("gazedata")
