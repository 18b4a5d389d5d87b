"""The parts of the manual that are written from the code, as Markdown, so that they cannot go stale."""

import contextlib
import importlib
import inspect
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pkgutil import resolve_name

from crf.checkup.cli import check_device
from crf.cli import apply_scrf, train_scrf
from crf.tasks import TASKS
from qlayers.biometrics.cli import apply_biometrics, train_biometrics
from qlayers.biometrics.config import BiometricsConfig
from qlayers.files.sections import Section, fields_of, flag_of, flatten
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.recipes import recipes_for

PACKAGES = (
    "qlayers",
    "crf",
    "qlayers.gaze",
    "qlayers.biometrics",
    "crf.events",
    "crf.signals",
    "crf.relevance",
    "qlayers.plots",
)
CONFIGS = {"biometrics": BiometricsConfig} | TASKS


def commands() -> Iterator[str]:
    for command in (train_biometrics, apply_biometrics, train_scrf, apply_scrf, check_device):
        text = _help(command)
        yield f"## {command.__name__}\n\n```text\n{text}\n```"
        for action in re.findall(r"^ {4}([a-z]+) {2,}", text, re.MULTILINE):
            yield f"### {action}\n\n```text\n{_help(command, action)}\n```"


def config() -> Iterator[str]:
    of_reading = {field for field, _ in fields_of(GazeSettings)}
    yield "## Fields that read gaze"
    yield "Every command that reads gaze takes these. In TOML, `--screen.width-mm` is `width_mm` under `[screen]`."
    yield _fields(GazeSettings)
    for task, config_type in CONFIGS.items():
        yield f"## The task `{task}`\n\n### Fields\n\nA default holds where the recipe is silent."
        yield _fields(config_type, of_reading)
        yield "### Recipes"
        for name, file in recipes_for(config_type).items():
            yield f"**{name}**\n\n```toml\n{file.read_text('utf-8')}```"


def api() -> Iterator[str]:
    for package in map(importlib.import_module, PACKAGES):
        yield f"## {package.__name__}\n\n{package.__doc__}"
        yield from (_documented(f"{package.__name__}.{name}") for name in package.__all__)


def _help(command: Callable[[Sequence[str]], None], *words: str) -> str:
    """Without the groups of config fields, which have tables."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        command([*words, "--help"])
    return printed.getvalue().partition("\nsettings:\n")[0].strip()


def _fields(section: type[Section], left_out: Iterable[str] = ()) -> str:
    defaults = flatten(section.model_construct().model_dump())
    rows = [
        f"| `{flag_of(field)}` | {_value(defaults[field])} | {_plain(description)} |"
        for field, description in fields_of(section)
        if field not in left_out
    ]
    return "\n".join(["| Flag | Default | Meaning |", "|---|---|---|", *rows])


def _value(default: object) -> str:
    return "" if default in (None, "", ()) else f"`{json.dumps(default)}`"


def _plain(text: str) -> str:
    """Help texts are not Markdown."""
    return re.sub(r"([*_|<\[\\])", r"\\\1", " ".join(text.split()))


def _documented(name: str) -> str:
    members = ":members:\n   :inherited-members:\n   :special-members: __call__"
    directive = f"autoclass:: {name}\n   {members}" if inspect.isclass(resolve_name(name)) else f"autofunction:: {name}"
    return f"```{{eval-rst}}\n.. {directive}\n```"
