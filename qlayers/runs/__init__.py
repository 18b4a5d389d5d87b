"""What every training command shares: recipes, the training loop, run folders and reports."""
