"""The task that the architecture page builds is one folder and one line."""

import re
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

import crf
from crf import signals, tasks
from crf.cli import train_scrf

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")


def test_it_trains_checks_and_resumes(in_tmp_path, tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "means").mkdir()
    shutil.copy(signals.__file__, folder)
    for name, code in re.findall(r"^```py\n# (\S+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        (folder / name).write_text(code)
    monkeypatch.setattr(crf, "__path__", [*crf.__path__, str(tmp_path)])
    monkeypatch.setitem(tasks.TASKS, "means", resolve_name(re.search(r'The one line is `"(.+?)",`', PAGE)[1]))
    pd.DataFrame({"value": [1, 2, 3, 6]}).to_csv("values.csv", index=False)

    flags = ["--config", "means", "--data", "values.csv", "--folds", "2"]
    for words in ([*flags, "--check"], [*flags, "--out", "run"], ["--out", "run", "--resume"]):
        train_scrf(words)
    printed = capsys.readouterr().out
    # The folds are 1, 3 and 2, 6, and each is predicted by the other's mean: (3 + 1 + 0 + 4) / 4.
    assert "Ready to train." in printed and printed.count("Mean absolute error: 2.000") == 2
    assert tasks.package_of("means").load("run").model.value == pytest.approx(3)
