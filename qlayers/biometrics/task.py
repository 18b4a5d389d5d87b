"""The one config of biometrics chooses among three tasks."""

from qlayers.biometrics.common.task import PeopleTask
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.task import IdentificationTask
from qlayers.biometrics.study.task import StudyTask
from qlayers.biometrics.verification.task import VerificationTask
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.runs.run import Run
from qlayers.runs.task import Task

BiometricsRun = Run[BiometricsConfig, Identifier | Verifier]


class BiometricsTask(PeopleTask[Identifier | Verifier]):
    @classmethod
    def for_config(cls, config: BiometricsConfig) -> type[Task]:
        return VerificationTask if config.verifies else StudyTask if config.study.budget else IdentificationTask


train, check, load = BiometricsTask.train, BiometricsTask.check, BiometricsTask.load
