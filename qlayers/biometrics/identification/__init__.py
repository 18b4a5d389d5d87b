"""People whom the model was trained on: the methods that name them, and their test."""
