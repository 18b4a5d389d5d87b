import functools
import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import crf

pytestmark = pytest.mark.usefixtures("strict_ranks")
LABELS, FRAMES = 3, 4


def names_of_tags(outside):
    """The last is for -1."""
    tagged = [(kind, label) for label in range(LABELS) if label != outside for kind in "BI"]
    return [("O", outside)] * (outside is not None) + tagged + [("padding", -1)]


def read(tags):
    """(start, end, label) of the segments that named tags describe."""
    segments = []
    for t, (kind, label) in enumerate(tags):
        if kind != "B" and segments and segments[-1][1:] == (t, label):
            segments[-1] = (segments[-1][0], t + 1, label)
        elif kind != "padding":
            segments.append((t, t + 1, label))
    return segments


@pytest.mark.parametrize("outside", [None, 0, 1, 2])
def test_every_sequence_of_tags_is_read_and_written_back(outside):
    names = names_of_tags(outside)
    tags = np.array(list(itertools.product(range(-1, len(names) - 1), repeat=FRAMES)))
    path = jax.jit(jax.vmap(functools.partial(crf.from_bio, outside=outside)))(tags)
    expected = [read([names[tag] for tag in row]) for row in tags]
    assert crf.to_segments(path) == expected
    assert_array_equal(path.labels, np.array([label for _, label in names])[tags])

    mended = np.full_like(tags, -1)
    for row, segments in zip(mended, expected, strict=True):
        for start, end, label in segments:
            kinds = "O" * (end - start) if label == outside else "B" + "I" * (end - start - 1)
            row[start:end] = [names.index((kind, label)) for kind in kinds]
    assert_array_equal(jax.jit(jax.vmap(functools.partial(crf.to_bio, outside=outside)))(path), mended)


def test_outside_keeps_no_boundary_and_a_new_label_always_begins():
    path = crf.Segmentation(np.array([0, 0, 1, 1, 2]), np.array([True, True, False, True, False]), np.zeros(()))
    assert jax.jit(lambda path: crf.to_bio(path, outside=0))(path).tolist() == [0, 0, 1, 1, 3]


@pytest.mark.parametrize("outside", [None, 0])
def test_the_pieces_of_a_stream_have_the_tags_of_the_whole(outside):
    labels, starts = np.array([-1, 1, 1, 1, 1, 0, 0, 2]), np.array([0, 1, 0, 1, 0, 1, 0, 1], bool)
    whole = crf.Segmentation(labels, starts, np.zeros(()))
    tags = jax.jit(functools.partial(crf.to_bio, outside=outside))
    for size in (1, 2):
        pieces = crf.Segmentation(labels.reshape(-1, size), starts.reshape(-1, size), np.zeros(8 // size))
        assert_array_equal(tags(pieces).ravel(), tags(whole))


def test_lengths_over_batch_axes_with_unsigned_tags():
    tags = np.uint8([[[255, 2, 0]], [[0, 0, 0]]])
    path = jax.jit(lambda tags, lengths: crf.from_bio(tags, outside=0, lengths=lengths))(tags, np.array([[2], [0]]))
    assert path.labels.tolist() == [[[128, 1, -1]], [[-1, -1, -1]]]
    assert crf.to_segments(path) == [[[(0, 1, 128), (1, 2, 1)]], [[]]]


def test_no_frames():
    assert jax.eval_shape(lambda: crf.to_bio(crf.from_bio(np.zeros((2, 0), int), outside=0), outside=0)).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: crf.from_bio(1, outside=0), r"needs \(..., T\)"),
        (lambda: crf.from_bio(np.ones(3), outside=0), "integers"),
        (lambda: crf.from_bio(np.ones(3, int), outside=-1), "outside is -1"),
        (lambda: crf.from_bio(np.ones(3, int), outside="O"), "outside is 'O'"),
        (lambda: crf.from_bio(np.ones((2, 3), int), outside=0, lengths=np.ones(3, int)), "lengths has shape"),
        (lambda: crf.to_bio(crf.Segmentation(np.ones(3, int), np.ones(2, bool), 0), outside=0), "starts has shape"),
    ],
)
def test_wrong_arguments_are_refused(call, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(call)
