"""The biometrics commands."""

from collections.abc import Sequence

from qlayers.biometrics import check, train
from qlayers.biometrics.config import BiometricsConfig
from qlayers.runs.command import Parser, training_command


def train_biometrics(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(
        "train_biometrics",
        "Trains a network to tell who is looking from raw gaze, and writes a report.",
        "--config paper-cpu --data diem --out runs/diem",
    )
    data_help = "a DIEM folder, one recording, or a CSV manifest with path and subject"
    training_command(parser, arguments, BiometricsConfig, data_help=data_help, train=train, check=check)
