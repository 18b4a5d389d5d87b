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
        "Trains a model that cuts sequences into labelled segments, tests it on held-out data, and writes a report. "
        "The model is a segmental conditional random field (CRF). It learns gaze events from your labels (--config "
        "events), the segments of any other signal (--config signal), or which titles are relevant to a reader in the "
        "eye movement challenge (--config relevance). Without --config, the data decides. Each task has its own "
        "settings: see --config signal --help. To find gaze events without training, use apply_scrf.",
        "--config events --data gazecom/ --out runs/events",
        {
            "tune the built-in gaze event detector on a few minutes of your own labels": (
                "--config events-tuned --data gaze/ --labels.intervals mine.csv --out runs/mine"
            ),
            "see what is read from a table of another signal, without training": (
                "--config signal --data table.csv --check"
            ),
        },
    )
    with exit_statuses(parser.prog):
        words = hyphenated(arguments)
        task = "events" if words in (["-h"], ["--help"]) else task_to_train(words)
    usual_first = sorted(all_recipes(), key=lambda name: (name.partition("-")[0] not in TASKS, name))
    training_command(parser, arguments, package_of(task), TASKS[task], recipes=usual_first)


def apply_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = _apply_parser()
    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        name = "events" if parsed.model is None else task_of_run(given_path(parsed.model, "--model"))
        _refuse_clashes(parsed, name)
        with applying(package := package_of(name), parsed, sys.stderr):
            if parsed.check:
                print(_checked(parsed))
                return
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
        "Finds fixations, saccades, smooth pursuit, post-saccadic oscillations (pso) and blinks in eye-tracking "
        "recordings, and writes a table of them. It needs no training: a trained detector comes with it. With --model "
        "it applies your own model from train_scrf instead, to gaze, to another signal, or to the eye movement "
        "challenge's table.",
        "--data trial.asc --out events.tsv",
        {
            "a folder of trials on still images, with a report to check them by eye": (
                "--data gaze/ --out events.tsv --leave-out pursuit --report report.html"
            ),
            "fixations by area of interest": "--data gaze/ --out events.tsv --areas areas.csv --areas-out by-area.csv",
            "your own model": "--model runs/mine --data new.csv --out segments.csv",
        },
    )
    add = parser.add_argument
    listed: dict[str, Any] = {"nargs": "+", "action": "extend"}
    data_help = "recordings, folders of them, or manifests (CSV files that list them); for another signal, its tables"
    add("--data", metavar="PATH", **listed, required=True, help=data_help)
    add("--out", metavar="FILE", help="the .csv or .tsv to write, with a row per event or segment")
    add("--model", metavar="DIR", help="the folder that train_scrf wrote (default: the built-in gaze event detector)")
    add("--per-sample", action="store_true", help="write a row per sample, not per event or segment")
    add("--overwrite", action="store_true", help="replace --out even if this command did not write it")
    add_progress_flag(parser)

    add = parser.add_argument_group("gaze events").add_argument
    add("--check", action="store_true", help="only show how the recordings and areas are read; --out is not needed")
    add("--leave-out", metavar="LABEL", **listed, help="events that cannot occur, such as pursuit on still images")
    add("--shortest", metavar="LABEL=TIME", **listed, help="minimum durations, such as fixation=60ms saccade=10ms")
    add("--report", metavar="FILE", help="write this .html, with each recording's data quality, traces and scanpath")
    add("--areas", metavar="FILE", help="a table of areas of interest: stimulus, area, left, top, right, bottom")
    add("--areas-out", metavar="FILE", help="the .csv or .tsv to write, with fixation measures by trial and area")

    add = parser.add_argument_group("comparing gaze events with your own labels").add_argument
    add("--score", action="store_true", help="write the agreement (F1 and kappa) to --out, in place of the events")
    intervals_help = "a table of your labels, with a row per event: onset, duration, trial_type, path"
    add("--labels.intervals", dest="intervals", metavar="FILE", help=intervals_help)
    add("--labels.coder", dest="coder", metavar="NAME", help="for labels inside the recordings: whose, such as tracker")

    add = parser.add_argument_group("other models").add_argument
    add("--order", metavar="FILE", help="for a signal: each sequence's known order of labels, to find their boundaries")
    add(
        "--use", metavar="NAME", help="for a relevance run with several models: which, such as 9NLT (default: the main)"
    )
    add_reading_flags(parser, GazeSettings)
    return parser


def _refuse_clashes(parsed: argparse.Namespace, name: str) -> None:
    if (parsed.score or parsed.check) and name != "events":
        flag = "--score" if parsed.score else "--check"
        raise InputError(f"this is only for gaze events, and the model's task is {name}. Leave it out.", flag)
    if parsed.out is None and not parsed.check:
        raise InputError("give the file to write, such as --out events.tsv.", "--out")
    if (parsed.intervals or parsed.coder) and not parsed.score:
        cure = "Add --score, or leave them out." if name == "events" else "Only gaze has --score, so leave them out."
        raise InputError(f"--labels.intervals and --labels.coder are for scoring. {cure}")


def _checked(parsed: argparse.Namespace) -> str:
    from crf.events.applying import as_read  # for which --help should not wait

    return as_read(parsed.model, parsed.data, parsed.config, given_fields(parsed, GazeSettings), parsed.areas)


def _options_for(function: Callable, name: str, parsed: argparse.Namespace) -> dict[str, Any]:
    """Refuses the flags that only other tasks have."""
    settings, taken = given_fields(parsed, GazeSettings), inspect.signature(function).parameters
    lists = {option: ",".join(getattr(parsed, option) or ()) or None for option in ("leave_out", "shortest")}
    flags = vars(parsed) | lists | {"settings": settings or None}
    given = {option: flags[option] for option in _OPTIONS if flags[option] not in (None, False)}
    for option in (option for option in given if option not in taken):
        field = next(iter(settings)) if option == "settings" else option
        meant = "--score" if parsed.score else "gaze events" if name == "events" else f"a {name} model"
        raise InputError(f"this is not for {meant}. Leave it out.", flag_of(field))
    if len(parsed.data) > 1 and name != "signal" and not issubclass(TASKS[name], GazeSettings):
        raise InputError(f"a {name} model takes one table. Join them, or give one at a time.", "--data")
    return given | {"data": parsed.data if len(parsed.data) > 1 else parsed.data[0]}


def _summary(table: Any, name: str, parsed: argparse.Namespace) -> str:
    row, column, group = TASKS[name].result_rows
    rows = counted(len(table), "sample" if parsed.per_sample else row)
    groups = f" of {counted(table[column].nunique(), group)}" if column and len(table) else ""
    caveat = only_if("model_trained_on" in table, ", with a model trained on simulated data")
    return f"Labelled {rows}{groups}{caveat}: {_whole(parsed.out)}"


def _whole(path: str) -> Path:
    return given_path(path, "--out").resolve()
