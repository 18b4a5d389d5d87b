"""The paper's study: every method at one budget, its figures, and tests of its claims."""
