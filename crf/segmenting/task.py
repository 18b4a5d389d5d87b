"""The steps from a front end's sequences to a fitted model, its scores and its report."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from crf.segmenting.baseline import baseline
from crf.segmenting.config import SegmentingConfig
from crf.segmenting.evaluation import Outcome, SegmentingMetrics, beside_baseline, evaluate, headline, shortfall
from crf.segmenting.fitting import Initialise, fit_segmenter
from crf.segmenting.labelling import Labelling
from crf.segmenting.orders import left_out_as_unfit, reasons, unfit
from crf.segmenting.report import Wording, report_sections
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import FrontEnd, Signal
from crf.segmenting.splitting import Parts, with_validation
from crf.segmenting.windows import Decoded
from qlayers.files.errors import NotTrainableError, counted, some_of
from qlayers.files.messages import note, warn
from qlayers.files.tables import place_of
from qlayers.runs.folder import RunFolder
from qlayers.runs.loop import Fitting
from qlayers.runs.report import Report
from qlayers.runs.splitting import Fold, Split
from qlayers.runs.task import Task

Config = TypeVar("Config", bound=SegmentingConfig)


class _Tested(NamedTuple):
    test: list[Outcome]
    validation: list[Outcome]
    baseline: list[Outcome]
    baseline_name: str


@dataclasses.dataclass(frozen=True)
class Corpus:
    """What a front end has read. `folds` says whether `parts` are folds.

    `as_result` gives a table of segments the columns that the front end's `apply` has. `initialise` sets a new
    model's weights, if they are not to be random.
    """

    parts: Parts
    folds: bool
    names: tuple[str, ...]
    fit_front: Callable[..., FrontEnd]
    wording: Wording
    as_result: Callable[[pd.DataFrame], pd.DataFrame] = lambda segments: segments
    initialise: Initialise | None = None

    @property
    def signals(self) -> list[Signal]:
        return [each for part in self.parts.values() for each in part]


class SegmentingTask(Task[Config, Signal, Segmenter]):
    """A front end supplies `read`, `corpus_of` and `front_type`."""

    metrics_type = SegmentingMetrics
    front_type: ClassVar[Any]

    @abc.abstractmethod
    def corpus_of(self, data: Any) -> Corpus: ...

    def split(self, data: Any) -> Split[Signal]:
        self.corpus = corpus = self.corpus_of(data)
        self.unfit = _unlearnable(corpus, self.config, place_of(self.job.data))
        usable = set(corpus.signals) - set(self.unfit)
        split = Split.of(
            {name: [each for each in part if each in usable] for name, part in corpus.parts.items()},
            lambda signal: signal.keys,
            by_fold=corpus.folds,
            noun="labelled sequence",
            source=place_of(self.job.splits) or place_of(self.job.data),
            hold_out=lambda fold: with_validation(fold, self.config.split, self.config.seed),
        )
        if not split.cross_validates:
            note(f"Sequences: {', '.join(f'{size:,} {part}' for part, size in split.sizes().items())}.")
        labels = (each.truth[each.scored] if each.order is None else each.order for each in split.stored.train)
        seen = set().union(*(np.unique(own).tolist() for own in labels))
        if unseen := [name for label, name in enumerate(corpus.names) if label not in seen]:
            warn(f"the training part lacks {counted(len(unseen), 'label')}: {some_of(unseen, 20)}")
        return split

    def contents(self, data: Any) -> Iterator[tuple[str, bytes]]:
        yield "the names of the labels", repr(self.corpus.names).encode()
        for signal in self.corpus.signals:
            arrays = (signal.values, signal.truth, signal.order)
            yield str(signal.name), b"".join(array.tobytes() for array in arrays if array is not None)

    def fit(self, fold: Fold[Signal], fitting: Fitting) -> tuple[Segmenter, pd.DataFrame]:
        segmenter, history = self.fit_model(fold, fitting)
        history.insert(0, "fold", fold.name)
        return segmenter, history

    def fit_model(self, fold: Fold[Signal], fitting: Fitting) -> tuple[Segmenter, pd.DataFrame]:
        front, names = self.corpus.fit_front(fold.train), self.corpus.names
        return fit_segmenter(fold.train, fold.validation, front, names, self.config, fitting, self.corpus.initialise)

    def test(self, model: Segmenter, fold: Fold[Signal]) -> _Tested:
        def outcomes(signals: Sequence[Signal], decoded: Sequence[Decoded]) -> list[Outcome]:
            return [
                Outcome(each, Labelling.of(each, own), fold.name) for each, own in zip(signals, decoded, strict=True)
            ]

        decoded, tests = model.segment([*fold.test, *fold.validation]), len(fold.test)
        name, plain = baseline(fold.train, fold.test, len(model.names), self.config.seed)
        return _Tested(
            outcomes(fold.test, decoded[:tests]),
            outcomes(fold.validation, decoded[tests:]),
            outcomes(fold.test, plain),
            name,
        )

    def report(self, tested: Sequence[_Tested], model: Segmenter, split: Split[Signal]) -> Report:
        names, wording, seed = self.corpus.names, self.corpus.wording, self.config.seed
        parts = zip(*((own.test, own.validation, own.baseline) for own in tested), strict=True)
        outcomes, validated, plain = ([each for own in part for each in own] for part in parts)
        agreement, metrics = evaluate(outcomes, names, seed)
        metrics |= {
            "validation": evaluate(validated, names, seed)[1] if validated else None,
            "baseline": evaluate(plain, names, seed)[1] | {"name": tested[0].baseline_name},
            "chosen": model.chosen,
            "time_unit": wording.time_unit,
            "unfit_sequences": [each.name for each in self.unfit],
        }
        if doubt := shortfall(metrics):
            warn(doubt)
        tables = [
            self.corpus.as_result(labelling.segments(signal, names)).assign(**signal.keys, fold=fold)
            for signal, labelling, fold in outcomes
        ]
        sections = report_sections(metrics, agreement, outcomes, names, self.job.folder.read_history(), wording)
        return Report(f"{wording.title}: {self.job.recipe}", metrics, pd.concat(tables), sections, exact=True)

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> list[str]:
        return [headline(metrics), *beside_baseline(metrics)]

    @classmethod
    def restore(cls, folder: RunFolder, config: Config) -> Segmenter:
        return Segmenter.restore(cls.front_type, folder, config)


def _unlearnable(corpus: Corpus, config: SegmentingConfig, source: Path | None) -> list[Signal]:
    """The sequences to leave out. Raises if the model can learn from none."""
    if len(corpus.names) < 2:
        raise NotTrainableError(f"the only label is {corpus.names[0]}. Give data with two or more.", source)
    if config.model.kind != "semi-markov" and (
        config.training.order_only_frames or any(each.order is not None for each in corpus.signals)
    ):
        raise NotTrainableError("only semi-markov can learn from an order of labels. Leave it out.", "--model.kind")
    if config.training.order_only_frames and not config.model.long_segments:
        raise NotTrainableError("clips need model.long_segments. Set it to true.", "--training.order-only-frames")
    by_reason = unfit(corpus.signals, config.model)
    if sum(map(len, by_reason.values())) == len(corpus.signals):
        raise NotTrainableError(" ".join(reasons(by_reason, "Nothing is left")), source)
    return left_out_as_unfit(by_reason)
