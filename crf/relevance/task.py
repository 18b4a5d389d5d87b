"""The relevance of titles as a task."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crf.relevance.challenge import read_challenge, visit_starts
from crf.relevance.columns import LABELS
from crf.relevance.config import RelevanceConfig
from crf.relevance.ensemble import Ensemble
from crf.relevance.fitting import can_learn_from, fit_labeller
from crf.relevance.lineup import line_up, refuse_too_many_titles
from crf.relevance.metrics import RelevanceMetrics, Scores, balanced_error_rate
from crf.relevance.report import BASELINES, report_sections
from crf.relevance.simulator import simulate_challenge
from crf.relevance.splitting import independent_units, refuse_copies, split_assignments
from crf.relevance.study import PAPER_ACCURACY, findings_of
from crf.relevance.visits import cut_visits
from qlayers.files.errors import NotTrainableError, counted, only_if, some_of
from qlayers.files.messages import note, warn
from qlayers.files.tables import given_table, place_of
from qlayers.runs.folder import RunFolder
from qlayers.runs.intervals import Interval
from qlayers.runs.loop import Fitting
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split
from qlayers.runs.task import Task


class RelevanceTask(Task[RelevanceConfig, int, Ensemble]):
    """The items are assignments. `visits` holds each member's features, for those of the split."""

    config_type = RelevanceConfig
    metrics_type = RelevanceMetrics

    def read(self) -> pd.DataFrame:
        self.lineup = line_up(self.config, self.job.recipe)
        if self.job.data is None:
            rows = simulate_challenge(self.config.simulator.assignments, self.config.seed)
        else:
            source = given_table(self.job.data, "--data")
            rows = read_challenge(source, labels=True, title_lengths=self.lineup.needs_title_lengths)
        labels = rows.drop_duplicates(["assgNo", "titleNo"])["label"]
        by_label = ", ".join(f"{(labels == label).sum():,} {name}" for label, name in enumerate(LABELS))
        note(
            f"{counted(len(rows), 'row')} in {counted(rows['assgNo'].nunique(), 'assignment')}, with "
            f"{counted(int(visit_starts(rows).sum()), 'visit')} to {counted(len(labels), 'title')}: {by_label}."
        )
        return rows

    def split(self, data: pd.DataFrame) -> Split[int]:
        config, members, source = self.config, self.lineup.members, place_of(self.job.data)
        if (data["label"] < 0).any():
            cure = "Add a label column to train, or label the titles with apply_scrf."
            raise NotTrainableError(f"there are no labels. {cure}", source)
        numbers = data["assgNo"].unique()
        split, self.held_out = split_assignments(numbers, self.job.splits, config.training.inner_folds, config.seed)
        rows = data[data["assgNo"].isin(split.table["assgNo"])].reset_index(drop=True)
        refuse_copies(rows, split, source)
        by_features = {
            features: cut_visits(rows, features) for features in {each.features for each in members.values()}
        }
        self.visits = {name: by_features[member.features] for name, member in members.items()}
        for name, visits in self.visits.items():
            refuse_too_many_titles(members[name].model, visits, source)
            usable = can_learn_from(members[name].model, visits)
            if not all((usable & visits.among(fold.train)).any() for fold in split.folds):
                cure = "Give other counts, or none."
                raise NotTrainableError(
                    f"the labels of every training assignment break model.label_counts. {cure}", source
                )
            if unfit := [str(number) for number in visits.assignments[~usable]]:
                warn(
                    f"{name} cannot learn from {counted(len(unfit), 'assignment')} whose labels break "
                    f"model.label_counts, and only tests on them: {some_of(unfit, 20)}"
                )
        return split

    def contents(self, data: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
        for number, own in data.groupby("assgNo", sort=False):
            yield f"assignment {number}", own.to_numpy(float).tobytes()

    def fit(self, fold: Fold[int], fitting: Fitting) -> tuple[Ensemble, pd.DataFrame]:
        labellers, curves = {}, []
        for index, (name, member) in enumerate(self.lineup.members.items()):
            visits, label = self.visits[name], fitting.label.replace(self.job.recipe, name, 1)
            own = Fitting(Path(f"{fitting.checkpoints}-model-{index}"), label)
            parts = visits.among(fold.train), self.held_out[fold.name]
            labellers[name], curve = fit_labeller(member, visits, *parts, self.config, own)
            curves += [{"model": name, "fold": fold.name} | row for row in curve.to_dict("records")]
        history = pd.DataFrame(curves, columns=["model", "fold", *curve.columns])
        return Ensemble(labellers, self.lineup.systems, self.lineup.main), history

    def test(self, model: Ensemble, fold: Fold[int]) -> pd.DataFrame:
        """The tested titles for each system, with the baselines' answers beside its own."""
        visits = next(iter(self.visits.values()))
        tested = visits.among(fold.test)
        decisions = {name: each.decide(self.visits[name].select(tested)) for name, each in model.labellers.items()}
        training, test = visits.select(visits.among(fold.train)), visits.select(tested)
        last = test.groups[np.arange(len(test.groups)), test.real.sum(1) - 1, None] == np.arange(test.titles.shape[1])
        known = {
            "label": test.labels[test.viewed],
            "fold": fold.name,
            "majority": np.bincount(training.labels[training.viewed]).argmax(),
            "last_title": np.where(last[test.viewed], LABELS.index("correct"), LABELS.index("irrelevant")),
        }
        return pd.concat(
            self.lineup.decide(system, decisions).table(test).assign(**known, model=system)
            for system in self.lineup.systems
        )

    def report(self, tested: Sequence[pd.DataFrame], model: Ensemble, split: Split[int]) -> Report:
        lineup, predictions = self.lineup, pd.concat(tested, ignore_index=True)
        by_system = {name: predictions[predictions["model"] == name].reset_index(drop=True) for name in lineup.systems}
        main = by_system[lineup.main]
        answers = {name: rows["predicted"] for name, rows in by_system.items()}
        answers |= {title: main[name] for name, title in BASELINES.items()}
        resampled, units = independent_units(split.table, main)
        scores = Scores(pd.DataFrame(answers).eq(main["label"], axis=0), units, main["fold"], self.config.seed)
        findings = findings_of(scores, lineup.systems)

        def results(name: str) -> dict[str, Any]:
            accuracy, low, high = scores.accuracy(name)
            return {
                "accuracy": accuracy,
                "accuracy_interval": [low, high],
                "accuracy_by_fold": {fold: scores.accuracy(name, fold).value for fold in scores.folds if fold},
                "balanced_error_rate": balanced_error_rate(main["label"], answers[name]),
            } | (
                {"paper_accuracy": PAPER_ACCURACY[name]} if self.config.study.models and name in PAPER_ACCURACY else {}
            )

        metrics = results(lineup.main) | {
            "model": lineup.main,
            "models": {name: results(name) for name in lineup.systems},
            "baselines": {name: scores.accuracy(title).value for name, title in BASELINES.items()},
            "claims": [each._asdict() | {"difference": each.difference._asdict()} for each in findings],
            "intervals_resample": resampled,
            "titles": len(main),
            "assignments": main["assgNo"].nunique(),
            **split.left_out,
        }
        sections = report_sections(lineup, scores, findings, main, self.job.folder.read_history(), metrics)
        title = f"Relevance from eye movements: {self.job.recipe}"
        return Report(title, metrics, predictions.drop(columns=list(BASELINES)), sections)

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        return [cls.headline(metrics, name) for name in metrics["models"]]

    @classmethod
    def headline(cls, metrics: Mapping[str, Any], system: str = "") -> str:
        results = metrics["models"][system := system or metrics["model"]]
        interval = Interval(*results["accuracy_interval"])
        return (
            f"Accuracy of {system}: {results['accuracy']:.3f} (95% interval {interval}), "
            f"over {metrics['titles']:,}{only_if(metrics['simulated'], ' simulated')} titles"
        )

    @classmethod
    def restore(cls, folder: RunFolder, config: RelevanceConfig) -> Ensemble:
        return Ensemble.restore(folder)


train, check, load = RelevanceTask.train, RelevanceTask.check, RelevanceTask.load
