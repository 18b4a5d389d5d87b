from .files.errors import InputError, InputWarning
from .files.progress import show_progress
from .global_pooling import average_pool, max_pool
from .histogram import gaussian_histogram_pool, triangular_histogram_pool
from .layers import AverageLayer, GaussianHistogramLayer, MaxLayer, QuantileLayer, TriangularHistogramLayer
from .quantile import quantile_pool
from .runs.run import Run
from .wasserstein import wasserstein_distance

__all__ = [
    "AverageLayer",
    "GaussianHistogramLayer",
    "InputError",
    "InputWarning",
    "MaxLayer",
    "QuantileLayer",
    "Run",
    "TriangularHistogramLayer",
    "average_pool",
    "gaussian_histogram_pool",
    "max_pool",
    "quantile_pool",
    "show_progress",
    "triangular_histogram_pool",
    "wasserstein_distance",
]
