"""The manual's examples, but for doctests and what the guides run, and its names for things in the code."""

import importlib
import itertools
import re
import shlex
import string
import tomllib
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

import jax
import pytest

from crf.cli import train_scrf
from docs import generated
from docs.guides import COMMANDS, END
from qlayers.biometrics.cli import train_biometrics
from qlayers.files.sections import fields_of, flag_of

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ROOT = Path(__file__).parents[1]
FILES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = {file.name: file.read_text("utf-8") for file in FILES}


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    """An example with `--hosts` must not reach for the address that it names."""
    monkeypatch.setattr(jax.distributed, "initialize", mock.create_autospec(jax.distributed.initialize))
    preemption = jax.config.jax_enable_preemption_service
    yield
    jax.config.update("jax_enable_preemption_service", preemption)


def blocks(*languages):
    """Each fenced block that is not run elsewhere, named by its page and line."""
    return [
        pytest.param(block[2], id=f"{name}:{page.count(chr(10), 0, block.start()) + 1}")
        for name, page in PAGES.items()
        for block in re.finditer(r"^```(\w*)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
        if block[1] in languages and not block[2].startswith(">>>") and not END.search(page, block.end())
    ]


def lines_of(block):
    """The words of each line, with the block's own variables filled in."""
    variables = {}
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(string.Template(line).safe_substitute(variables), comments=True)
        if len(words) == 1 and "=" in words[0]:
            variables.update([words[0].split("=", 1)])
        elif "--command" in words:  # it runs on other machines
            yield from lines_of(words[words.index("--command") + 1])
        elif words:
            yield from (list(part) for joins, part in itertools.groupby(words, "&&".__eq__) if not joins)


def stops_only_for_its_input(refusal, command, words):
    """The files are not there, and a command gets to them only once it has accepted its flags and config."""
    words = words if {"--data", "--model", "--gallery"} & set(words) else [*words, "--data", "absent"]
    inputs = [words[place + 1] for place, word in enumerate(words) if word in ("--data", "--model", "--gallery")]
    inputs += [words[words.index("--out") + 1]] if "--resume" in words else []
    message = refusal(command, *words)
    print(message)  # for pytest to show on a failure
    return any(message.startswith(f"{command.__name__}: {Path(each)}: ") for each in inputs)


@pytest.mark.parametrize("block", blocks("sh"))
def test_shell_lines_are_accepted(block, refusal):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    for words in lines_of(block):
        names = [Path(word).name for word in words]
        if found := [place for place, name in enumerate(names) if name in COMMANDS]:
            assert stops_only_for_its_input(refusal, COMMANDS[names[found[0]]], words[found[0] + 1 :]), words
        elif names[0] == "mkdir":
            Path(words[-1]).mkdir(parents=True)
        elif names[0] == "make":
            makefile = (ROOT / "Makefile").read_text("utf-8")
            assert all(f"\n{target}:" in makefile for target in words[1:] if "=" not in target), words
        elif names[0] == "pip":
            assert set(re.findall(r"\[(\w+)\]", " ".join(words))) <= set(extras), words
        elif scripts := [ROOT / word for word in words if word.endswith(".py")]:
            source = scripts[0].read_text("utf-8")
            assert all(f'"{word}"' in source for word in words if word.startswith("--")), words
        else:
            assert all((ROOT / word).exists() for word in words if word.startswith(("tests", "notebooks"))), words


@pytest.mark.parametrize("block", blocks("toml"))
def test_toml_blocks_are_configs(block, refusal):
    Path("mine.toml").write_text(block, "utf-8")
    words = ["--config", "mine.toml"]
    assert any(stops_only_for_its_input(refusal, command, words) for command in (train_biometrics, train_scrf))


def test_a_wrong_example_would_be_caught(refusal):
    for words in (["--config", "verfy"], ["--training.stepz", "1"], ["--network.aggregation", "median"]):
        assert not stops_only_for_its_input(refusal, train_biometrics, words)


@pytest.mark.parametrize("block", blocks("python"))
def test_python_calls_fit_their_signatures(block, monkeypatch):
    """These blocks need real recordings and minutes of training, so their calls are checked and not made."""
    stand_ins = []
    for package in map(importlib.import_module, ("qlayers.biometrics", "crf.events", "crf.signals", "crf.relevance")):
        for name in package.__all__:
            stand_ins.append(mock.create_autospec(getattr(package, name)))
            monkeypatch.setattr(package, name, stand_ins[-1])
    exec(block, {})
    assert any(each.called for each in stand_ins)


def test_the_tables_of_the_signals_page_are_read(capsys):
    table, orders, *_ = re.findall(r"^```\n(sequence,.*?)^```", PAGES["signals.md"], re.MULTILINE | re.DOTALL)
    Path("table.csv").write_text(table)
    Path("orders.csv").write_text(orders)
    train_scrf(["--config", "signal", "--data", "table.csv", "--labels.order", "orders.csv", "--check"])
    assert "Features: ax, ay, az" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_named_objects_files_and_fields_exist(page):
    spans = re.findall(r"`([^`\n]+)`", PAGES[page])
    for name in (span for span in spans if re.fullmatch(r"(qlayers|crf)(\.\w+)+", span)):
        resolve_name(name)
    files = [span for span in spans if re.fullmatch(r"(qlayers|crf|docs|benchmarks|tests|configs)/[\w/.]*", span)]
    assert [file for file in files if not (ROOT / file).exists()] == []
    flags = {flag_of(field) for config in generated.CONFIGS.values() for field, _ in fields_of(config)}
    assert set(re.findall(r"--[a-z]+\.[a-z][a-z-]*", PAGES[page])) <= flags


def test_the_map_has_every_equation_table_and_figure():
    papers = PAGES["papers.md"].split("\n## ")[1:]
    counts = [{"Equation": 11, "Table": 1, "Figure": 6}, {"Equation": 7, "Table": 1, "Figure": 1}]
    for text, own in zip(papers, counts, strict=True):
        cells = " ".join(re.findall(r"^\| ([^|]+)", text.split("###")[0], re.MULTILINE))
        for kind, count in own.items():
            found = set()
            for first, joint, last in re.findall(rf"{kind}s? (\d+)(?: (to|and) (\d+))?", cells):
                found |= set(range(int(first), int(last) + 1)) if joint == "to" else {int(first), int(last or first)}
            assert found == set(range(1, count + 1))


def test_the_references_miss_nothing():
    commands, config, api = ("\n".join(part()) for part in (generated.commands, generated.config, generated.api))
    assert all(f"## {name}\n" in commands for name in (*COMMANDS, "predict", "enrol", "forget"))
    assert all(flag in commands for flag in ("--splits", "--together", "--far", "--per-sample"))
    assert all(f"`{flag_of(field)}`" in config for each in generated.CONFIGS.values() for field, _ in fields_of(each))
    assert all(f"**{file.stem}**" in config for file in (ROOT / "configs").glob("*.toml"))
    for package in map(importlib.import_module, generated.PACKAGES):
        assert all(f"{package.__name__}.{name}" in api and getattr(package, name).__doc__ for name in package.__all__)
