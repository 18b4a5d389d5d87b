"""Features of how gaze moves, each in degrees and against the noise around it.

Directions count only against each other, so a tracker's axes may point either way.
"""

from collections.abc import Iterator

import numpy as np
import scipy  # loads scipy.ndimage on first use
from jaxtyping import Bool, Complex, Float, Inexact

Gaze = Complex[np.ndarray, "B T"]  # x + iy
Channel = Float[np.ndarray, "B T"]

NUM_FEATURES = 46
_SPANS = (1, 2, 4, 8, 16)  # frames to either side of a velocity
_NOISE_SECONDS = 0.4  # to either side
_SLOW_SECONDS = (0.06, 0.2, 0.5)
_SLOWEST = 0.05  # degrees a second, under any tracker's noise


def reach_at(rate: float) -> int:
    """How many frames to either side a feature may depend on, but for the line across a gap."""
    return 2 * _SPANS[-1] + round((_NOISE_SECONDS + _SLOW_SECONDS[-1] + 0.1) * rate)


def motion_features(gaze: Gaze, rate: float) -> list[Channel]:
    """`gaze` is in degrees, and NaN where it is missing."""
    seen, gaze = np.isfinite(gaze), _bridged(gaze)
    step = np.diff(gaze, prepend=gaze[:, :1]) * np.float32(rate)
    velocities = {span: _velocity(gaze, span) * np.float32(rate) for span in _SPANS}
    around = round(_NOISE_SECONDS * rate)
    # A geometric mean hardly notices the saccades.
    noise = {
        span: np.exp(_mean(np.log(np.abs(velocity) + _SLOWEST), seen, around, around))
        for span, velocity in velocities.items()
    }
    heading = _unit(_sum(velocities[2] * np.abs(velocities[2]) ** 2, round(0.06 * rate), 0))
    channels = [np.log(noise[span] / 5) for span in (1, 4, 16)]
    for span, velocity in velocities.items():
        channels += [_squashed(np.abs(velocity), 10) - 1, _squashed(np.abs(velocity) / noise[span], 1) - 1]
    for velocity in (step, np.roll(step, -1, 1), velocities[2], velocities[4]):
        turned = velocity * heading.conj()  # an oscillation runs against the saccade before it
        channels += [_squashed(turned.real, 10), _squashed(np.abs(turned.imag), 10)]
    channels.append(_squashed(np.abs(velocities[4].imag) - np.abs(velocities[4].real), 20))  # blinks are vertical
    fast = np.abs(velocities[4]) > 12 + 3 * noise[4]
    calm = seen & (_sum(fast | ~seen, round(0.016 * rate), round(0.004 * rate)) < 0.5)
    return [*channels, *_slow_features(gaze, velocities[4], calm, heading, rate)]


def _slow_features(gaze: Gaze, velocity: Gaze, calm: Bool[np.ndarray, "B T"], heading: Gaze, rate: float) -> Iterator:
    """What tells pursuit from drift: how gaze moves between saccades, and whether it keeps its course across them."""
    frames, longest = np.arange(gaze.shape[1])[None], round(_SLOW_SECONDS[-1] * rate)
    first = np.maximum(np.maximum.accumulate(np.where(calm, 0, frames), 1), frames - longest)
    last = np.minimum.accumulate(np.where(calm, frames[0, -1], frames)[:, ::-1], 1)[:, ::-1]
    last = np.minimum(last, frames + longest)
    third, totals = np.maximum((last - first) // 3, 1), np.cumsum(np.pad(gaze, ((0, 0), (1, 1))), 1, complex)

    def mean_from(start: np.ndarray) -> Gaze:
        start = np.maximum(start, 0)
        return (np.take_along_axis(totals, start + third, 1) - np.take_along_axis(totals, start, 1)) / third

    early, middle, late = (mean_from(start) for start in (first, (first + last - third) // 2, last - third))
    shift, seconds = np.where(calm, 1.5 * (late - early), 0), (last - first + 1) / rate
    course = _unit(shift)
    yield from (calm, np.log(seconds / 0.2), _squashed((frames - first) / rate, 0.1))
    yield from (_squashed(np.abs(shift), 0.5), _squashed(np.abs(shift) / seconds, 2))
    for half in (middle - early, late - middle):
        yield _squashed((half * course.conj()).real * 3 / seconds, 2)
    yield (course * heading.conj()).real
    for span in (round(each * rate) for each in _SLOW_SECONDS):
        before, after = (_mean(velocity, calm, *sides, caution=0.02 * rate) for sides in ((span, 0), (0, span)))
        for slow in (before, after):
            yield from (_squashed(np.abs(slow), 2), _squashed((slow * course.conj()).real, 2))
        yield (_unit(before) * _unit(after).conj()).real
    yield _mean(np.abs(shift) / seconds > 3, calm, longest, longest)


def _bridged(gaze: Gaze) -> Gaze:
    """Straight lines across the gaps, and around the first position, which keeps sums precise."""
    bridged, frames = np.zeros(gaze.shape, np.complex64), np.arange(gaze.shape[1])
    for row, own in zip(bridged, gaze, strict=True):
        if (seen := np.isfinite(own)).any():
            row[:] = np.interp(frames, frames[seen], own[seen] - own[seen][0])
    return bridged


def _velocity(gaze: Gaze, span: int) -> Gaze:
    """From the mean position in `span` frames before to that in as many after, by frame."""
    means = _sum(np.pad(gaze, ((0, 0), (span, span)), "edge"), 0, span - 1)
    return (means[:, span + 1 :][:, : gaze.shape[1]] - means[:, : gaze.shape[1]]) / np.float32(span * (span + 1))


def _sum(values: np.ndarray, before: int, after: int) -> Inexact[np.ndarray, "B T"]:
    """Over a window around each frame."""
    size, values = before + after + 1, values.astype(np.result_type(values, np.float32), copy=False)
    return size * scipy.ndimage.uniform_filter1d(values, size, 1, mode="constant", origin=before - size // 2)


def _mean(
    values: np.ndarray, where: Bool[np.ndarray, "B T"], before: int, after: int, caution: float = 0.01
) -> Inexact[np.ndarray, "B T"]:
    """Drawn towards zero, as if by `caution` more frames."""
    return _sum(values * where, before, after) / (_sum(where, before, after) + np.float32(caution))


def _unit(vectors: Gaze) -> Gaze:
    return vectors / (np.abs(vectors) + np.float32(1e-3))


def _squashed(values: Channel, knee: float) -> Channel:
    """Linear under the knee and logarithmic over it, so that a saccade does not drown a pursuit."""
    size = np.abs(values / knee, dtype=np.float32)
    # This is arcsinh, which NumPy computes several times as slowly as a logarithm.
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), values, dtype=np.float32)
