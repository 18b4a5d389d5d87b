"""The one config of biometrics chooses among three tasks, whose runs are opened alike."""

import numpy as np
from jaxtyping import Float

from qlayers.biometrics.common.task import PeopleTask
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.task import IdentificationTask
from qlayers.biometrics.study.task import StudyTask
from qlayers.biometrics.verification.task import VerificationTask
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.files.errors import InputError
from qlayers.files.paths import PathLike
from qlayers.runs.run import Run
from qlayers.runs.task import Task

BiometricsRun = Run[BiometricsConfig, Identifier | Verifier]


class BiometricsTask(PeopleTask[Identifier | Verifier]):
    @classmethod
    def for_config(cls, config: BiometricsConfig) -> type[Task]:
        return VerificationTask if config.verifies else StudyTask if config.study.budget else IdentificationTask


train, check, load = BiometricsTask.train, BiometricsTask.check, BiometricsTask.load


def quantile_levels(run: PathLike | BiometricsRun) -> Float[np.ndarray, "K M"]:
    """The M levels at which a run's quantile layer pools each of its K filters. `qlayers.plots.plot_levels` draws them.

    Args:
        run: a run folder, or what `train` or `load` returned. A study gives those of its quantile network.
    """
    opened = BiometricsTask.opened(run)
    levels = opened.model.levels if isinstance(opened.model, Identifier) else opened.model.encoder.levels
    if levels is None or not len(levels) or opened.config.method == "verify":  # its levels are constants
        cure = "Give a run of a convolutional network or of ekyt, with --network.aggregation quantile."
        raise InputError(f"this model has no quantile layer. {cure}", opened.path)
    return levels
