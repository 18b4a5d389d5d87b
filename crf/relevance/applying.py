"""Labels new assignments with a trained model."""

import pandas as pd

from crf.relevance.challenge import read_challenge
from crf.relevance.config import RelevanceConfig
from crf.relevance.ensemble import Ensemble
from crf.relevance.labeller import TITLE_COLUMNS, vote
from crf.relevance.lineup import refuse_too_many_titles
from crf.relevance.task import RelevanceTask
from crf.relevance.visits import cut_visits
from qlayers.files.errors import InputError, suggestion
from qlayers.files.paths import PathLike, path_if_given
from qlayers.files.tables import TableLike, given_table, place_of
from qlayers.runs.results import refuse_to_replace, write_result
from qlayers.runs.run import Run


def apply(
    run: PathLike | Run[RelevanceConfig, Ensemble],
    data: TableLike,
    *,
    out: PathLike | None = None,
    use: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Labels every viewed title of a challenge table, which needs no label column.

    Args:
        run: a run folder, or what `train` or `load` returned.
        data: the table, as a file or a DataFrame.
        out: a file to write the result to, with tabs if it ends in `.tsv`, and else with commas.
        use: which model of a study to use. The default is its main one.
        overwrite: replace `out` even if it holds something other than an earlier result.

    Returns:
        A row per title: `assgNo`, `titleNo`, the `predicted` label, its `probability`, and that of each label.
    """
    run, data = RelevanceTask.opened(run), given_table(data, "--data")
    system = run.model.main if use is None else use
    if system not in run.model.systems:
        raise InputError(f"this run has no model {system}. {suggestion(system, run.model.systems)}", run.path)
    if (target := path_if_given(out, "--out")) is not None:
        refuse_to_replace(target, TITLE_COLUMNS, inputs=[data], run=run.path, overwrite=overwrite)

    labellers = [run.model.labellers[name] for name in run.model.systems[system]]
    rows = read_challenge(data, labels=False, title_lengths=any(each.features.reading for each in labellers))
    decisions = []
    for labeller in labellers:
        visits = cut_visits(rows, labeller.features)
        refuse_too_many_titles(labeller.model.config, visits, place_of(data))
        decisions.append(labeller.decide(visits))
    return write_result(target, vote(decisions).table(visits), simulated=run.metrics["simulated"])
