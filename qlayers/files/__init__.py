"""What every reader and writer shares: tables, and the error for bad input."""
