"""Segments in a table of features as a task."""

from pathlib import Path

import pandas as pd

from crf.segmenting.task import Corpus, SegmentingTask
from crf.signals.config import SignalConfig
from crf.signals.corpus import table_corpus
from crf.signals.front import TableFront
from crf.signals.labels import intervals_beside, with_labels
from crf.signals.reading import Orders, Sequences, read_sequences
from crf.signals.simulator import simulate_sequences
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import note
from qlayers.files.sections import flag_of
from qlayers.files.settings_files import read_toml
from qlayers.files.tables import given_table, place_of
from qlayers.runs.config import IN_MEMORY


class SignalTask(SegmentingTask[SignalConfig]):
    config_type = SignalConfig
    front_type = TableFront

    def read(self) -> tuple[Sequences, Orders]:
        order = self._source("labels.order", self.config.labels.order)
        intervals = self._source("labels.intervals", self.config.labels.intervals)
        if self.job.data is None:
            read = simulate_sequences(self.config.simulator.sequences, self.config.seed)
        else:
            read = read_sequences(
                given_table(self.job.data, "--data"), self.config, skip=(order, intervals, self.job.splits)
            )
        lengths = [len(each.values) for each in read.signals]
        sizes = f"{counted(len(lengths), 'sequence')} of {min(lengths):,} to {max(lengths):,} rows"
        note(f"{sizes}. Features: {some_of(read.columns, 30)}")
        if intervals is None and order is None and not read.names:
            intervals = intervals_beside(place_of(self.job.data), self.config)
        return with_labels(read, intervals, order, self.config, boundaries=self._uses_boundaries())

    def corpus_of(self, data: tuple[Sequences, Orders]) -> Corpus:
        return table_corpus(*data, place_of(self.job.data), self.job.splits, self.config)

    def _source(self, field: str, path: str) -> Path | pd.DataFrame | None:
        if path != IN_MEMORY:
            return Path(path) if path else None
        if field not in self.job.frames:
            raise InputError("these labels were a DataFrame. Give it again, in settings.", flag_of(field))
        return self.job.frames[field]

    def _uses_boundaries(self) -> bool:
        """A run from before there was the field must go on with the orders alone, as it began."""
        if self.job.mode == "resume" and "boundaries" not in read_toml(self.job.folder.config_file).get("labels", {}):
            return False
        return self.config.labels.boundaries


train, check, load = SignalTask.train, SignalTask.check, SignalTask.load
