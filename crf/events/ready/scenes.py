"""Labelled gaze to train on: simulated viewing with real blinks and noise, and real recordings with added drift."""

from collections.abc import Iterator

import numpy as np
import scipy

from crf.events.degrading import Trace, complex_normal, log_uniform, wandering
from crf.events.ready.eye import BLINK, FIXATION, PURSUIT, RATE, SACCADE, Eye, Piece
from crf.events.ready.sets import Labelled, Noise, Sets
from crf.segmenting.sequences import UNKNOWN, runs_of
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording

CODER = "ready"
SECONDS = 8
_COUNT = SECONDS * RATE
_SHARES = {"simulated": 0.7, "irf": 0.12, "gazebase": 0.13, "hmr": 0.05}
_SHORTEST_PURSUIT = 0.7  # degrees; a coder takes less for drift
_FINEST, _COARSEST = 3.5, 12.5  # degrees a second that a coder overlooks


def scenes(sets: Sets, count: int, seed: int) -> Iterator[Recording]:
    """Each is `SECONDS` long, from a person and a tracker of its own."""
    blinks = _blinks(sets.gazebase)
    for number in range(count):
        rng = np.random.default_rng((seed, number))
        source, rate = rng.choice(list(_SHARES), p=list(_SHARES.values())), float(RATE)
        has_real_noise = source != "hmr" and rng.random() < 0.25
        if source == "simulated":
            noise = np.zeros(_COUNT, complex) if has_real_noise else _fine_noise(rng)
            gaze, labels = _viewing(blinks, _COARSEST if has_real_noise else _unseen_speed(noise), rng)
            gaze = gaze + noise
        else:
            gaze, labels = _excerpt(getattr(sets, source), rng)
            if source != "hmr":
                gaze, labels = _set_moving(Labelled(gaze, labels), rng)
        if has_real_noise:
            (gaze, labels), rate = _through(sets.noises[rng.integers(len(sets.noises))], Labelled(gaze, labels), rng)
        samples, name = np.column_stack([gaze.real, gaze.imag]).astype(np.float32), f"{source}-{number}"
        yield Recording(samples, MEAN_GAZE, rate, name, name, in_degrees=True, events={CODER: labels})


def _viewing(blinks: list[Trace], noise: float, rng: np.random.Generator) -> Labelled:
    """Of a still picture, of a film, or of one moving target."""
    eye, pursues = Eye.random(rng), rng.choice([0, 0.1, 0.7], p=[0.45, 0.5, 0.05])
    pace, reach, drift = rng.lognormal(0, 0.3), log_uniform(rng, 2, 8), log_uniform(rng, 0.45, 1.7)
    steps, labels = np.zeros(3 * _COUNT, complex), np.full(3 * _COUNT, UNKNOWN, np.int8)
    now, target = 0, 0j
    while now < _COUNT:
        follows = bool(target) and rng.random() < 0.55
        if not follows:
            target = _target(rng) if rng.random() < pursues else 0j
        target *= np.exp(complex(rng.normal(0, 0.15), rng.normal(0, 0.2)))
        if rng.random() < 0.05:
            event = _blink(blinks, rng)
        else:
            size = np.clip(rng.lognormal(np.log(1.4 if follows or rng.random() < 0.2 else reach), 0.7), 0.45, 35)
            course = target / abs(target) * 2 if follows else -np.nansum(steps[:now]) / 10
            event = eye.saccade(size * np.exp(1j * np.angle(course + complex_normal(rng, 1)[0])), noise, rng)
        seconds = pace * rng.lognormal(np.log(0.25 + 0.6 / abs(target) if target else 0.25), 0.55)
        seconds = rng.uniform(0.01, 0.1) if rng.random() < 0.06 else min(seconds, 4)
        count = len(event.labels) + round(seconds * RATE)
        pursued = np.full(count, bool(target))
        if target and rng.random() < 0.2:  # the target stops or starts, with no saccade
            pursued = (np.arange(count) < rng.integers(count)) == (rng.random() < 0.6)
        slow = _pursuit(count, target, rng) * scipy.ndimage.gaussian_filter1d(pursued.astype(float), 15)
        steps[now : now + len(event.steps)] += event.steps
        steps[now : now + count] += (slow + _drift(count, drift, rng)) / RATE
        own = np.where(pursued & (abs(slow.sum()) / RATE > _SHORTEST_PURSUIT), PURSUIT, FIXATION)
        own[: len(event.labels)] = np.where(event.labels == UNKNOWN, labels[now - 1], event.labels)
        labels[now : now + count] = own
        now, target = now + count, target if pursued[-1] else 0j
    for first in rng.integers(_COUNT, size=rng.poisson(rng.uniform(0, 1.2) * SECONDS)):  # too small to be marked
        small = eye.saccade(rng.uniform(0.08, 0.36) * np.exp(2j * np.pi * rng.random()), noise, rng).steps
        steps[first : first + len(small)] += scipy.ndimage.gaussian_filter1d(small, log_uniform(rng, 0.3, 5))
    gaze = np.where(np.isnan(steps), np.nan, np.cumsum(np.nan_to_num(steps)))
    return Labelled(gaze[:_COUNT], labels[:_COUNT])


