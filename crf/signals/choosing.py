"""First choices of settings, from how long the training data's segments last and how much of it there is."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from crf.segmenting.batches import padded_length
from crf.segmenting.config import EncoderConfig
from crf.segmenting.sequences import Signal, durations_by_label
from crf.signals.config import SignalConfig
from qlayers.files.sections import flag_of

Settings = dict[str, Any]

_FRAMES_OF_THE_SHORTEST, _MOST_STRIDE = 24, 32  # rounding to frames then costs that label under 1% of its rows
_CONTEXTS = [(1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 3), (3, 4), (3, 5), (4, 4)]  # levels and depth, by reach
_SEGMENTS_OF_CONTEXT = 1.5
_USUAL_JITTER, _MOST_JITTER, _MOST_NOISE, _MOST_COMPARED = 0.1, 0.3, 0.5, 200
_FEW_ROWS, _ROUGH = 2000, 0.25
_FEWEST_SEGMENTS = 3  # of a label, for its duration to count: one mistyped row must not decide
_CROPS_A_BATCH, _LONGEST_CROP, _BATCH_FRAMES = 8, 1024, (2048, 8192)
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 120, 400, 3000
_MOST_WORK = 3e7  # frames in all steps, at the cost of a frame with a few columns and labels
# These count in rows for a user, and would count in frames of several.
_IN_ROWS = {"encoder.levels", "encoder.depth", "model.max_duration", "training.crop", "training.batch_frames"}
_FOR_LABELS_BY_ROW = {
    "features.scaling": "multiscale",
    "model.decoding": "by_frame",
    "training.balance": 1.0,
    "training.learning_rate": 6e-3,
    "training.weight_decay": 0.1,
    "training.max_gradient": 0.5,
    "training.frame_loss": 0.6,
}


@dataclasses.dataclass(frozen=True)
class Profile:
    """
    Attributes:
        shortest: the least of the labels' median durations, in rows.
        longest: the greatest, where each segment counts by its rows.
        variation: how far a label's level or gain differs between sequences, in a column's standard deviations.
        roughness: the usual step from one row to the next, in the same unit, of the median column that moves.
    """

    shortest: float
    longest: float
    labelled_rows: int
    longest_sequence: int
    columns: int
    labels: int
    variation: float
    roughness: float

    @classmethod
    def of(cls, training: Sequence[Signal]) -> Self:
        durations = list(durations_by_label([each.truth for each in training]).values()) or [np.ones(1)]
        recurring = [own for own in durations if len(own) >= _FEWEST_SEGMENTS] or durations
        shortest = min(np.median(own) for own in recurring)
        longest = max(np.quantile(own, 0.5, weights=own, method="inverted_cdf") for own in durations)
        rows, sequence = sum(int(each.scored.sum()) for each in training), max(len(each.values) for each in training)
        sizes = rows, sequence, training[0].values.shape[1], len(durations)
        return cls(
            shortest, longest, *sizes, *_variation_and_roughness(training[:: -(-len(training) // _MOST_COMPARED)])
        )

    @property
    def noise(self) -> float:
        """Much more than a column's own would drown its small waves."""
        return float(f"{min(self.roughness, _MOST_NOISE):.1g}")


