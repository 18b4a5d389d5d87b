"""Pooling and semi-Markov inference in plain NumPy and float64. They share no code with the library."""

import numpy as np
from jaxtyping import Bool, Float, Int

Parts = dict[str, np.ndarray]  # one row's potentials, by name


def quantiles(
    x: Float[np.ndarray, "B T K"],
    levels: Float[np.ndarray, "K M"],
    lengths: Int[np.ndarray, " B"],
    weights: Float[np.ndarray, "B K M"],
) -> tuple[Float[np.ndarray, "B K M"], Float[np.ndarray, "B T K"], Float[np.ndarray, "K M"]]:
    """The quantiles, and the gradients of their weighted sum by `x` and by the levels, which are below 1."""
    pooled, by_x, by_levels = np.zeros(weights.shape), np.zeros(x.shape), np.zeros(levels.shape)
    for row, k, m in np.ndindex(weights.shape):
        samples, level, weight = x[row, : lengths[row], k].astype(float), float(levels[k, m]), weights[row, k, m]
        if not len(samples):
            continue
        pooled[row, k, m] = np.quantile(samples, level)
        rank, share = divmod(level * (len(samples) - 1), 1)
        low, high = np.sort(samples).take([int(rank), int(rank) + 1], mode="clip")
        for tied, part in ((samples == low, 1 - share), (samples == high, share)):
            by_x[row, : lengths[row], k] += weight * part * tied / tied.sum()
        by_levels[k, m] += weight * (high - low) * (len(samples) - 1)
    return pooled, by_x, by_levels


def maxima(
    x: Float[np.ndarray, "B T K"], lengths: Int[np.ndarray, " B"], weights: Float[np.ndarray, "B K 1"]
) -> tuple[Float[np.ndarray, "B K 1"], Float[np.ndarray, "B T K"]]:
    """The maxima, and the gradient of their weighted sum."""
    pooled, by_x = np.zeros(weights.shape), np.zeros(x.shape)
    for row in np.flatnonzero(lengths):
        samples = x[row, : lengths[row]].astype(float)
        tied = samples == samples.max(0)
        pooled[row, :, 0], by_x[row, : lengths[row]] = samples.max(0), weights[row, :, 0] * tied / tied.sum(0)
    return pooled, by_x


def taps(x: Float[np.ndarray, "B T inputs"], width: int) -> Float[np.ndarray, "B T inputs width"]:
    """What a convolution that keeps the length sees at each sample."""
    padded = np.pad(x.astype(float), ((0, 0), (width // 2, width // 2), (0, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, width, axis=1)


def log_partition(parts: Parts, length: int) -> tuple[float, Parts]:
    """log Z, and its gradient by each part, which is how often a segmentation uses that part in expectation."""
    scores, transition = _segment_scores(parts, length), parts["transition"].astype(float)
    entering, closed = _forward(scores, transition, np.logaddexp)
    onward, remaining = np.zeros_like(entering), np.zeros_like(entering)  # from a start, and from an end
    for t in reversed(range(length)):
        onward[t] = np.logaddexp.reduce(scores[t] + remaining)
        remaining[t] = np.logaddexp.reduce(transition + onward[t], axis=1)
    log_z = np.logaddexp.reduce(closed[length]) if length else 0.0

    uses = {name: np.zeros(part.shape) for name, part in parts.items()}
    for start in range(length):
        chances = np.exp(entering[start] + scores[start] + remaining - log_z)[start + 1 :]  # by duration
        slots, beyond = _durations(len(chances), len(parts["duration"]))
        uses["frame"][start:length] += chances[::-1].cumsum(0)[::-1]
        uses["boundary"][start] = chances.sum(0)
        uses["transition"] += np.exp(closed[start, :, None] + transition + onward[start] - log_z)
        np.add.at(uses["duration"], slots, chances)
        if "segment" in parts:
            np.add.at(uses["segment"][start], slots, chances)
        if "overrun" in parts:
            uses["overrun"] += beyond @ chances
    return float(log_z), uses


def best_path(parts: Parts, length: int) -> tuple[Int[np.ndarray, " T"], Bool[np.ndarray, " T"], float]:
    """Its labels, starts and score."""
    scores, transition = _segment_scores(parts, length), parts["transition"].astype(float)
    entering, closed = _forward(scores, transition, np.maximum)
    labels, starts = np.full(len(parts["frame"]), -1), np.zeros(len(parts["frame"]), bool)
    end, label = length, closed[length].argmax()
    while end:
        start = int((entering[:length, label] + scores[:, end, label]).argmax())
        labels[start:end], starts[start] = label, True
        end, label = start, (closed[start] + transition[:, label]).argmax()
    return labels, starts, float(closed[length].max()) if length else 0.0


def _segment_scores(parts: Parts, length: int) -> Float[np.ndarray, "start end C"]:
    scores = np.full((length, length + 1, parts["frame"].shape[1]), -np.inf)
    for start in range(length):
        slots, beyond = _durations(length - start, len(parts["duration"]))
        own = parts["frame"][start:length].cumsum(0, float) + parts["boundary"][start] + parts["duration"][slots]
        if "segment" in parts:
            own += parts["segment"][start, slots]
        own[beyond > 0] += beyond[beyond > 0, None] * parts.get("overrun", -np.inf)
        scores[start, start + 1 :] = own
    return scores


def _durations(count: int, longest: int) -> tuple[Int[np.ndarray, " count"], Int[np.ndarray, " count"]]:
    """For the durations from 1 to `count`, their row in a table of `longest`, and their frames beyond it."""
    slots = np.minimum(np.arange(count), longest - 1)
    return slots, np.arange(count) - slots


def _forward(
    scores: Float[np.ndarray, "start end C"], transition: Float[np.ndarray, "C C"], combine: np.ufunc
) -> tuple[Float[np.ndarray, "end C"], Float[np.ndarray, "end C"]]:
    """The score of all before each frame, given the label that starts there, and given the one that has just ended."""
    entering, closed = np.zeros(scores.shape[1:]), np.full(scores.shape[1:], -np.inf)
    for end in range(1, len(closed)):
        closed[end] = combine.reduce(entering[:end] + scores[:end, end])
        entering[end] = combine.reduce(closed[end, :, None] + transition)
    return entering, closed
