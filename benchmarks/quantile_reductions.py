"""A linear semi-Markov model that scores a segment by its mean, beside one that takes its median and spread.

    python -m benchmarks.quantile_reductions [LUDB]

LUDB is a folder with lead_ii.csv.xz, the table that docs/results.md describes; benchmarks/splits/ludb.csv divides it.
The loss is convex, and every variant gets the same steps of L-BFGS on it, so nothing is tuned. A cell is the share of
wrong test frames, with a 95% interval over sequences.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int
from scipy import optimize, stats

import crf

SPLITS = Path(__file__).parent / "splits" / "ludb.csv"
ITERATIONS, PENALTY, SHORTEST, LONGEST = 150, 1e-5, 8, 24
# What is made of each channel, and how that is reduced. The frame and boundary scores see the same inputs.
Variant = list[tuple[Callable, str]]
SQUASHED: Variant = [(np.tanh, "mean"), (lambda x: np.tanh(x) ** 2, "mean")]
QUANTILES: Variant = [(np.asarray, "median"), (np.asarray, "iqr")]
VARIANTS: dict[str, Variant] = {
    "mean": [(np.asarray, "mean")],
    "median": QUANTILES[:1],
    "means of x and x²": [(np.asarray, "mean"), (np.square, "mean")],
    "median and iqr": QUANTILES,
    "means of tanh x and its square": SQUASHED,
    "those, with median and iqr": SQUASHED + QUANTILES,
}
# The three labels' centres and deviations, and the share of frames that are outliers.
SCENES = {
    "simulated: centres differ": ((-1, 0, 1), (1, 1, 1), 0.0),
    "simulated: centres differ, with outliers": ((-1, 0, 1), (1, 1, 1), 0.1),
    "simulated: spreads differ": ((0, 0, 0), (0.4, 1, 2.5), 0.0),
    "simulated: spreads differ, with outliers": ((0, 0, 0), (0.4, 1, 2.5), 0.1),
}


class Sequences(NamedTuple):
    x: Float[np.ndarray, "B T channels"]
    labels: Int[np.ndarray, "B T"]
    lengths: Int[np.ndarray, " B"]


def simulate(rng: np.random.Generator, count: int, centres: tuple, deviations: tuple, outliers: float) -> Sequences:
    """Up to 200 frames each, in whole segments. An outlier is drawn with a deviation of 20."""
    order = rng.integers(1, 3, (count, 26)).cumsum(1) % 3
    durations = rng.integers(SHORTEST, LONGEST + 1, order.shape)
    labels = np.stack([each.repeat(own)[:200] for each, own in zip(order, durations, strict=True)])
    ends = durations.cumsum(1)
    x = rng.normal(np.take(centres, labels), np.take(deviations, labels))
    x = np.where(rng.random(x.shape) < outliers, rng.normal(0, 20, x.shape), x)
    return Sequences(x[..., None], labels, ends.max(1, where=ends <= 200, initial=0))


def electrocardiograms(folder: Path) -> Iterator[Sequences]:
    """30 for training and the test's 60, averaged down to 50 Hz: the voltage and its slope, scaled by sequence."""
    table = pd.read_csv(folder / "lead_ii.csv.xz", keep_default_na=False).query("label != ''")
    table["label"] = pd.factorize(table["label"])[0]
    splits = pd.read_csv(SPLITS).groupby("split")["sequence"]
    for names in (splits.get_group("train")[:30], splits.get_group("test")):
        part = Sequences(np.zeros((len(names), 500, 2)), np.zeros((len(names), 500), int), np.zeros(len(names), int))
        for row, name in enumerate(names):
            own = table[table["sequence"] == name]
            part.lengths[row] = length = len(own) // 10
            voltage = own["lead_ii"].to_numpy()[: 10 * length].reshape(length, 10).mean(1)
            channels = np.stack([voltage, np.gradient(voltage)], 1)
            part.x[row, :length] = (channels - np.median(channels, 0)) / channels.std(0)
            part.labels[row, :length] = own["label"].to_numpy()[5 : 10 * length : 10]
        yield part


