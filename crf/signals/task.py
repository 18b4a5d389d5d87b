"""Segments in a table of features as a task."""

import pandas as pd

from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import Signal
from crf.segmenting.task import Corpus, SegmentingTask
from crf.signals.config import SignalConfig
from crf.signals.corpus import table_corpus
from crf.signals.labels import intervals_beside, with_labels
from crf.signals.orders import Orders
from crf.signals.reading import Sequences, read_sequences
from crf.signals.scales import ScalesFront
from crf.signals.search import TableFit, plan
from crf.signals.simulator import simulate_sequences
from crf.signals.zscores import TableFront
from qlayers.files.errors import counted, some_of
from qlayers.files.messages import note
from qlayers.files.tables import given_table, place_of
from qlayers.runs.loop import Fitting
from qlayers.runs.resuming import newer_fields
from qlayers.runs.splitting import Fold, Split


class SignalTask(SegmentingTask[SignalConfig]):
    config_type = SignalConfig
    front_type = ScalesFront | TableFront

    def read(self) -> tuple[Sequences, Orders]:
        order, intervals = self.job.table("labels.order"), self.job.table("labels.intervals")
        if self.job.data is None:
            read = simulate_sequences(self.config.simulator.sequences, self.config.seed)
        else:
            read = read_sequences(
                given_table(self.job.data, "--data"), self.config, skip=(order, intervals, self.job.splits)
            )
        lengths = [len(each.values) for each in read.signals]
        rows = " to ".join(f"{each:,}" for each in sorted({min(lengths), max(lengths)}))
        sizes = f"{counted(len(lengths), 'sequence')} of {rows} rows"
        note(f"{sizes}. Features: {some_of(read.columns, 30)}")
        if intervals is None and order is None and not read.names:
            intervals = intervals_beside(place_of(self.job.data), self.config)
        config = self.config
        if self.job.mode == "resume" and "labels.boundaries" in newer_fields(SignalConfig, self.job.folder):
            config = config.with_fields({"labels.boundaries": False})  # such a run began with the orders alone
        return with_labels(read, intervals, order, config)

    def corpus_of(self, data: tuple[Sequences, Orders]) -> Corpus:
        return table_corpus(*data, place_of(self.job.data), self.job.splits, self.config)

    def split(self, data: tuple[Sequences, Orders]) -> Split[Signal]:
        split = super().split(data)
        self.profiles = {split.stored.name: plan(split.stored.train, self.config)}
        return split

    def fit_model(self, fold: Fold[Signal], fitting: Fitting) -> tuple[Segmenter, pd.DataFrame]:
        fit = TableFit(self.corpus.fit_front, self.corpus.names, self.config, fitting)
        return fit(fold.train, fold.validation, self.profiles.get(fold.name))


train, check, load = SignalTask.train, SignalTask.check, SignalTask.load
