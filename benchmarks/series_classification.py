"""`RandomFilterQuantiles` beside QUANT and MiniRocket, on the classification sets that come inside aeon.

python benchmarks/series_classification.py [--choose] [--seeds N] [--sets NAME ...]

It needs aeon, and PyTorch for aeon's QUANT. Nothing is downloaded. `--choose` opens only the training parts, and
cross-validates our settings on them. All times are the process's CPU time, summed over its threads.
"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qlayers import RandomFilterQuantiles

SETS = (
    "ACSF1",
    "ArrowHead",
    "BasicMotions",
    "Covid3Month_disc",
    "GunPoint",
    "ItalyPowerDemand",
    "JapaneseVowels",
    "OSULeaf",
    "PickupGestureWiimoteZ",
    "UnitTest",
)
UNEQUAL = ("JapaneseVowels", "PickupGestureWiimoteZ")  # the peers need one length, and aeon has such copies
AS_IN_BIOMETRICS = {"width": 3, "max_dilation": 1, "zero_sum": 0, "band": 8}
VARIANTS: list[dict[str, Any]] = [
    {},
    AS_IN_BIOMETRICS,
    {"filters": 128},
    {"filters": 1024},
    {"width": 3},
    {"max_dilation": 1},
    {"zero_sum": 0},
    {"zero_sum": 1},
    {"band": 8},
    {"band": 1},
    {"scaling": "series"},
]
# As in aeon's MiniRocketClassifier and QUANTClassifier.
CLASSIFIERS: dict[str, Callable[[int], Any]] = {
    "ridge": lambda _: make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10))),
    "trees": lambda seed: ExtraTreesClassifier(200, max_features=0.1, criterion="entropy", random_state=seed),
}


class Part(NamedTuple):
    series: Float[np.ndarray, "n channels T"] | list[Float[np.ndarray, "channels _"]]
    labels: Shaped[np.ndarray, " n"]


class Method(NamedTuple):
    make: Callable[[int], Any]
    needs_one_length: bool
    classifiers: Sequence[str] = tuple(CLASSIFIERS)
    sets: Sequence[str] = SETS


@functools.cache
def read(name: str, part: str, one_length: bool = False) -> Part:
    from aeon.datasets import load_from_ts_file

    stem = f"{name}_eq" if one_length and name in UNEQUAL else name
    return Part(*load_from_ts_file(str(resources.files("aeon.datasets") / "data" / name / f"{stem}_{part}.ts")))


def ours(seed: int, **settings: Any) -> RandomFilterQuantiles:
    return RandomFilterQuantiles(channels_first=True, random_state=seed, **settings)


def methods() -> dict[str, Method]:
    import torch  # noqa: F401  (or its import would count as QUANT's warm-up)
    from aeon.transformations.collection.convolution_based import MiniRocket
    from aeon.transformations.collection.interval_based import QUANTTransformer

    return {
        "ours": Method(ours, False),
        "MiniRocket": Method(lambda seed: MiniRocket(random_state=seed), True),
        "QUANT": Method(lambda _: QUANTTransformer(), True),
        "ours as in biometrics": Method(functools.partial(ours, **AS_IN_BIOMETRICS), False, ["ridge"]),
        "ours at one length": Method(ours, True, ["ridge"], UNEQUAL),
    }


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def features(transformer: Any, train: Part, test: Part) -> tuple[Part, Part]:
    of_train = transformer.fit_transform(train.series)
    return Part(of_train, train.labels), Part(transformer.transform(test.series), test.labels)


def accuracy(classifier: Any, train: Part, test: Part) -> float:
    return 100 * classifier.fit(*train).score(*test)


def measured(method: Method, name: str, seeds: int) -> Iterator[dict[str, Any]]:
    parts = [read(name, part, method.needs_one_length) for part in ("TRAIN", "TEST")]
    _, cold = timed(features, method.make(0), *parts)
    for seed in range(seeds):
        (train, test), warm = timed(features, method.make(seed), *parts)
        for classifier in method.classifiers:
            score, seconds = timed(accuracy, CLASSIFIERS[classifier](seed), train, test)
            times = {"features": warm, "warm-up": cold - warm, "classifying": seconds}
            yield {"set": name, "seed": seed, "classifier": classifier, "accuracy": score} | times


def show(title: str, table: pd.DataFrame, digits: int) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def compare(sets: Sequence[str], seeds: int) -> None:
    rows = pd.DataFrame(
        row | {"method": label}
        for label, method in methods().items()
        for name in sets
        if name in method.sets
        for row in measured(method, name, seeds)
    )
    both = ["method", "classifier"]
    scores = rows.pivot_table("accuracy", "set", both, sort=False)
    show(
        "Test accuracy in %, the mean over seeds", pd.concat([scores, scores.mean(skipna=False).to_frame("mean").T]), 1
    )
    show("The mean over the sets, by seed", rows.pivot_table("accuracy", "seed", both, sort=False), 1)
    for column, by in {"features": ["method"], "warm-up": ["method"], "classifying": both}.items():
        times = rows.pivot_table(column, "set", by, "median", sort=False)
        show(f"CPU seconds for both parts: {column}", pd.concat([times, times.sum().to_frame("sum").T]), 3)


def cross_validated(name: str, settings: dict[str, Any], seed: int) -> float:
    """The transformer reads no labels, so one fit serves all folds."""
    series, labels = read(name, "TRAIN")
    table, folds = ours(seed, **settings).fit_transform(series), StratifiedKFold(5, shuffle=True, random_state=seed)
    return 100 * cross_val_score(CLASSIFIERS["ridge"](seed), table, labels, cv=folds).mean()


def choose(sets: Sequence[str], seeds: int) -> None:
    print("Accuracy in % with ridge, over five folds of the training parts:", *sets)
    for settings in VARIANTS:
        scores = np.array([[cross_validated(name, settings, seed) for name in sets] for seed in range(seeds)])
        by_set, by_seed = (" ".join(f"{each:5.1f}" for each in scores.mean(axis)) for axis in (0, 1))
        print(f"{by_set} | by seed {by_seed} | mean {scores.mean():.1f} | {settings or 'defaults'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="NAME")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty  # before aeon is imported, so that every run has the same warm-up
        (choose if arguments.choose else compare)(arguments.sets, arguments.seeds)


if __name__ == "__main__":
    main()
