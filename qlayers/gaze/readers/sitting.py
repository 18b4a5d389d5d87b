"""All that a tracker's export holds, and the trials that are cut from it."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import left_out
from qlayers.gaze.patterns import labels_in, message_pattern
from qlayers.gaze.recording import Recording
from qlayers.gaze.settings import ReadingConfig
from qlayers.gaze.spacing import TrialSpacer

_LONGEST_MESSAGE = 500  # characters that a pattern is tried on


class Block(NamedTuple):
    """Rows from `first` on that were recorded in one go. Those `between_trials` belong to none."""

    first: int
    rate: float
    labels: Mapping[str, str] = {}
    geometry: Mapping[str, float] = {}
    between_trials: bool = False
    trial: str = ""


class _Span(NamedTuple):
    first: int
    stop: int
    labels: Mapping[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Sitting:
    """`whole` has every row of the file. Each message comes with the row that follows it.

    `mended` counts what spacing its trials evenly has done to them.
    """

    whole: Recording
    blocks: Sequence[Block]
    messages: Sequence[tuple[int, str]] = ()
    mended: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def trials(self, config: ReadingConfig, file: Path) -> list[Recording]:
        """By messages if the settings name any, else by block. A change of labels always cuts."""
        spans = self._stretches(joined=config.whole_files or bool(config.trial_start))
        if config.trial_start:
            marked = self._between_messages(config, file)
            spans = [
                _Span(max(trial.first, span.first), min(trial.stop, span.stop), trial.labels)
                for trial, span in itertools.product(marked, spans)
                if max(trial.first, span.first) < min(trial.stop, span.stop)
            ]
            if empty := sum(trial.first == trial.stop for trial in marked):
                _leave_out_trials(empty, self.whole.path, "samples")
        elif idle := len(self.whole.samples) - sum(span.stop - span.first for span in spans):
            which = "whose trial or stimulus is empty, or is named in a single row"
            left_out(f"{counted(idle, 'sample')} of {self.whole.path} {which}.")
        trials = [self._rows(span, str(number)) for number, span in enumerate(spans, 1)]
        if lost := [f"{trial.start:.1f} s" for trial in trials if not trial.has_gaze]:
            _leave_out_trials(len(lost), self.whole.path, f"gaze, at {some_of(lost)}")
        if len(lost) == len(trials):
            raise InputError("no trial has any gaze. Check the messages or columns that cut the trials.", file)
        return [trial for trial in trials if trial.has_gaze]

    def labelled_as_at(self, span: Recording) -> list[Recording]:
        """A cut of `whole` with the rate, labels and geometry of its blocks: one recording for each person in it."""
        first, stop = span.first, span.first + len(span.samples)
        people = self._stretches(joined=True, by=("subject",))
        parts = (_Span(max(first, each.first), min(stop, each.stop)) for each in people)
        return [self._rows(part) for part in parts if part.first < part.stop]

    def spaced(self, trials: Sequence[Recording], file: Path | str, *, even: bool) -> list[Recording]:
        """Evenly spaced if asked for, and in any case within the limit on gaps, which is for the whole file."""
        if self.whole.times is None:
            return list(trials)
        return self._spacer.spaced(trials, file, even=even)

    @functools.cached_property
    def _spacer(self) -> TrialSpacer:
        return TrialSpacer(self.whole.seconds, self._firsts, [block.rate for block in self.blocks], self.mended)

    @property
    def message_words(self) -> str:
        """The words that its last messages begin with, past any offset."""
        return some_of((re.sub(r"^[-+]?\d+\s+", "", text).split()[0][:40] for _, text in reversed(self.messages)), 8)

    def _stretches(self, *, joined: bool, by: Sequence[str] | None = None) -> list[_Span]:
        def key(index: int) -> object:
            block = self.blocks[index]
            if by is not None:
                return [block.labels.get(label) for label in by]
            return (block.labels, block.between_trials) if joined else index

        edges = [*(block.first for block in self.blocks), len(self.whole.samples)]
        runs = (list(run) for _, run in itertools.groupby(range(len(self.blocks)), key))
        kept = (run for run in runs if by is not None or not self.blocks[run[0]].between_trials)
        return [_Span(edges[run[0]], edges[run[-1] + 1]) for run in kept]

    def _between_messages(self, config: ReadingConfig, file: Path) -> list[_Span]:
        starts, ends = message_pattern(config.trial_start), message_pattern(config.trial_end)
        spans: list[_Span] = []
        last, is_open, has_end = len(self.whole.samples), False, not config.trial_end
        for row, text in self.messages:
            start = starts.match(text[:_LONGEST_MESSAGE])
            end = ends.match(text[:_LONGEST_MESSAGE]) if config.trial_end else None
            if is_open and (start or end):
                spans[-1] = _Span(spans[-1].first, row, {**spans[-1].labels, **labels_in(end)})
                is_open, has_end = False, has_end or bool(end)
            if start:
                spans.append(_Span(row, last, labels_in(start)))
                is_open = True
        if not spans or not has_end:
            flag, pattern = ("end", config.trial_end) if spans else ("start", config.trial_start)
            words = self.message_words
            found = f"Its messages begin with {words}" if words else "It has no messages"
            cure = f"Correct --reading.trial-{flag}, or set it to ''."
            raise InputError(f"no message {flag}s a trial with {pattern!r}. {found}. {cure}", file)
        return spans

    def _rows(self, span: _Span, number: str = "") -> Recording:
        firsts = np.searchsorted(self._firsts, [span.first, span.stop - 1], "right")
        blocks = self.blocks[firsts[0] - 1 : firsts[1]]
        shared = {
            label: name for label, name in blocks[0].labels.items() if all(b.labels[label] == name for b in blocks)
        }
        labels: dict = shared | dict(span.labels)
        return dataclasses.replace(
            self.whole.take(slice(span.first, span.stop)),
            first=span.first,
            origin=self._origin(blocks[0]),
            rate=min(block.rate for block in blocks),
            geometry=blocks[0].geometry or self.whole.geometry,
            trial=(all(block.trial == blocks[0].trial for block in blocks) and blocks[0].trial) or number,
            **labels,
        )

    def _origin(self, block: Block) -> str:
        """The people and sessions of one export share no gaze, just as if each had a file."""
        if not self._is_joint:
            return self.whole.origin
        return hashlib.sha256(repr((self.whole.origin, _visit(block))).encode()).hexdigest()

    @functools.cached_property
    def _is_joint(self) -> bool:
        return len(set(map(_visit, self.blocks))) > 1

    @functools.cached_property
    def _firsts(self) -> np.ndarray:
        return np.array([block.first for block in self.blocks])


def _visit(block: Block) -> tuple[str, ...]:
    return tuple(block.labels.get(label, "") for label in ("subject", "session", "day"))


def _leave_out_trials(count: int, path: str, lack: str) -> None:
    left_out(f"{counted(count, 'trial')} of {path} without {lack}.")


def tells_of_lost_trials(note: str) -> bool:
    """Whether `_leave_out_trials` said this. The cache keeps the notes on a file as text."""
    return bool(re.match(r"Left out [\d,]+ trials? of .* without ", note))
