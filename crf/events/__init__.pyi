from .applying import apply, detect
from .area_measures import measure_areas
from .scoring import score
from .task import check, load, train

__all__ = ["apply", "check", "detect", "load", "measure_areas", "score", "train"]
