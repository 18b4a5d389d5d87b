"""The methods of the study, each as the config of a run of its own."""

import dataclasses
import math

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identification.classical import CLASSICAL
from qlayers.runs.recipes import find_recipe, resolve_config

NAMES = {
    "quantile": "Quantile",
    "maximum": "Global maximum",
    "average": "Global average",
    "wang": "Wang et al.",
    "sedighi": "Sedighi and Fridrich",
    "gru": "GRU",
    "kinnunen": "Kinnunen et al.",
    "landwehr": "Landwehr et al.",
    "abdelwahab": "Abdelwahab et al.",
    "holland": "Holland and Komogortsev",
    "rigas": "Rigas et al.",
}
AGGREGATIONS = ("quantile", "maximum", "average", "wang", "sedighi")
NETWORKS = (*AGGREGATIONS, "gru")
REPEATED = ("quantile", "maximum", "average")
PAPER_SIZES = {"quantile": 16, "wang": 8, "sedighi": 8}
_PAPER_RATES = {"wang": 1e-5, "sedighi": 1e-5, "gru": 1e-3}


@dataclasses.dataclass(frozen=True)
class Cell:
    """`size` is M, and `repeat` is added to the study's seed."""

    method: str
    learning_rate: float = 0.0
    size: int = 0
    pooled: bool = False
    mean_gaze: bool = False
    repeat: int = 0

    @property
    def name(self) -> str:
        parts = {
            f"M{self.size}": self.size,
            f"lr{self.learning_rate:g}": self.learning_rate,
            "pooled": self.pooled,
            "mean-gaze": self.mean_gaze,
            f"repeat{self.repeat}": self.repeat,
        }
        return "-".join([self.method, *(part for part, applies in parts.items() if applies)])

    def config(self, study: BiometricsConfig) -> BiometricsConfig:
        fields = study.model_dump(exclude={"study"})
        fields["seed"] = (study.seed + self.repeat) % 2**31
        if self.method in CLASSICAL:
            return BiometricsConfig.model_validate(fields | {"method": self.method})
        fields["training"] = schedule(study) | {"learning_rate": self.learning_rate}
        if self.method == "gru":
            fields["network"] |= {"architecture": "gru"}
        else:
            architecture = "table1-pooled" if self.pooled else "table1"
            fields["network"] |= {"architecture": architecture, "aggregation": self.method}
        if self.size:
            fields["network"]["quantiles" if self.method == "quantile" else "bins"] = self.size
        if self.mean_gaze:
            fields["inputs"]["channels"] = "mean-gaze"
        return BiometricsConfig.model_validate(fields)


def schedule(study: BiometricsConfig) -> dict:
    """The training section that the budget gives every network."""
    if study.study.budget == "paper":
        return resolve_config(BiometricsConfig, find_recipe(BiometricsConfig, "paper"), {}).training.model_dump()
    training = study.training.model_dump()
    return training | {limit: math.ceil(training[limit] * study.study.budget) for limit in ("steps", "epochs")}


def learning_rates(method: str, study: BiometricsConfig) -> tuple[float, ...]:
    if study.study.budget == "paper":
        return (_PAPER_RATES.get(method, schedule(study)["learning_rate"]),)
    return study.study.learning_rates


def describe_budget(study: BiometricsConfig) -> str:
    training = schedule(study)
    length = " or ".join(f"{training[limit]:,} {limit}" for limit in ("steps", "epochs") if training[limit])
    batch = f"crops of {training['crop']} samples" if training["crop"] else "whole recordings"
    return f"Budget: {length} for each network, on {batch} in batches of {training['batch_size']}."
