"""BIO tags, which mark each frame as beginning a segment, inside one, or outside all.

Tags are numbered in this order: O if there is an outside label, and then B and I of each other label.
"""

import numbers

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, Integer

from crf.batching import Lengths
from crf.paths import Segmentation
from qlayers.masking import valid_samples


def to_bio(path: Segmentation, *, outside: int | None) -> Int[Array, "*batch T"]:
    """The BIO tag of each frame, and -1 where its label is -1.

    Every segment opens with a B, so adjacent segments of one label stay apart. All frames of the label `outside`
    are O, which keeps no boundary between them. With `outside=0`, O is 0 and label c has the tags 2c - 1 and 2c.
    With None there is no O, and label c has 2c and 2c + 1. A first frame that starts no segment goes on with an
    earlier one, as in the output of `viterbi_step`, and is an I.

    >>> path = Segmentation(jnp.array([0, 1, 1, 1, -1]), jnp.array([True, True, False, True, False]), jnp.array(0.0))
    >>> to_bio(path, outside=0).tolist()
    [0, 1, 2, 1, -1]
    """
    _check_outside(outside)
    labels, starts = _integers("labels", path.labels), jnp.asarray(path.starts)
    if starts.shape != labels.shape:
        raise ValueError(f"starts has shape {starts.shape}, but labels has shape {labels.shape}")
    inside = jnp.where((starts > 0) | _changes(labels).at[..., :1].set(False), 0, 1)
    if outside is None:
        tags = 2 * labels + inside
    else:
        tags = jnp.where(labels == outside, 0, 1 + 2 * jnp.where(labels > outside, labels - 1, labels) + inside)
    return jnp.where(labels < 0, -1, tags)


def from_bio(tags: Integer[ArrayLike, "*batch T"], *, outside: int | None, lengths: Lengths = None) -> Segmentation:
    """The segmentation that BIO tags describe, with a score of 0. Tags are numbered as by `to_bio`.

    An I that does not follow a tag of its own label counts as a B. A run of O is one segment of the label `outside`.
    Negative tags, and those past `lengths`, get the label -1 and belong to no segment.

    `starts` is False there, which tells `log_prob` that no segment begins. So if negative tags stand for unknown ones,
    give it `starts=jnp.where(tags > 0, tags % 2, -1)`, or with no O, `jnp.where(tags >= 0, 1 - tags % 2, -1)`.

    >>> path = from_bio(jnp.array([0, 0, 2, 2, 1, -100]), outside=0)
    >>> path.labels.tolist(), path.starts.astype(int).tolist()
    ([0, 0, 1, 1, 1, -1], [1, 0, 1, 0, 1, 0])
    """
    _check_outside(outside)
    tags = _integers("tags", tags)
    if outside is None:
        labels, begins = tags // 2, tags % 2 == 0
    else:
        place, begins = (tags - 1) // 2, tags % 2 == 1
        labels = jnp.where(tags == 0, outside, jnp.where(place >= outside, place + 1, place))
    real = valid_samples(tags[..., None], lengths, None) & (tags >= 0)
    labels = jnp.where(real, labels, -1)
    return Segmentation(labels, real & (begins | _changes(labels)), jnp.zeros(tags.shape[:-1]))


def _changes(labels: Int[Array, "*batch T"]) -> Bool[Array, "*batch T"]:
    before = jnp.concatenate([jnp.full((*labels.shape[:-1], 1), -1, labels.dtype), labels], axis=-1)[..., :-1]
    return labels != before


def _integers(name: str, values: ArrayLike) -> Int[Array, "*batch T"]:
    values = jnp.asarray(values)
    if values.ndim == 0:
        raise ValueError(f"{name} has shape (), but needs (..., T)")
    if values.size and not jnp.issubdtype(values.dtype, jnp.integer):
        raise ValueError(f"{name} has type {values.dtype}, but needs integers")
    return values.astype(jnp.int32)  # a narrow type would overflow, and an unsigned one has no -1


def _check_outside(outside: int | None) -> None:
    if outside is not None and not (isinstance(outside, numbers.Integral) and outside >= 0):
        raise ValueError(f"outside is {outside!r}, but must be a label, as a Python integer from 0 up, or None")
