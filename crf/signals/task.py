"""Segments in a table of features as a task."""

from pathlib import Path

from crf.segmenting.task import Corpus, SegmentingTask
from crf.signals.config import SignalConfig
from crf.signals.corpus import table_corpus
from crf.signals.front import TableFront
from crf.signals.reading import Orders, Sequences, read_orders, read_sequences
from crf.signals.simulator import simulate_sequences
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import note
from qlayers.files.tables import given_table, place_of
from qlayers.runs.config import IN_MEMORY


class SignalTask(SegmentingTask[SignalConfig]):
    config_type = SignalConfig
    front_type = TableFront

    def read(self) -> tuple[Sequences, Orders]:
        if self.job.data is None:
            read = simulate_sequences(self.config.simulator.sequences, self.config.seed)
        else:
            read = read_sequences(given_table(self.job.data, "--data"), self.config)
        lengths = [len(each.values) for each in read.signals]
        sizes = f"{counted(len(lengths), 'sequence')} of {min(lengths):,} to {max(lengths):,} rows"
        note(f"{sizes}. Features: {some_of(read.columns, 30)}")
        return read, self._orders()

    def corpus_of(self, data: tuple[Sequences, Orders]) -> Corpus:
        return table_corpus(*data, place_of(self.job.data), self.job.splits, self.config)

    def _orders(self) -> Orders:
        if (order := self.config.labels.order) != IN_MEMORY:
            return read_orders(Path(order), self.config) if order else {}
        if "labels.order" not in self.job.frames:
            raise InputError("the orders were a DataFrame. Give it again, in settings.", "--labels.order")
        return read_orders(self.job.frames["labels.order"], self.config)


train, check, load = SignalTask.train, SignalTask.check, SignalTask.load
