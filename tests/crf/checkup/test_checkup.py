"""`check_device`: that it passes what is right, fails what is wrong, and outlives a crash."""

import contextlib
import dataclasses
import functools
import importlib
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import crf
import qlayers
from benchmarks.speed.cases import BESIDE_PEERS
from crf.checkup import cli, reference, results, timings, training
from crf.checkup.checks import PARTS, Check, CheckFailedError
from crf.checkup.comparing import compiled_on
from crf.checkup.machine import Machine
from crf.checkup.worker import Outcome, Worker
from qlayers.runs.precision import with_precision
from qlayers.runs.recipes import find_recipe, resolve_config

pytestmark = pytest.mark.unoptimised
CPU, CARD = Machine("cpu", ("xla", "native", "pallas"), []), Machine("gpu", ("xla", "pallas"), ["Device: a mock"])


def check_named(name):
    return next(check for check in results.result_checks(CPU) if (check.name, check.path) == (name, "xla"))


def segmentations(start, length, labels):
    if start == length:
        yield []
    for end, label in itertools.product(range(start + 1, length + 1), range(labels)):
        yield from ([(start, end, label), *rest] for rest in segmentations(end, length, labels))


@pytest.mark.parametrize("long_segments", [False, True])
def test_the_reference_agrees_with_enumeration(long_segments):
    rng = np.random.default_rng(0)
    shapes = {"frame": (6, 2), "boundary": (6, 2), "duration": (2, 2), "transition": (2, 2), "segment": (6, 2, 2)}
    parts = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    parts |= {"overrun": rng.normal(size=2)} if long_segments else {}
    parts["transition"][0, 0] = -np.inf

    def used(path):
        yield from (("transition", (before[2], after[2])) for before, after in itertools.pairwise(path))
        for start, end, label in path:
            slot = min(end - start, 2) - 1
            yield from [("boundary", (start, label)), ("duration", (slot, label)), ("segment", (start, slot, label))]
            yield from [("frame", (t, label)) for t in range(start, end)] + [("overrun", label)] * (end - start - 2)

    paths = [path for path in segmentations(0, 5, 2) if long_segments or all(end - at <= 2 for at, end, _ in path)]
    scores = np.array([sum(parts[name][index] for name, index in used(path)) for path in paths])
    log_z, uses = reference.log_partition(parts, 5)
    assert_allclose(log_z, logsumexp(scores))
    for path, chance in zip(paths, np.exp(scores - log_z), strict=True):
        for name, index in used(path):
            uses[name][index] -= chance
    assert all(np.abs(rest).max() < 1e-12 for rest in uses.values())
    labels, starts, score = reference.best_path(parts, 5)
    best = paths[scores.argmax()]
    assert_array_equal(labels, [label for start, end, label in best for _ in range(start, end)] + [-1])
    assert np.flatnonzero(starts).tolist() == [start for start, _, _ in best] and score == pytest.approx(scores.max())


