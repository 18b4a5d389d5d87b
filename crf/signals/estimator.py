"""The `signal` recipe as a scikit-learn estimator."""

import functools
import numbers
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from crf.segmenting.metrics import mean_f1
from crf.segmenting.sequences import evenly_sampled
from crf.segmenting.windows import Decoded
from crf.signals.config import MOST_LABELS, SignalConfig
from crf.signals.front import front_for
from crf.signals.search import TableFit, plan
from qlayers.files.errors import InputError, counted, some_of
from qlayers.files.messages import noting
from qlayers.files.progress import progress_hidden
from qlayers.files.sections import field_name, flatten
from qlayers.runs.loop import Fitting
from qlayers.runs.recipes import find_recipe, resolve_config
from qlayers.series.reading import check_names, read_collection

_FIELDS = {
    "levels": "encoder.levels",
    "max_duration": "model.max_duration",
    "scaling": "features.scaling",
    "noise": "features.noise",
    "steps": "training.steps",
}
_ABOUT_FILES = ("table.", "labels.", "simulator.", "split.folds", "split.test_share")


class SemiMarkovSegmenter(BaseEstimator):
    """Labels every step of time series, with a convolutional encoder under a semi-Markov CRF.

    `X` is a list of series of any lengths, each (time,) or (time, channels), with NaN for a missing value. `y` has an
    array of labels for each, with None or NaN where the label is unknown. A setting that is None is chosen from the
    training data, as `train_scrf --config signal` chooses it.

    Args:
        levels: the encoder's resolutions, each of which sees about four times as far. 0 gives a linear model.
        max_duration: K. Each duration up to this many steps has a score of its own, and segments may be longer.
        scaling: what the model sees of a channel: "zscore"; "multiscale", also its changes; or only "changes".
        noise: added in training, in standard deviations of each channel.
        steps: gradient steps.
        settings: any other fields of the recipe, such as `{"model.modes": 3}`.
        random_state: a seed for the weights and batches, a `RandomState`, or None for a new one at each fit.
        verbose: show progress bars.

    Attributes:
        classes_: the labels, sorted. They name the columns of `predict_proba`.
        chosen_: the fields that were chosen from the data, with their values.
        history_: the training loss by step.
        n_features_in_: the channels of a series.
    """

    def __init__(
        self,
        *,
        levels: int | None = None,
        max_duration: int | None = None,
        scaling: str | None = None,
        noise: float | None = None,
        steps: int | None = None,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.levels = levels
        self.max_duration = max_duration
        self.scaling = scaling
        self.noise = noise
        self.steps = steps
        self.settings = settings
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Sequence[Any] | None = None) -> Self:
        """To choose settings it holds out a tenth of the series, or of the `groups`, and at last trains on all."""
        config, collection = self._config(), read_collection(X, False, keep_ends=True)
        labels = _labels(y, collection.series)
        classes = _classes(labels)
        if len(classes) < 2:
            raise InputError(f"y has {counted(len(classes), 'known label')}, but needs two or more.")
        if groups is not None and len(groups) != len(labels):
            raise InputError(f"groups has {len(groups)} entries for {len(labels)} series, but needs one for each.")
        keys = [{}] * len(labels) if groups is None else [{"subject": f"group {each}"} for each in groups]
        signals = [
            evenly_sampled({"sequence": str(index)} | keys[index], values, pd.Index(classes).get_indexer(labels[index]))
            for index, values in enumerate(collection.series)
        ]
        if not (signals := [each for each in signals if each.scored.any()]):
            raise InputError("every step with a label is NaN in X, so there is nothing to fit.")
        columns = collection.names or [f"channel{index}" for index in range(collection.channels)]
        with noting(), progress_hidden(not self.verbose), tempfile.TemporaryDirectory() as scratch:
            profile = plan(signals, config)
            fitting, names = Fitting(Path(scratch, "fit"), "segmenter"), list(map(str, range(len(classes))))
            fit = TableFit(functools.partial(front_for, columns=columns), names, config, fitting)
            self.model_, self.history_ = fit(signals, [], profile)
        self.classes_, self.chosen_ = classes, self.model_.chosen
        self.n_features_in_, self.channel_names_ = collection.channels, collection.names
        return self

    def predict(self, X: Any) -> list[Shaped[np.ndarray, " _T"]]:
        """For each series, the label of each step."""
        return [self.classes_[each.labels] for each in self._decoded(X)]

    def predict_proba(self, X: Any) -> list[Float[np.ndarray, "_T classes"]]:
        """Each step's probability of each label, over all segmentations."""
        return [each.probabilities for each in self._decoded(X)]

    def score(self, X: Any, y: Any) -> float:
        """The F1 per step, pooled over the series and averaged over the labels in `y`. Unknown labels do not count."""
        predicted = self.predict(X)
        true, found = (pd.Series(np.concatenate(side, dtype=object)) for side in (_labels(y, predicted), predicted))
        if not (known := true.notna()).any():
            raise InputError("y has no known label, so there is nothing to score.")
        codes, names = pd.factorize(pd.concat([true[known], found[known]]))
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
        return mean_f1(counts)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = tags.target_tags.required = True
        return tags

    def _config(self) -> SignalConfig:
        given = {field_name(field): value for field, value in flatten(self.settings or {}).items()}
        if idle := [field for field in given if field.startswith(_ABOUT_FILES)]:
            raise InputError(f"settings has {some_of(idle)}, which is about files and not arrays. Leave it out.")
        own = {field: getattr(self, name) for name, field in _FIELDS.items() if getattr(self, name) is not None}
        if twice := own.keys() & given.keys():
            raise InputError(f"{some_of(twice)} is in settings, and also given as a parameter. Leave one out.")
        seed = self.random_state
        seed = seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31 - 1)
        return resolve_config(SignalConfig, find_recipe(SignalConfig, "signal"), {"seed": seed} | given | own)

    def _decoded(self, X: Any) -> list[Decoded]:
        check_is_fitted(self)
        collection = read_collection(X, False, fitted_channels=self.n_features_in_, keep_ends=True)
        check_names(collection.names, self.channel_names_, "the series have", "those of fit had")
        return self.model_.segment([evenly_sampled({}, values) for values in collection.series])


def _labels(y: Any, series: Sequence[np.ndarray]) -> list[Shaped[np.ndarray, " _T"]]:
    """As objects, since NumPy would make a NaN among words the word "nan"."""
    items = list(y.to_numpy() if isinstance(y, pd.DataFrame) else y) if np.iterable(y) else []
    if len(items) != len(series) or any(np.ndim(each) != 1 for each in items):
        raise InputError(
            f"y needs an array of labels for each of the {len(series):,} series in X. Each row of a 2-D X is a series, "
            "so one series and its labels are [x] and [labels]."
        )
    for index, (own, values) in enumerate(zip(items, series, strict=True)):
        if len(own) != len(values):
            raise InputError(f"series {index} has {counted(len(values), 'step')}, but {counted(len(own), 'label')}.")
    return [pd.Series(each).astype(object).to_numpy() for each in items]


def _classes(labels: Sequence[Shaped[np.ndarray, " _T"]]) -> Shaped[np.ndarray, " classes"]:
    found = pd.Series(np.concatenate(labels)).dropna().unique().tolist()
    if len({isinstance(each, str) for each in found}) > 1:
        raise InputError(f"y mixes words and numbers: {some_of(map(repr, found))}. Use one kind.")
    if len(found) > MOST_LABELS:
        raise InputError(f"y has {len(found):,} different labels, and at most {MOST_LABELS} can be learned.")
    return np.array(sorted(found))
