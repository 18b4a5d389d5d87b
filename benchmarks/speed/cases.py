"""What is timed, beside whom, and on which inputs."""

import dataclasses

import numpy as np

OURS, IN_XLA = "ours", "ours, without kernels"


@dataclasses.dataclass(frozen=True)
class Case:
    """`target` is how many times as fast as the fastest peer we aim to be. For a step, it is how many times as slow."""

    operation: str
    size: dict[str, int]
    peers: tuple[str, ...] = ()
    target: float | None = None

    def __str__(self) -> str:
        return f"{self.operation.replace('_', ' ')}, {', '.join(f'{axis} {n:,}' for axis, n in self.size.items())}"

    def inputs(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        make = _pooling_inputs if "M" in self.size else _crf_inputs
        return [each.astype(np.float32) if each.dtype.kind == "f" else each for each in make(rng, **self.size)]


def _pooling_inputs(rng: np.random.Generator, B: int, T: int, K: int, M: int) -> list[np.ndarray]:
    """Samples, levels and a cotangent. No samples are tied: the peers would give one of them the whole gradient."""
    distinct = np.broadcast_to(np.linspace(-3, 3, T)[None, :, None] ** 3, (B, T, K))
    # Nor does a level fall near a sample, where rounding would decide which slope it gets.
    levels = (rng.integers(T - 1, size=(K, M)) + rng.uniform(0.1, 0.9, (K, M))) / (T - 1)
    return [np.ascontiguousarray(rng.permuted(distinct, axis=1)), levels, rng.normal(size=(B, K, M))]


def _crf_inputs(rng: np.random.Generator, B: int, T: int, K: int, C: int) -> list[np.ndarray]:
    """Scores of frames, of durations and of transitions. A chain has labels in place of durations."""
    frame, transition = rng.normal(size=(B, T, C)), rng.normal(size=(C, C))
    return [frame, rng.normal(size=(K, C)) if K > 1 else rng.integers(C, size=(B, T)), transition]


def _sizes(axes: str, *sizes: tuple[int, ...]) -> list[dict[str, int]]:
    return [dict(zip(axes, size, strict=True)) for size in sizes]


_LONG, _SHORT = _sizes("BTKM", (8, 2850, 128, 16), (64, 300, 128, 16))
_SEMI_MARKOV = _sizes("BTKC", (16, 1000, 32, 9), (4, 5000, 100, 5), (64, 50, 8, 9))
_CHAIN, _MILLION = _sizes("BTKC", (64, 200, 1, 20), (1, 1_000_000, 100, 5))
_CRF_PEERS = (IN_XLA, "dense scan", "torch-struct")

BESIDE_PEERS = [
    *(Case("pooling", size, (IN_XLA, "jnp.quantile", "torch.sort"), 12) for size in (_LONG, _SHORT)),
    *(Case("log_partition", size, _CRF_PEERS, target) for size, target in zip(_SEMI_MARKOV, (50, 80, 25), strict=True)),
    *(Case("viterbi", size, _CRF_PEERS, 40) for size in _SEMI_MARKOV),
    Case("chain_log_partition", _CHAIN, (IN_XLA, "pytorch-crf"), 2),
    Case("chain_log_likelihood", _CHAIN, (IN_XLA, "pytorch-crf"), 2),
]
TRAINING_STEPS = [Case("training_step", size, ("average pooling", "bfloat16")) for size in (_LONG, _SHORT)]
EVENTS_STEP = Case("events_step", {"B": 8, "T": 1024}, (IN_XLA, "softmax"), 1.2)
MILLION_FRAMES = Case("log_partition", _MILLION)

# For each plot, the axis that grows and its cases.
GROWTH = [
    (axis, [Case(operation, size | {axis: value}, (peer,)) for value in values])
    for operation, size, peer, axes in [
        ("pooling", _LONG, "jnp.quantile", {"T": (100, 400, 1600, 6400), "K": (8, 32, 128, 512)}),
        (
            "log_partition",
            {"B": 16, "T": 500, "K": 16, "C": 8},
            "dense scan",
            {"T": (125, 500, 2000, 8000), "K": (2, 8, 32, 128), "C": (2, 8, 16, 32)},
        ),
    ]
    for axis, values in axes.items()
]
