import os
from pathlib import Path
from unittest import mock

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# No test, doctest or subprocess caches in the home folder. A test of a cache sets a folder of its own.
os.environ["QLAYERS_CACHE"] = ""


@pytest.fixture(scope="session", autouse=True)
def unsynced_files():
    """No test cuts the power, and files that were forced onto the disk are slow to write and slower to remove."""
    with mock.patch.object(os, "fsync", os.fstat):  # which also fails on a closed file
        yield


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def strict_ranks():
    with jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings are not beside the checkout")
    return folder


@pytest.fixture
def refusal(capsys):
    """Runs a command that must exit with 2, and returns its one line on stderr."""

    def run(command, *arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            command([str(argument) for argument in arguments])
        assert stop.value.code == 2
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return run


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn_plots(monkeypatch):
    """For runs whose report nobody reads, of a kind whose plots another test draws."""
    monkeypatch.setattr("qlayers.runs.report._image", lambda *_: "")
