"""The loss of a chain CRF on a whole data set, as a function of one flat vector of weights.

There are two implementations. `PlainLoss` is `models` and `chain` on packed rows: it serves accelerators, and is the
reference. `NativeLoss` gives the same numbers on a CPU, through the compiled kernel.
"""

from jcrf._chain_loss._devices import replicate
from jcrf._chain_loss._examples import Examples, Segments, forbidden_token
from jcrf._chain_loss._kernels import Kernel, KernelName, choose_devices, choose_kernel
from jcrf._chain_loss._loss import LIKELIHOOD, PERCEPTRON, SEGMENT_LIKELIHOOD, Criterion, Data, loss
from jcrf._chain_loss._support import Support, Trained, find_support

__all__ = [
    "LIKELIHOOD",
    "PERCEPTRON",
    "SEGMENT_LIKELIHOOD",
    "Criterion",
    "Data",
    "Examples",
    "Kernel",
    "KernelName",
    "Segments",
    "Support",
    "Trained",
    "choose_devices",
    "choose_kernel",
    "find_support",
    "forbidden_token",
    "loss",
    "replicate",
]
