"""From exports to a data set: mappings, trials, labels and geometry."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qlayers import biometrics, gaze
from qlayers.biometrics.common.inputs import Inputs
from qlayers.files.errors import InputError, InputWarning
from qlayers.files.messages import noting
from qlayers.gaze.channels import in_degrees
from qlayers.gaze.events import find_events
from qlayers.gaze.geometry import with_screen
from qlayers.gaze.loading.datasets import read_dataset
from qlayers.gaze.loading.description import describe
from qlayers.gaze.loading.leaks import overlap
from qlayers.gaze.recording import Dataset
from qlayers.gaze.settings import GazeSettings, ScreenConfig, revised
from tests.eyelink_files import write_eyelink

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NAN = np.nan
NAMES = ["007", "NA", "=1+1", "<b>x</b>", "../x"]
TABLE = "t,gx,gy,who,item\n0,1.5,2,007,a\n4,0,0,007,a\n8,3.5,4,007,a\n0,5.5,6,NA,b\n4,,,NA,b\n8,7.5,8,NA,b\n"
MAPPING = {"time": "t", "time_unit": "ms", "x": "gx", "y": "gy", "subject": "who", "trial": "item", "missing": 0}
PLAIN = {"columns.time_unit": "ms"}


def read(text, settings=None, even=True, **columns):
    Path("t.csv").write_bytes(text.encode())
    return gaze.read("t.csv", settings=settings or {"columns": MAPPING | columns}, even=even)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        "\ufeffStudy 3, Monday\n\n" + TABLE.replace("t,gx,gy", " T , GX,Gy ").replace("\n", "\r\n,,,,\r\n"),
        TABLE.replace(",,,", ",NaN,NA,").replace(",", "  "),
        TABLE.replace(",", "\t").replace("\n", "\t\t\r"),
        TABLE.replace(",a", ',"a, or so"').replace(",,,", ",.,.,"),
        TABLE + "12,9.",
    ],
    ids=lambda _: "",
)
def test_a_mapped_table_as_people_save_it(text):
    first, second = read(text)
    assert_array_equal(
        [first.samples, second.samples], [[[1.5, 2], [NAN] * 2, [3.5, 4]], [[5.5, 6], [NAN] * 2, [7.5, 8]]]
    )
    assert (first.subject, second.subject, first.rate, first.units) == ("007", "NA", 250, "unknown units")


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        (TABLE, {"x": "gxx"}, "line 1: there is no column gxx for --columns.x. Did you mean gx"),
        (TABLE, {"time_unit": ""}, "--columns.time-unit"),
        (TABLE, {"time_unit": "s"}, "t, read in s, gives no rate"),
        (TABLE, {"subject": "", "trial": ""}, "line 5: t 0 follows 8.*--columns.trial"),
        (TABLE, {"trial": "gy"}, "cannot be a label too"),
        (TABLE, {"y": ""}, "x and y go together"),
        (TABLE.replace("3.5", "3,5"), {}, "line 4: the row has 6 fields"),
        (TABLE.replace("3.5", "left"), {}, "line 4: gx is 'left'"),
        (TABLE.replace(",", ";").replace(".5", ",500"), {}, "line 2: .*decimals or thousands"),
        (TABLE.replace(",", ";").replace(".", ",").replace("3,5", "1.200,5"), {}, "line 4: gx is '1.200,5'"),
        ("\n", {}, "the file is empty"),
        (TABLE.replace("8,3.5", ",3.5"), {}, "line 4: t is empty"),
        (TABLE.replace("0,007", "0,"), {}, "line 3: who is empty"),
        (TABLE.replace("item", "GX"), {"trial": ""}, "two columns are named"),
        ("t,gx,gy,who,item\n0,1,1,a,1\n0,1,1,b,1\n4,1,1,a,1\n4,1,1,b,1\n", {}, "single rows"),
    ],
)
def test_a_bad_table_or_mapping_names_the_cause(text, columns, expected):
    with pytest.raises(InputError, match=expected):
        read(text, **columns)


def test_an_accent_in_two_forms_cuts_no_trial_and_a_row_of_totals_is_none():
    with pytest.warns(InputWarning, match="Left out 1 sample"):
        (trial,) = read("t,gx,gy,who,item\n0,1,2,Zo\u00eb,a\n4,1,2,Zoe\u0308,a\n4,2,4,Total,all\n")
    assert (trial.subject, len(trial.samples)) == ("Zo\u00eb", 2)


def test_a_mapping_counts_before_a_name_like_gazebases():
    Path("S_1002_S1_1_VRG.csv").write_text("n,x,y,lx,ly\n0,1,1,2,3\n4,1,1,2,3\n")
    (recording,) = gaze.read(".", settings={"columns": {"time": "n", "time_unit": "ms", "x": "lx", "y": "ly"}})
    assert recording.samples.tolist() == [[2, 3], [2, 3]]


def test_a_long_table_keeps_its_decimal_commas_and_line_numbers_across_chunks():
    rows = [f"{row};{row % 900 + 1},125;0,5;{'padding' * 30}" for row in range(10_000)]
    (recording,) = read("\n".join(["time;x;y;note", *rows]), PLAIN)
    assert_array_equal(recording.samples[:, 0], np.arange(10_000) % 900 + 1.125)
    rows[9000] = "9000;1,5;oops;"
    with pytest.raises(InputError, match="line 9002: y is 'oops'"):
        read("\n".join(["time;x;y;note", *rows]), PLAIN)


@pytest.mark.parametrize("rate", [60, 120, 300, 600, 1200, 2000])
def test_times_rounded_to_milliseconds_give_the_true_rate(rate):
    rows = "".join(f"{row * 1000 // rate},{row},0\n" for row in range(2 * rate + 1))
    (recording,) = read("time,x,y\n" + rows, PLAIN, even=False)
    assert recording.rate == pytest.approx(rate, abs=1) and (np.diff(recording.seconds) > 0).all()


def test_a_table_without_times_with_events_and_messages():
    text = "x,y,what,said\n1,1,,\n2,2,Fixation,go\n3,3,saccade,go\n4,4,,\n"
    columns = {"rate": 100, "event": "what", "message": "said"}
    (trial,) = read(text, {"columns": columns, "reading.trial_start": "go"})
    assert (trial.start, trial.events["what"].tolist()) == (0.01, [0, 1, -1])


@pytest.mark.parametrize("even", [True, False])
def test_trials_on_a_clock_that_jitters_share_no_gaze(even):
    stamps = 10 * np.arange(200) + np.random.default_rng(0).uniform(-4.9, 4.9, 200)
    rows = "".join(f"{stamp:.3f},{row},0,{row // 5}\n" for row, stamp in enumerate(stamps))
    trials = read("time,x,y,n\n" + rows, PLAIN | {"columns.trial": "n"}, even)
    assert len(trials) == 40 and not any(map(overlap, trials, trials[1:])) and overlap(trials[0], trials[0])


def test_a_sitting_is_cut_alike_by_block_message_and_manifest():
    simulated = write_eyelink(Path("data"), people=1)
    by_block = gaze.read("data")
    by_message = gaze.read(
        "data", settings={"reading": {"trial_start": "trialid {stimulus}", "trial_end": "TRIAL_RESULT"}}
    )
    rows = [f"data/person01_lab.asc,a,{each.start},{each.end}" for each in by_block]
    Path("m.csv").write_text("\n".join(["path,subject,start,end", *rows]))
    for trials in (by_block, by_message, gaze.read("m.csv")):
        for trial, original in zip(trials, simulated, strict=True):
            assert_allclose(trial.samples, original.samples, atol=0.051)
        assert {each.origin for each in trials} == {by_block[0].origin}
    assert [each.stimulus for each in by_message] == ["video01", "video02", "video03"]
    with pytest.raises(InputError, match=r"no message starts a trial with 'TRIAL'.*TRIALID"):
        gaze.read("data", settings={"reading.trial_start": "TRIAL"})


def test_the_same_sitting_under_two_names_is_refused():
    write_eyelink(Path("data"), people=2)
    Path("data/copy_lab.asc.gz").write_bytes(gzip.compress(Path("data/person01_lab.asc").read_bytes()))
    said = biometrics.check(data="data", settings={"reading.names": "{subject}_lab.asc"})
    assert re.search(r"would stop: .*(?=.*copy_lab)(?=.*person01_lab).*the same gaze", said)


def test_no_sample_is_carried_into_a_short_pause():
    rows = "".join(f"{time},{time},0,{int(time > 2)}\n" for time in (0, 1, 2, 6, 7, 8, 40, 41))
    (whole,) = read("time,x,y,n\n" + rows, PLAIN | {"columns.trial": "n", "reading.whole_files": True})
    assert np.flatnonzero(np.isfinite(whole.samples[:, 0])).tolist() == [0, 1, 2, 6, 7, 8, 40, 41]


@pytest.mark.parametrize("even", [True, False])
def test_a_pause_counts_as_missing(even):
    recordings = read("time,x,y\n0,1,1\n1,,\n2,1,1\n98,1,1\n99,1,1\n", PLAIN, even)
    assert "96.0% missing" in describe(Dataset(recordings, None))


def test_no_velocity_and_no_event_spans_a_pause():
    write_eyelink(Path("data"), people=1, videos=2)
    first, second = gaze.read("data")
    screen = {"width_mm": 400, "height_mm": 300, "distance_mm": 627}
    (whole,) = gaze.read("data", settings={"reading.whole_files": True, "screen": screen})
    found = find_events(Inputs(250, ["x", "y"], [], in_degrees=True)(whole))
    middle = round((first.end + second.start) / 2 * 250)
    assert np.isnan(found.velocity[middle - 300 : middle + 300]).all() and len(found.fixations) > 5
    assert not any(start <= middle <= end for start, end in (*found.fixations, *found.saccades))


@pytest.mark.parametrize(
    ("pattern", "name", "labels"),
    [
        ("{subject}_{stimulus}.csv", "007_big_cat.CSV.gz", ("007", "big_cat", "")),
        ("{Subject}/*/s{session} (*).csv", "=1+1/x/s2 (copy).csv.gz", ("=1+1", "", "2")),
        ("{subject}\\{subject}_{session}.csv", "a_b/a_b_1.csv.gz", ("a_b", "", "1")),
    ],
)
def test_labels_from_file_names(pattern, name, labels):
    Path("data", name).parent.mkdir(parents=True)
    for file in (name, "practice.csv.gz"):
        Path("data", file).write_bytes(gzip.compress(b"time,x,y\n0,1,2\n4,1,2\n"))
    settings = GazeSettings(reading={"names": pattern}, columns={"time_unit": "ms"})
    with pytest.warns(InputWarning) as caught:
        dataset = read_dataset(Path("data"), settings=settings)
    assert [(each.subject, each.stimulus, each.session) for each in dataset.recordings] == [labels]
    assert [str(each.message) for each in caught] == [f"Left out 1 file not named {pattern}: practice.csv.gz"]


def test_names_in_a_column_stay_text_and_a_manifest_picks_among_them():
    text = "t,gx,gy,who,item\n" + "".join(f"{time},1,2,{name},a\n" for name in NAMES for time in (0, 4))
    assert [each.subject for each in read(text)] == NAMES and len({each.origin for each in read(text)}) == 5
    Path("m.csv").write_text("path,subject\nt.csv,NA\n")
    assert [each.subject for each in gaze.read("m.csv", settings={"columns": MAPPING})] == ["NA"]
    Path("m.csv").write_text("path,subject\nt.csv,Ada\n")
    with pytest.raises(InputError, match="several people"):
        gaze.read("m.csv", settings={"columns": MAPPING})


def test_geometry_comes_from_the_file_and_else_from_the_settings():
    write_eyelink(Path("data"), people=1, videos=1)
    screen = {"width_px": 800, "width_mm": 400, "height_mm": 300}
    with pytest.warns(InputWarning, match="states a width_px of 1280"):
        (recording,) = gaze.read("data", settings={"screen": screen})
    with pytest.raises(InputError, match=r"in pixels, with no screen geometry\. Give --screen\.distance-mm\.$"):
        Inputs(250, ["x", "y"], [], in_degrees=True).check([recording])
    (recording,) = gaze.read("data", settings={"screen": screen | {"distance_mm": 627}})
    millimetres = (recording.samples[:, 0] - 640) * 400 / 1280
    assert_allclose(in_degrees(recording).samples[:, 0], np.degrees(np.arctan(millimetres / 627)), atol=1e-4)


def test_units_are_never_guessed():
    screen = {"width_px": 1000, "height_px": 800, "width_mm": 1000, "height_mm": 800, "distance_mm": 500}
    (unknown,) = read("time,x,y\n0,500,0\n4,0,0\n", PLAIN | {"screen": screen})
    for in_degrees_, expected in ((True, r"Give --columns\.units\.$"), (False, "trained on pixels")):
        with pytest.raises(InputError, match=expected):
            Inputs(250, ["x", "y"], [], in_degrees=in_degrees_).check([unknown])
    more = {"screen": screen, "columns.units": "px", "columns.origin": "Center"}
    assert_allclose(in_degrees(gaze.read("t.csv", settings=PLAIN | more)[0]).samples, [[45, 0], [0, 0]])


def test_applying_starts_from_the_settings_of_training():
    trained = GazeSettings(columns=MAPPING, screen={"width_mm": 400}, reading={"skip_bad_files": True})
    Path("lab.toml").write_text("seed = 1\n[screen]\nheight_mm = 300\ndistance_mm = 500\n")
    with noting() as notes:
        settings = revised(trained, "lab.toml", {"screen.distance-mm": "600"})
    assert (settings.screen.width_mm, settings.screen.height_mm, settings.screen.distance_mm) == (400, 300, 600)
    assert settings.columns == trained.columns and not settings.reading.skip_bad_files
    assert "--screen.width-mm 400" in next(iter(notes))
    assert revised(trained, None, {"columns": {"x": "a", "y": "b"}}).columns.subject == ""


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('names = "{person}.asc"', "is no label"),
        ('trial_end = "STOP"', "needs trial_start"),
        ("nmes = 1", "line 2.*names"),
    ],
)
def test_bad_reading_settings(line, expected):
    Path("lab.toml").write_text(f"[reading]\n{line}\n")
    with pytest.raises(InputError, match=rf"lab\.toml.*{expected}"):
        gaze.read(".", config="lab.toml")


def test_a_screen_has_positive_sizes_and_a_stated_size_of_nothing_is_unknown():
    with pytest.raises(InputError, match="distance_mm is 0"):
        gaze.Screen(1280, 960, 400, 300, 0)
    stated = {"width_px": 1280, "height_px": 960, "width_mm": 400, "height_mm": 300, "distance_mm": 0}
    recording = gaze.Recording(np.ones((3, 2)), ("x", "y"), 30, "a", "b", geometry=stated)
    assert with_screen(recording, ScreenConfig()).screen is None
    assert with_screen(recording, ScreenConfig(distance_mm=600)).screen.distance_mm == 600
