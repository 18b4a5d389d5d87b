"""Gaze events as a task."""

import dataclasses
from pathlib import Path

from crf.events.adaptive import AdaptiveFront
from crf.events.config import EventsConfig
from crf.events.corpus import gaze_corpus
from crf.events.front import GazeFront
from crf.events.simulator import simulate_events
from crf.segmenting.task import Corpus, SegmentingTask
from qlayers.files.messages import note
from qlayers.gaze.loading.description import describe, show
from qlayers.gaze.loading.given import read_given
from qlayers.gaze.recording import Dataset


class EventsTask(SegmentingTask[EventsConfig]):
    config_type = EventsConfig
    front_type = AdaptiveFront | GazeFront

    def read(self) -> Dataset:
        if self.job.data is None:
            dataset = simulate_events(**self.config.simulator.model_dump(), seed=self.config.seed)
        else:
            dataset = read_given(self.job.data, self.config, even=False, cached=True)
        self.job.folder = dataclasses.replace(self.job.folder, simulated=dataset.simulated)
        note(describe(dataset))
        return dataset

    def show(self, data: Dataset, picture: Path | None) -> None:
        show(data, picture)

    def corpus_of(self, data: Dataset) -> Corpus:
        return gaze_corpus(data, self.job.splits, self.config, self.job.table("labels.intervals"))


train, check, load = EventsTask.train, EventsTask.check, EventsTask.load
