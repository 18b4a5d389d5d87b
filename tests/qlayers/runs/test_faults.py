import contextlib
import os
import re
import resource
import shutil
import signal
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from numpy.testing import assert_array_equal

from qlayers.files.errors import InputError
from qlayers.files.messages import StorageWarning
from qlayers.files.writing import write_text
from qlayers.runs.checkpoints import Checkpoints, restore_model, save_model
from qlayers.runs.exits import exit_statuses
from qlayers.runs.stopping import signals_held
from tests import toy_task
from tests.toy_task import train, train_toy, write_recipe

EVERY_STEP = {"training.checkpoint_seconds": 0}


@pytest.fixture(autouse=True)
def recipe(in_tmp_path, tmp_path):
    write_recipe(tmp_path)


@pytest.fixture(autouse=True)
def ctrl_c_as_in_a_terminal():
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return train(write_recipe(folder), out=folder / "run")


@contextlib.contextmanager
def patched(name, replacement):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toy_task, name, replacement)
        yield


def after_step_3(action):
    """That is when the toy task first validates."""
    validate = toy_task.validate
    return patched("validate", lambda model: (action(), validate(model))[1])


def stopped_after_step_3(**settings):
    with after_step_3(lambda: signal.raise_signal(signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        train(out="run", settings=settings)


def saved_steps():
    return sorted(each.name for each in Path("run/checkpoints").iterdir() if each.is_dir())


def failure(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        train_toy(["--out", "run", *arguments])
    printed = capsys.readouterr().err
    assert "Traceback" not in printed
    return stop.value.code, printed.splitlines()[-1]


@contextlib.contextmanager
def what_kills_would_leave(folder):
    """Copies of the folder from before each change that Python makes to it, and so from every state between two."""
    copies, seen, copying, active = [], set(), threading.Lock(), True

    def copy(event, _):
        if active and event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and copying.acquire(False):
            # What Orbax does inside a checkpoint counts as one state for each of its top entries.
            state = frozenset(str(each) for depth in ("*", "*/*") for each in folder.glob(depth))
            if folder.exists() and state not in seen:
                seen.add(state)
                copies.append(Path(f"killed-{len(copies)}"))
                with contextlib.suppress(shutil.Error):  # TensorStore's threads go on meanwhile
                    shutil.copytree(folder, copies[-1])
            copying.release()

    sys.addaudithook(copy)
    try:
        yield copies
    finally:
        active = False


def test_a_run_killed_between_any_two_changes_to_its_folder_resumes_to_the_same_bits(unbroken):
    settings = {"training.steps": 3} | EVERY_STEP
    with what_kills_would_leave(Path("run")) as killed:
        expected = train(out="run", settings=settings)
    left = {each.name for folder in killed for each in folder.rglob("*")}
    assert {
        "config.toml.partial",
        "2.orbax-checkpoint-tmp",
        "model.orbax-checkpoint-tmp",
        "metrics.json.partial",
    } < left
    for folder in killed:
        assert train(out=folder, settings=settings, resume=True) == expected, sorted(folder.rglob("*"))
        assert not [*folder.rglob("*-tmp"), *folder.rglob("*.partial")]


def test_a_kill_while_overwriting_leaves_the_old_run_whole_or_none_of_it(unbroken):
    shutil.copytree(unbroken.path, "run")
    Path("run/notes.txt").write_text("mine")
    settings = {"seed": 1, "training.steps": 1}
    with what_kills_would_leave(Path("run")) as killed:
        expected = train(out="run", settings=settings, overwrite=True)
    old = [
        each for each in killed if (each / "config.toml").exists() and "seed = 0" in (each / "config.toml").read_text()
    ]
    emptied = [each for each in killed if not (each / "config.toml").exists()]
    assert old and all(train(out=each, resume=True) == unbroken for each in old) and len(emptied) > 3
    for folder in emptied[::3]:
        assert train(out=folder, settings=settings, resume=True) == expected
        assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_step_and_exits_cleanly(unbroken, capsys, number, status):
    handler = signal.getsignal(number)
    with after_step_3(lambda: os.kill(os.getpid(), number)):
        assert failure(capsys) == (status, "train_toy: stopped. To go on, give --resume and the run folder as --out.")
    assert saved_steps() == ["3"] and signal.getsignal(number) == handler
    assert train(out="run", resume=True) == unbroken


def test_only_a_second_ctrl_c_that_is_no_echo_stops_at_once(monkeypatch):
    reached = []
    with pytest.raises(KeyboardInterrupt), signals_held():
        for now in (10, 10.1, 12):
            monkeypatch.setattr("qlayers.runs.stopping.time.monotonic", lambda now=now: now)
            signal.raise_signal(signal.SIGINT)
            reached.append(now)
    assert reached == [10, 10.1]


def test_a_signal_that_lands_in_a_finaliser_is_not_lost():
    class Garbage:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"), exit_statuses("train"):
        Garbage()
        for _ in range(6000):
            threading.Event().wait(0.01)


@pytest.mark.parametrize("options", [{}, {"resume": True}, {"overwrite": True}])
def test_a_folder_in_use_is_refused(unbroken, options):
    def second_run():
        with pytest.raises(InputError, match="run: another run is using this folder"):
            train(out="run", **options)

    with after_step_3(second_run):
        assert train(out="run") == unbroken
    assert train(out="run", resume=True) == unbroken


@pytest.mark.parametrize(
    ("name", "other", "expected"),
    [
        ("DATA", {"a": b"1", "b": b"3", "c": b"4"}, "the data is not .* (changed: b; new: c)"),
        ("DATA", {"renamed": b"2"}, "the data is not .* (missing: a)"),
        ("DATA", {"b": b"2", "a": b"1"}, "the data is not .* (the order differs)"),
        ("SPLIT", toy_task.SPLIT | {"split": "test"}, "the split is not .* (now: 'a,test.*'; before: 'a,train.*')"),
    ],
)
def test_resuming_on_other_data_names_the_difference(unbroken, name, other, expected):
    shutil.copytree(unbroken.path, "run")
    with patched(name, other), pytest.raises(InputError, match=expected.replace("(", r"\(").replace(")", r"\)")):
        train(out="run", resume=True)


def test_resuming_with_another_config_names_every_difference(unbroken):
    with pytest.raises(InputError, match=r"seed = 0, not 1; training\.steps = 6, not 7\."):
        train(out=unbroken.path, resume=True, settings={"seed": 1, "training.steps": 7})


def test_a_folder_without_a_run_is_resumed_only_if_it_exists_and_the_request_says_what_to_train():
    with pytest.raises(InputError, match="no run to resume"):
        train(out="run", resume=True)
    Path("run").mkdir()
    with pytest.raises(InputError, match="no run to resume"):
        train(None, out="run", resume=True)


def flip_a_bit_of_a_weight(checkpoint):
    """Through Orbax, so that only the checksum can tell."""
    arrays = ocp.PyTreeCheckpointer().restore(checkpoint.resolve())
    arrays["params.weights"].view(np.uint32)[0, 0] ^= 1
    ocp.PyTreeCheckpointer().save(checkpoint.resolve(), arrays, force=True)


def cut_files_short(checkpoint):
    for file in checkpoint.rglob("d/*"):
        os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize(
    "damage", [flip_a_bit_of_a_weight, cut_files_short, lambda each: (each / "_METADATA").unlink()]
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from reads that Orbax abandons
def test_a_damaged_checkpoint_gives_way_to_the_one_before(unbroken, capsys, damage):
    stopped_after_step_3(**EVERY_STEP)
    damage(Path("run/checkpoints/3"))
    shutil.copytree("run", "worse")
    shutil.copytree("run", "by-command")
    expected = f"{Path('run/checkpoints/3')} is damaged. Going on from step 2."
    with pytest.warns(StorageWarning, match=re.escape(expected)):
        assert train(out="run", resume=True, settings=EVERY_STEP) == unbroken and saved_steps() == ["5", "6"]
    train_toy(["--out", "by-command", "--resume"])
    assert f"{Path('by-command/checkpoints/3')} is damaged. Going on from step 2." in capsys.readouterr().err
    damage(Path("worse/checkpoints/2"))
    with pytest.raises(InputError, match="checkpoints: every checkpoint here is damaged"):
        train(out="worse", resume=True, settings=EVERY_STEP)


@contextlib.contextmanager
def no_room():
    """The system refuses to let any file grow past a few bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("owner", "step", "file"), [(Checkpoints, "save", "checkpoints/6"), (toy_task, "validate", "history.csv")]
)
def test_a_full_disk_is_named_and_the_last_checkpoint_survives(unbroken, capsys, owner, step, file):
    stopped_after_step_3()
    with contextlib.ExitStack() as disk, pytest.MonkeyPatch.context() as patch:
        as_usual = getattr(owner, step)
        patch.setattr(owner, step, lambda *arguments: (disk.enter_context(no_room()), as_usual(*arguments))[1])
        status, message = failure(capsys, "--resume")
    assert status == 2 and f"{file}: File too large. Make room on the disk, then give --resume" in message
    assert saved_steps() == ["3"] and train(out="run", resume=True) == unbroken


def test_a_full_disk_leaves_a_file_as_it_was():
    write_text(Path("a.csv"), "old")
    with pytest.raises(OSError, match=r"a\.csv'"), no_room():
        write_text(Path("a.csv"), "too long to fit")
    assert [(each.name, each.read_text()) for each in Path().glob("a.*")] == [("a.csv", "old")]


def test_a_nan_loss_stops_the_run_and_spares_the_checkpoint(unbroken, capsys):
    stopped_after_step_3()
    batch = toy_task.batch
    with patched("batch", lambda step, rows: batch(step, rows) * (np.nan if step == 3 else 1)):
        status, message = failure(capsys, "--resume")
    assert status == 2 and "diverged by step 4" in message and "The checkpoint of step 3 is kept" in message
    assert saved_steps() == ["3"] and train(out="run", resume=True) == unbroken


@pytest.mark.parametrize("zeros", [jnp.zeros, np.zeros])
def test_running_out_of_memory_is_named_and_the_last_checkpoint_survives(unbroken, capsys, zeros):
    stopped_after_step_3()
    with after_step_3(lambda: jax.block_until_ready(zeros((2**30, 2**28), np.float32))):
        status, message = failure(capsys, "--resume")
    assert status == 2 and message.startswith("train_toy: out of memory (") and "smaller batches" in message
    assert saved_steps() == ["3"] and train(out="run", resume=True) == unbroken


def test_dropout_goes_on_from_its_stored_random_state():
    model, x = nnx.Dropout(0.5, rngs=nnx.Rngs(1)), jnp.ones(64)
    first = model(x)
    save_model(Path("model"), model)
    restored = restore_model(Path("model"), lambda: nnx.Dropout(0.5, rngs=nnx.Rngs(2)))
    assert_array_equal(restored(x), second := model(x))
    assert (first != second).any()
