"""The names that settings may give. They stand apart from the arrays, so that `--help` does not wait for NumPy."""

BOTH_EYES = ("left_x", "left_y", "left_pupil", "right_x", "right_y", "right_pupil")
MEAN_GAZE = ("x", "y")
CHANNELS = (*MEAN_GAZE, "pupil", *BOTH_EYES)
LABELS = ("subject", "stimulus", "session", "day")
