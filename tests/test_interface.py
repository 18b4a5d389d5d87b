"""Pins what programs may rely on. To add to it, run this file as a module; nothing that is listed may go."""

import contextlib
import importlib
import inspect
import io
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from crf.checkup.cli import check_device
from crf.cli import apply_scrf, train_scrf
from docs.generated import CONFIGS, PACKAGES
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from qlayers.files.sections import fields_of
from qlayers.runs.recipes import recipes_for

PINNED = Path(__file__).with_name("interface.txt")
COMMANDS = (train_biometrics, apply_biometrics, train_scrf, apply_scrf, check_device)


def signature_of(function):
    """Without annotations, which no call depends on."""
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def described(name, thing):
    if not inspect.isclass(thing):
        yield f"{name}{signature_of(thing)}"
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith(("qlayers", "crf"))]
    is_built_by_us = issubclass(thing, tuple) or any("__init__" in vars(base) for base in ours)
    yield f"{name}{signature_of(thing if issubclass(thing, tuple) else thing.__init__)}" if is_built_by_us else name
    for member, value in sorted({key: value for base in ours[::-1] for key, value in vars(base).items()}.items()):
        if member.startswith("_") and member != "__call__":
            continue
        if inspect.isfunction(value):
            yield f"{name}.{member}{signature_of(value)}"
        elif isinstance(value, property):
            yield f"{name}.{member}"


def flags_of(command, *words):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        command([*words, "--help"])
    text, name = printed.getvalue(), " ".join([command.__name__, *words])
    yield from (f"{name} {flag}" for flag in re.findall(r"(?m)^  (--[\w.-]+)", text))
    for action in re.findall(r"(?m)^ {4}([a-z]+) {2,}", text):
        yield from flags_of(command, action)


def interface():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            yield from described(f"{package.__name__}.{name}", getattr(package, name))
    for command in COMMANDS:
        yield from (flag for flag in flags_of(command) if "." not in flag)
    for task, config in CONFIGS.items():
        yield from (f"task {task}: field {field}" for field, _ in fields_of(config))
        yield from (f"task {task}: recipe {recipe}" for recipe in recipes_for(config))


def test_the_public_names_signatures_and_flags_are_as_pinned():
    assert list(interface()) == PINNED.read_text("utf-8").splitlines()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_tells_its_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command(["--version"])
    assert capsys.readouterr().out.split() == ["qlayers-crf", metadata.version("qlayers-crf")]


@pytest.mark.parametrize(
    ("command", "words", "said"),
    [
        (apply_scrf, "trial.asc", "required: --data. See apply_scrf --help. Example: apply_scrf --data "),
        (train_biometrics, "--data my gaze", "gaze: this belongs to no flag. Put a flag such as --data before it"),
        (apply_biometrics, "--model runs/diem", "Example: apply_biometrics predict --model "),
    ],
)
def test_wrong_usage_is_answered_with_an_example(command, words, said, refusal):
    assert said in refusal(command, *words.split())


def test_help_shows_an_example_and_waits_for_no_large_library():
    script = """
import contextlib, sys
from crf.checkup.cli import check_device
from crf.cli import apply_scrf, train_scrf
from qlayers.biometrics.cli import apply_biometrics, train_biometrics

calls = [train_biometrics], [apply_biometrics], [train_scrf, "--config", "events"], [apply_scrf], [check_device]
for command, *words in calls:
    with contextlib.suppress(SystemExit):
        command([*words, "--help"])
sys.exit(" ".join({"jax", "flax", "numpy", "pandas", "scipy", "matplotlib", "sklearn"} & sys.modules.keys()) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"\nexample: {command.__name__} " in done.stdout for command in COMMANDS)


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()), "utf-8")
