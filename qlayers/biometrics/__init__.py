"""Telling who is looking, from raw gaze. `train` does what `train_biometrics` does."""

from qlayers.biometrics.training import check, load, train
from qlayers.files.errors import InputError

__all__ = ["InputError", "check", "load", "train"]
