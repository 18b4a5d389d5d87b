import itertools

import jax
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from crf.segmenting.batches import Batch
from crf.segmenting.config import EncoderConfig, ModelConfig
from crf.segmenting.encoder import Encoder
from crf.segmenting.fitting import negative_log_likelihood
from crf.segmenting.network import Network
from crf.segmenting.sequences import evenly_sampled
from crf.segmenting.windows import Decoded, decode_in_windows

pytestmark = pytest.mark.unoptimised
RNG = np.random.default_rng(0)


def test_the_encoder_sees_neither_its_padding_nor_past_its_reach():
    encoder = Encoder(2, config := EncoderConfig(levels=2, width=8, depth=1), rngs=nnx.Rngs(0))
    x = np.tile(RNG.normal(size=(80, 2)), (4, 1, 1))
    x[1, 61:], x[2, 30], x[3] = 50, 50, np.roll(x[0], encoder.period, 0)
    plain, padded, poked, shifted = np.array(jax.jit(Encoder.__call__)(encoder, x, np.array([61, 61, 61, 80])))
    assert_allclose(padded[:61], plain[:61], atol=1e-6)
    assert 3 < np.abs(np.flatnonzero((poked != plain).any(1)) - 30).max() <= config.reach
    inner = np.arange(config.reach, 61 - config.reach)
    assert_allclose(shifted[inner + encoder.period], plain[inner], atol=1e-5)


def test_the_loss_sums_out_unknown_labels_and_counts_a_long_event_once():
    """With no scores on segments, every labelling must weigh as much as under a softmax."""
    config = ModelConfig(max_duration=2, modes=1)
    network = Network(1, 2, EncoderConfig(levels=0), config, reductions=("max",), repeats=False, rngs=nnx.Rngs(0))
    network.frame.kernel[...] = np.array([[1.0, -1]])
    x, labels = RNG.normal(size=6), np.array([0, 0, 0, -1, 1, -1])
    batch = jax.device_put(Batch(x[None, :, None], np.array([6]), labels[None]))
    loss = jax.jit(lambda network: negative_log_likelihood(network(batch.features, batch.lengths), batch))(network)
    paths = np.array(list(itertools.product((0, 1), repeat=6)))
    scores, fitting = (1 - 2 * paths) @ x, ((paths == labels) | (labels < 0)).all(1)
    assert 6 * loss == pytest.approx(logsumexp(scores) - logsumexp(scores[fitting]), rel=1e-5)


def test_a_missing_row_has_no_label_to_learn():
    signal = evenly_sampled({}, np.array([[1, 1], [np.nan, np.nan], [np.nan, 1]]), np.array([0, 1, 1]))
    assert signal.frame_labels().tolist() == [0, -1, 1]


def by_majority(windows):
    """Labels a stretch without zeros by the sign of its sum, so a window that sees half of one can be wrong."""
    decoded = []
    for values in (each[:, 0] for each in windows):
        stretch = np.cumsum(values == 0)
        labels = np.where(values == 0, 2, np.bincount(stretch, values)[stretch] > 0)
        decoded.append(Decoded(labels, np.diff(labels, prepend=-1) != 0, values[:, None]))
    return decoded


@pytest.mark.parametrize("length", [1, 39, 40, 41, 68, 69, 500])
def test_windows_cover_every_frame_once(length):
    values = np.where(np.arange(length) % 4, RNG.normal(size=length), 0)[:, None]
    (joined,), (whole,) = decode_in_windows(by_majority, [values], 40, 4), by_majority([values])
    for found, expected in zip(joined, whole, strict=True):
        assert_array_equal(found, expected)


def test_no_seam_cuts_an_event_that_its_two_windows_disagree_on():
    values = np.concatenate([[0] * 10, [1] * 24, [-1] * 20, [0] * 60, [-1] * 90, [0] * 5])[:, None].astype(float)
    (joined,) = decode_in_windows(by_majority, [values], 40, 4)
    assert np.flatnonzero(joined.starts).tolist() == [0, 10, 54, 114, 204] and joined.labels[10] == 1
