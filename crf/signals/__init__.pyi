from .applying import apply
from .estimator import SemiMarkovSegmenter
from .task import check, load, train

__all__ = ["SemiMarkovSegmenter", "apply", "check", "load", "train"]
