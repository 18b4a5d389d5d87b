"""Fits a model of a table. Short trials on validation data may change the first choices of its settings."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from crf.segmenting.fitting import fit_segmenter, start_from_counts
from crf.segmenting.metrics import Agreement, mean_f1
from crf.segmenting.segmenter import Segmenter
from crf.segmenting.sequences import FrontEnd, Signal, run_starts
from crf.segmenting.splitting import held_out
from crf.signals.choosing import (
    Profile,
    Settings,
    alternatives,
    as_flags,
    chooses,
    described,
    first_choices,
    steps_of,
    work_of_a_step,
)
from crf.signals.config import SignalConfig
from crf.signals.front import refuse_misfits
from qlayers.files.errors import some_of
from qlayers.files.messages import note, warn
from qlayers.files.sections import flatten
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config

_WORK_OF_A_TRIAL = 2.5e6
_FEWEST_STEPS, _FEWEST_SEGMENTS = 200, 20  # for a trial to tell anything
_NEARLY_PERFECT, _NEARLY_AS_LONG = 0.995, 0.7
_LEAST_GAIN, _CHANCE = 0.002, 0.2  # of mean F1; chance falls with the root of the validation segments
_Parts = tuple[Sequence[Signal], Sequence[Signal]]


def plan(training: Sequence[Signal], config: SignalConfig) -> Profile | None:
    """Says what will be chosen, and refuses settings that do not fit each other or the labels.

    Gives what it has measured of `training`, for `TableFit`.
    """
    profile = None
    if chooses(training, config):
        _warn_of_overruled(config)
        profile = Profile.of(training)
        note(f"The labels' segments usually last {profile.shortest:,.0f} to {profile.longest:,.0f} rows.")
        chosen = first_choices(profile, config)
        note(f"First choices, which trials on validation data may change: {described(config, chosen)}.")
        config = config.with_fields(chosen)
    elif config.choose:
        cause = "an order of labels needs a short context" if config.encoder.levels else "the model is linear"
        note(f"No setting is chosen from the data, since {cause}.")
    refuse_misfits(training, config)
    return profile


def _warn_of_overruled(config: SignalConfig) -> None:
    """A field leaves an inherited `choose` when it is set, but not one in the same file, as in a copied recipe."""
    recipe = resolve_config(SignalConfig, find_recipe(SignalConfig, "signal"), {})
    own, usual = flatten(config.model_dump()), flatten(recipe.model_dump())
    if changed := [field for field in config.choose if own[field] != usual[field]]:
        warn(f"choose lists {some_of(changed)}, so the data overrules your value. Take it off that list to keep it.")


class _Trial(NamedTuple):
    """`score` is the mean F1 on validation data."""

    model: Segmenter
    history: pd.DataFrame
    score: float


@dataclasses.dataclass(frozen=True)
class TableFit:
    """`fit_front` takes the training sequences and a `config`."""

    fit_front: Callable[..., FrontEnd]
    names: Sequence[str]
    config: SignalConfig
    fitting: Fitting

    def __call__(
        self, training: Sequence[Signal], validation: Sequence[Signal], profile: Profile | None = None
    ) -> tuple[Segmenter, pd.DataFrame]:
        if not chooses(training, self.config):
            return self._fit({}, training, validation)
        profile = profile or Profile.of(training)
        first = first_choices(profile, self.config)
        model, history = self._searched(profile, first, training, validation)
        if changed := dict(model.chosen.items() - first.items()):
            note(f"Validation data changed the first choices to {as_flags(changed)}.")
        return model, history

    def _searched(
        self, profile: Profile, settings: Settings, training: Sequence[Signal], validation: Sequence[Signal]
    ) -> tuple[Segmenter, pd.DataFrame]:
        """Without `validation`, the trials hold out some of `training`, and the last fit takes all of it."""
        config = self.config
        parts = (training, validation) if validation else held_out(training, config.split, config.seed)
        segments = sum(len(run_starts(each.truth[each.scored])) for each in parts[1])
        if segments < _FEWEST_SEGMENTS or steps_of(profile, config.with_fields(settings)) < _FEWEST_STEPS:
            return self._fit(settings, training, validation)

        margin = max(_LEAST_GAIN, _CHANCE / segments**0.5)
        settings, trial = self._best_settings(profile, settings, parts, margin)
        if not validation:
            return self._fit(settings, training, validation)
        if trial.model.chosen == settings:
            return trial.model, trial.history
        model, history = self._fit(settings, training, validation)
        score = self._score(model, validation)
        if "training.steps" in config.choose and trial.score > score + margin:
            note(f"Longer training did worse on validation data: a mean F1 of {score:.3f}, not {trial.score:.3f}.")
            return trial.model, trial.history
        return model, history

    def _best_settings(
        self, profile: Profile, settings: Settings, parts: _Parts, margin: float
    ) -> tuple[Settings, _Trial]:
        """Tries one change at a time, and keeps those that help. Gives the settings at full length, and their trial."""
        first = self.config.with_fields(settings)
        steps = max(_FEWEST_STEPS, int(round(_WORK_OF_A_TRIAL / work_of_a_step(profile, first), -1)))
        shorter = {"training.steps": steps} if steps < _NEARLY_AS_LONG * steps_of(profile, first) else {}
        best = self._trial("first", settings | shorter, parts)
        scores = [f"{best.score:.3f} for the first choices"]
        for name, change in alternatives(profile, self.config, settings).items():
            if best.score < _NEARLY_PERFECT:
                trial = self._trial(name, settings | change | shorter, parts)
                scores.append(f"{trial.score:.3f} with {as_flags(change)}")
                if trial.score > best.score + margin:
                    best, settings = trial, settings | change
        note(f"Mean F1 of short trials on validation data: {'; '.join(scores)}.")
        return settings, best

    def _trial(self, name: str, settings: Settings, parts: _Parts) -> _Trial:
        folder, label = self.fitting.checkpoints, f"{self.fitting.label}, trial ({name})"
        own = dataclasses.replace(self, fitting=Fitting(folder.with_name(f"{folder.name}-{name}"), label))
        model, history = own._fit(settings, *parts)
        return _Trial(model, history, self._score(model, parts[1]))

    def _fit(
        self, settings: Settings, training: Sequence[Signal], validation: Sequence[Signal]
    ) -> tuple[Segmenter, pd.DataFrame]:
        config = self.config.with_fields(settings)
        front = self.fit_front(training, config=config)
        initialise = start_from_counts if settings else None
        model, history = fit_segmenter(training, validation, front, self.names, config, self.fitting, initialise)
        return dataclasses.replace(model, chosen=settings), history

    def _score(self, model: Segmenter, validation: Sequence[Signal]) -> float:
        labels = [each.labels for each in model.segment(validation)]
        return mean_f1(Agreement.of(validation, labels, len(self.names)).confusion.sum(0))
