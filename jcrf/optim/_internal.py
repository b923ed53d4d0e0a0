"""What jcrf's other packages may use, beside the public names."""

from jcrf.optim._curvature import PLAIN, Recursion
from jcrf.optim._native import NATIVE
from jcrf.optim._owlqn import owlqn_with

__all__ = ["NATIVE", "PLAIN", "Recursion", "owlqn_with"]