def _blink(blinks: list[Trace], rng: np.random.Generator) -> Piece:
    """A real one, or one in which the tracker keeps part of the pupil. The lid then rises slowly for a while."""
    if rng.random() < 0.6:
        steps = blinks[rng.integers(len(blinks))] * rng.lognormal(-0.3, 0.6) * rng.choice([-1, 1])
    else:
        time = np.linspace(0, 1, round(rng.uniform(0.1, 0.35) * RATE))
        lid = np.sin(np.pi * time ** rng.uniform(0.5, 0.9)) ** rng.uniform(1, 3)
        flutter = log_uniform(rng, 0.03, 0.5) * wandering(rng, len(time), log_uniform(rng, 3, 30))
        steps = (
            np.diff(lid * (1j * np.exp(1j * rng.normal(0, 0.3)) + flutter))
            * log_uniform(rng, 3, 30)
            * rng.choice([-1, 1])
        )
    rising = np.diff(-np.exp(-np.arange(RATE) / (rng.uniform(0.06, 0.4) * RATE)))
    rising = rising * complex(rng.normal(0, 0.6), rng.normal(0, 1)) * rng.lognormal(0.1, 0.6)
    return Piece(np.append(steps, rising), np.full(len(steps), BLINK, np.int8))


def _target(rng: np.random.Generator) -> complex:
    """A velocity worth pursuing."""
    return min(0.7 + rng.lognormal(np.log(3.8), 0.8), 40) * np.exp(2j * np.pi * rng.random())


def _pursuit(count: int, target: complex, rng: np.random.Generator) -> Trace:
    bend = complex(rng.normal(0, 0.3), rng.normal(0, 0.5)) * np.minimum(np.arange(count) / RATE, 1.5)
    return target * (np.exp(bend) + 0.15 * wandering(rng, count, 0.08 * RATE))


def _drift(count: int, speed: float, rng: np.random.Generator) -> Trace:
    """The velocity within one fixation. A changing pupil and a moving head add to the eye's own."""
    steady = complex_normal(rng, 1) * rng.lognormal(0, 0.45) * np.exp(-np.arange(count) / (0.35 * RATE))
    return speed * (steady + 1.3 * wandering(rng, count, 0.04 * RATE))


def _fine_noise(rng: np.random.Generator) -> Trace:
    """That of a good tracker, which filters."""
    smooth = scipy.ndimage.gaussian_filter1d(wandering(rng, _COUNT, log_uniform(rng, 0.5, 10)), rng.uniform(0.3, 1.2))
    return log_uniform(rng, 0.008, 0.1) * (smooth + log_uniform(rng, 0.05, 0.5) * complex_normal(rng, _COUNT))


def _unseen_speed(noise: Trace) -> float:
    """Under this a coder sees no movement, so the oscillations of a finer tracker are marked for longer."""
    return float(np.clip(1.7 * np.median(np.abs(noise[2:] - noise[:-2])) * RATE / 2 - 2, _FINEST, _COARSEST))


def _blinks(recordings: list[Labelled]) -> list[Trace]:
    """The steps of real ones. The step across the lost samples comes after them."""
    blinks = []
    for gaze, labels in recordings:
        for run in runs_of(labels == BLINK):
            own = gaze[max(run.start - 1, 0) : run.stop + 1]
            if np.isfinite(own[[0, -1]]).all():
                steps = np.full(len(own), np.nan, complex)
                steps[np.isfinite(own)] = np.diff(own[np.isfinite(own)], prepend=own[0])
                blinks.append(steps[1:])
    return blinks


def _excerpt(recordings: list[Labelled], rng: np.random.Generator) -> Labelled:
    """Played a little faster or slower."""
    gaze, labels = recordings[rng.integers(len(recordings))]
    places = np.arange(_COUNT) * rng.uniform(0.7, 1.1)
    places += rng.uniform(0, len(gaze) - 1 - places[-1])
    return Labelled(
        np.interp(places, np.arange(len(gaze)), gaze) * rng.lognormal(0, 0.2), labels[places.round().astype(int)]
    )


def _set_moving(recording: Labelled, rng: np.random.Generator) -> Labelled:
    """Adds drift, and makes some fixations pursuits. Turns the whole, as reading goes one way."""
    gaze, labels = recording
    velocity, pursues, drift = np.zeros(len(gaze), complex), rng.choice([0, 0.15]), rng.uniform(0, 1)
    target = 0j
    for run in runs_of((labels != SACCADE) & (labels != BLINK)):
        if not target or rng.random() < 0.45:
            target = _target(rng) if rng.random() < pursues else 0j
        count = run.stop - run.start
        velocity[run] = _drift(count, drift, rng) + _pursuit(count, target, rng)
        if abs(target) * count / RATE > _SHORTEST_PURSUIT:
            labels[run] = np.where(labels[run] == FIXATION, PURSUIT, labels[run])
    turn = 1 if (labels == BLINK).any() else np.exp(2j * np.pi * rng.random())
    return Labelled(gaze * turn + np.cumsum(velocity) / RATE, labels)


def _through(noise: Noise, recording: Labelled, rng: np.random.Generator) -> tuple[Labelled, float]:
    """As a real tracker would record it: at its rate, with its noise and loss."""
    places = np.arange(0, _COUNT - 1, RATE / noise.rate)
    added = np.resize(np.roll(noise.gaze, rng.integers(len(noise.gaze))), len(places)) * rng.lognormal(0, 0.3)
    gaze = np.interp(places, np.arange(_COUNT), recording.gaze) + added * np.exp(2j * np.pi * rng.random())
    return Labelled(gaze, recording.labels[places.round().astype(int)]), noise.rate
