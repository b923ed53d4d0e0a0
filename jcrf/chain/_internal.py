"""What jcrf's other packages may use, beside the public names."""

from jcrf.chain._chain import Argument, arguments, batch_shape, sizes
from jcrf.chain._lattice import Lattice, Result, each_sequence
from jcrf.chain._log_domain import scan_alphas
from jcrf.chain._losses import cost_table
from jcrf.chain._probability import unless_cancelled
from jcrf.chain._steps import AllSteps, ListedSteps, ListSide, Steps

__all__ = [
    "AllSteps",
    "Argument",
    "Lattice",
    "ListSide",
    "ListedSteps",
    "Result",
    "Steps",
    "arguments",
    "batch_shape",
    "cost_table",
    "each_sequence",
    "scan_alphas",
    "sizes",
    "unless_cancelled",
]
