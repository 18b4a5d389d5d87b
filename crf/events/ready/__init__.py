"""The ready event detector: its weights, and how they are made."""
