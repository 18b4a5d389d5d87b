"""The biometrics commands."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qlayers import biometrics
from qlayers.biometrics.config import DEFAULT_FAR, BiometricsConfig
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.command import applying, training_command
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser, add_progress_flag, add_reading_flags, given_fields


def train_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_biometrics",
        "Trains a model to tell who is looking from raw gaze, and writes a report.",
        "--data diem --out runs/diem",
    )
    training_command(parser, arguments, biometrics, BiometricsConfig)


def apply_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "apply_biometrics", "Applies a trained model to new recordings.", "predict --model runs/diem --data a.txt"
    )
    parser.usage = "%(prog)s ACTION --model DIR [options]"
    actions = parser.add_subparsers(metavar="ACTION", required=True, prog=parser.prog)

    def action(name: str, purpose: str, example: str) -> Parser:
        added = actions.add_parser(name, help=purpose, description=purpose, example=f"--model runs/mine {example}")
        added.add_argument("--model", metavar="DIR", required=name != "forget", help="a run folder of train_biometrics")
        add_progress_flag(added)
        if name != "forget":
            add_reading_flags(added, GazeSettings)
        return added

    def gallery_action(name: str, purpose: str, example: str, act: Callable[[argparse.Namespace], None]) -> Any:
        added = action(name, purpose, f"--gallery people.db {example}")
        added.set_defaults(act=act)
        added.add_argument("--gallery", metavar="FILE", required=True, help="the file of enrolled people")
        return added.add_argument

    recordings: dict = {"metavar": "PATH", "nargs": "+", "action": "extend", "required": True}
    rate: dict = {"metavar": "RATE", "type": float, "default": DEFAULT_FAR}

    naming = action("predict", "name the most likely people, with probabilities", "--data a.txt b.txt --together")
    naming.set_defaults(act=_predict)
    add = naming.add_argument
    add("--data", **recordings, help="recordings, folders or manifests")
    add("--together", action="store_true", help="all recordings are of one person, so give one answer")
    add("--top", metavar="N", type=int, default=3, help="how many people to name (default: 3)")
    add("--out", metavar="FILE", help="the .csv or .tsv to write (default: print the answers)")
    add("--overwrite", action="store_true", help="replace --out even if it is not an earlier result")

    testing = action("evaluate", "measure the error on labelled recordings", "--data later/ --out later-test")
    testing.set_defaults(act=_evaluate)
    add = testing.add_argument
    add("--data", metavar="PATH", required=True, help=BiometricsConfig.data_help)
    add("--splits", metavar="FILE", help="a split file, whose test part alone is scored")
    add("--out", metavar="DIR", help="a folder for the metrics, the predictions and a report")
    add("--overwrite", action="store_true", help="replace those files if they exist")

    fitting = action("calibrate", "fit a verification model to your own tracker", "--data ours/ --out runs/ours")
    fitting.set_defaults(act=_calibrate)
    add = fitting.add_argument
    add("--data", **recordings, help="recordings of about 16 people or more, as files, folders or manifests")
    add("--out", metavar="DIR", required=True, help="the new run folder")
    add("--overwrite", action="store_true", help="replace the run in that folder")

    add = gallery_action("enrol", "add recordings of a person to a gallery", "--subject Ada --data a.csv b.csv", _enrol)
    add("--data", **recordings, help="recordings, folders or manifests")
    add("--subject", metavar="NAME", help="whose they all are (default: what the file names or the manifest say)")

    add = gallery_action(
        "verify", "accept or reject a claim; exits 1 on a rejection", "--subject Ada --data c.csv", _verify
    )
    add("--data", **recordings, help="one person's recordings, which count together")
    add("--subject", metavar="NAME", required=True, help="who they claim to be")
    add("--far", **rate, help="the share of impostors that may be accepted (default: %(default)s)")

    add = gallery_action(
        "identify", "rank the gallery, and name the person or answer unknown", "--data c.csv", _identify
    )
    add("--data", **recordings, help="one person's recordings, which count together")
    add("--far", **rate, help="the share of strangers that may be taken for anybody (default: %(default)s)")
    add("--top", metavar="N", type=int, default=5, help="how many people to rank (default: 5)")

    add = gallery_action("forget", "remove a person from a gallery, without a trace", "--subject Ada", _forget)
    add("--subject", metavar="NAME", required=True, help="whom to remove")

    with exit_statuses(parser.prog, decides=True):
        parsed = parser.parse_args(arguments)
        with applying(biometrics, parsed, sys.stderr if parsed.act is _predict else sys.stdout):
            parsed.act(parsed)


def _reading(parsed: argparse.Namespace) -> dict[str, Any]:
    return {"config": parsed.config, "settings": given_fields(parsed, GazeSettings)}


def _gallery(parsed: argparse.Namespace) -> "biometrics.Gallery":
    return biometrics.Gallery(parsed.gallery, parsed.model, **_reading(parsed))


def _predict(parsed: argparse.Namespace) -> None:
    options = {name: getattr(parsed, name) for name in ("together", "top", "out", "overwrite")}
    run = biometrics.load(parsed.model)
    print(run.heading)
    table = biometrics.predict(run, parsed.data, **options, **_reading(parsed))
    if parsed.out is not None:
        print(f"Predictions: {Path(parsed.out).expanduser().resolve()}")
        return
    for _, answer in table.groupby((table["rank"] == 1).cumsum()):
        first = answer.iloc[0]
        span = "" if parsed.together else f" ({round(first['start'], 1):g} to {round(first['end'], 1):g} s)"
        people = (f"{row.predicted_subject} {row.probability:.3f}" for row in answer.itertuples())
        print(f"{first['path']}{span}: {', '.join(people)}")


def _evaluate(parsed: argparse.Namespace) -> None:
    biometrics.evaluate(
        parsed.model, parsed.data, splits=parsed.splits, out=parsed.out, overwrite=parsed.overwrite, **_reading(parsed)
    )
    if parsed.out is not None:
        print(f"Report: {Path(parsed.out, 'report.html').expanduser().resolve()}")


def _calibrate(parsed: argparse.Namespace) -> None:
    run = biometrics.calibrate(
        parsed.model, parsed.data, out=parsed.out, overwrite=parsed.overwrite, **_reading(parsed)
    )
    print(f"Report: {run.report.resolve()}")


def _enrol(parsed: argparse.Namespace) -> None:
    for subject, seconds in _gallery(parsed).enrol(parsed.data, subject=parsed.subject).items():
        print(f"{subject} is enrolled, with {seconds:.0f} s of gaze in all.")


def _verify(parsed: argparse.Namespace) -> None:
    result = _gallery(parsed).verify(parsed.data, subject=parsed.subject, far=parsed.far)
    print(f"Score: {result.score:.3f}")
    print(f"Threshold: {result.threshold:.3f}, for --far {parsed.far:g} and {result.seconds:.0f} s of gaze")
    print(f"Decision: {'accepted' if result.accepted else 'rejected'}")
    if not result.accepted:
        sys.exit(1)


def _identify(parsed: argparse.Namespace) -> None:
    result = _gallery(parsed).identify(parsed.data, far=parsed.far, top=parsed.top)
    for rank, (subject, score) in enumerate(result.ranking, 1):
        print(f"{rank}. {subject} {score:.3f}")
    if result.threshold is not None:
        print(f"Threshold: {result.threshold:.3f}, for --far {parsed.far:g} and {result.seconds:.0f} s of gaze")
        print("Decision: " + ("unknown" if result.subject is None else f"identified as {result.subject}"))


def _forget(parsed: argparse.Namespace) -> None:
    biometrics.Gallery(parsed.gallery, parsed.model).forget(parsed.subject)
    print(f"Forgot {parsed.subject}.")
