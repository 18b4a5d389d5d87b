"""Decoding as frames arrive. Many problems go through one batch, so that little is compiled."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import crf
from tests.crf.enumeration import LAYOUTS, SHAPES, C, T, enumerate_all, random_potentials

pytestmark = pytest.mark.usefixtures("strict_ranks")
TIMED = ("frame", "segment", "boundary", "continuation", "transition_at")
EVERY_PART, CHAIN, SEGMENTS = LAYOUTS[1:]
ROWS = 48


@functools.partial(jax.jit, static_argnames=("lag", "size", "by_state", "segment_by_end"))
def decode(potentials, length, lag, size=1, **options):
    """A lone sequence, `size` frames at a time: what the steps emit, and the finish."""

    def step(state, first):
        parts = {name: part for name in TIMED if (part := getattr(potentials, name)) is not None}
        now = {name: lax.dynamic_slice_in_dim(part, first, size) for name, part in parts.items()}
        return crf.viterbi_step(state, potentials.replace(**now), lengths=jnp.clip(length - first, 0, size))

    frames = len(potentials.segment if potentials.frame is None else potentials.frame)
    state, emitted = lax.scan(step, crf.viterbi_init(potentials, lag, **options), jnp.arange(0, frames, size))
    return emitted, crf.viterbi_finish(state)


def decode_rows(potentials, lengths, lag, **options):
    return jax.device_get(jax.vmap(lambda *row: decode(*row, lag, **options))(potentials, lengths))


def row_of(tree, row):
    return jax.tree.map(lambda leaf: leaf[row], tree)


def joined(emitted, last, length):
    """The labels and starts of the real frames, after checking that nothing else was emitted."""
    found = []
    for early, late, blank in ((emitted.labels, last.labels, -1), (emitted.starts, last.starts, False)):
        every = np.concatenate([np.ravel(early)[:length], late])
        assert (every[: len(late)] == blank).all() and (np.ravel(early)[length:] == blank).all()
        found.append(tuple(every[len(late) :].tolist()))
    return found


def batch_of_problems(layout, forbidden=0.12):
    """With NaN in every score that no path uses."""
    rng = np.random.default_rng(0)
    share = np.where(np.arange(ROWS) % 2, forbidden, 0)
    rows = [random_potentials(rng, *layout, forbidden=each) for each in share]
    potentials, lengths = jax.tree.map(lambda *parts: np.stack(parts), *rows), np.resize([4, 4, 3, 4, 2, 1, 0], ROWS)
    for name, (row, length) in itertools.product(TIMED, enumerate(lengths)):
        if (part := getattr(potentials, name)) is not None:
            part[row, length:] = np.nan
            if name in ("continuation", "transition_at"):
                part[row, 0] = np.nan
            if name == "segment":
                part[row, np.add.outer(np.arange(T), np.arange(part.shape[2])) >= length] = np.nan
    return potentials, lengths


def by_end(potentials):
    moved = np.full_like(potentials.segment, np.nan)
    for earlier in range(moved.shape[2]):
        moved[:, earlier:, earlier] = potentials.segment[:, : T - earlier, earlier]
    return potentials.replace(segment=moved)


def assert_is_best(potentials, lengths, emitted, last, field):
    for row, length in enumerate(lengths):
        every = enumerate_all(row_of(potentials, row), length)
        labels, starts = joined(row_of(emitted, row), row_of(last, row), length)
        assert labels == (getattr(every[0], field)[:length] if every else (-1,) * length)
        assert starts == (every[0].starts[:length] if every else (False,) * length)
        assert_allclose(last.score[row], every[0].score if every else -np.inf, atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "lag", "options"),
    [(EVERY_PART, T, {"by_state": True}), (SEGMENTS, T + 3, {"size": 2, "segment_by_end": True})],
)
def test_a_lag_of_all_frames_gives_the_best_path(layout, lag, options):
    potentials, lengths = batch_of_problems(layout)
    given = by_end(potentials) if "segment_by_end" in options else potentials
    assert_is_best(potentials, lengths, *decode_rows(given, lengths, lag, **options), "states")


def test_the_gradient_of_the_score_counts_what_the_path_uses():
    potentials, lengths = batch_of_problems(CHAIN)
    gradient = jax.jit(jax.vmap(jax.grad(lambda *row: decode(*row, T - 1)[1].score)))(potentials, lengths)
    for row, length in enumerate(lengths):
        expected = {name: np.zeros(SHAPES[name]) for name in CHAIN[0]}
        for name, index in (use for best in enumerate_all(row_of(potentials, row), length)[:1] for use in best.use):
            if name in expected:
                expected[name][index] += 1
        for name, counts in expected.items():
            assert_array_equal(np.asarray(getattr(gradient, name))[row], counts)


def agreeing(segmentations, labels, starts):
    return [
        each for each in segmentations if (each.labels[: len(labels)], each.starts[: len(labels)]) == (labels, starts)
    ]


@pytest.mark.parametrize(("lag", "size"), [(0, 2), (1, 1)])
def test_a_short_lag_emits_one_allowed_path(lag, size):
    potentials, lengths = batch_of_problems(EVERY_PART)
    emitted, last = decode_rows(potentials, lengths, lag, size=size)
    assert np.isfinite(last.score).mean() > 0.7 and np.isneginf(last.score).any()
    for row, length in enumerate(lengths):
        labels, starts = joined(row_of(emitted, row), row_of(last, row), length)
        decided = max(length - lag, 0)
        possible = agreeing(enumerate_all(row_of(potentials, row), length), labels[:decided], starts[:decided])
        assert_allclose(last.score[row], possible[0].score if possible else -np.inf, atol=1e-5)
        if possible:
            assert (labels, starts) == (possible[0].labels[:length], possible[0].starts[:length])
        else:
            assert set(labels[decided:]) <= {-1}
            assert list(labels) == sorted(labels, key=lambda label: label < 0)


def test_each_frame_comes_from_the_best_path_that_agrees_with_those_before():
    (potentials, lengths), lag = batch_of_problems(EVERY_PART, forbidden=0), 1
    emitted, _ = decode_rows(potentials, lengths, lag, size=1)
    for row, length in enumerate(lengths):
        scores, labels, starts = row_of(potentials, row), (), ()

        def while_open(each, duration=scores.duration):
            _, lasted, state = each.segments[-1]
            reachable = duration[min(lasted, len(duration)) - 1 :, state]
            return each.score - reachable[0] + reachable.max()

        for t in range(lag, length):
            best = max(agreeing(enumerate_all(scores.replace(end=None), t + 1), labels, starts), key=while_open)
            labels, starts = best.labels[: t + 1 - lag], best.starts[: t + 1 - lag]
            assert (emitted.labels[row, t, 0], emitted.starts[row, t, 0]) == (labels[-1], starts[-1])
            assert_allclose(emitted.score[row, t], while_open(best), atol=1e-5)


def test_rules_hold_without_any_lag_and_lead_into_no_dead_end():
    """Labels 0 to 2 form a ring. 3 leads only to 4, which nothing follows, and 5 can have no duration."""
    frames, follows = 300, {(0, 1), (1, 2), (2, 0), (0, 3), (3, 4), (1, 5), (5, 0)}
    frame = np.random.default_rng(0).normal(size=(frames, 6)).astype(np.float32) * 3
    frame[:, 3:] += 1e6
    duration, transition = np.full((4, 6), -np.inf, np.float32), np.full((6, 6), -np.inf, np.float32)
    duration[2:, 0] = duration[:2, 1] = duration[[0, 3], 2] = duration[:, 3:5] = 0
    transition[tuple(np.transpose(list(follows)))] = 0
    overrun = np.float32([0, *[-np.inf] * 5])
    segment = np.zeros((frames, 4, 6), np.float32)
    segment[1::2, :, 1] = -np.inf
    potentials = crf.Potentials(frame=frame, segment=segment, duration=duration, transition=transition, overrun=overrun)
    emitted, _ = decode(potentials, frames, 0)
    labels, starts = np.ravel(emitted.labels), np.ravel(emitted.starts)
    assert not (starts & (labels == 1))[1::2].any()
    assert set(labels) == {0, 1, 2} and starts[0] and starts[1:][np.diff(labels) != 0].all()
    assert set(itertools.pairwise(labels[starts])) <= follows
    lasted = np.diff(np.flatnonzero(starts))
    assert np.isfinite(duration[np.minimum(lasted, 4) - 1, labels[starts][:-1]]).all()
    assert set(labels[starts][:-1][lasted > 4]) == {0}


def test_a_long_stream_stays_precise():
    frames, rng = 100_000, np.random.default_rng(0)
    truth = np.repeat(rng.integers(0, 2, frames // 50), 50)
    # Summed from the first frame, these scores would round the margin away.
    frame = (1000 + rng.random((frames, 1)) + 0.01 * np.eye(2)[truth]).astype(np.float32)
    transition = np.float32([[0, -0.005], [-0.005, 0]])
    emitted, last = jax.device_get(decode(crf.Potentials(frame=frame, transition=transition), frames, 2))
    assert_array_equal(joined(emitted, last, frames)[0], truth)
    expected = frame[np.arange(frames), truth].sum(dtype=float) + transition[truth[:-1], truth[1:]].sum(dtype=float)
    assert_allclose(last.score, expected, rtol=2e-7)


def chunk_of(frame):
    return crf.Potentials(frame=frame, transition=np.float32([[0, -np.inf], [0, 0]]))


def test_rows_go_at_their_own_pace_and_fail_alone():
    stay, leave, gap = [1, 0], [0, 1], [np.nan, np.nan]
    streams = [
        [[leave, stay], [stay, stay], [stay, stay]],
        [[leave, gap], [gap, gap], [stay, gap]],
        [[stay, stay], [[-np.inf, 0], leave], [stay, stay]],  # 1 is pinned, and may not follow the 0 that is out
        [[stay, stay], [gap, stay], [stay, stay]],
    ]
    chunks = np.float32(streams).swapaxes(0, 1).reshape(3, 2, 2, 2, 2)
    lengths = np.int32([[2, 1, 2, 2], [2, 0, 2, 2], [2, 1, 2, 2]]).reshape(3, 2, 2)
    state, emitted = crf.viterbi_init(chunk_of(chunks[0]), 1), []
    for chunk, length in zip(chunks, lengths, strict=True):
        state, path = crf.viterbi_step(state, chunk_of(chunk), lengths=length)
        emitted.append(path.labels)
    last = crf.viterbi_finish(state)
    assert np.concatenate([*emitted, last.labels], -1).reshape(4, 7).tolist() == [
        [-1, 1, 0, 0, 0, 0, 0],
        [-1, -1, -1, -1, 1, -1, 0],
        [-1, 0, -1, -1, -1, -1, -1],
        [-1, 0, -1, -1, -1, -1, -1],
    ]
    assert np.ravel(last.score)[:3].tolist() == [6, 2, -np.inf] and not np.isfinite(last.score[1, 1])


@pytest.mark.parametrize(("given", "computed"), [(jnp.bfloat16, np.float32), (np.float64, np.float64)])
@pytest.mark.parametrize(("lag", "frames"), [(0, 0), (5, 7)])
def test_the_state_keeps_its_shapes_and_types(given, computed, lag, frames, float64):
    potentials = crf.Potentials(segment=np.zeros((3, frames, 4, C), given), overrun=np.zeros(C, given))
    before = jax.eval_shape(lambda: crf.viterbi_init(potentials, lag))
    after, path = jax.eval_shape(crf.viterbi_step, before, potentials)
    assert jax.tree.leaves(after) == jax.tree.leaves(before)
    assert sum(leaf.size for leaf in jax.tree.leaves(after)) <= 3 * (lag + 4 + 2) * 4 * C
    assert path.labels.shape == (3, frames) and path.score.dtype == computed


def test_a_step_is_exported_and_stored():
    chunk = chunk_of(np.float32([[0, 1], [1, 0], [0, 2]]))
    state = crf.viterbi_init(chunk, 1)
    stored = jax.export.export(jax.jit(crf.viterbi_step), platforms=["cpu", "cuda", "tpu"])(state, chunk).serialize()
    assert jax.export.deserialize(stored).call(state, chunk)[1].labels.tolist() == [-1, 1, 1]


@pytest.mark.parametrize(
    ("changes", "lengths", "message"),
    [
        ({"frame": np.zeros((3, 1, 4))}, None, r"modes \(1, 1, 1, 1\).*\(1, 1\)"),
        ({"modes": 2}, None, r"modes \(2,\)"),
        ({"start": np.zeros(2)}, None, "frame, start with"),
        ({"frame": np.zeros(2)}, None, r"needs \(..., T, C\)"),
        ({"frame": np.zeros((4, 1, 2))}, None, "do not broadcast"),
        ({}, np.ones((2, 3), int), r"batch axes \(2, 3\)"),
        ({}, 0.5, "integers"),
    ],
)
def test_frames_unlike_the_first_are_refused(changes, lengths, message, unchecked_shapes):
    potentials = crf.Potentials(frame=np.zeros((3, 1, 2)))
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(
            lambda: crf.viterbi_step(crf.viterbi_init(potentials, 2), potentials.replace(**changes), lengths=lengths)
        )


@pytest.mark.parametrize("lag", [-1, 1.5, None])
def test_the_lag_is_a_count(lag):
    with pytest.raises(ValueError, match="lag is"):
        crf.viterbi_init(crf.Potentials(frame=np.zeros((1, 2))), lag)
