"""The CRF commands."""

import argparse
import inspect
import sys
from collections.abc import Sequence
from typing import Any

from crf.tasks import TASKS, all_recipes, package_of, task_of_run, task_to_train
from qlayers.files.errors import InputError, counted, only_if
from qlayers.files.paths import given_path
from qlayers.files.sections import flag_of
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.command import applying, training_command
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser, add_progress_flag, add_reading_flags, given_fields, hyphenated

_OPTIONS = ("out", "overwrite", "use", "per_sample", "config", "settings", "order")  # for a task's `apply`


def train_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_scrf",
        "Trains a segmental CRF and writes a report: on gaze events (--config events), on any table of features "
        "(--config signal), or on the relevance of titles in the eye movement challenge. Without --config it picks by "
        "the data. Each task has its own config fields: see --config events --help.",
        "--config events --data gazecom/",
    )
    with exit_statuses(parser.prog):
        task = task_to_train(hyphenated(arguments))
    training_command(parser, arguments, package_of(task), TASKS[task], recipes=all_recipes())


def apply_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "apply_scrf",
        "Applies a trained model: finds gaze events, segments a table, or labels the titles of new assignments.",
        "--model runs/events --data recording.arff --out events.tsv",
    )
    add = parser.add_argument
    add("--model", metavar="DIR", required=True, help="a run folder of train_scrf")
    data_help = "data of the kind that the model was trained on, without labels; of gaze, several files or folders too"
    add("--data", metavar="PATH", nargs="+", action="extend", required=True, help=data_help)
    add(
        "--out", metavar="FILE", required=True, help="the .csv or .tsv to write, with a row per event, segment or title"
    )
    add("--per-sample", action="store_true", help="write a row per sample, not per event or segment")
    add("--order", metavar="FILE", help="align a table's sequences to these orders of labels")
    add("--use", metavar="NAME", help="which model of a relevance study to use (default: its main one)")
    add("--overwrite", action="store_true", help="replace --out even if it is not an earlier result")
    add_progress_flag(parser)
    add_reading_flags(parser, GazeSettings)
    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        name = task_of_run(given_path(parsed.model, "--model"))
        with applying(package := package_of(name), parsed, sys.stderr):
            table = package.apply(parsed.model, **_options_for(name, parsed))
        row, column, group = TASKS[name].result_rows
        rows = counted(len(table), "sample" if parsed.per_sample else row)
        groups = f" of {counted(table[column].nunique(), group)}" if column else ""
        caveat = only_if("model_trained_on" in table, ", with a model trained on simulated data")
        print(f"Labelled {rows}{groups}{caveat}: {given_path(parsed.out, '--out').resolve()}")


def _options_for(name: str, parsed: argparse.Namespace) -> dict[str, Any]:
    """Refuses the flags that only other tasks have."""
    settings, taken = given_fields(parsed, GazeSettings), inspect.signature(package_of(name).apply).parameters
    flags = vars(parsed) | {"settings": settings or None}
    given = {option: flags[option] for option in _OPTIONS if flags[option] not in (None, False)}
    for option in (option for option in given if option not in taken):
        field = next(iter(settings)) if option == "settings" else option
        raise InputError(f"this is not for a model of the task {name}. Leave it out.", flag_of(field))
    if len(parsed.data) > 1 and not issubclass(TASKS[name], GazeSettings):
        raise InputError(f"a model of the task {name} takes one table. Join them, or give one at a time.", "--data")
    return given | {"data": parsed.data if len(parsed.data) > 1 else parsed.data[0]}
