"""The CRF commands."""

import argparse
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from crf.tasks import TASKS, all_recipes, package_of, task_of_run, task_to_train
from qlayers.files.errors import InputError, counted, only_if
from qlayers.files.paths import given_path
from qlayers.files.sections import flag_of
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.command import applying, training_command
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser, add_progress_flag, add_reading_flags, given_fields, hyphenated

# For a task's `apply` or `score`.
_OPTIONS = (
    *("out", "overwrite", "use", "per_sample", "config", "settings", "order"),
    *("leave_out", "shortest", "report", "areas", "areas_out", "intervals", "coder"),
)


def train_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_scrf",
        "Trains a segmental CRF and writes a report: on gaze events (--config events), on any tables of features "
        "(--config signal), or on the relevance of titles in the eye movement challenge. Without --config it picks by "
        "the data. Each task has its own config fields: see --config events --help.",
        "--config events --data gazecom/",
    )
    with exit_statuses(parser.prog):
        task = task_to_train(hyphenated(arguments))
    training_command(parser, arguments, package_of(task), TASKS[task], recipes=all_recipes())


def apply_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = _apply_parser()
    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        name = "events" if parsed.model is None else task_of_run(given_path(parsed.model, "--model"))
        _refuse_clashes(parsed, name)
        with applying(package := package_of(name), parsed, sys.stderr):
            function = package.score if parsed.score else package.apply
            table = function(run=parsed.model, **_options_for(function, name, parsed))
        if parsed.score:
            print(table.to_string(index=False, na_rep=""), f"Scores: {_whole(parsed.out)}", sep="\n")
            return
        print(_summary(table, name, parsed))
        for what, file in (("Report", parsed.report), ("Measures by trial and area", parsed.areas_out)):
            if file is not None:
                print(f"{what}: {_whole(file)}")


def _apply_parser() -> Parser:
    parser = Parser(
        "apply_scrf",
        "Finds gaze events, with no training. With --model it applies a model of your own: to find gaze events, "
        "segment a table, or label the titles of new assignments.",
        "--data trial.asc --out events.tsv",
    )
    add = parser.add_argument
    add("--model", metavar="DIR", help="a run folder of train_scrf (default: the ready detector of gaze events)")
    data_help = "recordings, folders or manifests; or tables of the kind that the model was trained on"
    add("--data", metavar="PATH", nargs="+", action="extend", required=True, help=data_help)
    add(
        "--out", metavar="FILE", required=True, help="the .csv or .tsv to write, with a row per event, segment or title"
    )
    add("--per-sample", action="store_true", help="write a row per sample, not per event or segment")
    add("--order", metavar="FILE", help="align a table's sequences to these orders of labels")
    add("--use", metavar="NAME", help="which model of a relevance study to use (default: its main one)")
    add("--overwrite", action="store_true", help="replace --out even if it is not an earlier result")
    add_progress_flag(parser)
    add = parser.add_argument_group("gaze events").add_argument
    listed: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--leave-out", metavar="LABEL", **listed, help="labels that cannot occur, such as pursuit on still images")
    add("--shortest", metavar="LABEL=TIME", **listed, help="least durations, such as fixation=60ms or saccade=0.01")
    add("--report", metavar="FILE", help="write this .html, with each recording's quality, traces and scanpath")
    add("--areas", metavar="FILE", help="a table of rectangles: stimulus, area, left, top, right, bottom")
    add("--areas-out", metavar="FILE", help="the .csv or .tsv to write, with measures by trial and area")
    add("--score", action="store_true", help="write to --out how well the model agrees with your own labels")
    add("--labels.intervals", dest="intervals", metavar="FILE", help="those labels: onset, duration, trial_type, path")
    add("--labels.coder", dest="coder", metavar="NAME", help="or else whose labels in the recordings count")
    add_reading_flags(parser, GazeSettings)
    return parser


def _refuse_clashes(parsed: argparse.Namespace, name: str) -> None:
    if parsed.score and name != "events":
        raise InputError(f"this is not for a model of the task {name}. Leave it out.", "--score")
    if (parsed.intervals or parsed.coder) and not parsed.score:
        cure = "Add --score, or leave them out." if name == "events" else "Only gaze has --score, so leave them out."
        raise InputError(f"labels are for scoring. {cure}")


def _options_for(function: Callable, name: str, parsed: argparse.Namespace) -> dict[str, Any]:
    """Refuses the flags that only other tasks have."""
    settings, taken = given_fields(parsed, GazeSettings), inspect.signature(function).parameters
    lists = {option: ",".join(getattr(parsed, option) or ()) or None for option in ("leave_out", "shortest")}
    flags = vars(parsed) | lists | {"settings": settings or None}
    given = {option: flags[option] for option in _OPTIONS if flags[option] not in (None, False)}
    for option in (option for option in given if option not in taken):
        field = next(iter(settings)) if option == "settings" else option
        meant = "--score" if parsed.score else f"a model of the task {name}"
        raise InputError(f"this is not for {meant}. Leave it out.", flag_of(field))
    if len(parsed.data) > 1 and name != "signal" and not issubclass(TASKS[name], GazeSettings):
        raise InputError(f"a model of the task {name} takes one table. Join them, or give one at a time.", "--data")
    return given | {"data": parsed.data if len(parsed.data) > 1 else parsed.data[0]}


def _summary(table: Any, name: str, parsed: argparse.Namespace) -> str:
    row, column, group = TASKS[name].result_rows
    rows = counted(len(table), "sample" if parsed.per_sample else row)
    groups = f" of {counted(table[column].nunique(), group)}" if column and len(table) else ""
    caveat = only_if("model_trained_on" in table, ", with a model trained on simulated data")
    return f"Labelled {rows}{groups}{caveat}: {_whole(parsed.out)}"


def _whole(path: str) -> Path:
    return given_path(path, "--out").resolve()
