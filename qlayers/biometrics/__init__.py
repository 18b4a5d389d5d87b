"""Telling who is looking, from raw gaze. `train` does what `train_biometrics` does, and so on."""

from qlayers.biometrics.applying import evaluate, load, predict
from qlayers.biometrics.training import check, train
from qlayers.files.errors import InputError

__all__ = ["InputError", "check", "evaluate", "load", "predict", "train"]
