"""The templates of enrolled people."""
