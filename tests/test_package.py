"""Builds the sdist, and from that the wheel, and looks inside."""

import configparser
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "wheel from sdist" in done.stdout + done.stderr, done.stdout + done.stderr
    return folder


@pytest.fixture
def wheel(built):
    with zipfile.ZipFile(next(built.glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_the_code_recipes_and_template_and_nothing_else(wheel):
    code = {
        file.relative_to(ROOT).as_posix()
        for package in ("qlayers", "crf")
        for file in (ROOT / package).rglob("*.py*")
        if file.suffix != ".pyc"
    }
    recipes = {f"qlayers/configs/{file.name}" for file in (ROOT / "configs").glob("*.toml")}
    others = {"qlayers/py.typed", "crf/py.typed", "qlayers/runs/report.html.jinja"}
    others |= {"crf/events/ready/weights.npz", "crf/events/ready/recipe.toml"}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == code | recipes | others
    assert any(name.endswith("/LICENSE") for name in wheel.namelist())


def test_the_wheel_installs_every_command_of_bin(wheel):
    entry_points = configparser.ConfigParser()
    entry_points.read_string(wheel.read(next(name for name in wheel.namelist() if "entry_points" in name)).decode())
    assert set(entry_points["console_scripts"]) == {file.name for file in (ROOT / "bin").glob("[a-z]*")}


def test_recipes_are_found_by_name_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    script = """
from crf.tasks import all_recipes

print(all_recipes()["signal"])
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert Path(done.stdout.strip()) == tmp_path / "site/qlayers/configs/signal.toml", done.stderr


def test_the_sdist_can_be_tested_and_documented_and_holds_no_data(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as archive:
        files = [Path(*Path(name).parts[1:]) for name in archive.getnames()]
    assert {"tests/conftest.py", "docs/conf.py", "Makefile", "CITATION.cff"} <= {file.as_posix() for file in files}
    sources = {"", ".py", ".pyi", ".typed", ".jinja", ".toml", ".md", ".svg", ".ipynb", ".cff"}
    assert [file for file in files if file.suffix not in sources and file.parts[0] != "tests"] == [
        Path("crf/events/ready/weights.npz")
    ]
