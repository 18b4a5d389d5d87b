"""What the commands do with exports: `--check`, faulty files, and reading again as in training."""

import functools
import gzip
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from matplotlib.image import imread

from crf.cli import train_scrf
from crf.events.config import EventsConfig
from qlayers import biometrics, gaze
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from qlayers.runs.planning import plan_job
from tests.eyelink_files import write_eyelink
from tests.qlayers.gaze.loading.test_reading import MAPPING, TABLE
from tests.qlayers.gaze.readers.test_eyelink import BOTH
from tests.qlayers.gaze.readers.test_vendors import SMI, TOBII

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SCREEN = ("--screen.width-mm", "400", "--screen.height-mm", "300", "--screen.distance-mm", "627")


def test_check_describes_one_file_and_draws_it(capsys):
    write_eyelink(Path("data"), people=1)
    train_biometrics(["--check", "--data", "data/person01_lab.asc", "--out", "look"])
    said = capsys.readouterr().out
    assert "\n3 recordings, 3.4 to 3.9 s long" in said and "EyeLink, 250 Hz, both eyes, in pixels" in said
    assert "--screen.distance-mm" in said and "nothing says whose gaze this is" in said
    assert imread("look/traces.png")[..., :3].std() > 0.05


@pytest.mark.parametrize(
    ("content", "more"),
    [
        (BOTH, []),
        (SMI, []),
        (TOBII, []),
        (TABLE.replace("item", "sequence"), ["--config", "lab.toml"]),
        ("time,a,b,sequence\n0,1,1,1\n4,1,1,1\n", ["--columns.time-unit=ms", "--columns.x=a", "--columns.y=b"]),
    ],
    ids=["EyeLink", "SMI", "Tobii", "config", "flags"],
)
def test_train_scrf_knows_gaze_when_it_sees_it(content, more, capsys):
    Path("export.txt").write_text(content, "utf-8")
    Path("lab.toml").write_text(tomli_w.dumps({"columns": MAPPING | {"trial": "sequence"}}))
    train_scrf(["--check", "--data", "export.txt", *more])
    assert "\nFormat: " in capsys.readouterr().out


def test_a_config_that_only_describes_the_data_trains_the_default_recipe():
    Path("lab.toml").write_text("[screen]\ndistance_mm = 600\n")
    plan = functools.partial(plan_job, EventsConfig, data=None, splits=None)
    assert plan("lab.toml", settings={}).config == plan("events", settings={"screen.distance_mm": 600}).config


def test_every_faulty_file_is_listed_and_stops_training(capsys):
    write_eyelink(Path("data"), people=2)
    Path("data/a_lab.asc").write_text("")
    Path("data/b_lab.asc.gz").write_bytes(gzip.compress(b"MSG 1 a\n" * 99)[:-9])
    Path("m.csv").write_text(
        "path,subject\ndata/a_lab.asc,a\ndata/b_lab.asc.gz,b\ndata/person01_lab.asc,c\nlost.asc,d\n"
    )
    for arguments, faults in ((["--check", "--data", "data"], 2), (["--data", "m.csv"], 3)):
        with pytest.raises(SystemExit, match="2"):
            train_biometrics(arguments)
        first, *listed = capsys.readouterr().err.splitlines()
        assert "--reading.skip-bad-files" in first and len(listed) == faults
        assert "a_lab.asc: there are no samples" in listed[0] and "b_lab.asc.gz: this gz file is damaged" in listed[1]
    assert not Path("runs").exists()


def test_a_folder_of_eyelink_files_trains_a_model_that_reads_as_it_was_trained(capsys):
    write_eyelink(Path("data"), people=2, videos=4, seconds=6)
    Path("data/broken_lab.asc").write_text("")
    reading = ["--reading.names", "{subject}_*.asc", "--reading.trial-start", "TRIALID {stimulus}"]
    arguments = ["--config", "holland", "--data", "data", "--out", "run", *reading, *SCREEN, "--reading.skip-bad-files"]
    Path("run").mkdir(), Path("run/traces.png").touch()
    train_biometrics(arguments)
    assert "Skipped data/broken_lab.asc: there are no samples" in Path("run/report.html").read_text("utf-8")
    apply_biometrics(["predict", "--model", "run", "--data", "data/person01_lab.asc", "--screen.distance_mm", "627"])
    assert capsys.readouterr().out.count("person01_lab.asc (") == 4
    from_files = biometrics.predict("run", "data/person02_lab.asc")
    frames = [gaze.from_frame(gaze.to_frame(each)) for each in gaze.read("data/person02_lab.asc")]
    pd.testing.assert_frame_equal(biometrics.predict("run", frames), from_files)
