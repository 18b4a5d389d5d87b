"""The names that settings may give. They stand apart from the arrays, so that `--help` does not wait for NumPy."""

from collections.abc import Container

EYES = ("", "left_", "right_")  # what a channel's name begins with
BOTH_EYES = ("left_x", "left_y", "left_pupil", "right_x", "right_y", "right_pupil")
MEAN_GAZE = ("x", "y")
CHANNELS = (*MEAN_GAZE, "pupil", *BOTH_EYES)
# pso is a post-saccadic oscillation.
EVENTS = ("fixation", "saccade", "pursuit", "pso", "blink", "noise")
LABELS = ("subject", "stimulus", "session", "day")


def eyes_among(names: Container[str]) -> list[str]:
    """Those of `EYES` that have both an x and a y."""
    return [eye for eye in EYES if f"{eye}x" in names and f"{eye}y" in names]
