import csv
import gzip
import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import gaze
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from qlayers.gaze.channels import column, in_degrees
from qlayers.gaze.labels import EVENTS

NAN = np.nan
MM = {"width_mm": 1000, "height_mm": 800, "distance_mm": 500}
TOBII = """\
Recording timestamp [ms]|Sensor|Participant name|Recording resolution width [px]|Eyetracker timestamp [μs]|Event|\
Event value|Gaze point left X [DACS mm]|Gaze point left X [DACS px]|Gaze point left Y [DACS px]|\
Pupil diameter left [mm]|Validity left|Presented Stimulus name|Eye movement type|Mouse position X [DACS px]
0||007|1920||ImageStimulusStart|cat||||||||
1|Eye Tracker|007|1920|1000000|||9,5|10|20|2,989|Valid|cat|Fixation|
2|Mouse|007|1920|||||||||cat|Fixation|55
4|Eye Tracker|007|1920|1003333|||9,6|11|21||Valid|cat|Saccade|
8|Eye Tracker|007|1920|1006667|||||||Invalid|cat|EyesNotFound|
9||007|1920||ImageStimulusEnd|cat||||||||
11|Eye Tracker|007|1920|1010000|||9,7|13|23|3,001|Valid||Unclassified|
""".replace("|", "\t")
SMI = """\
## [iView]
## Sample Rate:|250
## Number of Samples:|99999
## Subject:|NA
## Calibration Area:|1000|800
## Stimulus Dimension [mm]:|1000|800
## Head Distance [mm]:|500
Time|Type|Trial|R Dia X [px]|R POR X [px]|R POR Y [px]|R Event Info
5000000|MSG|1|# Message: show a, b.jpg
5004000|SMP|1|30.5|1000.00|400.00|Fixation
5008000|SMP|1|0.00|0.00|0.00|Blink
5012000|SMP|1|31.5|500.00|0.00|Saccade
9000000|SMP|2|32.5|1.00|2.00|-
9004000|SMP|2|32.5|3.00|4.00|-
""".replace("|", "\t")
GAZEPOINT = """\
MEDIA_ID,MEDIA_NAME,TIME(2024/01/31 10:00:00.000),TIMETICK(f=10000000),FPOGX,FPOGV,BPOGX,BPOGY,BPOGV,BKID,LPMM,LPMMV,
0,cat,0.00000,1,0.7,1,1.0,0.5,1,0,3.5,1,
0,cat,0.01667,2,0.7,0,1.0,0.5,0,4,3.5,0,
0,cat,0.03333,3,0.7,0,0.5,0.0,1,0,3.5,0,
1,dog,0.00000,4,0.7,1,0.1,0.2,1,0,3.6,1,
1,dog,0.01667,5,0.7,1,0.1,0.2,1,0,3.6,1,
"""
CORE = """\
gaze_timestamp,world_index,confidence,norm_pos_x,norm_pos_y,base_data
342391.200,0,0.96,0.25,0.5,342391.2-0 342391.2-1
342391.205,0,0.30,0.99,0.9,342391.2-0
342391.210,0,1.0,0.75,0.125,342391.2-1
"""
CLOUD = """\
section id,timestamp [ns],gaze x [px],gaze y [px],worn,fixation id,blink id,azimuth [deg],elevation [deg]
a,1629390345000000000,484.5,525.5,1,1,,-6.5,1.5
a,1629390345005000000,485.5,526.5,1,,1,-6.0,1.0
a,1629390345010000000,486.5,527.5,0,,,-5.5,0.5
a,1629390345015000000,487.5,528.5,1,,,-5.0,0.0
"""
SAVED = {
    "as it is": lambda text: text,
    "Windows": lambda text: "\ufeffMonday\n\n" + text.replace("\n", "\r\n\r\n"),
    "no last break": lambda text: text.removesuffix("\n"),
    "semicolons": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace("\t" if "\t" in text else ",", ";")),
}
saved = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)


