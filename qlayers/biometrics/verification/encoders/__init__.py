"""The two ways from a window of gaze to an embedding."""
