import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from crf import events
from crf.events.front import as_signal
from crf.events.gaps import across_gaps
from crf.events.table import event_table
from crf.segmenting.labelling import Labelling
from qlayers import InputError, InputWarning
from qlayers.gaze.labels import EVENTS
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.screen import Screen
from tests.gazecom_files import HEADER

CODERS = "".join(f"@ATTRIBUTE handlabeller{coder} INTEGER\n" for coder in ("1", "2", "_final"))


def named(labels):
    return [EVENTS[label] if label >= 0 else None for label in labels]


def write_lund(file, microseconds=2000, count=7):
    rows = np.arange(count)
    pos = np.column_stack([1e9 + rows * microseconds, rows, rows, 512 + rows, np.full(count, 384), rows % 7])
    pos[1, 3:5] = 0
    geometry = {"screenDim": [0.38, 0.3], "screenRes": np.uint16([1024, 768]), "viewDist": 0.67}
    savemat(file, {"ETdata": {"pos": pos, "sampFreq": 500} | geometry})
    return file


@pytest.mark.parametrize(("microseconds", "rate"), [(2000, 500), (5000, 200), (np.nan, 500)])
def test_lund_takes_its_rate_from_its_times_if_it_has_any(tmp_path, microseconds, rate):
    (recording,) = read_dataset(write_lund(tmp_path / "UH21_img_Rome_labelled_RA.mat", microseconds)).recordings
    assert (recording.subject, recording.stimulus, recording.rate) == ("UH21", "img_Rome", rate)
    assert named(recording.events["RA"]) == [None, "fixation", "saccade", "pso", "pursuit", "blink", None]
    assert_array_equal(recording.samples[:3, 0], [512, np.nan, 514])
    assert recording.screen.degrees(np.array([[1024, 384]]))[0] == pytest.approx([15.83, 0], abs=0.01)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:200], lambda data: data.replace(b"ETdata", b"Others")]
)
def test_a_damaged_mat_file_is_named(tmp_path, damage):
    file = write_lund(tmp_path / "A_b_labelled_RA.mat")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=r"A_b_labelled_RA\.mat: .*ETdata"):
        read_dataset(file)


def test_real_lund_is_read_whole(real_data):
    recordings = read_dataset(real_data / "lund2013").recordings
    assert len(recordings) == 68 and sum(each.rate == 200 for each in recordings) == 6
    for each in recordings:
        codes = loadmat(real_data / "lund2013" / each.path)["ETdata"]["pos"][0, 0][:, 5]
        assert_array_equal(each.events[each.path[-6:-4]] == EVENTS.index("pso"), codes == 3)


def test_the_coder_is_chosen_and_folds_keep_subjects_together(tmp_path):
    for person in range(4):
        for trial, coder in enumerate(("RA", "RA", "MN")):
            write_lund(tmp_path / f"P{person}_t{trial}_labelled_{coder}.mat", count=30 + 3 * person + trial)
    said = events.check(data=tmp_path, settings={"split.folds": 4})
    assert "Labels: RA" in said and "Left out 4 recordings" in said and "Split by subject" in said and "Ready" in said
    assert "Left out 8 recordings without labels by MN" in events.check(data=tmp_path, settings={"labels.coder": "mn"})
    with pytest.raises(InputError, match=r"no labels by XY\. Choose from: MN, RA"):
        events.check(data=tmp_path, settings={"labels.coder": "XY"})


def test_gazecom_keeps_its_own_rows_and_only_a_real_gap_adds_frames(tmp_path):
    milliseconds = [1, 5, 15, 16, 20, 24, 64, 68]
    rows = "".join(f"{1000 * time},{n + 1},1,{int(n != 4)},1,{n},{n % 5}\n" for n, time in enumerate(milliseconds))
    (tmp_path / "A_b.arff").write_text(HEADER.replace("\n@DATA", CODERS + "@DATA") + rows)
    with pytest.warns(InputWarning, match=r"3 labels of no known event \(5, 6, 7\)"):
        (recording,) = read_dataset(tmp_path, even=False).recordings
    assert named(recording.events["handlabeller_final"][:5]) == [None, "fixation", "saccade", "pursuit", "noise"]
    signal = as_signal(recording, 250, recording.events["handlabeller_final"])
    assert signal.frames.tolist() == [0, 1, 2, 3, 4, 5, 15, 16]
    assert signal.frame_labels().tolist() == [-1, 0, 1, 2] + [-1] * 11 + [0, 1]
    assert_allclose(1e3 * signal.offsets, [4, 14, 15, 19, 23, 27, 67, 71])
    assert_allclose(recording.cut(0.014, 0.063).seconds, [0.014, 0.015, 0.019, 0.023])