def _variation_and_roughness(sequences: Sequence[Signal]) -> tuple[float, float]:
    """By medians, so that rare labels and odd sequences count for little."""
    levels, steps = [], []
    for each in sequences:
        values = pd.DataFrame(each.values)
        levels.append(values[each.scored].groupby(each.truth[each.scored]).mean())
        steps.append(values.diff().abs()[each.scored].groupby(each.truth[each.scored]).mean())
    level, step = pd.concat(levels), pd.concat(steps)
    spread = pd.concat([pd.DataFrame(each.values[:: 1 + len(each.values) // 1000]) for each in sequences]).std()
    kinds = level / spread.where(spread > 0), np.log(step.where(step > 0))
    by_column = [1.5 * (kind - kind.groupby(level=0).transform("median")).abs().median() for kind in kinds]
    roughness = step.where(step > 0).median() / spread.where(spread > 0)
    return float(pd.concat(by_column, axis=1).fillna(0).mean().max()), float(
        np.nan_to_num(roughness.quantile(0.5, interpolation="lower"))
    )


def chooses(training: Sequence[Signal], config: SignalConfig) -> bool:
    """An order alone places boundaries only if the context is short, which the recipe's own values see to."""
    by_row = not config.training.order_only_frames and all(each.order is None for each in training)
    return by_row and bool(config.choose) and config.encoder.levels > 0


def first_choices(profile: Profile, config: SignalConfig, *, context: float = 1.0) -> Settings:
    """For the fields in `config.choose`. Each choice follows the user's own settings. `context` scales the reach."""
    chosen: Settings = {}

    def choose(settings: Settings) -> SignalConfig:
        chosen.update({field: value for field, value in settings.items() if field in config.choose})
        return config.with_fields(chosen)

    now = choose(_FOR_LABELS_BY_ROW)
    is_few = profile.labelled_rows < _FEW_ROWS
    now = choose({"features.noise": profile.noise if is_few else 0.0})
    # With few labels on rough data, the changes and a wide context would be mostly noise to learn by heart.
    if is_few and profile.roughness > _ROUGH and now.features.stride == 1 and not now.features.jitter:
        now, context = choose({"features.scaling": "zscore"}), context / 4
    jitter = round(min(profile.variation / 2, _MOST_JITTER), 2)  # more would hide differences between the labels
    now = choose({"features.jitter": 0.0 if now.features.scaling == "zscore" else jitter})
    if (
        set(config.choose) >= _IN_ROWS
        and now.features.scaling != "zscore"
        and now.model.long_segments
        and not now.features.reduces
    ):
        stride = 2 ** int(np.log2(np.clip(profile.shortest / _FRAMES_OF_THE_SHORTEST, 1, _MOST_STRIDE)))
        now = choose({"features.stride": stride})
    stride = now.features.stride
    longest, sequence = profile.longest / stride, -(-profile.longest_sequence // stride)

    wanted = context * min(_SEGMENTS_OF_CONTEXT * longest, sequence)
    levels, depth = next((each for each in _CONTEXTS if _reach(*each) >= wanted), _CONTEXTS[-1])
    now = choose({"encoder.levels": levels, "encoder.depth": depth})
    if now.model.long_segments:
        now = choose({"model.max_duration": int(np.clip(3 * longest, 8, 16))})
    crop = int(np.clip(padded_length(now.encoder.reach, 1), 64, _LONGEST_CROP))
    frames = _EPOCHS * profile.labelled_rows / stride
    batch = int(np.clip(padded_length(int(frames / _MOST_STEPS / 2), 1), *_BATCH_FRAMES))
    now = choose({"training.crop": crop})
    now = choose({"training.batch_frames": max(batch, _CROPS_A_BATCH * min(now.training.crop, _LONGEST_CROP))})
    steps = min(frames / now.training.batch_frames, _MOST_WORK / work_of_a_step(profile, now))
    choose({"training.steps": int(round(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS), -2))})
    return chosen


def steps_of(profile: Profile, config: SignalConfig) -> int:
    """Roughly, if they are given as epochs."""
    rows_a_step = config.features.stride * config.training.batch_frames
    return config.training.total_steps(max(1, profile.labelled_rows // rows_a_step))


def work_of_a_step(profile: Profile, config: SignalConfig) -> float:
    """Roughly as measured on a CPU: the network, then the features of each row, then the CRF's transitions."""
    states = profile.labels * config.model.modes
    return config.training.batch_frames * (1 + config.features.stride * profile.columns / 60 + (states / 40) ** 2)


def alternatives(profile: Profile, config: SignalConfig, first: Settings) -> dict[str, Settings]:
    """What is worth a trial beside the `first` choices, by name."""
    nearer = first_choices(profile, config, context=0.25)
    features = config.with_fields(first).features
    changes: dict[str, Settings] = {
        "scaling": {
            "features.scaling": "multiscale" if features.reduces or features.scaling == "zscore" else "changes"
        },
        "jitter": {"features.jitter": 0.0 if features.jitter > _USUAL_JITTER / 4 else _USUAL_JITTER},
        "noise": {"features.noise": 0.0 if features.noise else profile.noise},
        "nearer": {field: value for field, value in nearer.items() if field.startswith("encoder.")},
    }
    if features.scaling == "zscore":
        del changes["jitter"]
    new = {name: dict(change.items() - first.items()) for name, change in changes.items()}
    return {name: changes[name] for name, change in new.items() if change and change.keys() <= first.keys()}


def as_flags(settings: Settings) -> str:
    return " ".join(f"{flag_of(field)} {settings[field]}" for field in sorted(settings))


def described(config: SignalConfig, chosen: Settings) -> str:
    now = config.with_fields(chosen)
    return f"a context of {now.encoder.reach * now.features.stride:,} rows to either side, with {as_flags(chosen)}"


def _reach(levels: int, depth: int) -> int:
    return EncoderConfig(levels=levels, depth=depth).reach
