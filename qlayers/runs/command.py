"""What the commands have in common. JAX and pandas are imported only after the flags, so that `--help` is quick."""

import argparse
import contextlib
import gc
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import TextIO

from qlayers.files.progress import progress_hidden
from qlayers.runs.config import RunConfig
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser, add_fields, add_progress_flag, given_fields
from qlayers.runs.recipes import recipes_for, task_of
from qlayers.runs.stopping import signals_held


def training_command(
    parser: Parser,
    arguments: Sequence[str] | None,
    task: ModuleType,
    config_type: type[RunConfig],
    recipes: Iterable[str] = (),
) -> None:
    add, names = parser.add_argument, recipes or recipes_for(config_type)
    add("--data", metavar="PATH", help=f"{config_type.data_help} (default: simulated data)")
    add(
        "--splits",
        metavar="FILE",
        help="a CSV that assigns the data to train, validation and test, or to folds (default: a random split)",
    )
    add(
        "--config",
        metavar="NAME|FILE",
        help=f"your own TOML file of settings, or a named set of them, called a recipe: {', '.join(names)}",
    )
    add(
        "--out",
        metavar="DIR",
        help="the run folder, which gets the model and report.html (default: a new one in runs/)",
    )
    add("--resume", action="store_true", help="continue the stopped run in --out from its latest checkpoint")
    add("--overwrite", action="store_true", help="replace an earlier run in --out")
    add(
        "--check",
        action="store_true",
        help="describe the data and stop before training; with --out, also plot the gaze",
    )
    add("--hosts", metavar="auto|ADDRESS:PORT,COUNT,INDEX", help="train on several machines, each running this command")
    add_progress_flag(parser)
    preface = f"These config fields override the recipe, and are those of the task {task_of(config_type)}."
    add_fields(parser, config_type, f"{preface} In TOML, --training.steps 500 is steps = 500 under [training].")

    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        settings = given_fields(parsed, config_type)
        inputs = {"config": parsed.config, "data": parsed.data, "splits": parsed.splits, "settings": settings}
        if parsed.check and parsed.resume:
            parser.error("--check describes the data of a new run, so leave out --resume")
        _import_whole(task)
        if parsed.check:
            with _surroundings(parsed, sys.stdout):
                print(task.check(**inputs, out=parsed.out))
            return
        from qlayers.runs import hosts

        if parsed.hosts is not None:
            hosts.join(parsed.hosts)
        stream = sys.stdout if hosts.is_first() else io.StringIO()
        with _surroundings(parsed, stream):
            run = task.train(**inputs, out=parsed.out, resume=parsed.resume, overwrite=parsed.overwrite)
        print(f"Report: {run.report.resolve()}", file=stream)


@contextlib.contextmanager
def applying(task: ModuleType, parsed: argparse.Namespace, messages: TextIO) -> Iterator[None]:
    """What surrounds the use of a trained model."""
    _import_whole(task)
    from qlayers.runs.devices import describe_device

    print(describe_device())
    with _surroundings(parsed, messages):
        yield


@contextlib.contextmanager
def _surroundings(parsed: argparse.Namespace, messages: TextIO) -> Iterator[None]:
    from qlayers.runs import compilation_cache, printing

    with printing.messages_to(messages), progress_hidden(parsed.no_progress):
        if not getattr(parsed, "check", False):
            compilation_cache.switch_on()
        yield


def _import_whole(task: ModuleType) -> None:
    """Ctrl-C waits, since a compiled library that is interrupted while it loads fails in ways of its own."""
    with signals_held(), contextlib.nullcontext() if "jax" in sys.modules else _kept_for_good():
        for name in task.__all__:
            getattr(task, name)


@contextlib.contextmanager
def _kept_for_good() -> Iterator[None]:
    """Imports leave next to no garbage, and looking through them for it takes a second of a command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
