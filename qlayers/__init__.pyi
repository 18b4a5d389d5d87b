from .files.errors import InputError, InputWarning
from .files.progress import show_progress
from .global_pooling import average_pool, max_pool
from .histogram import gaussian_histogram_pool, triangular_histogram_pool
from .kernels.choice import kernels_of, use_kernels
from .layers import AverageLayer, GaussianHistogramLayer, MaxLayer, QuantileLayer, TriangularHistogramLayer
from .quantile import quantile_pool
from .runs.run import Run
from .series.transformer import RandomFilterQuantiles
from .wasserstein import wasserstein_distance

__all__ = [
    "AverageLayer",
    "GaussianHistogramLayer",
    "InputError",
    "InputWarning",
    "MaxLayer",
    "QuantileLayer",
    "RandomFilterQuantiles",
    "Run",
    "TriangularHistogramLayer",
    "average_pool",
    "gaussian_histogram_pool",
    "kernels_of",
    "max_pool",
    "quantile_pool",
    "show_progress",
    "triangular_histogram_pool",
    "use_kernels",
    "wasserstein_distance",
]
