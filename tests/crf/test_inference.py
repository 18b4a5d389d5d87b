import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf import enumeration
from tests.crf.enumeration import (
    C,
    T,
    agrees,
    enumerate_all,
    log_share,
    log_total,
    problems,
    random_potentials,
)

pytestmark = [pytest.mark.usefixtures("strict_ranks"), pytest.mark.both_paths]
log_prob_gradient = jax.jit(jax.grad(crf.log_prob))


@given(problems())
def test_log_partition(problem):
    potentials, length, _ = problem
    expected = log_total(enumerate_all(potentials, length))
    assert_allclose(crf.log_partition(potentials, lengths=length), expected, atol=1e-5)


@given(problems())
def test_marginals(problem):
    potentials, length, _ = problem
    expected = enumeration.expected_use(enumerate_all(potentials, length), enumeration.max_duration_of(potentials))
    by_state = crf.marginals(potentials, lengths=length, segment=True, transition_at=True, by_state=True)
    for name, found in by_state._asdict().items():
        assert_allclose(found, expected[name], atol=1e-5, err_msg=name)
        assert not np.asarray(found)[expected[name] == 0].any(), name


@given(problems())
def test_viterbi(problem):
    potentials, length, _ = problem
    every, path = enumerate_all(potentials, length), crf.viterbi(potentials, lengths=length)
    assert_allclose(path.score, every[0].score if every else -np.inf, atol=1e-5)
    assert_array_equal(path.labels, every[0].labels if every else -1)
    assert_array_equal(path.starts, every[0].starts if every else False)


@given(problems())
def test_log_prob_of_partial_labels_and_its_gradient(problem):
    potentials, length, rng = problem
    labels = rng.integers(-1, 2, T)
    every = enumerate_all(potentials, length)
    agreeing = [each for each in every if agrees(each, labels, length)]
    assert_allclose(crf.log_prob(potentials, labels, lengths=length), log_share(agreeing, every), atol=1e-5)

    gradient = log_prob_gradient(potentials, labels, lengths=length)
    given_labels, free = (
        enumeration.expected_use(some, enumeration.max_duration_of(potentials)) for some in (agreeing, every)
    )
    for name in enumeration.SHAPES:
        if (found := getattr(gradient, name)) is not None:
            assert_allclose(found, given_labels[name] - free[name] if agreeing else 0, atol=1e-5, err_msg=name)


@given(problems())
def test_log_prob_with_known_boundaries(problem):
    potentials, length, rng = problem
    every = enumerate_all(potentials, length)
    labels, starts = np.zeros(T, int), np.ones(T, bool)
    if every:
        chosen = every[rng.integers(len(every))]
        labels, starts = np.where(rng.random(T) < 0.3, -1, chosen.labels), np.array(chosen.starts)
    agreeing = [each for each in every if agrees(each, labels, length) and each.starts == tuple(starts)]
    found = crf.log_prob(potentials, labels, starts=starts, lengths=length)
    assert_allclose(found, log_share(agreeing, every), atol=1e-5)


def test_batch_axes_broadcast_with_ragged_lengths():
    rng = np.random.default_rng(0)
    shared = random_potentials(rng, forbidden=0.05)
    frame, duration = rng.normal(size=(2, 3, T, C)), rng.normal(size=(2, 1, 3, C))
    potentials, lengths = shared.replace(frame=frame, duration=duration), np.array([4, 2, 0])
    totals, paths = crf.log_partition(potentials, lengths=lengths), crf.viterbi(potentials, lengths=lengths)
    totals, paths, transitions = jax.device_get((totals, paths, crf.marginals(potentials, lengths=lengths).transition))
    for i, j in np.ndindex(2, 3):
        every = enumerate_all(shared.replace(frame=frame[i, j], duration=duration[i, 0]), lengths[j])
        assert_allclose(totals[i, j], log_total(every), atol=1e-5)
        assert_array_equal(paths.labels[i, j], every[0].labels)
        assert_allclose(transitions[i, j], enumeration.expected_use(every, 3)["transition"], atol=1e-5)


