from .calibrating import calibrate
from .identification.plots import plot_errors
from .new_data import evaluate
from .predicting import predict
from .task import check, load, quantile_levels, train
from .verification.gallery.people import Gallery, Identification, Verification
from .verification.plots import plot_det, plot_eer, plot_scores

__all__ = [
    "Gallery",
    "Identification",
    "Verification",
    "calibrate",
    "check",
    "evaluate",
    "load",
    "plot_det",
    "plot_eer",
    "plot_errors",
    "plot_scores",
    "predict",
    "quantile_levels",
    "train",
]