def test_the_command_checks_this_machine(tmp_path):
    command = [sys.executable, Path(__file__).parents[3] / "bin/check_device", "--only", "precision", "pooling"]
    on_cpu = os.environ | {"JAX_PLATFORMS": "cpu", "TMPDIR": str(tmp_path)}
    done = subprocess.run([*command, "--kernels", "xla"], capture_output=True, text=True, env=on_cpu, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(said in done.stdout for said in ("Device: cpu", f"jax {jax.__version__}", "finds no GPU or TPU"))
    assert done.stdout.count("| ok: error") == 4 and "The default paths passed 4 checks." in done.stdout
    assert not any(tmp_path.iterdir())


def ignoring_lengths(function):
    return lambda *arguments, lengths, **options: function(*arguments, **options)


def without_gradient(function):
    return lambda *arguments, **options: jax.lax.stop_gradient(function(*arguments, **options))


def without_long_segments(function):
    return lambda potentials, **options: function(potentials.replace(overrun=None), **options)


def in_bfloat16(_):
    return lambda layer, precision: with_precision(layer, "bfloat16")


@pytest.mark.parametrize(
    ("name", "module", "function", "spoil", "blamed"),
    [
        ("quantile pooling, with ties", qlayers, "quantile_pool", ignoring_lengths, "result: error nan"),
        ("max pooling after a convolution", qlayers, "max_pool", without_gradient, "gradient by kernel"),
        ("full float32 in products", results, "with_precision", in_bfloat16, "convolution"),
        ("log-partition and gradient", crf, "log_partition", without_gradient, "gradient by"),
        ("marginals, long scored segments", crf, "marginals", without_long_segments, "frame"),
        ("Viterbi, long scored segments", crf, "viterbi", without_long_segments, "labels"),
    ],
)
def test_a_wrong_result_fails(monkeypatch, name, module, function, spoil, blamed):
    monkeypatch.setattr(module, function, spoil(getattr(module, function)))
    with pytest.raises(CheckFailedError, match=blamed):
        check_named(name).run()


def test_right_results_of_the_crf_pass():
    for query in ("log-partition and gradient", "Viterbi"):
        assert check_named(f"{query}, long scored segments").run().startswith("error")


def test_a_call_that_takes_another_path_fails():
    with pytest.raises(CheckFailedError, match="takes the path xla"):
        compiled_on("pallas", qlayers.max_pool, np.zeros((3, 2), np.float32))


def test_timings_are_at_the_sizes_of_the_benchmark_and_leave_out_an_interpreted_kernel():
    for operation, sizes in [("pooling", timings.POOLING_SIZES), ("viterbi", timings.CRF_SIZES)]:
        assert sizes == tuple(tuple(case.size.values()) for case in BESIDE_PEERS if case.operation == operation)
    assert {check.path for check in timings.timing_checks(CPU)} == {"xla", "native"}
    assert [check.path for check in timings.timing_checks(CARD)].count("pallas") == len(timings.CRF_SIZES)
    assert list(timings.timing_checks(CARD))[-1].run().endswith(" ms")


def test_every_part_has_checks_and_every_run_is_accepted(tmp_path):
    checks = [*results.result_checks(CARD), *training.training_checks(tmp_path), *timings.timing_checks(CARD)]
    assert {check.part for check in checks} == set(PARTS)
    for lesson in training._LESSONS:
        config_type = importlib.import_module(lesson.package).train.__self__.config_type
        resolve_config(config_type, find_recipe(config_type, lesson.recipe), lesson.settings)


@pytest.mark.parametrize(("accuracy", "losses", "blamed"), [(0.48, [1, 0.5], "error 0.52"), (0.7, [1, 1], "loss went")])
def test_a_run_that_did_not_learn_fails(tmp_path, monkeypatch, accuracy, losses, blamed):
    run = SimpleNamespace(metrics={"accuracy": accuracy}, history=pd.DataFrame({"train_loss": losses}))
    monkeypatch.setattr("crf.relevance.train", lambda *_, **__: run)
    with pytest.raises(CheckFailedError, match=blamed):
        next(check for check in training.training_checks(tmp_path) if check.part == "relevance").run()


def test_the_worker_outlives_a_crash_an_error_and_a_hang():
    with contextlib.closing(Worker(60)) as worker:
        first = worker(os.getpid).result
        assert worker(os.getpid).result == first != os.getpid()
        assert worker(functools.partial(os._exit, 7)).failure == "crashed, with the exit code 7"
        second = worker(os.getpid).result
        assert worker(functools.partial(int, "x")).failure.startswith("raised ValueError\nTraceback")
        assert len({first, second, worker(os.getpid).result}) == 3
        worker.patience = 0.1
        assert worker(functools.partial(time.sleep, 60)).failure == "no answer after 0.1 s"


@dataclasses.dataclass
class MockCard:
    """A worker whose checks are their own outcomes."""

    patience: float

    def __call__(self, function):
        return Outcome(CARD) if function.__name__ == "this_machine" else function()

    def close(self):
        pass


@pytest.mark.parametrize(
    ("broken", "verdict"),
    [
        ("pallas", "The default paths passed 1 check.\nThe opt-in Pallas kernel FAILED 1 of 1 check."),
        ("xla", "The default paths FAILED 1 of 1 check. Do not rely on this device.\nThe opt-in Pallas kernel passed"),
    ],
)
def test_a_failure_is_told_by_its_path_and_the_rest_still_runs(monkeypatch, capsys, broken, verdict):
    def check(path):
        return Check(
            "crf", "a query", path, lambda: Outcome(failure="it broke\nhere") if path == broken else Outcome(1)
        )

    monkeypatch.setattr(cli, "Worker", MockCard)
    monkeypatch.setattr(results, "result_checks", lambda machine: map(check, machine.paths))
    with pytest.raises(SystemExit) as stop:
        cli.check_device(["--only", "crf"])
    printed = capsys.readouterr().out
    assert stop.value.code == 1 and verdict in printed and "finds no GPU" not in printed
    assert printed.count("| FAILED: it broke ") == printed.count("| ok: 1 ") == printed.count("it broke\nhere") == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--only", "pool"], "invalid choice"),
        (["--kernels", "native"], "native cannot run here"),
        (["--only", "pooling", "--kernels", "pallas"], "no check"),
    ],
)
def test_a_choice_that_checks_nothing_is_refused(monkeypatch, refusal, arguments, expected):
    monkeypatch.setattr(cli, "Worker", MockCard)
    assert expected in refusal(cli.check_device, *arguments)
