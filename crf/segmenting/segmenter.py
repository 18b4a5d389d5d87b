"""A trained model: it segments sequences or aligns them, and is stored in a run folder."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

import crf
from crf.segmenting.batches import padded_length, stack
from crf.segmenting.config import ModelConfig, SegmentingConfig
from crf.segmenting.network import Network, frame_log_softmax
from crf.segmenting.rules import Rules
from crf.segmenting.sequences import UNKNOWN, FrontEnd, Signal, folded_values
from crf.segmenting.windows import Decoded, decode_in_windows
from qlayers.kernels.choice import asked, use_kernels
from qlayers.runs.checkpoints import restore_model, save_model
from qlayers.runs.folder import RunFolder
from qlayers.runs.precision import with_precision

Front = TypeVar("Front")

_SCORES_A_BATCH = 2**24  # frames times K times states, which bounds the memory
_FRAMES_A_BATCH = 2**17
_FRAMES_A_CPU_BATCH = 2**15  # more would leave its cache
_NO_RULES = Rules()


@dataclasses.dataclass(frozen=True)
class _Stored(Generic[Front]):
    labels: tuple[str, ...]
    repeats: bool
    front: Front
    chosen: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Segmenter:
    """`chosen` holds the config fields that were set from the data, by their dotted names."""

    network: Network
    front: FrontEnd
    names: tuple[str, ...]
    config: ModelConfig
    rules: Rules = _NO_RULES
    chosen: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def untrained(cls, front: FrontEnd, names: Sequence[str], config: SegmentingConfig, *, repeats: bool) -> Self:
        return cls(network_builder(front, len(names), config, repeats)(), front, tuple(names), config.model)

    def save(self, folder: RunFolder) -> None:
        save_model(folder.path / "model", self.network)
        stored = _Stored(self.names, self.network.repeats, self.front, self.chosen)
        folder.write_json("model.json", dataclasses.asdict(stored))

    @classmethod
    def restore(cls, front_type: Any, folder: RunFolder, config: SegmentingConfig) -> Self:
        stored: _Stored = folder.read_json("model.json", _Stored[front_type])
        if len(set(stored.labels)) < max(2, len(stored.labels)):
            raise ValueError("it needs two labels or more, each once")
        config = config.with_fields(stored.chosen)
        build = network_builder(stored.front, len(stored.labels), config, stored.repeats)
        network = restore_model(folder.path / "model", build)
        return cls(network, stored.front, stored.labels, config.model, chosen=stored.chosen)

    def segment(self, signals: Sequence[Signal]) -> list[Decoded]:
        reach = self.network.reach + self._max_duration + self.front.reach
        margin = -(-reach // self.network.period) * self.network.period
        window = padded_length(max(4096, 16 * margin), self.network.period)
        values = [folded_values(each.values, self.front.stride) for each in signals]
        decoded = decode_in_windows(self._decode, values, window, margin)
        if self.config.decoding == "by_vote":
            decoded = [_voted(*pair, self.rules) for pair in zip(decoded, values, strict=True)]
        return [self._unfolded(*pair) for pair in zip(decoded, signals, strict=True)]

    def align(self, signals: Sequence[Signal]) -> list[Decoded]:
        """The best paths through their orders of labels. The probabilities know nothing of those orders."""
        aligned = []
        for signal, free in zip(signals, self.segment(signals), strict=True):
            assert signal.order is not None
            frames = len(values := folded_values(signal.values, self.front.stride))
            features = self.front.features(stack([values], 1, padded_length(frames, self.network.period), np.nan))
            order = stack([signal.order], 1, padded_length(len(signal.order), 1), UNKNOWN)
            labels, starts, _ = jax.device_get(_align(self.network, features, np.array([frames]), order))
            path = Decoded(labels[0, :frames], starts[0, :frames], free.probabilities[:: self.front.stride])
            aligned.append(self._unfolded(path, signal))
        return aligned

    def _unfolded(self, decoded: Decoded, signal: Signal) -> Decoded:
        if self.front.stride == 1:
            return decoded
        frames, places = np.divmod(np.arange(len(signal.values)), self.front.stride)
        return Decoded(decoded.labels[frames], decoded.starts[frames] & (places == 0), decoded.probabilities[frames])

    @property
    def _max_duration(self) -> int:
        return max((self.config.max_duration, *self.rules.shortest))

    def _decode(self, windows: Sequence[Float[np.ndarray, "T V"]]) -> list[Decoded]:
        by_length, decoded = defaultdict(list), dict[int, Decoded]()
        longest = padded_length(max(map(len, windows), default=1), self.network.period)
        for index, values in enumerate(windows):  # few shapes, since compiling takes longer than some padding
            length = padded_length(max(len(values), 256), self.network.period)
            by_length[longest if 4 * length >= longest else length].append(index)
        scores = self._max_duration * (len(self.names) * self.config.modes + len(self.front.reductions))
        kernels = asked()  # other threads would not see it

        def decode_batch(chosen: list[int], rows: int, length: int) -> None:
            features = self.front.features(stack([windows[index] for index in chosen], rows, length, np.nan))
            lengths = np.pad([len(windows[index]) for index in chosen], (0, rows - len(chosen)))
            with use_kernels(kernels):
                fields = jax.device_get(_query(self.network, features, lengths, self.config.decoding, self.rules))
            for row, index in enumerate(chosen):
                decoded[index] = Decoded(*(field[row, : lengths[row]] for field in fields))

        batches, frames = [], _FRAMES_A_CPU_BATCH if jax.default_backend() == "cpu" else _FRAMES_A_BATCH
        for length, indices in by_length.items():
            most = max(1, min(frames, _SCORES_A_BATCH // scores) // length)
            rows = min(most, 1 << (len(indices) - 1).bit_length())
            batches += [(indices[first : first + rows], rows, length) for first in range(0, len(indices), rows)]
        with ThreadPoolExecutor(2) as pool:  # one makes features while the other waits for the device
            list(pool.map(lambda batch: decode_batch(*batch), batches))
        return [decoded[index] for index in range(len(windows))]


def network_builder(front: FrontEnd, labels: int, config: SegmentingConfig, repeats: bool) -> Callable[[], Network]:
    sizes, reductions = (front.num_features, labels, config.encoder, config.model), tuple(front.reductions)
    return lambda: with_precision(
        Network(*sizes, reductions=reductions, repeats=repeats, rngs=nnx.Rngs(config.seed)), config.precision
    )


@functools.partial(jax.jit, static_argnames=("decoding", "rules"))
def _query(
    network: Network, features: Float[Array, "B T F"], lengths: Int[Array, " B"], decoding: str, rules: Rules
) -> tuple[Int[Array, "B T"], Bool[Array, "B T"], Float[Array, "B T labels"]]:
    """The fields of `Decoded`. Only a whole path is sure to keep to shortest durations."""
    potentials = rules.without_left_out(network(features, lengths))
    probabilities = crf.marginals(potentials, lengths=lengths).frame
    path = crf.viterbi(potentials, lengths=lengths) if decoding == "best_path" and not rules.shortest else None
    labels = probabilities.argmax(-1) if path is None else jnp.asarray(path.labels)
    labels = rules.best_labels(potentials, lengths) if rules.shortest else labels
    starts = path.starts if path is not None and network.repeats else jnp.diff(labels, prepend=UNKNOWN) != 0
    return (
        labels,
        jnp.asarray(starts),
        jnp.exp(frame_log_softmax(potentials)) if decoding == "by_vote" else probabilities,
    )


def _voted(decoded: Decoded, values: Float[np.ndarray, "T V"], rules: Rules) -> Decoded:
    """Each run gets the label that its frames favour. A long event is one example to the CRF, but many to them."""
    first, seen = np.flatnonzero(decoded.starts), ~np.isnan(values).all(1, keepdims=True)
    votes = np.add.reduceat(np.where(seen, decoded.probabilities, 0), first)
    lengths = np.diff(first, append=len(values))
    votes = np.where(rules.allow(lengths, votes.shape[1]), votes, 0)
    labels = np.repeat(np.where(votes.any(1), votes.argmax(1), decoded.labels[first]), lengths)
    return Decoded.by_runs(labels, decoded.probabilities)


@jax.jit
def _align(
    network: Network, features: Float[Array, "B T F"], lengths: Int[Array, " B"], orders: Int[Array, "B L"]
) -> crf.Segmentation:
    return crf.align(network(features, lengths), orders, lengths=lengths)
