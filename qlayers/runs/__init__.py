"""What every task shares: the order of its steps, splits, the training loop, run folders, intervals and reports."""
