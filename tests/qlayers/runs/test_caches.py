import os
import sys

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from qlayers.files.cache_folder import cache_folder
from qlayers.runs.compilation_cache import switch_on
from qlayers.runs.printing import messages_to
from tests.toy_task import train_toy, write_recipe


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QLAYERS_CACHE", str(tmp_path / "cache"))
    before = {name: value for name, value in jax.config.values.items() if name.endswith(("cache_dir", "time_secs"))}
    jax.config.update("jax_compilation_cache_dir", None)
    yield tmp_path / "cache" / "compiled"
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def run_a_command():
    """Returns how many of its compilations the cache saved it."""
    events = []

    def triple(x):
        return 3 * x

    def listen(event, **_):
        events.append(event)

    reset_cache()
    jax.monitoring.register_event_listener(listen)
    with messages_to(sys.stdout):
        switch_on()
        assert jax.jit(triple)(np.float32(2)).item() == 6
    jax.monitoring.unregister_event_listener(listen)
    return events.count("/jax/compilation_cache/cache_hits")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other folders")
def test_the_cache_is_the_users_unless_the_environment_moves_it_or_turns_it_off(tmp_path, monkeypatch):
    assert cache_folder("compiled") is None
    monkeypatch.setenv("QLAYERS_CACHE", str(tmp_path))
    assert cache_folder("compiled") == tmp_path / "compiled"
    monkeypatch.delenv("QLAYERS_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder("compiled") == tmp_path / "qlayers-crf" / "compiled"


def test_a_damaged_compilation_is_replaced(cache, capsys):
    assert [run_a_command(), run_a_command()] == [0, 1]
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:50])
    assert [run_a_command(), run_a_command()] == [0, 1]
    assert capsys.readouterr().err == f"Warning: the cache {cache} was damaged. Compiling again.\n"


def test_a_cache_that_cannot_be_written_is_left_out(cache, capsys):
    cache.parent.write_text("a file")
    assert run_a_command() == 0 and f"cannot write to the cache {cache}" in capsys.readouterr().err


def test_a_folder_given_to_jax_is_respected(cache, tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "own"))
    run_a_command()
    assert (tmp_path / "own").is_dir() and not cache.exists()


def test_the_oldest_compilations_make_room(cache, monkeypatch):
    monkeypatch.setattr("qlayers.runs.compilation_cache._MOST_BYTES", 25)
    cache.mkdir(parents=True)
    for name, used in (("a", 2), ("b", 1), ("c", 3)):
        (cache / f"{name}-cache").write_bytes(bytes(10))
        os.utime(cache / f"{name}-cache", (used, used))
    switch_on()
    assert sorted(each.name for each in cache.iterdir()) == ["a-cache", "c-cache"]


def test_a_training_command_uses_the_cache(cache, tmp_path):
    reset_cache()
    train_toy(["--config", str(write_recipe(tmp_path)), "--out", str(tmp_path / "run"), "--rows", "5"])
    assert any(cache.glob("jit__step-*"))
