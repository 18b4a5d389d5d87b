from .applying import apply
from .plots import plot_accuracy
from .task import check, load, train

__all__ = ["apply", "check", "load", "plot_accuracy", "train"]
