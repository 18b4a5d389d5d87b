"""The biometrics commands."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qlayers import biometrics
from qlayers.biometrics.config import DEFAULT_FAR, BiometricsConfig
from qlayers.files.errors import only_if
from qlayers.gaze.settings import GazeSettings
from qlayers.runs.command import applying, training_command
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser, add_progress_flag, add_reading_flags, given_fields

_ACTIONS = {
    "actions for an identification model, which knows the people that it was trained on": {
        "predict": "name the most likely people, with probabilities",
    },
    "actions for a verification model, from train_biometrics --config verify": {
        "enrol": "add a person to a gallery, the file of people to recognise",
        "verify": "accept or reject the claim to be an enrolled person",
        "identify": 'name the enrolled person, or answer "unknown"',
        "forget": "remove a person from a gallery",
        "calibrate": "adapt the model to your own eye tracker",
    },
    "actions for either": {"evaluate": "measure the error on recordings whose subjects are known"},
}


def train_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_biometrics",
        "Trains a model that recognises people by their eye movements, tests it on held-out recordings, and writes a "
        "report. By default it learns to name the people in the data (identification). With --config verify it learns "
        "to compare people who were not in training (verification). Use the model with apply_biometrics.",
        "--data diem --out runs/diem",
        {
            "a short demo, on simulated data": "--out runs/demo",
            "see what is read, without training": "--data gaze/ --reading.names '{subject}_{stimulus}.asc' --check",
            "a model for verification": "--config verify --data gazebase --out runs/verify",
        },
    )
    training_command(parser, arguments, biometrics, BiometricsConfig)


def apply_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "apply_biometrics",
        "Applies a model from train_biometrics to new recordings. Name an action first. Each has its own flags: see "
        "apply_biometrics predict --help.",
        "predict --model runs/diem --data a.txt",
    )
    parser.usage = "%(prog)s ACTION --model DIR [options]"
    actions = parser.add_subparsers(metavar="ACTION", required=True, prog=parser.prog, help=argparse.SUPPRESS)
    for title, purposes in _ACTIONS.items():
        parser.add_argument_group(title, "\n".join(f"  {name:11}{purpose}" for name, purpose in purposes.items()))

    @contextlib.contextmanager
    def action(name: str, act: Callable[[argparse.Namespace], None], description: str, example: str) -> Iterator[Any]:
        """Gives `add_argument`, so that the action's own flags stand before the common ones."""
        added = actions.add_parser(name, description=description, example=example)
        added.set_defaults(act=act)
        model_help = "the folder that train_biometrics wrote" + only_if(name == "forget", " (not needed)")
        added.add_argument("--model", metavar="DIR", required=name != "forget", help=model_help)
        yield added.add_argument
        if name != "forget":
            add_reading_flags(added, GazeSettings)
        add_progress_flag(added)

    recordings: dict = {"metavar": "PATH", "nargs": "+", "action": "extend", "required": True}
    of_anybody = "recordings, folders of them, or manifests (CSV files that list recordings)"
    of_one = "one person's recordings, which are taken together"
    rate: dict = {"metavar": "RATE", "type": float, "default": DEFAULT_FAR}
    gallery: dict = {"metavar": "FILE", "required": True, "help": "the file of enrolled people"}
    at = "--model runs/verify --gallery people.db"

    about = "Says which of the people seen in training most likely made each recording, with probabilities."
    with action("predict", _predict, about, "--model runs/diem --data a.txt b.txt") as add:
        add("--data", **recordings, help=of_anybody)
        add("--together", action="store_true", help="all recordings are of one person, so give one answer")
        add("--top", metavar="N", type=int, default=3, help="how many people to name (default: 3)")
        add("--out", metavar="FILE", help="the .csv or .tsv to write (default: print the answers)")
        add("--overwrite", action="store_true", help="replace --out even if this command did not write it")

    about = (
        "Adds a person's recordings to a gallery, the file of people whom verify and identify can recognise. It "
        "creates the file if there is none, and trains nothing."
    )
    with action("enrol", _enrol, about, f"{at} --subject Ada --data a.csv b.csv") as add:
        add("--gallery", **gallery)
        add("--data", **recordings, help=of_anybody)
        add("--subject", metavar="NAME", help="whose they all are (default: what the file names or the manifest say)")

    about = (
        "Decides whether recordings are of the enrolled person that they claim to be. It exits with 0 if it accepts "
        "them, with 1 if it rejects them, and with 2 if it cannot decide."
    )
    with action("verify", _verify, about, f"{at} --subject Ada --data c.csv") as add:
        add("--gallery", **gallery)
        add("--data", **recordings, help=of_one)
        add("--subject", metavar="NAME", required=True, help="who they claim to be")
        far_help = "the false acceptance rate: the share of impostors that may be accepted (default: %(default)s)"
        add("--far", **rate, help=far_help)

    about = 'Ranks the enrolled people by how well they match the recordings, and names the best or answers "unknown".'
    with action("identify", _identify, about, f"{at} --data c.csv") as add:
        add("--gallery", **gallery)
        add("--data", **recordings, help=of_one)
        add("--far", **rate, help="the allowed chance of naming somebody who is not enrolled (default: %(default)s)")
        add("--top", metavar="N", type=int, default=5, help="how many people to rank (default: 5)")

    about = "Removes a person from a gallery, and erases their data from its file."
    with action("forget", _forget, about, "--gallery people.db --subject Ada") as add:
        add("--gallery", **gallery)
        add("--subject", metavar="NAME", required=True, help="whom to remove")

    about = (
        "Adapts a verification model to your eye tracker, by setting its thresholds on people recorded with it. They "
        "should not be the people whom you will enrol. It trains nothing, and writes a new model."
    )
    with action("calibrate", _calibrate, about, "--model runs/verify --data ours/ --out runs/ours") as add:
        add("--data", **recordings, help="recordings of about 16 people or more, as files, folders or manifests")
        add("--out", metavar="DIR", required=True, help="the folder for the new model and its report")
        add("--overwrite", action="store_true", help="replace an earlier run in --out")

    about = "Measures a model's error on new recordings whose subjects are known."
    with action("evaluate", _evaluate, about, "--model runs/diem --data later/ --out later-test") as add:
        add("--data", metavar="PATH", required=True, help=BiometricsConfig.data_help)
        add("--splits", metavar="FILE", help="score only what this CSV assigns to test (default: all the data)")
        add("--out", metavar="DIR", help="a folder for the metrics, the predictions and a report")
        add("--overwrite", action="store_true", help="replace those files if they exist")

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
