import jax
import numpy as np
import optax
import pytest
from flax import nnx
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf import enumeration
from tests.crf.enumeration import T, enumerate_all, log_share, problems

value_and_gradient = jax.jit(jax.value_and_grad(crf.sequence_log_prob))


def sequence_of(segmentation):
    return [label for label, starts in zip(segmentation.labels, segmentation.starts, strict=True) if starts]


def ask(problem):
    """A padded sequence, most often a possible one, all segmentations, and those that have it."""
    potentials, length, rng = problem
    every = enumerate_all(potentials, length)
    sequence = rng.integers(0, 3, rng.integers(0, T + 1)).tolist()
    if every and rng.random() < 0.8:
        sequence = sequence_of(every[rng.integers(len(every))])
    padded = np.full(T + 1, -1)
    padded[np.sort(rng.choice(T + 1, len(sequence), replace=False))] = sequence
    return padded, every, [each for each in every if sequence_of(each) == sequence]


@given(problems())
@pytest.mark.both_paths
def test_equation_4_and_the_two_expectations_of_equation_7(strict_ranks, problem):
    (potentials, length, _), (sequence, every, fitting) = problem, ask(problem)
    value, gradient = value_and_gradient(potentials, sequence, lengths=length)
    assert_allclose(value, log_share(fitting, every), atol=1e-5)
    given_labels, free = (
        enumeration.expected_use(some, enumeration.max_duration_of(potentials)) for some in (fitting, every)
    )
    for name in enumeration.SHAPES:
        if (found := getattr(gradient, name)) is not None:
            assert_allclose(found, given_labels[name] - free[name] if fitting else 0, atol=1e-5, err_msg=name)


@given(problems())
@pytest.mark.both_paths
def test_forced_alignment(strict_ranks, problem):
    (potentials, length, _), (sequence, _, fitting) = problem, ask(problem)
    path = crf.align(potentials, sequence, lengths=length)
    assert_allclose(path.score, fitting[0].score if fitting else -np.inf, atol=1e-5)
    assert_array_equal(path.labels, fitting[0].labels if fitting else -1)
    assert_array_equal(path.starts, fitting[0].starts if fitting else False)


@pytest.mark.parametrize(("frames", "sequence"), [(2, [0, 1, 0]), (5, [0, 1]), (0, [0]), (2, []), (2, [7])])
@pytest.mark.both_paths
def test_sequences_that_cannot_fit(frames, sequence):
    potentials = crf.Potentials(frame=np.ones((5, 2), np.float32), duration=np.ones((2, 2), np.float32))
    value, gradient = value_and_gradient(potentials, np.array(sequence, int), lengths=frames)
    assert value == -np.inf and not any(part.any() for part in jax.tree.leaves(gradient))


def simulated_signals(rng, count, frames=30):
    """Three labels with two modes each, on opposite sides of a circle: no single linear score fits a label."""
    signals, labels, sequences = (
        np.zeros((count, frames, 2)),
        np.zeros((count, frames), int),
        np.full((count, 10), -1),
    )
    for row in range(count):
        sequence = np.cumsum(rng.integers(1, 3, 10)) % 3
        segment = np.repeat(np.arange(10), rng.integers(3, 8, 10))[:frames]
        angle = (np.pi / 3 * (sequence + 3 * rng.integers(0, 2, 10)))[segment]
        signals[row] = np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.25, (frames, 2))
        labels[row], sequences[row, : segment[-1] + 1] = sequence[segment], sequence[: segment[-1] + 1]
    return signals.astype(np.float32), labels, sequences


def train_on_label_sequences(modes, seed, signals, sequences):
    head = crf.SemiMarkovHead(2, 3, 7, modes=modes, rngs=nnx.Rngs(seed))
    optimizer = nnx.Optimizer(head, ADAM, wrt=nnx.Param)
    for _ in range(80):
        loss = train_step(head, optimizer, signals, sequences)
    return float(loss), head


ADAM = optax.adam(0.1)


@nnx.jit
def train_step(head, optimizer, signals, sequences):
    loss, gradient = nnx.value_and_grad(lambda head: -crf.sequence_log_prob(head(signals), sequences).mean())(head)
    optimizer.update(head, gradient)
    return loss


def test_label_sequences_alone_teach_frame_labels_and_two_modes_beat_one():
    rng = np.random.default_rng(0)
    (signals, _, sequences), (unseen, truth, _) = simulated_signals(rng, 48), simulated_signals(rng, 48)
    accuracy = {}
    for modes in (
        1,
        2,
    ):  # the likelihood has local maxima, so the best of three starts on the training data counts
        _, head = min(
            (train_on_label_sequences(modes, seed, signals, sequences) for seed in range(3)),
            key=lambda run: run[0],
        )
        accuracy[modes] = np.mean(
            np.asarray(nnx.jit(lambda head, x: crf.viterbi(head(x)).labels)(head, unseen)) == truth
        )
    assert accuracy[2] >= 0.9
    assert accuracy[2] > accuracy[1] + 0.1


def test_a_sequence_of_floats_is_refused(unchecked_shapes):
    for query in (crf.align, crf.sequence_log_prob):
        with pytest.raises(ValueError, match="labels are integers"):
            query(crf.Potentials(frame=np.zeros((2, 2))), np.array([0.2, 0.9]))
