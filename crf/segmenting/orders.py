"""Sequences of which only the order of labels is known (the paper's Section 3)."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from crf.segmenting.config import ModelConfig
from crf.segmenting.sequences import Signal, evenly_sampled, order_of
from qlayers.files.errors import counted, only_if, some_of
from qlayers.files.messages import warn

_MOST_SCORES = 2**27  # frames times labels times modes times K, of which the gradient keeps a few copies


def has_repeats(signal: Signal) -> bool:
    return signal.order is not None and bool((np.diff(signal.order) == 0).any())


def unfit(
    signals: Sequence[Signal], model: ModelConfig, *, repeats: bool = True, stride: int = 1
) -> dict[str, list[Signal]]:
    """The sequences that no segmentation with their order of labels covers, by the reason."""
    by_reason = defaultdict(list)
    for signal in (each for each in signals if each.order is not None):
        frames, labels = -(-len(signal.values) // stride), np.size(signal.order)  # type: ignore[arg-type]
        faults = {
            "more labels than rows" + only_if(stride > 1, f", in frames of {stride}"): labels > frames,
            "more rows than the labels can cover at model.max_duration": (
                not model.long_segments and labels * model.max_duration < frames
            ),
            "a label twice in a row, as no training sequence had": (
                model.long_segments and not repeats and has_repeats(signal)
            ),
            "too many rows and labels to align at once, so cut it up": (
                frames * labels * model.modes * model.max_duration > _MOST_SCORES
            ),
        }
        if reason := next((reason for reason, holds in faults.items() if holds), None):
            by_reason[reason].append(signal)
    return by_reason


def reasons(by_reason: dict[str, list[Signal]], consequence: str) -> list[str]:
    return [
        f"the labels of {counted(len(signals), 'sequence')} cannot fit ({reason}). {consequence}: "
        f"{some_of((each.name for each in signals), 20)}"
        for reason, signals in by_reason.items()
    ]


def left_out_as_unfit(by_reason: dict[str, list[Signal]]) -> list[Signal]:
    for reason in reasons(by_reason, "Left out"):
        warn(reason)
    return [each for group in by_reason.values() for each in group]


def order_only_clips(signal: Signal, frames: int) -> list[Signal]:
    """Consecutive clips that keep the order of their labels, and lose the boundaries."""
    if signal.order is not None:
        return [signal]
    labels, clips = signal.frame_labels(), []
    for first in range(0, len(labels), frames):
        if len(order := order_of(labels[first : first + frames])):
            clips.append(dataclasses.replace(evenly_sampled(signal.keys, signal.values[first:][:frames]), order=order))
    return clips
