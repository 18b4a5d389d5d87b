"""Runs on several devices and hosts need processes of their own, in which this file is the script."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qlayers.files.errors import InputError
from qlayers.runs import hosts, loop
from tests import toy_task
from tests.toy_task import train, train_toy, write_recipe

pytestmark = pytest.mark.unoptimised
ROWS = (8, 6, 3)
SIGNAL = "--config signal --simulator.sequences 6 --encoder.levels 0 --model.kind softmax --training.steps 6 "
SIGNAL += "--training.crop 16 --training.batch-frames 80 --training.evaluations 2"


def on_four_devices():
    shares, loss = {}, toy_task.loss

    def watched(model, x, key):
        jax.debug.inspect_array_sharding(x, callback=lambda sharding: shares.update({len(x): str(sharding.spec)}))
        return loss(model, x, key)

    for rows in ROWS:
        train(out=f"rows-{rows}", settings={"rows": rows})
    with mock.patch.object(toy_task, "loss", watched):
        train(out="watched", settings={"training.steps": 1})
    Path("shares.json").write_text(json.dumps(shares))
    with mock.patch.object(toy_task, "save_model", lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
        train(out="killed")


def on_a_host(address, index):
    from crf.cli import train_scrf

    def status(command, arguments):
        try:
            command(arguments.split())
        except SystemExit as stop:
            return stop.code
        return 0

    def on_host(number, target, name, replacement):
        return mock.patch.object(target, name, replacement) if index == number else contextlib.nullcontext()

    def terminated(model, validate=toy_task.validate):
        signal.raise_signal(signal.SIGTERM)
        return validate(model)

    statuses = {"signal": status(train_scrf, f"{SIGNAL} --out signal --hosts {address},2,{index}")}
    statuses["unbroken"] = status(train_toy, "--out unbroken")
    with on_host(1, toy_task, "validate", terminated):
        statuses["terminated"] = status(train_toy, "--out run")
    statuses["saved"] = [each.name for each in Path().glob("run/checkpoints/[0-9]*")]
    with on_host(1, toy_task, "DATA", {}):
        statuses["other data"] = status(train_toy, "--out run --resume")
    with on_host(0, loop.Checkpoints, "save", mock.Mock(side_effect=OSError(28, "No space left on device", "run"))):
        statuses["full disk"] = status(train_toy, "--out run --resume")
    statuses["resumed"] = status(train_toy, "--out run --resume")
    Path("statuses.json").write_text(json.dumps(statuses))


def start(folder, *arguments, **environment):
    write_recipe(folder)
    installed = folder.with_name(f"{folder.name}-code")  # hosts need not keep the code at the same path
    installed.symlink_to(Path(__file__).parents[3])
    environment |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(installed)}
    with (folder / "log").open("w") as log:
        command = [sys.executable, __file__, *arguments]
        return subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=log, stderr=log)


def stored(folder, **settings):
    return train(folder.parent / "toy.toml", out=folder, resume=True, settings=settings)


def assert_same_but_for_rounding(run, other):
    assert_allclose(run.history, other.history, rtol=1e-5)
    assert_allclose(run.weights, other.weights, atol=1e-5)


@pytest.fixture(scope="module")
def on_one(tmp_path_factory):
    recipe = write_recipe(folder := tmp_path_factory.mktemp("one"))
    return {rows: train(recipe, out=folder / str(rows), settings={"rows": rows}) for rows in ROWS}


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    process = start(folder := tmp_path_factory.mktemp("four"), JAX_NUM_CPU_DEVICES="4")
    assert process.wait() == -signal.SIGKILL, (folder / "log").read_text()
    return folder


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """Each host has a folder of its own, as if they shared no disk."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    folders = [tmp_path_factory.mktemp("host") for _ in range(2)]
    processes = [
        start(folder, address, str(index), JAX_COORDINATOR_BIND_ADDRESS=address) for index, folder in enumerate(folders)
    ]
    try:
        for folder, process in zip(folders, processes, strict=True):
            assert process.wait(900) == 0, (folder / "log").read_text()
    finally:
        for process in processes:
            process.kill()
    return folders


@pytest.mark.parametrize("rows", ROWS)
def test_four_devices_learn_as_one_does_whether_or_not_they_divide_the_batch(four, on_one, rows):
    assert_same_but_for_rounding(stored(four / f"rows-{rows}", rows=rows), on_one[rows])


def test_the_devices_share_the_rows(four):
    assert "rows" in json.loads((four / "shares.json").read_text())["8"]


def test_a_process_killed_on_four_devices_leaves_no_lock_and_a_checkpoint_that_opens_on_one(four, on_one, monkeypatch):
    monkeypatch.setattr(loop, "_step", None)
    assert_same_but_for_rounding(stored(four / "killed"), on_one[8])


def test_two_hosts_learn_as_one_device_does(two, on_one, tmp_path):
    from crf.cli import train_scrf

    assert_same_but_for_rounding(stored(two[0] / "unbroken"), on_one[8])
    train_scrf([*SIGNAL.split(), "--out", str(tmp_path)])
    losses = [pd.read_csv(folder / "history.csv").filter(like="loss") for folder in (two[0] / "signal", tmp_path)]
    assert_allclose(*losses, rtol=1e-5)
    assert np.shape(losses[0]) == (2, 2) and "Device: cpu, 2 of them on 2 hosts" in (two[0] / "log").read_text()


def test_only_the_first_host_writes(two):
    assert sorted(each.name for each in two[1].iterdir()) == ["log", "statuses.json", "toy.toml"]
    assert "Run folder" not in (two[1] / "log").read_text()


def test_hosts_stop_together_and_resume_to_the_same_bits(two):
    expected = {"signal": 0, "unbroken": 0, "terminated": 143, "other data": 2, "full disk": 2, "resumed": 0}
    for folder, saved in zip(two, (["3"], []), strict=True):
        assert json.loads((folder / "statuses.json").read_text()) == expected | {"saved": saved}
        log = (folder / "log").read_text()
        assert "the data is not the same on every host" in log and "No space left" in log and "Traceback" not in log
    assert stored(two[0] / "run") == stored(two[0] / "unbroken")


def test_the_cluster_is_detected_only_on_request(monkeypatch, tmp_path):
    monkeypatch.setattr(jax.distributed, "initialize", initialize := mock.Mock())
    train_toy(["--config", str(write_recipe(tmp_path)), "--out", str(tmp_path / "run")])
    for wrong in ("", "2", "first,2,0", "first:1234,2,2", "first:99999,2,0"):
        with pytest.raises(InputError, match=r"--hosts: .* ADDRESS:PORT,COUNT,INDEX"):
            hosts.join(wrong)
    hosts.join("first:1234,2,1")
    hosts.join("auto")
    given = {"coordinator_address": "first:1234", "num_processes": 2, "process_id": 1}
    assert initialize.mock_calls == [mock.call(**given, cluster_detection_method="deactivate"), mock.call()]


if __name__ == "__main__":
    on_a_host(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else on_four_devices()
