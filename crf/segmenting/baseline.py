"""A plain method that a report sets beside the model, so that a failed model shows."""

import collections
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from threadpoolctl import threadpool_limits

from crf.segmenting.sequences import UNKNOWN, Signal, durations_by_label
from crf.segmenting.windows import Decoded

TREES, USUAL_ORDER = "boosted trees", "the commonest order of labels"
METHODS = {
    TREES: "which label each sample from moving means, lags and spreads of the values, at four scales",
    USUAL_ORDER: "spread evenly over each sequence",
}
_SCALES, _LAGS = 4, (-5, -3, -2, -1, 1, 2, 3, 5)
_MOST_FRAMES, _MOST_NUMBERS = 60_000, 2**24  # to learn from, and to hold at once
_ROUNDS, _MOST_TREES, _FRAMES_A_ROUND = 50, 400, 200
_Features = Callable[[Int[np.ndarray, " some"]], Float[np.ndarray, "some features"]]


def baseline(
    training: Sequence[Signal], test: Sequence[Signal], num_labels: int, seed: int
) -> tuple[str, list[Decoded]]:
    """Its name, and its labels for the test sequences. It is sure of each."""
    if by_row := [each for each in training if each.order is None]:
        name, labels = TREES, _by_trees(by_row, test, seed)
    else:
        ((order, _),) = collections.Counter(tuple(np.ravel(each.order)) for each in training).most_common(1)  # type: ignore[arg-type]
        places = (np.arange(len(each.values)) * len(order) // len(each.values) for each in test)
        name, labels = USUAL_ORDER, [np.array(order)[own] for own in places]
    return name, [Decoded.by_runs(own, np.broadcast_to(1.0, (len(own), num_labels))) for own in labels]


def _by_trees(training: Sequence[Signal], test: Sequence[Signal], seed: int) -> list[Int[np.ndarray, " _T"]]:
    from sklearn.ensemble import HistGradientBoostingClassifier  # takes a second, which applying a model must not

    truths = [each.frame_labels() for each in training]
    longest = max((np.median(own) for own in durations_by_label(truths).values()), default=1)
    scales = np.geomspace(1, max(8, longest / 2), _SCALES).round().astype(int)
    at_once = max(1, _MOST_NUMBERS // (training[0].values.shape[1] * _SCALES * (len(_LAGS) + 3)))
    known = [np.flatnonzero(own != UNKNOWN) for own in truths]
    share, rng = min(_MOST_FRAMES, at_once) / max(1, sum(map(len, known))), np.random.default_rng(seed)
    known = [own[rng.random(len(own)) < share] for own in known]
    labels = np.concatenate([truth[own] for truth, own in zip(truths, known, strict=True)])
    if len(found := np.unique(labels)) < 2:
        return [np.full(len(each.values), found.max(initial=0)) for each in test]
    rounds = int(np.clip(min(len(labels) / _FRAMES_A_ROUND, _MOST_TREES / len(found)), 10, _ROUNDS))
    trees = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=rounds, l2_regularization=1, max_bins=63, early_stopping=False, random_state=seed
    )
    rows = np.concatenate([_features(each.values, scales)(own) for each, own in zip(training, known, strict=True)])

    def predicted(values: Float[np.ndarray, "T V"]) -> Int[np.ndarray, " T"]:
        features, parts = _features(values, scales), np.array_split(np.arange(len(values)), -(-len(values) // at_once))
        return np.concatenate([trees.predict(features(part)) for part in parts])

    with threadpool_limits(1, "openmp"):  # on a busy machine, threads that wait for each other are far slower
        trees.fit(rows, labels)
        return [predicted(each.values) for each in test]


def _features(values: Float[np.ndarray, "T V"], scales: Int[np.ndarray, " scales"]) -> _Features:
    """At each scale: the moving mean, how it differs at lags to either side, the spread, and the size of a step."""
    table = pd.DataFrame(values)
    means = [table.rolling(scale, 1, center=True).mean().to_numpy() for scale in scales]
    steps, plain = table.diff().abs(), list(means)
    for width in 4 * scales:
        plain.append(table.rolling(width, 1, center=True).std().to_numpy())
        plain.append(steps.rolling(width, 1, center=True).mean().to_numpy())

    def at(frames: Int[np.ndarray, " some"]) -> Float[np.ndarray, "some features"]:
        lagged = [
            mean[np.clip(frames + lag * scale, 0, len(values) - 1)] - mean[frames]
            for mean, scale in zip(means, scales, strict=True)
            for lag in _LAGS
        ]
        return np.nan_to_num(np.hstack([*(each[frames] for each in plain), *lagged]))

    return at
