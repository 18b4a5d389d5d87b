"""Collections of time series of any lengths, and their features for scikit-learn."""
