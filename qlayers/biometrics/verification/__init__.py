"""People whom the model has never seen: embeddings, their test, and galleries."""
