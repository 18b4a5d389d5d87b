"""Builds the sdist, and from that the wheel, and looks inside."""

import configparser
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from qlayers.kernels.compiling import SOURCES, instruction_sets, library_of
from qlayers.kernels.library import instruction_set

ROOT = Path(__file__).parents[1]


def build(folder, *flags, **environment):
    command = [sys.executable, "-m", "build", "--no-isolation", *flags, "--outdir", folder, ROOT]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def run_from(wheel, folder, script):
    wheel.extractall(folder / "site")
    environment = os.environ | {"PYTHONPATH": str(folder / "site"), "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    assert "wheel from sdist" in build(folder)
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
    code |= {file.relative_to(ROOT).as_posix() for kind in ("cc", "h") for file in ROOT.glob(f"*/kernels/*.{kind}")}
    recipes = {f"qlayers/configs/{file.name}" for file in (ROOT / "configs").glob("*.toml")}
    others = {"qlayers/py.typed", "crf/py.typed", "qlayers/runs/report.html.jinja"}
    others |= {"crf/events/ready/weights.npz", "crf/events/ready/recipe.toml"}
    if instruction_set():
        others |= {library_of(source, each).as_posix() for source in SOURCES for each in instruction_sets()}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == code | recipes | others
    assert any(name.endswith("/LICENSE") for name in wheel.namelist())


def test_the_wheel_installs_every_command_of_bin(wheel):
    entry_points = configparser.ConfigParser()
    entry_points.read_string(wheel.read(next(name for name in wheel.namelist() if "entry_points" in name)).decode())
    assert set(entry_points["console_scripts"]) == {file.name for file in (ROOT / "bin").glob("[a-z]*")}


POOLING = """
import numpy as np, qlayers
from qlayers.runs.devices import describe_device

x = np.float32([[1], [5], [2]])
print(qlayers.kernels_of(qlayers.quantile_pool, x, [0.5]), qlayers.quantile_pool(x, [0.5]).item())
print(describe_device())
"""


def test_recipes_and_kernels_are_found_outside_the_checkout(wheel, tmp_path):
    script = f"from crf.tasks import all_recipes; print(all_recipes()['signal']){POOLING}"
    recipe, pooled, device = run_from(wheel, tmp_path, script)
    assert Path(recipe) == tmp_path / "site/qlayers/configs/signal.toml"
    if instruction_set():
        assert pooled == "native 2.0" and "slower" not in device and not wheel.filename.endswith("any.whl")


def test_without_a_compiler_it_builds_and_says_that_it_is_slower(tmp_path):
    assert "slower path" in build(tmp_path, "--wheel", CXX=str(tmp_path / "no-compiler"))
    with zipfile.ZipFile(next(tmp_path.glob("*-none-any.whl"))) as wheel:
        pooled, device = run_from(wheel, tmp_path, POOLING)
    assert pooled == "xla 2.0" and "slower path" in device


def test_the_sdist_can_be_tested_and_documented_and_holds_no_data(built):
    with tarfile.open(next(built.glob("*.tar.gz"))) as archive:
        files = [Path(*Path(name).parts[1:]) for name in archive.getnames()]
    assert {"tests/conftest.py", "docs/conf.py", "Makefile", "CITATION.cff"} <= {file.as_posix() for file in files}
    sources = {"", ".py", ".pyi", ".typed", ".jinja", ".toml", ".md", ".svg", ".css", ".ipynb", ".cff", ".cc", ".h"}
    splits = [Path(f"benchmarks/splits/{name}.csv") for name in ("challenge", "diem", "gazebase", "gazecom", "ludb")]
    others = [file for file in files if file.suffix not in sources and file.parts[0] != "tests"]
    assert sorted(others) == [*splits, Path("crf/events/ready/weights.npz")]
