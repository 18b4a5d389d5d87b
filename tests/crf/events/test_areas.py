"""The measures of areas, on sequences that were worked out on paper."""

import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from crf import events
from crf.cli import apply_scrf
from qlayers import InputError, InputWarning
from tests.crf.events.test_ready_detector import staircase, write_csv

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NAN = np.nan
WORDS = pd.DataFrame(
    {
        "stimulus": "s1",
        "area": list("ABCDE"),
        "left": range(0, 500, 100),
        "top": 0,
        "right": range(100, 600, 100),
        "bottom": 50,
    }
)


def reading(words, milliseconds, stimulus="s1", trial=1, begins=10.0):
    """A fixation in the middle of each word, or off the line for a dash, and a saccade of 20 ms after it."""
    durations = np.ravel([(each / 1000, 0.02) for each in milliseconds])
    x = np.ravel([(900 if word == "-" else 50 + 100 * "ABCDE".index(word), NAN) for word in words])
    onsets, kinds = begins + np.cumsum(durations) - durations, ["fixation", "saccade"] * len(words)
    table = pd.DataFrame({"onset": onsets, "duration": durations, "trial_type": kinds, "x": x, "y": 25 + 0 * x})
    return table.assign(path="a", stimulus=stimulus, trial=trial, trial_onset=begins, units="pixels")


def measures(table):
    return table.set_index("area").loc[:, "fixation_count":].astype(float)


def test_a_sentence_with_a_skip_and_two_regressions():
    found = events.measure_areas(reading("AACBCCDADD", [200, 100, 250, 150, 120, 80, 300, 110, 90, 60]), WORDS)
    expected = [
        # count, visits, time to first, first, first pass, go-past, total, skipped, regressions in, out
        [3, 2, 0.00, 0.20, 0.30, 0.30, 0.41, 0, 1, 0],
        [1, 1, 0.61, 0.15, 0.15, 0.15, 0.15, 1, 1, 0],
        [3, 2, 0.34, 0.25, 0.25, 0.60, 0.45, 0, 0, 1],
        [3, 2, 1.02, 0.30, 0.30, 0.56, 0.45, 0, 0, 1],
        [0, 0, NAN, NAN, NAN, NAN, 0.00, 1, 0, 0],
    ]
    np.testing.assert_allclose(measures(found), expected)


def test_a_look_away_ends_a_visit_but_hides_no_regression():
    found = measures(events.measure_areas(reading("B-B-A", [100, 200, 300, 400, 500]), WORDS))
    assert found.loc["B"].tolist() == [2, 2, 0, 0.1, 0.1, 1.5, 0.4, 0, 0, 1] and found["regressions_in"]["A"] == 1


def test_trials_stay_apart_and_one_without_areas_is_named():
    table = pd.concat([reading("AB", [100, 200]), reading("BA", [300, 400], "S1", 2, 20), reading("A", [50], "s9", 3)])
    with pytest.warns(InputWarning, match="no areas for 1 trial, of s9"):
        found = events.measure_areas(table, WORDS[:2])
    assert found[["trial", "area", "total_duration", "time_to_first_fixation"]].to_numpy().tolist() == [
        *(["1", "A", 0.1, 0], ["1", "B", 0.2, 0.12]),
        *(["2", "A", 0.4, 0.32], ["2", "B", 0.3, 0]),
    ]


def test_a_typed_table_with_sizes_repeated_names_and_a_shared_edge():
    Path("areas.csv").write_text(
        "My areas\n\nName;X;Y;Width;Height\n=the;0;0;50,0;50\ncat;50;0;400;50\n=the;450;50;50;-50\n"
    )
    reading("ACE", [100, 200, 400]).to_csv("events.tsv", sep="\t", na_rep="n/a", index=False)
    with pytest.warns(InputWarning, match="share a name are numbered: =the"):
        found = events.measure_areas("events.tsv", "areas.csv", out="out.csv")
    assert found["total_duration"].tolist() == [0, 0.3, 0.4] and not found["regressions_in"].any()
    assert ",'=the (2)," in Path("out.csv").read_text()


def test_words_and_the_phrases_that_hold_them_each_have_their_own_order():
    phrases = WORDS[:2].assign(area=["AB", "CDE"], left=[0, 200], right=[200, 500])
    found = measures(events.measure_areas(reading("ABCDEB", [100] * 6), pd.concat([WORDS, phrases])))
    assert not found["skipped"].any() and found["first_pass_duration"].tolist() == [0.1] * 5 + [0.2, 0.3]
    assert found["regressions_in"].tolist() == [0, 1, 0, 0, 0, 1, 0]
    assert found["regressions_out"].tolist() == [0, 0, 0, 0, 1, 0, 1]


def test_areas_that_cannot_be_meant_are_refused_or_doubted():
    table = reading("AB", [100, 200])
    for areas, said in [
        (WORDS.assign(stimulus="other"), "the areas are of other, but the trials of s1"),
        (WORDS.assign(bottom=0), "row 0: the rectangle has no width or no height"),
        (WORDS.drop(columns="right"), "areas need the columns"),
    ]:
        with pytest.raises(InputError, match=said):
            events.measure_areas(table, areas)
    with pytest.warns(InputWarning, match="no fixation lies in any area.*pixels"):
        events.measure_areas(table, WORDS.assign(bottom=0.5))
    with pytest.warns(InputWarning, match="each area counts for every trial. It ignores image"):
        events.measure_areas(table, WORDS.rename(columns={"stimulus": "image"}))


