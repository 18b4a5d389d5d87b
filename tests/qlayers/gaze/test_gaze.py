import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qlayers.files.errors import InputError, InputWarning
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.simulator import simulate_dataset
from tests.diem_files import write_diem

NAN = np.nan
ROWS = "1\t10.5\t20\t300\t1\t11\t21\t310\t2\r\n2\t99\t99\t5\t0\t12\t22\t320\t1\r\n4\t14\t24\t340\t1\t0\t0\t0\t-1\r\n"
SAMPLES = [[10.5, 20, 300, 11, 21, 310], [NAN] * 3 + [12, 22, 320], [NAN] * 6, [14, 24, 340] + [NAN] * 3]


def read(tmp_path, text):
    file = tmp_path / "event_data" / "diem4s04b.asc_12_50_people_1280x720.txt"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    return read_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        ROWS.replace("\t", ","),
        ROWS.replace("\t", "  "),
        ROWS.replace("\t", ";").replace(".", ","),
        ROWS.replace(".", ","),
        "\ufeffSitting 3\n\nframe\tx\ty\tp\te\tx\ty\tp\te\n" + ROWS.replace("\r\n", "\t\n\n"),
        "2024-05-01\n" + ROWS,
        ROWS.strip(),
    ],
)
def test_diem_file(tmp_path, text):
    (recording,) = read(tmp_path, text).recordings
    assert (recording.subject, recording.stimulus, recording.rate) == ("diem4s04b", "50_people_1280x720", 30)
    assert_array_equal(recording.samples, SAMPLES)


def test_last_line_cut_short_is_left_out_with_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="line 4, is cut short"):
        dataset = read(tmp_path, ROWS + "5\t14.2\t2")
    assert_array_equal(dataset.recordings[0].samples, SAMPLES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.replace("\t5\t0", "\t5"), "line 2: the row has 8 fields"),
        (ROWS.replace("10.5", "oops"), "line 1: left_x is 'oops'"),
        ("1\t2\t3\n" + ROWS, "line 1: the row has 3 fields"),
        ("0 NaN NaN NaN 0 NaN NaN NaN 0\n".replace(" ", "\t") + ROWS, "line 1: left_x is 'NaN'"),
        (ROWS + ROWS, "line 4: frame 1 follows frame 4"),
        (ROWS.replace("\n4\t", "\n4000000000\t"), "line 3: frame 4000000000"),
        (ROWS.replace("310\t2", "2\t310"), "line 1: the event is 310"),
        ("1\t0\t0\t0\t0\t0\t0\t0\t0\n", "every sample is missing"),
        ("", "no rows of numbers"),
    ],
)
def test_broken_diem_file(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"diem4s04b.*{message}"):
        read(tmp_path, text)


def test_a_link_to_a_folder_adds_no_recordings(tmp_path):
    files = write_diem(tmp_path)
    (tmp_path / "all").symlink_to(".")
    assert [tmp_path / each.path for each in read_dataset(tmp_path).recordings] == files


def test_manifest_names_people_and_cuts_spans(tmp_path):
    file = write_diem(tmp_path)[0]
    name = file.relative_to(tmp_path)
    (tmp_path / "m.csv").write_text(f"Path;Subject;session;start;end\n{name};007;a;1;2,5\n{file};NA;;;\n")
    span, whole = read_dataset(tmp_path / "m.csv").recordings
    assert (span.subject, span.session, span.stimulus, whole.subject) == ("007", "a", "video01", "NA")
    assert_array_equal(span.samples, whole.samples[30:75])


@pytest.mark.parametrize(
    ("row", "message"), [("nowhere.txt,a,", "is not a file"), ("{},,", "subject is empty"), ("{},a,5000", "in seconds")]
)
def test_broken_manifest(tmp_path, row, message):
    (tmp_path / "m.csv").write_text("path,subject,start\n\n" + row.format(write_diem(tmp_path)[0]))
    with pytest.raises(InputError, match=rf"m\.csv, line 3: .*{message}"):
        read_dataset(tmp_path / "m.csv")


def test_simulated_people_keep_their_habits_across_videos():
    recordings = simulate_dataset(30, 2, 30, seed=0).recordings
    assert recordings[0].digest == simulate_dataset(30, 2, 30, seed=0).recordings[0].digest
    steps = [np.abs(np.diff(each.samples[:, 0])) for each in recordings]
    noise, saccades = [np.nanmedian(step) for step in steps], [np.mean(step > 50) for step in steps]
    assert all(0.6 < np.corrcoef(habit[:30], habit[30:])[0, 1] < 0.999 for habit in (noise, saccades))


def test_real_diem_matches_its_text(real_data):
    file = next((real_data / "diem").glob("*/event_data/diem4s04b*"))
    raw, (recording,) = np.loadtxt(file), read_dataset(file).recordings
    assert_allclose(recording.samples[:, 3:], np.where(raw[:, 8:] > 0, raw[:, 5:8], np.nan), rtol=1e-6)
