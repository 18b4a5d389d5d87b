"""The CRF commands."""

from collections.abc import Sequence
from pathlib import Path

from crf.relevance import apply, check, train
from crf.relevance.config import RelevanceConfig
from qlayers.files.errors import counted
from qlayers.runs.command import Parser, exit_statuses, training_command
from qlayers.runs.job import describe_device


def train_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_scrf",
        "Trains a segmental CRF to tell from eye movements which titles were relevant, and writes a report.",
        "--config 9NL --data eye_movements.csv --splits folds.csv",
    )
    data_help = "the eye movement challenge's table"
    training_command(parser, arguments, RelevanceConfig, data_help=data_help, train=train, check=check)


def apply_scrf(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "apply_scrf",
        "Labels the viewed titles of new assignments with a trained model.",
        "--model runs/relevance --data new.csv --out titles.csv",
    )
    parser.add_argument("--model", metavar="DIR", required=True, help="a run folder of train_scrf")
    parser.add_argument("--data", metavar="PATH", required=True, help="a challenge table; it needs no labels")
    parser.add_argument("--out", metavar="FILE", required=True, help="the CSV to write, with a row per viewed title")
    parser.add_argument("--use", metavar="NAME", help="which model of a study to use (default: its main one)")
    parser.add_argument("--overwrite", action="store_true", help="replace --out even if it is not an earlier result")
    with exit_statuses(parser.prog):
        parsed = parser.parse_args(arguments)
        print(describe_device())
        titles = apply(parsed.model, parsed.data, out=parsed.out, use=parsed.use, overwrite=parsed.overwrite)
        assignments = counted(titles["assgNo"].nunique(), "assignment")
        caveat = ", with a model trained on simulated data" * ("model_trained_on" in titles)
        print(f"Labelled {counted(len(titles), 'title')} of {assignments}{caveat}: {Path(parsed.out).resolve()}")