@pytest.mark.parametrize("chunks_and_unrolling", [False, True])
def test_many_rows_with_every_part(chunks_and_unrolling, monkeypatch):
    """In XLA, long sequences and accelerators take other scans."""
    if chunks_and_unrolling:
        monkeypatch.setattr("crf.recursion.MOST_STORED", 0)
        monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    rng, rows = np.random.default_rng(2), 9 + chunks_and_unrolling  # new shapes are traced anew
    each = random_potentials(rng, enumeration.SHAPES, forbidden=0.05, batch=(rows,))
    potentials, lengths = each.replace(transition=each.transition[0], end=each.end[0]), np.arange(rows) % (T + 1)
    paths, entropies = crf.viterbi(potentials, lengths=lengths), crf.entropy(potentials, lengths=lengths)
    found = crf.marginals(potentials, lengths=lengths, segment=True, transition_at=True)
    paths, entropies, found = jax.device_get((paths, entropies, found))
    for row, length in enumerate(lengths):
        alone = jax.tree.map(lambda part, row=row: part[row], each)
        every = enumerate_all(alone.replace(transition=potentials.transition, end=potentials.end), length)
        assert_array_equal(paths.labels[row], every[0].labels)
        assert_allclose(paths.score[row], every[0].score, atol=1e-5)
        log_shares = np.array([one.score for one in every]) - log_total(every)
        assert_allclose(entropies[row], -np.exp(log_shares) @ log_shares, atol=1e-5)
        for name, expected in enumeration.expected_use(every, 3).items():
            if name in found._fields:
                assert_allclose(getattr(found, name)[row], expected, atol=1e-5, err_msg=name)


def test_vmap_jvp_and_second_derivatives(float64):
    potentials = random_potentials(np.random.default_rng(1), ["frame", "duration", "transition"], batch=(2,))
    potentials = jax.tree.map(lambda part: jnp.asarray(part, float), potentials)
    assert_allclose(jax.vmap(crf.log_partition)(potentials), crf.log_partition(potentials))
    assert_array_equal(jax.vmap(crf.viterbi)(potentials).labels, crf.viterbi(potentials).labels)
    check_grads(lambda scores: crf.log_prob(scores, np.array([0, -1, 1, 1])), (potentials,), order=1)
    check_grads(lambda scores: crf.marginals(scores).frame, (potentials,), order=1)
    check_grads(lambda scores: crf.viterbi(scores).score, (potentials,), order=1)


@pytest.mark.parametrize(
    ("parts", "lengths", "message"),
    [
        ({"frame": (5, 3), "transition": (4, 4)}, None, r"transition .*\(4, 4\).*frame .*\(5, 3\)"),
        ({"frame": (5, 3), "segment": (6, 2, 3)}, None, r"segment .*\(6, 2, 3\).*frame .*\(5, 3\)"),
        ({"frame": (2, 5, 3), "start": (4, 3)}, None, r"frame .*\(2, 5, 3\).*start .*\(4, 3\)"),
        ({"frame": (2, 5, 3)}, np.ones(3, int), r"frame .*\(2, 5, 3\).*lengths .*\(3,\)"),
        ({"frame": (3,)}, None, r"frame .*\(3,\)"),
        ({"transition": (3, 3)}, None, "time axis"),
    ],
)
@pytest.mark.no_kernel
def test_wrong_shapes_are_named(parts, lengths, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        crf.log_partition(crf.Potentials(**{name: np.zeros(shape) for name, shape in parts.items()}), lengths=lengths)


@pytest.mark.no_kernel
def test_wrong_label_shape_is_named():
    with pytest.raises(ValueError, match=r"labels .*\(4,\).*5"):
        crf.log_prob(crf.Potentials(frame=np.zeros((5, 3))), np.zeros(4, int))


@pytest.mark.parametrize("lengths", [[5, 4], jnp.array([4, -1])])
def test_lengths_out_of_range_are_warned_of(lengths, unchecked_shapes):
    with pytest.warns(UserWarning, match="lengths holds (5|-1), but .* T = 4") as caught:
        found = crf.log_partition(crf.Potentials(frame=np.zeros((4, 2), np.float32)), lengths=lengths)
    assert caught[0].filename == __file__
    assert_allclose(found, np.clip(lengths, 0, 4) * np.log(2), rtol=1e-6)


def test_module_learns_durations():
    layer = crf.SemiMarkovCRF(2, max_duration=3, rngs=nnx.Rngs(0))
    labels, frame = np.array([0, 0, 0, 1] * 3), np.zeros((12, 2), np.float32)
    starts = np.diff(labels, prepend=-1) != 0
    slope = nnx.jit(nnx.grad(lambda layer: crf.log_prob(layer(frame), labels, starts=starts)))
    for _ in range(20):
        nnx.update(layer, jax.tree.map(lambda old, step: old + 0.2 * step, nnx.state(layer), slope(layer)))
    assert_array_equal(crf.viterbi(layer(frame)).labels, labels)
