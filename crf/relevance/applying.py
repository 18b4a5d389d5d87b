"""The models in a run folder: storing them, opening them, and labelling new assignments."""

import dataclasses
from pathlib import Path
from typing import Self

import pandas as pd
from flax import nnx

from crf.relevance.challenge import read_challenge
from crf.relevance.config import FeaturesConfig, ModelConfig, RelevanceConfig
from crf.relevance.labeller import TITLE_COLUMNS, Labeller, Standardisation, vote
from crf.relevance.lineup import refuse_too_many_titles
from crf.relevance.model import VisitCRF
from crf.relevance.visits import cut_visits
from qlayers.files.errors import InputError, suggestion
from qlayers.files.tables import write_table
from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.folder import RunFolder
from qlayers.runs.job import PathLike
from qlayers.runs.results import refuse_to_replace
from qlayers.runs.run import Run, open_run


@dataclasses.dataclass(frozen=True)
class StoredModels:
    """A `Lineup` after fitting. Each member's settings are stored with it, so recipes are free to change."""

    labellers: dict[str, Labeller]
    systems: dict[str, list[str]]
    main: str

    def save(self, folder: RunFolder) -> None:
        save_model(folder.path / "model", nnx.List([each.model for each in self.labellers.values()]))
        members = [
            {
                "name": name,
                "features": each.features.model_dump(mode="json"),
                "model": each.model.config.model_dump(mode="json"),
                "standardisation": dataclasses.asdict(each.standardisation),
            }
            for name, each in self.labellers.items()
        ]
        folder.write_json("model.json", {"main": self.main, "systems": self.systems, "members": members})

    @classmethod
    def restore(cls, folder: RunFolder, _: RelevanceConfig) -> Self:
        stored, labellers = folder.read_json("model.json"), {}
        for member in stored["members"]:
            standardisation = Standardisation(**member["standardisation"])
            model = VisitCRF(len(standardisation.mean), ModelConfig(**member["model"]), rngs=nnx.Rngs(0))
            labellers[member["name"]] = Labeller(model, FeaturesConfig(**member["features"]), standardisation)
        restore_model(folder.path / "model", nnx.List([each.model for each in labellers.values()]))
        return cls(labellers, stored["systems"], stored["main"])


def load(run: PathLike) -> Run[RelevanceConfig, StoredModels]:
    """Opens a finished run folder, wherever it has been moved."""
    return open_run(run, RelevanceConfig, StoredModels.restore)


def apply(
    run: PathLike | Run[RelevanceConfig, StoredModels],
    data: PathLike,
    *,
    out: PathLike | None = None,
    use: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Labels every viewed title of a challenge table, which needs no label column.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: the table.
        out: a CSV to write the result to.
        use: which model of a study to use. The default is its main one.
        overwrite: replace `out` even if it holds something other than an earlier result.

    Returns:
        A row per title: `assgNo`, `titleNo`, the `predicted` label, its `probability`, and that of each label.
    """
    run, data = run if isinstance(run, Run) else load(run), Path(data).expanduser()
    system = run.model.main if use is None else use
    if system not in run.model.systems:
        raise InputError(f"this run has no model {system}. {suggestion(system, run.model.systems)}", run.path)
    target = None if out is None else Path(out).expanduser()
    if target is not None:
        refuse_to_replace(target, TITLE_COLUMNS, inputs=[data], run=run.path, overwrite=overwrite)

    labellers = [run.model.labellers[name] for name in run.model.systems[system]]
    rows = read_challenge(data, labels=False, title_lengths=any(each.features.reading for each in labellers))
    decisions = []
    for labeller in labellers:
        visits = cut_visits(rows, labeller.features)
        refuse_too_many_titles(labeller.model.config, visits, data)
        decisions.append(labeller.decide(visits))
    titles = vote(decisions).table(visits)
    if run.metrics["simulated"]:
        titles["model_trained_on"] = "simulated data"
    if target is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_table(target, titles)
    return titles
