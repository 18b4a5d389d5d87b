"""Tells whether this machine computes right, trains, and how fast."""
