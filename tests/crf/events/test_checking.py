"""What `apply_scrf` says before it labels anything, and of a name that would mislead."""

from pathlib import Path

import pandas as pd
import pytest

from crf.cli import apply_scrf
from qlayers import InputWarning, gaze
from qlayers.runs.results import write_result

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_checking_names_what_was_read_and_writes_nothing(capsys, refusal):
    gaze.to_frame(gaze.simulate(people=2, videos=1, seconds=2, rate=100)[0]).to_csv("one.csv", index=False)
    data = ["--data", "one.csv", "--columns.time-unit", "s", "--columns.units", "pixels"]
    apply_scrf([*data, "--check", "--out", "events.tsv"])
    assert "100 Hz" in capsys.readouterr().out and not Path("events.tsv").exists()
    Path("areas.csv").write_text("area,left,top\nface,1,2\n")
    assert "right" in refusal(apply_scrf, *data, "--check", "--areas", "areas.csv")
    assert "--out: give the file" in refusal(apply_scrf, *data)


def test_a_result_named_as_a_workbook_is_said_to_be_csv():
    with pytest.warns(InputWarning, match="written as CSV"):
        write_result(Path("events.XLSX"), pd.DataFrame({"onset": [1]}), simulated=False)
    assert Path("events.XLSX").read_text("utf-8-sig").split() == ["onset", "1"]
