"""Runs the notebooks' cells, in this process to spare each a kernel's imports, and checks what their text claims."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.diem_files import write_diem

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NOTEBOOKS = {file.name[0]: file for file in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))}


def code_cells(number):
    return [cell for cell in json.loads(NOTEBOOKS[number].read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]


@pytest.fixture
def execute(monkeypatch):
    """Returns a notebook's variables. Given `data`, it sets `DATA` and runs only the two cells that prepare it."""

    def show():
        plt.gcf().draw_without_rendering()
        plt.close("all")

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", show)

    def run(number, data=None):
        variables = {"__name__": "__main__", "DATA": data}
        for cell in code_cells(number)[1:3] if data else code_cells(number):
            exec(compile("".join(cell["source"]), f"{NOTEBOOKS[number].name}, {cell['id']}", "exec"), variables)
        return variables

    return run


def test_there_are_five_without_output_and_with_one_line_for_real_data():
    assert list(NOTEBOOKS) == ["1", "2", "3", "4", "5"]
    for cells in map(code_cells, NOTEBOOKS):
        assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
        (line,) = cells[0]["source"]
        assert line.startswith("DATA = None")


def test_learned_levels_move_to_the_knee_and_beat_fixed_ones(execute):
    result = execute("1")
    assert result["learned_error"] < result["fixed_error"] - 0.1 and result["path"][-1].max() > 0.8


def test_quantile_pooling_beats_the_average(execute):
    errors = execute("2")["errors"]
    assert errors["quantile"] < min(errors["average"], 0.5)


def test_modes_find_boundaries_that_one_state_cannot(execute):
    result = execute("3")
    assert result["accuracy"][2] > 0.85 > result["accuracy"][1] and {2, 3} <= set(result["states"].tolist())


def test_new_people_are_told_apart(execute):
    result = execute("4")
    members, accepted, own = result["members"], result["accepted"].to_numpy(), np.eye(4, 3, dtype=bool)
    assert result["run"].metrics["eer"]["same_day"]["5"] < 0.2 and accepted[own].mean() > 0.6 > accepted[~own].mean()
    assert result["answers"]["best match"].tolist()[:3] == members and result["remaining"] == members[1:]


def test_arrays_become_a_cross_validated_segmenter_in_under_twenty_lines(execute):
    assert execute("5")["scores"].min() > 0.85
    assert sum(len(cell["source"]) for cell in code_cells("5")) < 20


@pytest.mark.parametrize("number, examples", [("1", 6), ("2", 12)])
def test_gaze_is_read_from_files(execute, number, examples):
    write_diem(Path("diem"), people=2, videos=3, seconds=14)
    result = execute(number, "diem")
    assert len(result["names"]) == 2 and len(result["x"]) == examples and np.isfinite(result["x"][result["mask"]]).all()


def test_a_signal_is_read_from_a_file(execute):
    Path("pen.csv").write_text("sequence,label,a,b\nx,up,1,0\nx,up,2,1\nx,down,0,2\ny,down,1,1\n")
    result = execute("3", "pen.csv")
    assert result["orders"].tolist() == [[1, 0], [0, -1]] and result["x"].shape == (2, 3, 2)


def test_series_are_read_from_a_file(execute):
    Path("pen.csv").write_text("sequence,subject,label,a,b\nx,ann,up,1,0\nx,ann,,2,1\ny,bob,down,1,1\n")
    result = execute("5", "pen.csv")
    assert [each.shape for each in result["X"]] == [(2, 2), (1, 2)] and result["people"] == ["ann", "bob"]