def inputs_of(part: Sequences, variant: Variant) -> tuple[np.ndarray, np.ndarray]:
    """For frames and for segments. Columns of zeros give all variants one shape, and so one compilation."""
    x = np.concatenate([make(part.x) for make, _ in variant], -1, dtype=np.float32)
    kinds = [kind for _, kind in variant for _ in range(part.x.shape[-1])]
    segments = jax.jit(lambda x, lengths: crf.segment_features(x, LONGEST, kinds, lengths=lengths))(x, part.lengths)
    spare = max(map(len, VARIANTS.values())) * part.x.shape[-1] - len(kinds)
    return np.pad(x, [(0, 0), (0, 0), (0, spare)]), np.pad(segments, [(0, 0), (0, 0), (0, 0), (0, spare)])


def potentials(head: crf.SemiMarkovHead, x: Float[Array, "B T F"], segments: Float[Array, "B T K F"]) -> crf.Potentials:
    """The head's own, from segment features that are computed only once."""
    assert head.segment is not None
    return head.crf(head.frame(x), segment=head.segment(segments), boundary=head.boundary(x))


@functools.cache
def model(features: int, labels: int, shortest: int) -> tuple[np.ndarray, Callable, Callable]:
    """The first weights as a vector, the loss with its gradient, and the decoder."""
    head = crf.SemiMarkovHead(
        features, labels, LONGEST, reductions="mean", long_segments=True, shortest=shortest, rngs=nnx.Rngs(0)
    )
    first, unravel = ravel_pytree(head)

    def loss(weights: Array, inputs: list[Array], labels: Array, lengths: Array) -> Array:
        log_probs = crf.log_prob(potentials(unravel(weights), *inputs), labels, lengths=lengths)
        return -log_probs.sum() / lengths.sum() + PENALTY * weights @ weights

    def decode(weights: Array, inputs: list[Array], lengths: Array) -> Array:
        return jnp.asarray(crf.viterbi(potentials(unravel(weights), *inputs), lengths=lengths).labels)

    return np.zeros(first.shape), jax.jit(jax.value_and_grad(loss)), jax.jit(decode)


def errors_of(training: Sequences, test: Sequences, shortest: int, variant: Variant) -> Float[np.ndarray, " B"]:
    on_training, on_test = inputs_of(training, variant), inputs_of(test, variant)
    scales = [np.sqrt(np.square(each).reshape(-1, each.shape[-1]).mean(0)) + 1e-6 for each in on_training]
    inputs, test_inputs = (
        [jax.device_put(each / scale) for each, scale in zip(part, scales, strict=True)]
        for part in (on_training, on_test)
    )
    first, loss, decode = model(len(scales[0]), int(training.labels.max()) + 1, shortest)

    def in_float64(weights: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(each, float) for each in loss(weights, inputs, training.labels, training.lengths)]

    fitted = optimize.minimize(in_float64, first, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    decoded = np.asarray(decode(fitted.x, test_inputs, test.lengths))
    return np.mean(decoded != test.labels, 1, where=np.arange(decoded.shape[1]) < test.lengths[:, None])


def shown(values: Float[np.ndarray, " B"]) -> str:
    return f"{values.mean():.3f} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.3f}"


def cases(ludb: str) -> Iterator[tuple[str, list[Sequences], int]]:
    """A name, the training and the test sequences, and the shortest segment that the model may find."""
    rng = np.random.default_rng(0)
    for name, (centres, deviations, outliers) in SCENES.items():
        parts = [simulate(rng, count, centres, deviations, outliers) for count in (30, 100)]
        yield name, parts, SHORTEST
        if outliers and any(centres):
            yield "the same, with no shortest duration", parts, 1
    if ludb:
        yield "LUDB", list(electrocardiograms(Path(ludb))), 1


def main(ludb: str = "") -> None:
    print(f"| Data | {' | '.join(VARIANTS)} | the last less the one before |")
    for name, (training, test), shortest in cases(ludb):
        errors = [errors_of(training, test, shortest, variant) for variant in VARIANTS.values()]
        print(f"| {name} | {' | '.join(map(shown, [*errors, errors[-1] - errors[-2]]))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