@pytest.mark.parametrize("rate", [50, 250, 1000])
def test_labels_keep_their_time_at_any_rate(rate):
    seconds = np.arange(rate) / rate
    recording = Recording(np.float32([seconds, seconds]).T, MEAN_GAZE, rate, "", "")
    signal = as_signal(recording, 250, (seconds >= 0.4).astype(int))
    assert_allclose(signal.values[signal.frames, 0], seconds, atol=0.0031)
    assert signal.frame_labels().argmax() / 250 == pytest.approx(0.4, abs=0.5 / min(rate, 250))


def test_the_table_of_events_by_hand():
    x = np.concatenate([np.zeros(30), [0, 1, 4], np.full(47, 5.0)])
    x[[0, 10, 11]] = x[40:50] = x[62:75] = np.nan
    labels = np.repeat([0, 1, 0, 2], [30, 3, 27, 20])
    labels[10] = 1  # what the model says of a missing sample does not count
    recording = Recording(np.float32([0.6 * x, 0.8 * x]).T, MEAN_GAZE, 100, "a.csv", "", first=200)
    signal, names = as_signal(recording, 100), ("fixation", "saccade", "blink")
    labelling = across_gaps(Labelling(labels, labels < 0, np.where(signal.present, 0.5, np.nan)), signal, names)
    table = event_table(recording, signal, labelling, names)
    assert table["trial_type"].tolist() == ["fixation", "saccade", "fixation", "fixation", "blink"]
    assert_allclose(table[["onset", "duration"]].T, [[2.01, 2.3, 2.33, 2.5, 2.6], [0.29, 0.03, 0.07, 0.1, 0.2]])
    assert_allclose(table[["amplitude", "peak_velocity"]].T, [[0, 5, 0, 0, 0], [0, 300, 0, 0, 0]])
    assert set(table["confidence"]) == {0.5}


def test_a_dropped_row_makes_no_peak_and_a_blink_spans_no_pause():
    seconds = np.concatenate([np.delete(np.arange(20), 9), 1000 + np.arange(5)]) / 120
    recording = Recording(np.float32([10 * seconds, 0 * seconds]).T, MEAN_GAZE, 120, "a", "007", times=seconds)
    signal, zeros = as_signal(recording, 120), np.zeros(len(seconds), int)
    labelling = across_gaps(Labelling(zeros, zeros < 0, zeros + 1.0), signal, ["blink"])
    table = event_table(recording, signal, labelling, ["blink"])
    assert_allclose(table[["duration", "peak_velocity"]], [[20 / 120, 10], [5 / 120, 10]], atol=1e-5)
    assert table["subject"].tolist() == ["007", "007"]


def test_a_fixation_does_not_get_the_velocity_of_the_saccade_beside_it():
    x, labels = np.clip(np.arange(100) - 40, 0, 20) * 0.2, np.repeat([0, 1, 0], [40, 20, 40])
    recording, names = Recording(np.float32([x, 0 * x]).T, MEAN_GAZE, 1000, "a", ""), ("fixation", "saccade")
    signal = as_signal(recording, 1000)
    table = event_table(recording, signal, across_gaps(Labelling(labels, x < 0, x), signal, names), names)
    assert_allclose(table[["amplitude", "peak_velocity"]], [[0, 0], [4, 200], [0, 0]], atol=0.01)


def test_positions_come_in_the_files_units_and_in_degrees():
    """A pixel is a millimetre, 500 mm away, so 500 pixels from the centre are 45°."""
    samples = np.array([[1000, 500, 3], [1000, 1000, 5], [1000, 1000, 9], [500, 750, 9], [500, 500, 4]], np.float32)
    screen, labels = Screen(1000, 1000, 1000, 1000, 500), np.array([0, 0, 1, 1, 0])
    recording = Recording(samples, ("x", "y", "pupil"), 100, "a", "s", session="2", trial="7", screen=screen)
    labelling = Labelling(labels, np.diff(labels, prepend=-1) != 0, np.ones(5))
    fixation, saccade, _ = event_table(recording, as_signal(recording, 100), labelling, EVENTS).to_dict("records")
    assert [fixation[key] for key in ("x", "y", "x_deg", "y_deg", "dispersion", "pupil")] == [
        1000,
        750,
        45,
        22.5,
        45,
        4,
    ]
    assert [saccade[f"{edge}_{axis}"] for edge in ("start", "end") for axis in "xy"] == [1000, 1000, 500, 500]
    assert [saccade[key] for key in ("start_x_deg", "end_y_deg", "direction")] == [45, 0, -135]
    assert (saccade["session"], saccade["trial"], saccade["units"]) == ("2", "7", "pixels")
    assert np.isnan([fixation["direction"], fixation["start_x"], saccade["x"], saccade["pupil"]]).all()
