import logging
import warnings

import pytest

import qlayers
from qlayers import InputWarning, biometrics, gaze
from qlayers.biometrics.cli import train_biometrics
from qlayers.files.messages import note, noting, warn
from qlayers.files.progress import progress_bar

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SETTINGS = {"network.filters": 4, "simulator.people": 4, "simulator.videos": 1, "simulator.seconds": 12}


def test_training_logs_and_warns_and_keeps_both_as_notes(caplog, capsys):
    with caplog.at_level(logging.INFO, "qlayers"), pytest.warns(InputWarning, match="optimistic") as caught:
        run = biometrics.train("default", settings=SETTINGS)
    assert capsys.readouterr().out == "" and {each.filename for each in caught} == {__file__}
    assert "Split by time, since people have one recording each." in set(caplog.messages) & set(run.metrics["notes"])
    assert f"Warning: {caught[0].message}" in run.metrics["notes"]
    assert caplog.messages[-1].startswith("Identification error from 1 test recording")


@pytest.mark.filterwarnings("error")
def test_check_returns_its_warnings():
    assert "Warning: training and test have parts" in biometrics.check(data=gaze.simulate(people=2, videos=1))


@pytest.mark.parametrize("pattern", [".*the scores are", "Warning: the scores are"])
def test_a_filter_silences_one_warning(pattern):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.filterwarnings("ignore", pattern)
        warn("the scores are optimistic")
        warn("a trial is lost")
    assert [str(each.message) for each in caught] == ["a trial is lost"]


def test_what_is_noted_is_said_once(caplog):
    with caplog.at_level(logging.INFO, "qlayers"), pytest.warns(InputWarning) as caught, noting() as outer:
        note("100% of it"), warn("a doubt")
        with noting() as inner:
            warn("a doubt"), note("100% of it")
    assert list(outer) == list(inner)[::-1] == ["100% of it", "Warning: a doubt"]
    assert caplog.messages == ["100% of it"] and [str(each.message) for each in caught] == ["a doubt"]


def test_a_program_switches_the_bars_off(capsys):
    for shown in (False, True):
        qlayers.show_progress(shown)
        assert list(progress_bar("counting", range(3))) == [0, 1, 2]
        assert ("counting" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("flags", [["--no-progress"], []])
def test_a_command_prints_the_notes_and_switches_the_bars_off(capsys, flags):
    train_biometrics(["--config", "default", *(f"--{field}={value}" for field, value in SETTINGS.items()), *flags])
    printed = capsys.readouterr()
    assert "\nWarning: training and test" in printed.out and printed.out.count("Split by time") == 1
    assert bool(printed.err) == (not flags)
