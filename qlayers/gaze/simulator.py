"""Simulated people watching simulated videos, for the demo and the tests.

People differ in fixation durations, saccade sizes and speeds, noise, drift and blinking. Pupil size and
calibration also change from one recording to the next, so that neither gives a person away.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy  # loads scipy.signal on first use, which spares the commands that do not simulate
from jaxtyping import Bool, Float

from qlayers.gaze.names import BOTH_EYES
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.screen import Screen

_SCREEN = Screen(1280, 960, 400, 300, 627)  # 35 pixels a degree at the centre
_CENTRE = np.array([640.0, 480.0])
_PIXELS_PER_DEGREE = 35.0


@dataclasses.dataclass(frozen=True)
class Person:
    """Times are in seconds and distances in degrees."""

    fixation_duration: float
    fixation_regularity: float  # the shape of a gamma distribution
    amplitude: float
    vertical_share: float
    saccade_slowness: float  # times the main sequence's duration
    noise: float
    drift: float
    blinks_per_second: float
    pupil: float
    pupil_unrest: float
    pupil_ratio: float  # right to left
    disparity: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        def around(typical: float, spread: float) -> float:
            return typical * rng.lognormal(0, spread)

        return cls(
            fixation_duration=around(0.33, 0.3),
            fixation_regularity=around(4, 0.3),
            amplitude=around(5, 0.3),
            vertical_share=around(0.55, 0.25),
            saccade_slowness=around(1, 0.25),
            noise=around(0.1, 0.5),
            drift=around(0.5, 0.5),
            blinks_per_second=around(0.2, 0.6),
            pupil=around(1000, 0.25),
            pupil_unrest=around(0.06, 0.4),
            pupil_ratio=around(1, 0.08),
            disparity=rng.normal(0, 0.6),
        )


def simulate(
    *, people: int = 12, videos: int = 20, seconds: float = 20.0, rate: float = 30.0, seed: int = 0
) -> list[Recording]:
    """The simulated gaze that `train_biometrics` takes without `--data`: both eyes in pixels, with pupils and blinks.

    Args:
        people: how many watch.
        videos: how many each of them watches.
        seconds: the length of the longest video. The shortest may be a fifth shorter.
        rate: samples a second.
        seed: draws the people and their gaze.

    >>> [recording.subject for recording in simulate(people=2, videos=1)]
    ['person01', 'person02']
    """
    return simulate_dataset(people, videos, seconds, seed, rate).recordings


def simulate_dataset(people: int, videos: int, seconds: float, seed: int, rate: float = 30.0) -> Dataset:
    rng = np.random.default_rng(seed)
    persons = [Person.draw(rng) for _ in range(people)]
    recordings = []
    for video in range(videos):
        time = np.arange(max(2, round(seconds * rng.uniform(0.8, 1) * rate))) / rate
        pace, darkness = rng.lognormal(0, 0.08, 2)
        for index, person in enumerate(persons):
            subject, stimulus = f"person{index + 1:02}", f"video{video + 1:02}"
            samples = _watch(person, time, pace, darkness, rng)
            name = f"simulated/{subject}_{stimulus}"
            recordings.append(Recording(samples, BOTH_EYES, rate, name, subject, stimulus, screen=_SCREEN))
    return Dataset(recordings, None)


def as_visits(dataset: Dataset) -> Dataset:
    """The simulated videos as sessions, two a day."""
    videos = sorted({recording.stimulus for recording in dataset.recordings})
    labels: dict = {video: {"day": str(n // 2 + 1), "session": str(n % 2 + 1)} for n, video in enumerate(videos)}
    return Dataset([dataclasses.replace(each, **labels[each.stimulus]) for each in dataset.recordings], None)


def _watch(
    person: Person, time: Float[np.ndarray, " T"], pace: float, darkness: float, rng: np.random.Generator
) -> Float[np.ndarray, "T 6"]:
    gaze = _scan_path(person, time, pace, rng)
    memory = np.exp(-(time[1] - time[0]) / 2)
    unrest = scipy.signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=len(time)))
    pupil = person.pupil * darkness * rng.lognormal(0, 0.08) * np.exp(person.pupil_unrest * unrest)
    eyes = []
    for side in (-0.5, 0.5):
        calibration = rng.normal((side * person.disparity, 0), 0.2)
        noise = rng.normal(0, person.noise * rng.lognormal(0, 0.1), gaze.shape)
        size = pupil * (person.pupil_ratio * rng.lognormal(0, 0.04)) ** side
        eyes += [_CENTRE + _PIXELS_PER_DEGREE * (gaze + calibration + noise), size[:, None]]
    return np.where(_blinks(person, time, rng)[:, None], np.nan, np.hstack(eyes)).astype(np.float32)


def _scan_path(
    person: Person, time: Float[np.ndarray, " T"], pace: float, rng: np.random.Generator
) -> Float[np.ndarray, "T 2"]:
    """Drifting fixations, joined by saccades whose duration grows with their size."""
    knots, places = [0.0], [rng.normal(0, 2, 2)]
    while knots[-1] <= time[-1]:
        rest = rng.gamma(person.fixation_regularity, person.fixation_duration / person.fixation_regularity / pace)
        rested = places[-1] + rng.normal(0, person.drift * rest, 2)
        jump = rng.normal(0, person.amplitude * 0.6, 2) * (1, person.vertical_share) - 0.4 * rested
        flight = person.saccade_slowness * (0.021 + 0.0022 * np.linalg.norm(jump))
        knots += [knots[-1] + rest, knots[-1] + rest + flight]
        places += [rested, rested + jump]
    leg, progress = np.divmod(np.interp(time, knots, np.arange(len(knots))), 1)
    progress = np.where(leg % 2 == 1, (1 - np.cos(np.pi * progress)) / 2, progress)
    return np.column_stack([np.interp(leg + progress, np.arange(len(knots)), axis) for axis in np.transpose(places)])


def _blinks(person: Person, time: Float[np.ndarray, " T"], rng: np.random.Generator) -> Bool[np.ndarray, " T"]:
    closed = np.zeros(len(time), bool)
    for onset in rng.uniform(0, time[-1], rng.poisson(person.blinks_per_second * time[-1])):
        closed |= (time > onset) & (time < onset + rng.uniform(0.1, 0.3))
    return closed