def test_the_command_writes_them_beside_the_events_and_over_no_input(refusal):
    Path("areas.csv").write_text("area,left,top,right,bottom\nwest,-20,0,-5,5\neast,-5,0,20,5\n")
    data = [*write_csv("a.csv", staircase()), "--columns.units=degrees"]
    apply_scrf([*data, "--out=events.tsv", "--areas=areas.csv", "--areas-out=measures.csv"])
    found = pd.read_csv("measures.csv")
    assert found["fixation_count"].tolist() == [3, 5]
    assert found["time_to_first_fixation"].tolist() == pytest.approx([0, 3.04], abs=0.02)
    for taken in ("a.csv", "areas.csv", "new.tsv"):
        said = refusal(apply_scrf, *data, "--out=new.tsv", "--areas=areas.csv", "--areas-out", taken, "--overwrite")
        assert "--areas-out" in said and not Path("new.tsv").exists()


@pytest.mark.filterwarnings("error::qlayers.InputWarning")
def test_areas_in_pixels_are_doubted_for_gaze_in_fractions():
    table = reading("AE", [100, 200]).assign(x=lambda t: t["x"] / 500, y=0.5, units="fractions")
    with pytest.warns(InputWarning, match="in fractions of the screen.*the areas reach 500"):
        events.measure_areas(table, WORDS)  # the area in the corner holds all of the screen
    scaled = WORDS.assign(left=WORDS["left"] / 500, right=WORDS["right"] / 500, bottom=1.5)
    assert events.measure_areas(table, scaled)["fixation_count"].tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(("right", "is_doubted"), [(960, True), (0.5, False)])
def test_checking_doubts_them_too(capsys, right, is_doubted):
    Path("areas.csv").write_text(f"area,left,top,right,bottom\nwest,0,0,{right},1\n")
    apply_scrf(
        [*write_csv("a.csv", 0.5 + staircase() / 50), "--columns.units=fractions", "--areas=areas.csv", "--check"]
    )
    assert ("from 0 to 1, but the areas reach" in capsys.readouterr().out) == is_doubted


def test_the_report_draws_a_trials_own_areas_around_its_fixations():
    name, svg = r"$\x^$ <b>&", "{http://www.w3.org/2000/svg}"
    Path("areas.csv").write_text(f"stimulus,area,left,top,right,bottom\na,{name},-20,0,-10,4\nb,elsewhere,0,0,5,5\n")
    data = [*write_csv("a.csv", staircase(), picture="a"), "--columns.units=degrees", "--columns.stimulus=picture"]
    apply_scrf([*data, "--out=events.tsv", "--areas=areas.csv", "--areas-out=measures.csv", "--report=report.html"])
    images = re.findall(r'svg\+xml;base64,([^"]+)', Path("report.html").read_text("utf-8"))
    (scanpath,) = [ElementTree.fromstring(each) for each in map(base64.b64decode, images) if b">start<" in each]
    texts = [each.text for each in scanpath.iter(f"{svg}text")]
    assert name in texts and "elsewhere" not in texts

    def points(path):
        return np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 2)

    (corners,) = map(points, scanpath.findall(f".//*[@id='areas']/{svg}path"))
    (fixations,) = [points(each) for each in scanpath.iter(f"{svg}path") if "stroke: #999999" in each.get("style", "")]
    shares = (fixations - corners.min(0)[None]) / np.ptp(corners, axis=0)[None]
    np.testing.assert_allclose(shares, [(0.25 + step / 2, 0.5) for step in range(8)], atol=0.02)


@pytest.mark.parametrize(
    ("header", "top_is_zero"),
    [("TIME,BPOGX,BPOGY,BPOGV", True), ("gaze_timestamp,norm_pos_x,norm_pos_y,confidence", False)],
)
def test_fractions_are_drawn_as_the_participant_saw_them(monkeypatch, header, top_is_zero):
    """Gazepoint counts from the top left, and Pupil Core from the bottom left."""
    position, plots = 0.5 + staircase() / 50, []
    rows = np.column_stack([np.arange(len(position)) / 500, position, np.ones(len(position))])
    np.savetxt("a.csv", rows, "%.6f", ",", header=header, comments="")
    monkeypatch.setattr("qlayers.runs.report._image", lambda plot, _: plots.append(plot) or "")
    apply_scrf(["--data=a.csv", "--out=events.tsv", "--report=report.html"])
    (scanpath,) = [plot for plot in plots if plot.description.startswith("Scanpath")]
    scanpath.draw(axes := Figure().subplots())
    assert axes.yaxis_inverted() == top_is_zero


@pytest.mark.usefixtures("undrawn_plots")
def test_the_report_opens_with_a_trial_that_has_no_gaze():
    position = staircase()
    data = [*write_csv("a.csv", position, picture=np.repeat(["a", "b"], 1000)), "--columns.units=degrees"]
    command = [*data, "--columns.stimulus=picture", "--out=events.tsv", "--report=report.html"]
    apply_scrf(command)
    assert "no gaze at all" not in Path("report.html").read_text("utf-8")
    position[1000:] = NAN
    write_csv("a.csv", position, picture=np.repeat(["a", "b"], 1000))
    apply_scrf(command)
    assert "Trials with no gaze at all were left out" in Path("report.html").read_text("utf-8")


def test_a_copy_of_a_file_is_named(capsys):
    write_csv("copy.csv", staircase())
    write_csv("other.csv", staircase(noise=0.03))
    data = [*write_csv("a.csv", staircase()), "--columns.units=degrees", "--data=other.csv"]
    apply_scrf([*data, "--check"])
    assert "same gaze" not in capsys.readouterr().out
    apply_scrf([*data, "--data=copy.csv", "--check"])
    assert "counts twice: a.csv and copy.csv." in capsys.readouterr().out
    apply_scrf([*data, "--data=copy.csv", "--out=events.tsv"])
    assert "counts twice: a.csv and copy.csv." in capsys.readouterr().err
