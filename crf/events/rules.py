"""A user's rules for events, by name and in seconds."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from crf.segmenting.rules import Rules
from crf.segmenting.segmenter import Segmenter
from qlayers.files.errors import InputError, suggestion
from qlayers.files.sections import as_list

_LONGEST_LIMIT = 1.0  # seconds
_SPELLINGS = {"oscillation": "pso", "smooth pursuit": "pursuit"}


@dataclasses.dataclass(frozen=True)
class EventRules:
    """The labels that do not occur, and each label's least seconds."""

    left_out: tuple[int, ...]
    shortest: tuple[float, ...]

    @classmethod
    def of(cls, model: Segmenter, leave_out: str | Iterable[str], shortest: str | Mapping[str, float] | None) -> Self:
        """Text is as a flag gives it: `pursuit,pso`, and `fixation=0.06,saccade=10ms`."""
        words = as_list(leave_out) if isinstance(leave_out, str) else list(leave_out or ())
        left_out = tuple(sorted({_label(word, model, "--leave-out") for word in words}))
        if len(model.names) - len(left_out) < 2:
            raise InputError(f"two of the model's labels must be left. It has {', '.join(model.names)}.", "--leave-out")
        if isinstance(shortest, str):
            shortest = re.sub(r"(?<=\d),(?=\d)", ".", shortest)  # a decimal comma
            if bare := [pair for pair in as_list(shortest) if pair[:1].isdigit() and "=" not in pair]:
                raise InputError(f"{bare[0]} needs its event. Write fixation=0.06 or fixation=60ms.", "--shortest")
            shortest = dict(pair.partition("=")[::2] for pair in as_list(shortest))
        if not isinstance(shortest or {}, Mapping):
            raise InputError('needs seconds by label, such as {"fixation": 0.06}.', "shortest")
        limits = {_label(name, model, "--shortest"): _seconds(limit) for name, limit in (shortest or {}).items()}
        if limits and not (model.config.kind == "semi-markov" and model.config.long_segments):
            raise InputError("this needs a semi-Markov model with model.long_segments. Leave it out.", "--shortest")
        return cls(left_out, tuple(limits.get(label, 0.0) for label in range(len(model.names))))

    def in_frames(self, model_rate: float, rate: float) -> Rules:
        """Enough of the model's frames to hold the samples that a recording at `rate` needs."""
        samples = (math.ceil(round(seconds * rate, 2)) for seconds in self.shortest)
        frames = tuple(max(1, math.ceil(round(count * model_rate / rate, 1))) for count in samples)
        return Rules(self.left_out, frames if any(self.shortest) else ())

    def in_words(self, names: Sequence[str]) -> list[str]:
        limits = ((name, seconds) for name, seconds in zip(names, self.shortest, strict=True) if seconds)
        return [
            *(f"Rule: no {names[label]}." for label in self.left_out),
            *(f"Rule: each {name} lasts {1e3 * seconds:g} ms or more." for name, seconds in limits),
        ]


def _label(word: object, model: Segmenter, flag: str) -> int:
    plain = str(word).strip().casefold()
    for name in (plain, plain.removesuffix("s")):
        if (name := _SPELLINGS.get(name, name)) in model.names:
            return model.names.index(name)
    raise InputError(f"the model has no label {word}. {suggestion(plain, model.names)}", flag)


def _seconds(limit: object) -> float:
    if not (found := re.fullmatch(r"\s*(\d*\.?\d+(?:e-\d+)?)\s*(ms|s)?\s*", str(limit), re.IGNORECASE)):
        raise InputError(f"{str(limit)!r} is no duration. Write fixation=0.06 or fixation=60ms.", "--shortest")
    seconds = float(found[1]) / (1000 if (found[2] or "").casefold() == "ms" else 1)
    if seconds > _LONGEST_LIMIT:
        cure = f"Write {found[1]}ms for milliseconds." if not found[2] else "Give less."
        raise InputError(f"{seconds:g} s is over the limit of {_LONGEST_LIMIT:g} s. {cure}", "--shortest")
    return seconds