def read(tmp_path, text, **settings):
    (tmp_path / "export.txt").write_bytes(text.encode())
    return gaze.read(tmp_path / "export.txt", settings=settings)


def events_of(recording):
    return [(*EVENTS, "")[event] for event in recording.events["tracker"]]


@saved
def test_tobii(tmp_path, save):
    (recording,) = read(tmp_path, save(TOBII))
    assert_allclose(recording.samples, [[10, 20, 2.989], [11, 21, NAN], [NAN] * 3, [13, 23, 3.001]])
    assert (recording.rate, recording.subject, recording.geometry) == (300, "007", {"width_px": 1920})
    assert events_of(recording) == ["fixation", "saccade", "", ""] and recording.in_saccade.sum() == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": {"stimulus": "presented stimulus name"}},
        {"reading": {"trial_start": "ImageStimulusStart {stimulus}", "trial_end": "ImageStimulusEnd"}},
    ],
)
def test_tobii_trials(tmp_path, settings):
    (trial,) = read(tmp_path, TOBII, **settings)
    assert (trial.subject, trial.stimulus, len(trial.samples)) == ("007", "cat", 3)


def test_tobii_without_its_own_clock(tmp_path):
    text = TOBII.replace("Eyetracker timestamp", "Other")
    assert read(tmp_path, text)[0].rate == 300
    assert read(tmp_path, text.replace(" [ms]", ""))[0].rate == 300  # in microseconds no tracker has that rate
    with pytest.raises(InputError, match="no columns of times"):
        read(tmp_path, text.replace("Recording timestamp", "Another"))


@saved
def test_smi(tmp_path, save):
    first, second = read(tmp_path, save(SMI))
    assert_allclose(in_degrees(first).samples, [[45, 0, 30.5], [NAN] * 3, [0, -38.66, 31.5]], atol=0.01)
    assert (first.subject, first.rate, first.channels[0], second.start) == ("NA", 250, "right_x", 3.996)
    assert events_of(first) == ["fixation", "blink", "saccade"]


def test_smi_messages_and_a_recording_without_a_calibration(tmp_path):
    assert read(tmp_path, SMI, reading={"trial_start": "show {stimulus}"})[0].stimulus == "a, b.jpg"
    header = "## \nTime\tType\tTrial\tL Raw X [px]\tL Raw Y [px]\tL POR X [px]\tL POR Y [px]\n"
    with pytest.warns(InputWarning, match="no point of regard"):
        (raw,) = read(tmp_path, header + "0\tSMP\t1\t5\t6\t0\t0\n20000\tSMP\t1\t7\t8\t0\t0\n", screen=MM)
    assert raw.samples.tolist() == [[5, 6], [7, 8]] and raw.units == "camera pixels" and raw.screen is None


@saved
def test_gazepoint(tmp_path, save):
    cat, dog = read(tmp_path, save(GAZEPOINT), screen=MM)
    assert_allclose(in_degrees(cat).samples, [[45, 0, 3.5], [NAN] * 3, [0, -38.66, NAN]], atol=0.01)
    assert (cat.stimulus, dog.stimulus, cat.rate, cat.units) == ("cat", "dog", 60, "fractions")
    assert events_of(cat) == ["fixation", "blink", ""] and cat.in_saccade is None and dog.start > cat.end


def test_gazepoints_fixations_are_no_second_recording(tmp_path):
    for name in ("User 0_all_gaze.csv", "User 0_fixations.csv"):
        (tmp_path / name).write_text(GAZEPOINT)
    assert {each.path for each in gaze.read(tmp_path)} == {"User 0_all_gaze.csv"}


