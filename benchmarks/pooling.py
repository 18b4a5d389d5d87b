"""Times quantile pooling beside `jnp.quantile`, forward and backward, in turn in one run.

Exits with 1 if the results differ, or if the first size is less than 3 times as fast.
"""

import statistics
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qlayers import quantile_pool

SIZES = [(8, 2850, 128, 16), (64, 300, 128, 16)]
ROUNDS = 15
TARGET = 3.0


def plain_pool(x: Float[Array, "B T K"], levels: Float[Array, "K M"]) -> Float[Array, "B K M"]:
    per_filter = jax.vmap(lambda samples, at: jnp.quantile(samples, at, axis=1).T, in_axes=(2, 0), out_axes=1)
    return per_filter(x, levels)


def forward_and_backward(pool: Callable[[Array, Array], Array]) -> Callable[..., tuple[Array, ...]]:
    @jax.jit
    def run(x: Array, levels: Array, cotangent: Array) -> tuple[Array, ...]:
        pooled, backward = jax.vjp(pool, x, levels)
        return pooled, *backward(cotangent)

    return run


def speed_up(batch: int, steps: int, filters: int, quantiles: int) -> float:
    rng = np.random.default_rng(0)
    # No ties: on them `jnp.quantile` gives one sample the whole gradient, and the results would differ.
    distinct = np.broadcast_to(np.linspace(-3, 3, steps)[None, :, None] ** 3, (batch, steps, filters))
    inputs = [
        jnp.asarray(values, jnp.float32)
        for values in (
            rng.permuted(distinct, axis=1),
            rng.uniform(size=(filters, quantiles)),
            rng.normal(size=(batch, filters, quantiles)),
        )
    ]
    runs = {
        "quantile_pool": forward_and_backward(quantile_pool),
        "jnp.quantile": forward_and_backward(plain_pool),
    }
    for ours, theirs in zip(*(run(*inputs) for run in runs.values()), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * float(jnp.abs(theirs).max()))

    milliseconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            start = time.perf_counter()
            jax.block_until_ready(run(*inputs))
            milliseconds[name].append(1000 * (time.perf_counter() - start))

    print(f"batch {batch}, T {steps}, K {filters}, M {quantiles}")
    for name, times in milliseconds.items():
        print(f"  {name:14} median {statistics.median(times):7.1f} ms  ({min(times):.1f} to {max(times):.1f})")
    ratio = statistics.median(milliseconds["jnp.quantile"]) / statistics.median(milliseconds["quantile_pool"])
    print(f"  {ratio:.1f} times as fast")
    return ratio


if __name__ == "__main__":
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, float32, forward and backward")
    ratios = [speed_up(*size) for size in SIZES]
    sys.exit(0 if ratios[0] >= TARGET else 1)
