"""The fitted models of a run, and their place in its folder."""

import dataclasses
from typing import Any, Self

from flax import nnx

from crf.relevance.config import FeaturesConfig, ModelConfig
from crf.relevance.labeller import Labeller, Standardisation
from crf.relevance.model import VisitCRF
from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True)
class _Member:
    name: str
    features: dict[str, Any]
    model: dict[str, Any]
    standardisation: Standardisation


@dataclasses.dataclass(frozen=True)
class _Stored:
    main: str
    systems: dict[str, list[str]]
    members: list[_Member]


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """A `Lineup` after fitting. Each member's settings are stored with it, so recipes are free to change."""

    labellers: dict[str, Labeller]
    systems: dict[str, list[str]]
    main: str

    def __post_init__(self) -> None:
        if self.main not in self.systems or not all(
            own and self.labellers.keys() >= set(own) for own in self.systems.values()
        ):
            raise ValueError("the main system and the members of every system must be there")

    def save(self, folder: RunFolder) -> None:
        save_model(folder.path / "model", nnx.List([each.model for each in self.labellers.values()]))
        members = [
            _Member(name, e.features.model_dump(), e.model.config.model_dump(), e.standardisation)
            for name, e in self.labellers.items()
        ]
        folder.write_json("model.json", dataclasses.asdict(_Stored(self.main, self.systems, members)))

    @classmethod
    def restore(cls, folder: RunFolder) -> Self:
        stored, labellers = folder.read_json("model.json", _Stored), {}
        for each in stored.members:
            model = VisitCRF(len(each.standardisation.mean), ModelConfig(**each.model), rngs=nnx.Rngs(0))
            labellers[each.name] = Labeller(model, FeaturesConfig(**each.features), each.standardisation)
        restore_model(folder.path / "model", nnx.List([each.model for each in labellers.values()]))
        return cls(labellers, stored.systems, stored.main)
