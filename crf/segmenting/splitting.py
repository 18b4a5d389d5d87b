"""Which sequences train, validate and test: once, or in each fold."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from crf.segmenting.config import SplitConfig
from crf.segmenting.sequences import Signal
from qlayers.files.errors import NotTrainableError, counted
from qlayers.files.messages import note, warn
from qlayers.runs.splitting import Fold

# Sequences by the name of their part, or of their fold.
Parts = Mapping[str, Sequence[Signal]]
# With fewer sequences than this, a front end cuts each into `PIECES`.
FEWEST_SEQUENCES, PIECES = 3, 10


def units_of(signals: Sequence[Signal], fewest: int) -> tuple[str, list[str]]:
    """What is independent: subjects, if there are enough, and else sequences. One without a subject stands alone."""
    subjects = [each.keys.get("subject") or f"\n{index}" for index, each in enumerate(signals)]
    if any(each.keys.get("subject") for each in signals) and len(set(subjects)) >= fewest:
        return "subject", subjects
    return "sequence", [str(index) for index in range(len(signals))]


def seeded_parts(signals: Sequence[Signal], config: SplitConfig, seed: int, *, cut: bool) -> Parts:
    """`cut` says that the sequences are pieces of longer ones."""
    kind, units = units_of(signals, max(2, config.folds))
    note(f"Split by {kind}, with seed {seed}.")
    if kind == "sequence" and cut:
        warn("there are so few sequences that they are split by time, and the scores are optimistic.")
    elif kind == "sequence" and "subject" in signals[0].keys:
        warn("too few subjects are named to split by them, so the scores may not hold for new people.")
    if not config.folds:
        test, train = _hold_out(signals, units, config.test_share, seed)
        return {"train": train, "test": test}
    if len(set(units)) < config.folds:
        raise NotTrainableError(f"there are only {counted(len(units), 'sequence')}. Give fewer.", "--split.folds")
    rank = _ranks(units, seed)
    return {
        str(fold + 1): [each for each, own in zip(signals, rank, strict=True) if own % config.folds == fold]
        for fold in range(config.folds)
    }


def with_validation(fold: Fold[Signal], config: SplitConfig, seed: int) -> Fold[Signal]:
    """After cross-validation, the stored model keeps all for training."""
    if not fold.test:
        return fold
    train, held = held_out(fold.train, config, seed)
    return dataclasses.replace(fold, train=train, validation=held)


def held_out(signals: Sequence[Signal], config: SplitConfig, seed: int) -> tuple[list[Signal], list[Signal]]:
    """Those to train on, and those to validate on."""
    return _hold_out(signals, units_of(signals, 3)[1], config.validation_share, seed)[::-1]


def _ranks(units: Sequence[str], seed: int) -> np.ndarray:
    names, index = np.unique(units, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[index]


def _hold_out(
    signals: Sequence[Signal], units: Sequence[str], share: float, seed: int
) -> tuple[list[Signal], list[Signal]]:
    """At least one unit, unless the share is 0 or nothing would be left."""
    count = len(set(units))
    held = _ranks(units, seed) < min(max(math.ceil(share), round(share * count)), count - 1)
    return list(itertools.compress(signals, held)), list(itertools.compress(signals, ~held))
