"""Brings results back from the device without letting it idle."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import jax

_RESULTS_AHEAD = 4


def fetched(results: Iterable[Any]) -> Iterator[Any]:
    """Each result of a lazy series of JAX calls, as NumPy arrays and in order.

    A few later calls start before the wait for one. So the device computes while the host prepares their inputs, and
    holds no more than these few.
    """
    running: deque[Any] = deque()
    for result in results:
        running.append(jax.copy_to_host_async(result))
        if len(running) > _RESULTS_AHEAD:
            yield jax.device_get(running.popleft())
    yield from map(jax.device_get, running)
