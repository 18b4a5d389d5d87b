"""From windows to pairs, their scores, error rates and thresholds."""
