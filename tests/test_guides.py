"""Follows each guide for real, and compares what it prints with the output that its page shows."""

import json
from pathlib import Path

import pytest

from docs import guides

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def follow(name):
    page = guides.DOCS / f"{name}.md"
    variables, stale = guides.follow(page)
    assert stale == [], "python -m docs.guides renews the output"
    assert guides.pictures_of(page) == [file.name for file in Path().glob("*.svg")]
    return variables


def test_every_guide_is_followed_here():
    assert [page.stem for page in guides.guides() if f'follow("{page.stem}")' not in Path(__file__).read_text()] == []


def test_the_fixations_in_each_area_are_the_simulated_ones(undrawn_plots):
    found = follow("fixations-by-area")
    counts = found["measures"].set_index(["subject", "area"])["fixation_count"].to_dict()
    assert counts == {(person, area): found["looks"][person].split().count(area) for person, area in counts}


def test_the_unknown_person_is_named(undrawn_plots):
    follow("identifying")


def test_a_signal_is_segmented_from_marked_events(undrawn_plots):
    follow("segmenting")


def test_the_crf_learns_on_an_encoder_of_ones_own():
    follow("own-model")


def test_the_papers_network_learns_simulated_people_and_says_that_they_are_simulated(undrawn_plots):
    run = follow("repeating-the-paper")["run"]
    errors = json.loads((run.path / "metrics.json").read_text())["identification_error"]
    assert list(errors) == ["1", "2", "3", "4", "5"] and errors["5"] <= errors["1"]
    files = [file for file in run.path.glob("[!.]*") if file.is_file()]
    assert len(files) == 7 and all("simulated" in file.read_text("utf-8") for file in files)


@pytest.mark.parametrize(
    ("came", "agrees"),
    [
        ("Device: cpu\nerror   0.11 of 6\n", True),
        ("Device: cpu\nerror 0.13 of 6\n", False),
        ("Device: cpu\nerror 0.10 of 7\n", False),
        ("Device: cpu\nloss 0.10 of 6\n", False),
        ("Device: cpu\nerror 0.10 of 6\nand more\n", False),
    ],
)
def test_wrong_output_would_be_caught(came, agrees):
    assert guides.agrees("...\nerror 0.10 of 6\n", came, 0.02) == agrees
