"""We and the peers in JAX. Each function takes a case's inputs, and returns the results and their gradients."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import crf
from benchmarks.speed import dense
from benchmarks.speed.cases import IN_XLA, OURS, Case
from qlayers import quantile_pool


def _pooled(pool: Callable[[Array, Array], Array], x: Array, levels: Array, cotangent: Array) -> tuple[Array, ...]:
    pooled, backward = jax.vjp(pool, x, levels)
    return pooled, *backward(cotangent)


def _plain_pool(x: Float[Array, "B T K"], levels: Float[Array, "K M"]) -> Float[Array, "B K M"]:
    return jax.vmap(lambda samples, at: jnp.quantile(samples, at, axis=1).T, in_axes=(2, 0), out_axes=1)(x, levels)


def _with_gradients(function: Callable[..., Array], *scores: Array) -> tuple[Array, ...]:
    value, backward = jax.vjp(function, *scores)
    return value, *backward(jnp.ones_like(value))


def _log_partition(frame: Array, duration: Array, transition: Array) -> Array:
    return crf.log_partition(crf.Potentials(frame=frame, duration=duration, transition=transition))


def _viterbi(frame: Array, duration: Array, transition: Array) -> tuple[Any, Any]:
    best = crf.viterbi(crf.Potentials(frame=frame, duration=duration, transition=transition))
    return best.score, best.labels


def _chain(query: Callable[[crf.Potentials, Array], Array], frame: Array, labels: Array, transition: Array) -> Any:
    return _with_gradients(lambda a, b: query(crf.Potentials(frame=a, transition=b), labels), frame, transition)


_FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("pooling", OURS): functools.partial(_pooled, quantile_pool),
    ("pooling", "jnp.quantile"): functools.partial(_pooled, _plain_pool),
    ("log_partition", OURS): functools.partial(_with_gradients, _log_partition),
    ("log_partition", "dense scan"): functools.partial(_with_gradients, jax.vmap(dense.log_partition, (0, None, None))),
    ("viterbi", OURS): _viterbi,
    ("viterbi", "dense scan"): jax.vmap(dense.viterbi, (0, None, None)),
    ("chain_log_partition", OURS): functools.partial(_chain, lambda potentials, _: crf.log_partition(potentials)),
    ("chain_log_likelihood", OURS): functools.partial(_chain, crf.log_prob),
}


def prepare(case: Case, contender: str) -> tuple[Callable[[], Any], float]:
    return compiled(_FUNCTIONS[case.operation, OURS if contender == IN_XLA else contender], case.inputs())


def compiled(function: Callable[..., Any], inputs: list[np.ndarray | Any]) -> tuple[Callable[[], Any], float]:
    """A call that waits for its results, and the seconds that tracing and compiling took."""
    on_device, began = jax.device_put(inputs), time.perf_counter()
    executable = jax.jit(function).lower(*on_device).compile()
    return lambda: jax.block_until_ready(executable(*on_device)), time.perf_counter() - began
