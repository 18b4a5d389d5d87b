"""Recordings of gaze: reading, simulating, splitting and scaling them."""