@saved
def test_pupil_labs(tmp_path, save):
    (core,), (cloud,) = read(tmp_path, save(CORE)), read(tmp_path, save(CLOUD))
    assert_array_equal(core.samples, [[0.25, 0.5], [NAN, NAN], [0.75, 0.125]])
    assert_array_equal(cloud.samples, [[-6.5, 1.5], [NAN, NAN], [NAN, NAN], [-5, 0]])
    assert (core.rate, core.units, cloud.rate, cloud.units) == (200, "fractions", 200, "degrees")
    assert events_of(cloud) == ["fixation", "blink", "", ""]
    (older,) = read(tmp_path, save(CLOUD.replace("[deg]", "")))
    assert older.samples[0].tolist() == [484.5, 525.5] and older.units == "pixels"


def write_bids(folder, durations=(4, 2, 2)):
    run = folder / "sub-007" / "beh" / "sub-007_task-read"
    run.parent.mkdir(parents=True)
    shared = {"Columns": ["timestamp", "x_coordinate", "y_coordinate"], "PhysioType": "eyetrack"}
    shared |= {"SamplingFrequency": 500, "timestamp": {"Units": "ms"}, "x_coordinate": {"Units": "pixel"}}
    screen = {"ScreenDistance": 0.5, "ScreenSize": [1, 0.8], "ScreenResolution": [1000, 800]}
    files = {
        folder / "task-read_physio.json": shared,
        folder / "task-other_physio.json": {"Columns": []},
        folder / "task-read_events.json": {"StimulusPresentation": screen | {"ScreenOrigin": ["center", "center"]}},
        f"{run}_recording-eye1_physio.json": {"RecordedEye": "right"},
        f"{run}_recording-eye2_physio.json": {"RecordedEye": "left"},
        f"{run}_recording-pulse_physio.json": {"PhysioType": "generic"},
        f"{run}_physioevents.json": {
            "Columns": ["onset", "duration", "trial_type", "message"],
            "OnsetSource": "timestamp",
        },
    }
    for file, content in files.items():
        Path(file).write_text(json.dumps(content))
    events = "90\tn/a\tn/a\tgo\n100\t{}\tfixation\tn/a\n104\t{}\tsaccade\tn/a\n106\t{}\tfixation\tstop\n"
    tables = {
        "eye1_physio": "\ufeff100\tn/a\tn/a\n102\t500\t0\n104\t0\t0\n106\t0\t0\n",
        "eye2_physio": "100\t0\t0\n102\t-500\t0\n104\t0\t0\n106\t0\t0\n",
        "pulse_physio": "1\n2\n",
        "eye1_physioevents": events.format(*durations),
    }
    for name, text in tables.items():
        Path(f"{run}_recording-{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))


@pytest.mark.parametrize("durations", [(4, 2, 2), (0.004, 0.002, 0.002)])
def test_bids_joins_the_eyes_and_inherits_from_above(tmp_path, durations):
    write_bids(tmp_path, durations)
    (recording,) = gaze.read(tmp_path)
    assert_allclose(in_degrees(recording).samples[:2], [[0, 0, NAN, NAN], [-45, 0, 45, 0]])
    assert (recording.subject, recording.stimulus, recording.rate) == ("007", "read", 500)
    assert events_of(recording) == ["fixation", "fixation", "saccade", "fixation"]
    (trial,) = gaze.read(tmp_path, settings={"reading.trial_start": "go", "reading.trial_end": "stop"})
    assert len(trial.samples) == 3


def test_bids_names_a_damaged_json_file(tmp_path):
    write_bids(tmp_path)
    (tmp_path / "task-read_physio.json").write_text('{\n"Columns": [,]}')
    with pytest.raises(InputError, match=r"task-read_physio\.json, line 2: .*JSON"):
        gaze.read(tmp_path)


def documented_mapping(name):
    page = (Path(__file__).parents[4] / "docs" / "formats.md").read_text("utf-8")
    return tomllib.loads(re.search(rf"```toml\n# {name}\n(.*?)```", page, re.DOTALL)[1])


@pytest.mark.parametrize(
    ("name", "mapping", "time", "per_second", "x", "channel", "rate", "count", "tracked"),
    [
        ("tobii/pro_lab_export.tsv", "", "Eyetracker", 1e6, "Gaze point left X [DACS px]", "left_x", 300, 1478, 1441),
        ("smi/samples.txt", "", "Time", 1e6, "L Raw X", "left_x", 50, 1480, 1381),
        ("gazepoint/all_gaze.csv", "", "TIME(", 1, "BPOGX", "x", pytest.approx(998 / 16.399, rel=5e-4), 999, 971),
        (
            "pupil_labs/core_gaze_positions.csv",
            "",
            "gaze_timestamp",
            1,
            "norm_pos_x",
            "x",
            pytest.approx(998 / 4.028, rel=0.005),
            999,
            993,
        ),
        ("pupil_labs/cloud_gaze.csv", "", "timestamp", 1e9, "azimuth", "x", 200, 1499, 814),
        ("tables/gazebase_vr_example.csv", "GazeBaseVR", "n", 1e3, "rx", "right_x", 250, 10, 10),
        ("tables/judo1000_example.csv", "JuDo1000", "time", 1e3, "x_right", "right_x", 1000, 10, 10),
        ("tables/potec_example.tsv", "PoTeC", "time", 1e3, "pupil", "pupil", 1000, 10, 10),
        ("tables/sbsat_example.csv", "SB-SAT", "time", 1e3, "y_left", "left_y", 1000, 10, 10),
    ],
)
def test_real_tables_agree_with_their_text(
    real_data, name, mapping, time, per_second, x, channel, rate, count, tracked
):
    file = real_data / "vendor" / name
    lines = [line for line in file.read_text("utf-8").splitlines() if line[:2] != "##" and "\tMSG\t" not in line]
    header, *rows = csv.reader(lines, delimiter="\t" if "\t" in lines[0] else ",")
    places = [next(place for place, title in enumerate(header) if title.startswith(each)) for each in (time, x)]
    stamps, values = np.array([[float(row[place] or NAN) for place in places] for row in rows if row[places[0]]]).T
    (recording,) = gaze.read(file, settings=mapping and documented_mapping(mapping), even=False)
    assert (recording.rate, len(recording.samples), len(stamps)) == (rate, count, count)
    assert_allclose(recording.seconds, (stamps - stamps[0]) / per_second, atol=1e-6)
    known = np.isfinite(found := column(recording, channel))
    assert known.sum() == tracked
    assert_allclose(found[known], values[known], rtol=1e-6)


def test_real_bids_agrees_with_its_text(real_data):
    (file,) = (real_data / "vendor" / "bids").rglob("*_physio.tsv.gz")
    raw = np.loadtxt(gzip.decompress(file.read_bytes()).decode("utf-8-sig").splitlines())
    (recording,) = gaze.read(real_data / "vendor" / "bids")
    assert (recording.rate, recording.subject, recording.session, recording.channels[0]) == (10, "EP10", "01", "left_x")
    assert_allclose(recording.samples, raw[:, 1:], rtol=1e-6)
    assert events_of(recording)[1:4] == ["", "blink", "fixation"] and recording.in_saccade[[21, 36]].all()


@pytest.mark.parametrize(
    ("header", "warns"),
    [
        ("RecordingTimestamp,GazePoint X (ADCS px),GazePointX (MCSpx),GazePointY (MCSpx)", True),
        ("Recording timestamp,Gaze Point X (ADCSpx),Gaze Point X (MCSpx),Gaze Point Y (MCSpx)", True),
        ("Recording timestamp,Other,Gaze point X [MCS px],Gaze point Y [MCS px]", False),  # glasses
    ],
)
def test_falling_back_on_the_medias_positions_gets_a_warning(header, warns, in_tmp_path):
    Path("a.csv").write_text(header + "\n" + "".join(f"{10 * row},900,{row},5\n" for row in range(30)))
    with noting(quiet=True) as said:
        gaze.read("a.csv")
    assert ["media's corner" in each for each in said] == [True] * warns
