import jax.numpy as jnp
import numpy as np
import pytest

from qlayers.biometrics.identification.networks.batches import Example, over_batches
from qlayers.biometrics.verification.encoders.base import in_batches
from qlayers.runs.fetching import fetched


@pytest.mark.parametrize("count", [0, 2, 20])
def test_results_come_in_order_with_a_few_calls_started_ahead(count):
    started = []

    def call(index):
        started.append(index)
        return {"twice": jnp.asarray(2 * index)}

    seen = [(result["twice"], len(started)) for result in fetched(map(call, range(count)))]
    assert all(isinstance(twice, np.ndarray) for twice, _ in seen)
    assert seen == [(2 * index, min(index + 5, count)) for index in range(count)]


def identifying(function):
    example = Example(np.zeros((16_384, 1), np.float32), np.ones(16_384, bool))
    return over_batches(function, [example] * 3)


def verifying(function):
    return in_batches(function, lambda window: (window,), np.zeros(12))


@pytest.mark.parametrize("encode", [identifying, verifying])
def test_encoders_start_later_batches_before_they_wait_for_the_first(encode):
    events = []

    class Pending:
        def __array__(self, *_, **__):
            events.append("wait")
            return np.zeros((4, 1))

    encode(lambda _: events.append("start") or Pending())
    assert events == ["start"] * 3 + ["wait"] * 3
