"""Checks each operation on each path against NumPy, on random inputs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

import crf
import qlayers
from crf.checkup import reference
from crf.checkup.checks import OPT_IN, Check
from crf.checkup.comparing import compiled_on, require_agreement
from crf.checkup.machine import Machine
from crf.potentials import AXES
from qlayers.runs.precision import with_precision

_TOLERANCE = 1e-4
_PRODUCT_TOLERANCE = 2e-5  # TF32 would be off by about 3e-4
_FILTERS, _LEVELS, _SAMPLES = 19, 5, 203  # odd sizes leave a kernel's last block part empty
_STATES, _MAX_DURATION, _FRAMES, _INTERPRETED_FRAMES = 5, 7, 150, 19


def result_checks(machine: Machine) -> Iterator[Check]:
    for path in machine.paths:
        if path != OPT_IN:
            yield Check("pooling", "quantile pooling, with ties", path, functools.partial(_tied_quantiles, path))
            name = "quantile pooling after a convolution"
            yield Check("pooling", name, path, functools.partial(_after_convolution, path, maximum=False))
        if path == "xla":
            name = "max pooling after a convolution"
            yield Check("pooling", name, path, functools.partial(_after_convolution, path, maximum=True))
            yield Check("precision", "full float32 in products", path, _products)
        frames = _INTERPRETED_FRAMES if path == OPT_IN and machine.platform == "cpu" else _FRAMES
        queries = {"log-partition and gradient": _log_partition, "marginals": _marginals}
        if path != OPT_IN:
            queries["Viterbi"] = _viterbi
        for name, query in queries.items():
            for case, segments in ((name, False), (f"{name}, long scored segments", True)):
                yield Check("crf", case, path, functools.partial(query, path, *_potentials(frames, segments)))


def _lengths(longest: int) -> Int[np.ndarray, " B"]:
    return np.array([longest, longest // 2, 1, 0], np.int32)


def _normal(rng: np.random.Generator, *shape: int) -> Float[np.ndarray, "..."]:
    return rng.standard_normal(shape, np.float32)


def _padded_with_nan(x: Float[np.ndarray, "B T K"], lengths: Int[np.ndarray, " B"]) -> Float[np.ndarray, "B T K"]:
    return np.where((np.arange(x.shape[1]) < lengths[:, None])[..., None], x, np.float32(np.nan))


def _with_gradients(function: Callable[..., Array], weights: Array, inputs: dict[str, Array]) -> dict[str, Array]:
    """The result, and the gradient of its weighted sum by each input."""
    result, pullback = jax.vjp(function, inputs)
    return {"result": result} | {f"gradient by {name}": each for name, each in pullback(weights)[0].items()}


def _tied_quantiles(path: str) -> str:
    rng, lengths = np.random.default_rng(0), _lengths(_SAMPLES)
    x = _padded_with_nan(_normal(rng, len(lengths), _SAMPLES, _FILTERS).round(1), lengths)
    levels, weights = rng.random((_FILTERS, _LEVELS), np.float32), _normal(rng, len(lengths), _FILTERS, _LEVELS)

    def pool(inputs: dict[str, Array]) -> Array:
        return qlayers.quantile_pool(inputs["x"], inputs["levels"], lengths=lengths)

    found = compiled_on(path, functools.partial(_with_gradients, pool), weights, {"x": x, "levels": levels})()
    pooled, by_x, by_levels = reference.quantiles(x, levels, lengths, weights)
    expected = {"result": pooled, "gradient by x": by_x, "gradient by levels": by_levels}
    return require_agreement(found, expected, _TOLERANCE)


def _after_convolution(path: str, *, maximum: bool) -> str:
    """The activation is cheap enough for XLA to compute twice, and may round in two ways."""
    rng, lengths = np.random.default_rng(1), _lengths(_SAMPLES)
    x, kernel = _normal(rng, len(lengths), _SAMPLES, 4), _normal(rng, 3, 4, _FILTERS) / 4
    levels = rng.random((_FILTERS, _LEVELS), np.float32)
    weights = _normal(rng, len(lengths), _FILTERS, 1 if maximum else _LEVELS)
    pool: Callable[..., Array] = (
        qlayers.max_pool if maximum else functools.partial(qlayers.quantile_pool, levels=levels)
    )

    def network(inputs: dict[str, Array]) -> Array:
        layout = ("NWC", "WIO", "NWC")
        y = jax.lax.conv_general_dilated(
            inputs["x"], inputs["kernel"], (1,), "SAME", dimension_numbers=layout, precision="highest"
        )
        return pool(y + 0.1 * y * y, lengths=lengths)

    found = compiled_on(path, functools.partial(_with_gradients, network), weights, {"x": x, "kernel": kernel})()
    taps = reference.taps(x, len(kernel))
    y = np.einsum("btiw,wik->btk", taps, kernel)
    activated = y + 0.1 * y * y
    pooled, by_activated, *_ = (
        reference.maxima(activated, lengths, weights)
        if maximum
        else reference.quantiles(activated, levels, lengths, weights)
    )
    by_kernel = np.einsum("btiw,btk->wik", taps, by_activated * (1 + 0.2 * y))
    return require_agreement(found, {"result": pooled, "gradient by kernel": by_kernel}, _TOLERANCE)


def _products() -> str:
    """In layers as the tasks make them, and wide enough for a card to use its matrix units."""
    x, rngs = _normal(np.random.default_rng(2), 4, 256, 64), nnx.Rngs(0)
    conv = with_precision(nnx.Conv(64, 64, 3, use_bias=False, rngs=rngs), "float32")
    dense = with_precision(nnx.Linear(64, 64, use_bias=False, rngs=rngs), "float32")
    found = compiled_on("xla", lambda x: {"convolution": conv(x), "dense layer": dense(x)}, x)()
    expected = {
        "convolution": np.einsum("btiw,wik->btk", reference.taps(x, 3), np.asarray(conv.kernel[...])),
        "dense layer": x.astype(float) @ np.asarray(dense.kernel[...]),
    }
    return require_agreement(found, expected, _PRODUCT_TOLERANCE)


def _potentials(frames: int, segments: bool) -> tuple[reference.Parts, Int[np.ndarray, " B"]]:
    """Each part has the batch axis. Some frames, durations and transitions are forbidden."""
    rng, lengths = np.random.default_rng(3), _lengths(frames)
    names = ["frame", "boundary", "duration", "transition", *(["segment", "overrun"] if segments else [])]
    sizes = {"T": frames, "K": _MAX_DURATION, "C": _STATES}
    parts = {name: _normal(rng, len(lengths), *(sizes[axis] for axis in AXES[name])) for name in names}
    parts["boundary"] -= 4  # so that segments of every duration are likely
    parts["frame"][:, 3::5, 1] = parts["duration"][:, 0, 2] = parts["transition"][:, 0, 3] = -np.inf
    return parts | {"frame": _padded_with_nan(parts["frame"], lengths)}, lengths


def _by_row(function: Callable[[reference.Parts, int], Any], parts: reference.Parts, lengths: np.ndarray) -> Any:
    rows = [function({name: part[row] for name, part in parts.items()}, int(n)) for row, n in enumerate(lengths)]
    return jax.tree.map(lambda *each: np.stack(each), *rows)


def _log_partition(path: str, parts: reference.Parts, lengths: Int[np.ndarray, " B"]) -> str:
    def log_z(parts: dict[str, Any]) -> Array:
        return crf.log_partition(crf.Potentials(**parts), lengths=lengths)

    found = compiled_on(path, functools.partial(_with_gradients, log_z), jnp.ones(len(lengths), jnp.float32), parts)()
    totals, uses = _by_row(reference.log_partition, parts, lengths)
    expected = {"result": totals} | {f"gradient by {name}": each for name, each in uses.items()}
    return require_agreement(found, expected, _TOLERANCE)


def _marginals(path: str, parts: reference.Parts, lengths: Int[np.ndarray, " B"]) -> str:
    found = compiled_on(path, lambda parts: crf.marginals(crf.Potentials(**parts), lengths=lengths), parts)()
    _, uses = _by_row(reference.log_partition, parts, lengths)
    expected = {name: uses[name] for name in ("frame", "boundary", "duration", "transition")}
    return require_agreement(found._asdict(), expected, _TOLERANCE)


def _viterbi(path: str, parts: reference.Parts, lengths: Int[np.ndarray, " B"]) -> str:
    found = compiled_on(path, lambda parts: crf.viterbi(crf.Potentials(**parts), lengths=lengths), parts)()
    labels, starts, scores = _by_row(reference.best_path, parts, lengths)
    return require_agreement(found._asdict(), {"labels": labels, "starts": starts, "score": scores}, _TOLERANCE)
