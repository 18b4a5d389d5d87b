from .applying import apply
from .task import check, load, train

__all__ = ["apply", "check", "load", "train"]
