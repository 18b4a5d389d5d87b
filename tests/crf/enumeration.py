"""An independent reference: every segmentation, written out and scored in NumPy."""

import functools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

import crf

T, K, C = 4, 3, 3
SHAPES = {
    "frame": (T, C),
    "segment": (T, K, C),
    "boundary": (T, C),
    "duration": (K, C),
    "transition": (C, C),
    "transition_at": (T, C, C),
    "start": (C,),
    "end": (C,),
    "continuation": (T, C),
    "overrun": (C,),
}
PLAIN = [name for name in SHAPES if name not in ("continuation", "overrun")]
# Each layout compiles anew, so there are few: parts, modes and K.
LAYOUTS = [
    (PLAIN, None, K),
    (list(SHAPES), (2, 1), 2),
    (["frame", "transition"], None, 1),
    (["segment"], None, K),
]


def random_potentials(rng, parts=PLAIN, modes=None, max_duration=K, forbidden=0.0, batch=()):
    arrays = {}
    for name in parts:
        shape = (*batch, *SHAPES[name])
        scores = np.where(rng.random(shape) < forbidden, -np.inf, rng.normal(size=shape)).astype(np.float32)
        arrays[name] = scores[..., :max_duration, :] if name in ("segment", "duration") else scores
    return crf.Potentials(**arrays, modes=modes)


@st.composite
def problems(draw, layouts=LAYOUTS):
    """Potentials, a length, and a generator for whatever else a test needs."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    layout = layouts[rng.integers(len(layouts))]
    length = rng.choice(T + 1, p=[0.05, 0.1, 0.15, 0.3, 0.4])
    return random_potentials(rng, *layout, forbidden=rng.choice([0, 0.1, 0.3])), int(length), rng


class Segmentation(NamedTuple):
    segments: tuple  # (start, duration, state)
    states: tuple
    labels: tuple
    starts: tuple
    score: float
    use: list  # (part, index), once for each time that it counts


@functools.cache
def _segmentations(first, length, longest, states):
    if first == length:
        return [()]
    return [
        ((first, duration, state), *rest)
        for duration in range(1, min(longest, length - first) + 1)
        for state in range(states)
        for rest in _segmentations(first + duration, length, longest, states)
    ]


def _use(segments, max_duration):
    for index, (first, duration, state) in enumerate(segments):
        slot = min(duration, max_duration) - 1
        yield from [
            ("boundary", (first, state)),
            ("duration", (slot, state)),
            ("segment", (first, slot, state)),
        ]
        yield from [("frame", (t, state)) for t in range(first, first + duration)]
        yield from [("continuation", (t, state)) for t in range(first + 1, first + duration)]
        yield from [("overrun", (state,))] * (duration - max_duration)
        if index:
            previous = segments[index - 1][2]
            yield from [("transition", (previous, state)), ("transition_at", (first, previous, state))]
    if segments:
        yield from [("start", (segments[0][2],)), ("end", (segments[-1][2],))]


def label_of_state(potentials):
    return np.repeat(np.arange(len(potentials.modes)), potentials.modes) if potentials.modes else np.arange(C)


def max_duration_of(potentials):
    return next((part.shape[-2] for part in (potentials.segment, potentials.duration) if part is not None), 1)


def enumerate_all(potentials, length):
    """Every segmentation that is not forbidden, best first. Frames are padded to T."""
    parts = {name: np.asarray(part, float) for name in SHAPES if (part := getattr(potentials, name)) is not None}
    max_duration, label = max_duration_of(potentials), label_of_state(potentials)
    found = []
    for segments in _segmentations(0, length, length if "overrun" in parts else max_duration, C):
        use = list(_use(segments, max_duration))
        score = sum(parts[name][index] for name, index in use if name in parts)
        states = [state for _, duration, state in segments for _ in range(duration)] + [-1] * (T - length)
        labels = tuple(int(label[state]) if state >= 0 else -1 for state in states)
        starts = tuple(any(t == first for first, _, _ in segments) for t in range(T))
        if score > -np.inf:
            found.append(Segmentation(segments, tuple(states), labels, starts, score, use))
    return sorted(found, key=lambda segmentation: -segmentation.score)


def log_total(segmentations):
    return logsumexp([each.score for each in segmentations]) if segmentations else -np.inf


def log_share(some, every):
    return log_total(some) - log_total(every) if some else -np.inf


def expected_use(segmentations, max_duration):
    expected, total = {name: np.zeros(shape) for name, shape in SHAPES.items()}, log_total(segmentations)
    for each in segmentations:
        for name, index in each.use:
            expected[name][index] += np.exp(each.score - total)
    return expected | {name: expected[name][..., :max_duration, :] for name in ("segment", "duration")}


def agrees(segmentation, labels, length):
    return all(given in (-1, label) for given, label in zip(labels[:length], segmentation.labels, strict=False))
