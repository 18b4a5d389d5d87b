"""The biometrics commands."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from qlayers.biometrics import check, evaluate, predict, train
from qlayers.biometrics.config import BiometricsConfig
from qlayers.runs.command import Parser, exit_statuses, training_command
from qlayers.runs.job import describe_device

_DATA = "a DIEM or GazeCom folder, one recording, or a CSV manifest with path and subject"


def train_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_biometrics",
        "Trains a model to tell who is looking from raw gaze, and writes a report.",
        "--data diem --out runs/diem",
    )
    training_command(parser, arguments, BiometricsConfig, data_help=_DATA, train=train, check=check)


def apply_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "apply_biometrics", "Applies a trained model to new recordings.", "predict --model runs/diem --data a.txt"
    )
    parser.usage = "%(prog)s ACTION --model DIR --data PATH [options]"
    actions = parser.add_subparsers(metavar="ACTION", required=True, prog=parser.prog)

    def action(name: str, purpose: str, example: str) -> Parser:
        added = actions.add_parser(name, help=purpose, description=purpose, example=f"--model runs/diem {example}")
        added.add_argument("--model", metavar="DIR", required=True, help="a run folder of train_biometrics")
        return added

    naming = action("predict", "name the most likely people, with probabilities", "--data a.txt b.txt --together")
    naming.set_defaults(act=_predict)
    add = naming.add_argument
    add("--data", metavar="PATH", nargs="+", action="extend", required=True, help="recordings, folders or manifests")
    add("--together", action="store_true", help="all recordings are of one person, so give one answer")
    add("--top", metavar="N", type=int, default=3, help="how many people to name (default: 3)")
    add("--out", metavar="FILE", help="a CSV to write (default: print the answers)")
    add("--overwrite", action="store_true", help="replace --out even if it is not an earlier result")

    testing = action("evaluate", "measure the error on labelled recordings", "--data later/ --out later-test")
    testing.set_defaults(act=_evaluate)
    add = testing.add_argument
    add("--data", metavar="PATH", required=True, help=_DATA)
    add("--splits", metavar="FILE", help="a split file, whose test part alone is scored")
    add("--out", metavar="DIR", help="a folder for the metrics, the predictions and a report")
    add("--overwrite", action="store_true", help="replace those files if they exist")

    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        print(describe_device())
        parsed.act(parsed)


def _predict(parsed: argparse.Namespace) -> None:
    options = {name: getattr(parsed, name) for name in ("together", "top", "out", "overwrite")}
    table = predict(parsed.model, parsed.data, **options)
    if parsed.out is not None:
        print(f"Predictions: {Path(parsed.out).resolve()}")
        return
    for _, answer in table.groupby((table["rank"] == 1).cumsum()):
        first = answer.iloc[0]
        span = "" if pd.isna(first["start"]) else f" ({first['start']:.0f} to {first['end']:.0f} s)"
        people = (f"{row.predicted_subject} {row.probability:.3f}" for row in answer.itertuples())
        print(f"{first['path']}{span}: {', '.join(people)}")


def _evaluate(parsed: argparse.Namespace) -> None:
    evaluate(parsed.model, parsed.data, splits=parsed.splits, out=parsed.out, overwrite=parsed.overwrite)
    if parsed.out is not None:
        print(f"Report: {Path(parsed.out, 'report.html').resolve()}")
