"""The fully connected CRF: every pair of points is joined, through Gaussian kernels on their features.

`kernel` prepares a kernel on the host. `mean_field` is then a pure function, whose time and memory are linear in the
number of points, and which works under `jit`, `vmap` and `grad`.
"""

from jcrf.dense._features import bilateral_features, position_features
from jcrf.dense._kernel import Kernel, convolve, kernel
from jcrf.dense._mean_field import log_mean_field, mean_field

__all__ = ["Kernel", "bilateral_features", "convolve", "kernel", "log_mean_field", "mean_field", "position_features"]
